package cell

import (
	"bytes"
	"encoding/binary"
	"slices"
	"unicode/utf16"
	"unicode/utf8"
)

// Charset converts one of the server's character sets to UTF-8. It is safe for concurrent use.
type Charset struct {
	// Of UTF-16 and UTF-32.
	unitSize int
	order    binary.ByteOrder

	// Of the sets that are not Unicode, by the length of the code.
	single       []character
	double       []character
	longer       map[uint32]character
	keepsASCII   bool
	allOfUnicode bool // gb18030
	collapses    bool // two different texts that occur in practice can convert to the same UTF-8
}

type character struct {
	rune      rune
	known     bool
	ambiguous bool // another code, the usual one, gives the same character
}

// UTF8 needs no conversion.
var UTF8 = &Charset{}

var unicodeCharsets = map[string]*Charset{
	"utf8": UTF8, "utf8mb3": UTF8, "utf8mb4": UTF8, "binary": UTF8,
	"ucs2": {unitSize: 2, order: binary.BigEndian}, "utf16": {unitSize: 2, order: binary.BigEndian},
	"utf16le": {unitSize: 2, order: binary.LittleEndian}, "utf32": {unitSize: 4, order: binary.BigEndian},
}

// UnicodeCharset returns nil for a character set whose mapping only the server knows.
func UnicodeCharset(name string) *Charset { return unicodeCharsets[name] }

// Code is one line of a character set's mapping.
type Code struct {
	Bytes      []byte
	Rune       rune // a question mark if the code is not assigned
	RoundTrips bool // the server converts the rune back to these bytes
}

// NewCharset takes every code of a character set. Those that gb18030 has beyond U+FFFF are left out: they follow a formula.
func NewCharset(codes []Code) *Charset {
	c := &Charset{single: make([]character, 1<<8), longer: map[uint32]character{}}
	// The server converts a backslash to a double-byte code of sjis, but text holds the ASCII one.
	var itself [utf8.RuneSelf]bool
	for _, code := range codes {
		if len(code.Bytes) == 1 && code.Rune < utf8.RuneSelf && rune(code.Bytes[0]) == code.Rune {
			itself[code.Rune] = true
		}
	}
	c.keepsASCII = !slices.Contains(itself[:], false)
	for _, code := range codes {
		number := uint32(bigEndian(code.Bytes))
		found := character{rune: code.Rune, known: true, ambiguous: !code.RoundTrips}
		if code.Rune < utf8.RuneSelf && itself[code.Rune] {
			found.ambiguous = number != uint32(code.Rune)
		}
		switch len(code.Bytes) {
		case 1:
			c.single[number] = found
		case 2:
			if c.double == nil {
				c.double = make([]character, 1<<16)
			}
			c.double[number] = found
		default:
			c.longer[number] = found
		}
		c.allOfUnicode = c.allOfUnicode || len(code.Bytes) == 4
		// Unassigned double-byte codes are in real use, for characters that users define.
		c.collapses = c.collapses || found.ambiguous && (code.Rune != '?' || len(code.Bytes) == 2)
	}
	return c
}

// Append adds the text in UTF-8, as the server would convert it. What the server would pass on as invalid UTF-8
// becomes U+FFFD.
func (c *Charset) Append(dst, text []byte) []byte {
	dst, _ = c.convert(dst, text)
	return dst
}

// isUTF8 reports whether conversion would leave the text as it is.
func (c *Charset) isUTF8(text []byte) bool {
	if c == UTF8 {
		return utf8.Valid(text)
	}
	return c.keepsASCII && !slices.ContainsFunc(text, func(b byte) bool { return b >= utf8.RuneSelf })
}

// convert also reports whether another text gives the same result.
func (c *Charset) convert(dst, text []byte) (_ []byte, ambiguous bool) {
	switch {
	case c.isUTF8(text):
		return append(dst, text...), false
	case c == UTF8:
		return append(dst, bytes.ToValidUTF8(text, []byte(string(utf8.RuneError)))...), true
	}
	for len(text) > 0 {
		found, size := c.next(text)
		dst, text, ambiguous = utf8.AppendRune(dst, found.rune), text[size:], ambiguous || found.ambiguous
	}
	return dst, ambiguous
}

func (c *Charset) next(text []byte) (found character, size int) {
	if c.unitSize > 0 {
		return c.nextWide(text)
	}
	found = c.single[text[0]]
	if found.known {
		return found, 1
	}
	if c.double != nil && len(text) >= 2 {
		found = c.double[binary.BigEndian.Uint16(text)]
		if found.known {
			return found, 2
		}
	}
	for size = 3; size <= min(4, len(text)); size++ {
		found = c.longer[uint32(bigEndian(text[:size]))]
		if found.known {
			return found, size
		}
	}
	if c.allOfUnicode && len(text) >= 4 && text[1]-'0' <= 9 {
		// The bytes are digits in the bases 126, 10, 126 and 10, and 90 30 81 30 is U+10000.
		index := (((rune(text[0])-0x90)*10+rune(text[1]-'0'))*126+rune(text[2])-0x81)*10 + rune(text[3]-'0')
		if index >= 0 && utf8.ValidRune(0x10000+index) {
			return character{rune: 0x10000 + index}, 4
		}
		return character{rune: '?', ambiguous: true}, 4
	}
	return character{rune: '?', ambiguous: true}, 1
}

func (c *Charset) nextWide(text []byte) (found character, size int) {
	invalid := character{rune: utf8.RuneError, ambiguous: true}
	switch {
	case len(text) < c.unitSize:
		return invalid, len(text)
	case c.unitSize == 4:
		found.rune = rune(c.order.Uint32(text))
	default:
		found.rune = rune(c.order.Uint16(text))
	}
	if utf8.ValidRune(found.rune) {
		return found, c.unitSize
	}
	if c.unitSize == 2 && len(text) >= 4 {
		if pair := utf16.DecodeRune(found.rune, rune(c.order.Uint16(text[2:]))); pair != utf8.RuneError {
			return character{rune: pair}, 4
		}
	}
	return invalid, c.unitSize
}
