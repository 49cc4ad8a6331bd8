package cell

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"math"
	"strconv"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"
)

// The type bytes of MySQL's binary JSON.
const (
	jsonSmallObject = iota
	jsonLargeObject
	jsonSmallArray
	jsonLargeArray
	jsonLiteral
	jsonInt16
	jsonUint16
	jsonInt32
	jsonUint32
	jsonInt64
	jsonUint64
	jsonDouble
	jsonString
	jsonOpaque = 15
)

// maxJSONDepth is above the server's own limit of 100.
const maxJSONDepth = 200

var (
	jsonScalarSize = [...]int{jsonLiteral: 1, jsonInt16: 2, jsonUint16: 2, jsonInt32: 4, jsonUint32: 4, jsonInt64: 8, jsonUint64: 8, jsonDouble: 8}
	jsonLiterals   = [...]string{"null", "true", "false"}
)

// jsonPrinter prints a binary document as the server does, less the spaces.
type jsonPrinter struct {
	out   []byte
	limit int // offsets that overlap could otherwise make a small document print without end
}

func appendBinaryJSON(dst, raw []byte) ([]byte, error) {
	if len(raw) == 0 { // what a lax sql_mode stores for NULL in a NOT NULL column
		return append(dst, "null"...), nil
	}
	p := jsonPrinter{out: dst, limit: len(dst) + 8*len(raw) + 64}
	if !p.value(raw[0], raw[1:], 0) {
		return nil, ErrMalformed
	}
	return p.out, nil
}

func (p *jsonPrinter) value(kind byte, raw []byte, depth int) bool {
	switch {
	case depth > maxJSONDepth || len(p.out) > p.limit:
		return false
	case kind <= jsonLargeArray:
		return p.container(kind, raw, depth)
	case kind <= jsonDouble:
		return len(raw) >= jsonScalarSize[kind] && p.scalar(kind, LittleEndian(raw[:jsonScalarSize[kind]]))
	case kind == jsonString:
		text, ok := cutCounted(raw)
		p.text(text)
		return ok
	case kind == jsonOpaque && len(raw) > 0:
		data, ok := cutCounted(raw[1:])
		return ok && p.opaque(raw[0], data)
	}
	return false
}

func cutCounted(raw []byte) ([]byte, bool) {
	size, width := binary.Uvarint(raw)
	if width <= 0 || size > uint64(len(raw)-width) {
		return nil, false
	}
	return raw[width : width+int(size)], true
}

// container reads: count, size, an entry for each key, an entry for each value, then what the entries point to.
func (p *jsonPrinter) container(kind byte, raw []byte, depth int) bool {
	width, brackets, keyEntry := uint64(2+2*(kind&1)), "[]", uint64(0)
	if kind <= jsonLargeObject {
		brackets, keyEntry = "{}", width+2
	}
	size := uint64(len(raw))
	if size < 2*width {
		return false
	}
	count := LittleEndian(raw[:width])
	if 2*width+count*(keyEntry+1+width) > size {
		return false
	}
	p.out = append(p.out, brackets[0])
	for i := range count {
		if i > 0 {
			p.out = append(p.out, ',')
		}
		if keyEntry > 0 {
			entry := raw[2*width+i*keyEntry:]
			start, length := LittleEndian(entry[:width]), LittleEndian(entry[width:keyEntry])
			if start+length > size {
				return false
			}
			p.text(raw[start : start+length])
			p.out = append(p.out, ':')
		}
		entry := raw[2*width+count*keyEntry+i*(1+width):]
		member, data := entry[0], entry[1:1+width]
		if inlined := member >= jsonLiteral && member <= jsonDouble && uint64(jsonScalarSize[member]) <= width; !inlined {
			data = raw[min(LittleEndian(data), size):]
		}
		if !p.value(member, data, depth+1) {
			return false
		}
	}
	p.out = append(p.out, brackets[1])
	return true
}

func (p *jsonPrinter) scalar(kind byte, n uint64) bool {
	switch kind {
	case jsonLiteral:
		if n >= uint64(len(jsonLiterals)) {
			return false
		}
		p.out = append(p.out, jsonLiterals[n]...)
	case jsonInt16, jsonInt32, jsonInt64:
		unused := 64 - 8*jsonScalarSize[kind]
		p.out = strconv.AppendInt(p.out, int64(n<<unused)>>unused, 10)
	case jsonDouble:
		return p.double(math.Float64frombits(n))
	default:
		p.out = strconv.AppendUint(p.out, n, 10)
	}
	return true
}

func (p *jsonPrinter) double(f float64) bool {
	if math.IsNaN(f) || math.IsInf(f, 0) {
		return false
	}
	start, size, isWhole := len(p.out), math.Abs(f), f == math.Trunc(f)
	if f == 0 || size >= 1e-15 && (size < 1e15 || !isWhole) {
		p.out = strconv.AppendFloat(p.out, f, 'f', -1, 64)
		if isWhole {
			p.out = append(p.out, ".0"...)
		}
		return true
	}
	p.out = strconv.AppendFloat(p.out, f, 'e', -1, 64)
	if plus := bytes.IndexByte(p.out[start:], '+'); plus >= 0 {
		p.out = append(p.out[:start+plus], p.out[start+plus+1:]...)
	}
	return true
}

func (p *jsonPrinter) text(text []byte) {
	const hexDigits = "0123456789abcdef"
	out, from := append(p.out, '"'), 0
	for i, b := range text {
		if b >= ' ' && b != '"' && b != '\\' {
			continue
		}
		out, from = append(out, text[from:i]...), i+1
		if short := bytes.IndexByte([]byte("\"\\\b\f\n\r\t"), b); short >= 0 {
			out = append(out, '\\', `"\bfnrt`[short])
		} else {
			out = append(out, '\\', 'u', '0', '0', hexDigits[b>>4], hexDigits[b&15])
		}
	}
	p.out = append(append(out, text[from:]...), '"')
}

// opaque prints a value of an SQL type that JSON lacks.
func (p *jsonPrinter) opaque(sqlType byte, data []byte) bool {
	switch sqlType {
	case gomysql.MYSQL_TYPE_NEWDECIMAL:
		if len(data) < 2 {
			return false
		}
		var err error
		p.out, err = appendDecimal(p.out, data[2:], int(data[0]), int(data[1]))
		return err == nil
	case gomysql.MYSQL_TYPE_DATE:
		return p.temporal(Date, data)
	case gomysql.MYSQL_TYPE_TIME:
		return p.temporal(Time, data)
	case gomysql.MYSQL_TYPE_DATETIME, gomysql.MYSQL_TYPE_TIMESTAMP:
		return p.temporal(DateTime, data)
	case gomysql.MYSQL_TYPE_VAR_STRING:
		p.text(data)
	default:
		p.out = strconv.AppendUint(append(p.out, `"base64:type`...), uint64(sqlType), 10)
		p.out = append(base64.StdEncoding.AppendEncode(append(p.out, ':'), data), '"')
	}
	return true
}

func (p *jsonPrinter) temporal(t Type, data []byte) bool {
	if len(data) != 8 {
		return false
	}
	n := LittleEndian(data)
	negative := int64(n) < 0
	if negative {
		n = -n
	}
	m := unpackTemporal(t, n>>24, n&(1<<24-1), negative)
	p.out = append(m.appendText(append(p.out, '"'), t, ' ', 6), '"')
	return true
}

// appendCompactJSON drops the spaces from the server's text, and the line breaks that it puts into base64.
func appendCompactJSON(dst, text []byte) []byte {
	inString := false
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case b == '\\' && i+1 < len(text):
			i++
			dst = append(dst, b, text[i])
		case b == '\n' || b == ' ' && !inString:
		default:
			inString = inString != (b == '"')
			dst = append(dst, b)
		}
	}
	return dst
}
