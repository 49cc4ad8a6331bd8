// Package ordered encodes values as bytes that sort as change.Compare does. The bytes are stored in data_dir.
package ordered

import (
	"bytes"
	"math"
	"math/bits"
	"strconv"
	"strings"

	"ecad/change"
)

// Append adds a value's key. Two keys are equal exactly if their values are change.Equal, and no key is a prefix
// of another, so keys can be concatenated.
func Append(dst []byte, v change.Value) []byte {
	dst = append(dst, Tag(v.Kind()))
	switch v.Kind() {
	case change.BoolKind, change.NumberKind, change.FloatKind:
		return appendNumber(dst, v)
	case change.TextKind, change.BytesKind:
		return appendText(dst, v.Text())
	case change.TimeKind, change.TimeOfDayKind, change.DurationKind:
		return appendNumber(dst, v.Seconds())
	case change.ListKind:
		for item := range v.All() {
			dst = Append(dst, item)
		}
		return append(dst, 0)
	case change.MapKind:
		for _, entry := range v.Entries() {
			dst = Append(Append(dst, entry.Key), entry.Value)
		}
		return append(dst, 0)
	}
	return dst
}

// Tag returns the first byte of the keys of a kind. It is never 0.
func Tag(kind change.Kind) byte {
	if kind == change.BoolKind || kind == change.FloatKind {
		kind = change.NumberKind
	}
	return byte(kind) + 1
}

func appendText(dst []byte, text string) []byte {
	for {
		before, after, found := strings.Cut(text, "\x00")
		dst = append(dst, before...)
		if !found {
			return append(dst, 0, 1)
		}
		dst, text = append(dst, 0, 0xff), after
	}
}

// The first byte of a number. Those between negative and positive also hold a small magnitude.
const (
	negativeInfinity = 0x01
	zero             = 0x80
	positiveInfinity = 0xfe
	notANumber       = 0xff

	smallMagnitude   = 40   // magnitudes within ± this take no further byte
	middleOfPositive = 0xbf // the byte for magnitude 0
)

func appendNumber(dst []byte, v change.Value) []byte {
	var buffer [40]byte
	switch f := v.Float(); {
	case v.Kind() == change.BoolKind && v.Bool():
		return appendDecimal(dst, append(buffer[:0], '1'))
	case v.Kind() == change.BoolKind:
		return append(dst, zero)
	case v.Kind() == change.NumberKind:
		if whole, ok := v.Int(); ok {
			return appendDecimal(dst, strconv.AppendInt(buffer[:0], whole, 10))
		}
		return appendDecimal(dst, v.AppendText(nil))
	case math.IsNaN(f):
		return append(dst, notANumber)
	case math.IsInf(f, 1):
		return append(dst, positiveInfinity)
	case math.IsInf(f, -1):
		return append(dst, negativeInfinity)
	default:
		return appendDecimal(dst, strconv.AppendFloat(buffer[:0], f, 'e', -1, 64))
	}
}

// appendDecimal writes the magnitude, then the significant digits in pairs. It overwrites text.
func appendDecimal(dst, text []byte) []byte {
	negative := text[0] == '-'
	if negative {
		text = text[1:]
	}
	var magnitude int64
	if at := bytes.IndexByte(text, 'e'); at >= 0 {
		magnitude, _ = strconv.ParseInt(string(text[at+1:]), 10, 64) // a Value's exponent always fits
		text = text[:at]
	}
	if at := bytes.IndexByte(text, '.'); at >= 0 {
		magnitude -= int64(len(text) - at - 1)
		text = append(text[:at], text[at+1:]...)
	}
	text = bytes.TrimLeft(text, "0")
	if len(text) == 0 {
		return append(dst, zero)
	}
	start := len(dst)
	dst, text = appendMagnitude(dst, magnitude+int64(len(text))), bytes.TrimRight(text, "0")
	for i := 0; i < len(text); i += 2 {
		pair := (text[i] - '0') * 10
		if i+1 < len(text) {
			pair += text[i+1] - '0'
		}
		dst = append(dst, 2*pair+1)
	}
	dst[len(dst)-1]-- // an even byte ends the number, and sorts before the same digits followed by more
	if negative {
		for i := start; i < len(dst); i++ {
			dst[i] = ^dst[i]
		}
	}
	return dst
}

func appendMagnitude(dst []byte, magnitude int64) []byte {
	size := max(magnitude, -magnitude)
	if size <= smallMagnitude {
		return append(dst, byte(middleOfPositive+magnitude))
	}
	width := (bits.Len64(uint64(size)) + 7) / 8
	if magnitude < 0 {
		dst, size = append(dst, byte(middleOfPositive-smallMagnitude-width)), ^size
	} else {
		dst = append(dst, byte(middleOfPositive+smallMagnitude+width))
	}
	for shift := 8 * (width - 1); shift >= 0; shift -= 8 {
		dst = append(dst, byte(size>>shift))
	}
	return dst
}
