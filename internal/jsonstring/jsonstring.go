// Package jsonstring reads the strings of the JSON that ecad has written itself.
package jsonstring

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"math/bits"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// End returns the index of the quote that closes a JSON string whose inside begins at text[start], or -1.
func End(text []byte, start int) (end int, hasEscapes bool) {
	for i := start; i < len(text); {
		if len(text)-i >= 8 {
			found := quotesAndBackslashes(binary.LittleEndian.Uint64(text[i:]))
			if found == 0 {
				i += 8
				continue
			}
			i += bits.TrailingZeros64(found) / 8
		}
		switch text[i] {
		case '"':
			return i, hasEscapes
		case '\\':
			i, hasEscapes = i+1, true
		}
		i++
	}
	return -1, false
}

// quotesAndBackslashes tests eight bytes at once. Its lowest set bit is in the first byte that is one of the two.
func quotesAndBackslashes(word uint64) uint64 {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	return (((word ^ ones*'"') - ones) | ((word ^ ones*'\\') - ones)) &^ word & highs
}

// AppendText appends the text that the inside of a JSON string stands for. Unlike encoding/json it allocates
// nothing, which counts because every key of several columns has escapes, as has every record of Debezium's from Postgres.
func AppendText(out, escaped []byte) []byte {
	for {
		at := bytes.IndexByte(escaped, '\\')
		if at < 0 || at == len(escaped)-1 {
			return append(out, escaped...)
		}
		out, escaped = append(out, escaped[:at]...), escaped[at:]
		if r, ok := codeUnit(escaped); ok {
			escaped = escaped[unitBytes:]
			if low, ok := codeUnit(escaped); ok && utf16.DecodeRune(r, low) != utf8.RuneError {
				r, escaped = utf16.DecodeRune(r, low), escaped[unitBytes:]
			}
			out = utf8.AppendRune(out, r)
			continue
		}
		c := escaped[1]
		if i := strings.IndexByte("bfnrt", c); i >= 0 {
			c = "\b\f\n\r\t"[i]
		}
		out, escaped = append(out, c), escaped[2:]
	}
}

const unitBytes = len(`\u0000`)

func codeUnit(b []byte) (rune, bool) {
	if len(b) < unitBytes || b[0] != '\\' || b[1] != 'u' {
		return 0, false
	}
	var unit [2]byte
	_, err := hex.Decode(unit[:], b[2:unitBytes])
	return rune(unit[0])<<8 | rune(unit[1]), err == nil
}
