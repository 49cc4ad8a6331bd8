package cell

import (
	"bytes"
	"slices"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/korean"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/traditionalchinese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

// Charset converts one of the server's character sets to UTF-8. It is safe for concurrent use.
type Charset struct {
	singleByte *charmap.Charmap
	decoders   *sync.Pool // of *encoding.Decoder
}

// UTF8 needs no conversion.
var UTF8 = &Charset{}

var charsets = map[string]*Charset{
	"utf8": UTF8, "utf8mb3": UTF8, "utf8mb4": UTF8, "ascii": UTF8, "binary": UTF8,

	"latin1": {singleByte: charmap.Windows1252}, "latin2": {singleByte: charmap.ISO8859_2},
	"latin5": {singleByte: charmap.ISO8859_9}, "latin7": {singleByte: charmap.ISO8859_13},
	"greek": {singleByte: charmap.ISO8859_7}, "hebrew": {singleByte: charmap.ISO8859_8},
	"koi8r": {singleByte: charmap.KOI8R}, "koi8u": {singleByte: charmap.KOI8U},
	"cp850": {singleByte: charmap.CodePage850}, "cp852": {singleByte: charmap.CodePage852},
	"cp866": {singleByte: charmap.CodePage866}, "cp1250": {singleByte: charmap.Windows1250},
	"cp1251": {singleByte: charmap.Windows1251}, "cp1256": {singleByte: charmap.Windows1256},
	"cp1257": {singleByte: charmap.Windows1257}, "tis620": {singleByte: charmap.Windows874},
	"macroman": {singleByte: charmap.Macintosh},

	"sjis": multiByte(japanese.ShiftJIS), "cp932": multiByte(japanese.ShiftJIS),
	"ujis": multiByte(japanese.EUCJP), "eucjpms": multiByte(japanese.EUCJP),
	"gb2312": multiByte(simplifiedchinese.GBK), "gbk": multiByte(simplifiedchinese.GBK),
	"gb18030": multiByte(simplifiedchinese.GB18030), "big5": multiByte(traditionalchinese.Big5),
	"euckr":   multiByte(korean.EUCKR),
	"ucs2":    multiByte(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)),
	"utf16":   multiByte(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)),
	"utf16le": multiByte(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)),
	"utf32":   multiByte(utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)),
}

func multiByte(e encoding.Encoding) *Charset {
	return &Charset{decoders: &sync.Pool{New: func() any { return e.NewDecoder() }}}
}

// CharsetNamed returns nil for a character set that cannot be converted.
func CharsetNamed(name string) *Charset { return charsets[name] }

// Append adds the text in UTF-8. Bytes that stand for no character become U+FFFD.
func (c *Charset) Append(dst, text []byte) []byte {
	switch {
	case c.singleByte != nil:
		for _, b := range text {
			if b < utf8.RuneSelf {
				dst = append(dst, b)
			} else if r := c.singleByte.DecodeByte(b); r == utf8.RuneError && b < 0xa0 {
				dst = utf8.AppendRune(dst, rune(b)) // the server reads these as control characters
			} else {
				dst = utf8.AppendRune(dst, r)
			}
		}
		return dst
	case c.decoders != nil:
		decoder := c.decoders.Get().(*encoding.Decoder)
		defer c.decoders.Put(decoder)
		// With room for the worst case these decoders cannot fail: they replace what they cannot read.
		dst, _, _ = transform.Append(decoder, slices.Grow(dst, 3*len(text)), text)
		return dst
	case utf8.Valid(text):
		return append(dst, text...)
	}
	return append(dst, bytes.ToValidUTF8(text, []byte(string(utf8.RuneError)))...)
}
