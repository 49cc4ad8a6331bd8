// Package envelope reads the attributes of an action's CloudEvent without decoding its data.
package envelope

import (
	"bytes"
	"encoding/hex"
	"iter"
	"strings"
	"unicode/utf16"
	"unicode/utf8"

	"ecad/sinks"
)

// ContentType is the attribute that binary mode sends as the content type.
const ContentType = "datacontenttype"

// Structured is the content type of a whole event.
const Structured = "application/cloudevents+json"

// Attributes yields each attribute's name, and its value as it stands between the quotes, for AppendText.
func Attributes(action *sinks.Action) iter.Seq2[[]byte, []byte] {
	return func(yield func(name, escaped []byte) bool) {
		rest := action.Body[:action.DataAt]
		for {
			var name, value []byte
			name, rest = nextString(rest)
			value, rest = nextString(rest)
			if rest == nil || !yield(name, value) {
				return
			}
		}
	}
}

// nextString returns the inside of the next JSON string and what follows it, which is nil if there is no string.
func nextString(b []byte) (escaped, rest []byte) {
	start := bytes.IndexByte(b, '"')
	if start < 0 {
		return nil, nil
	}
	for i := start + 1; i < len(b); i++ {
		switch b[i] {
		case '\\':
			i++
		case '"':
			return b[start+1 : i], b[i+1:]
		}
	}
	return nil, nil
}

// AppendText appends the text that the inside of a JSON string stands for. Unlike encoding/json it allocates
// nothing, which counts because every key of several columns has escapes.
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
