package avro

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"

	"ecad/internal/connect"
	"ecad/internal/jsonstring"
)

// Encoder encodes the values of one schema. Goroutines may share it.
type Encoder struct{ root node }

type kind uint8

const (
	booleanKind kind = iota
	intKind
	longKind
	floatKind
	doubleKind
	bytesKind
	stringKind
	arrayKind
	mapKind
	recordKind
)

var kinds = map[connect.Type]kind{
	connect.Boolean: booleanKind, connect.Int8: intKind, connect.Int16: intKind, connect.Int32: intKind, connect.Int64: longKind,
	connect.Float: floatKind, connect.Double: doubleKind, connect.Bytes: bytesKind, connect.String: stringKind,
	connect.Array: arrayKind, connect.Map: mapKind, connect.Struct: recordKind,
}

// branch says where null stands in a union of null and one type.
type branch uint8

const (
	none branch = iota // it is no union
	first
	second
)

// node is one type of a schema.
type node struct {
	kind       kind
	nullBranch branch
	name       string // of a field
	label      string // all that stands before a field's value in the JSON
	parts      []node // a record's fields, or the one type of an array's items or a map's values
}

var (
	errMismatch = errors.New("the value is not of the schema's type")
	errRequired = errors.New("the value is null, and the schema requires one")
)

// Append adds Avro's binary form of a value. Its JSON must be compact, and have each struct's fields in order,
// with their names as connect.AppendString writes them.
func (e *Encoder) Append(dst, value []byte) ([]byte, error) {
	w := writer{out: dst, in: value}
	err := w.value(&e.root)
	if err == nil && w.at < len(w.in) {
		err = errMismatch
	}
	return w.out, err
}

// writer moves a value from in to out.
type writer struct {
	out, in []byte
	at      int // how much of in has been read
}

func (w *writer) long(n int) { w.out = binary.AppendVarint(w.out, int64(n)) }

// index is long for a union's branch, which takes one byte.
func (w *writer) index(i branch) { w.out = append(w.out, byte(i)<<1) }

// take passes over a token, if that is what comes next.
func (w *writer) take(token string) bool {
	end := w.at + len(token)
	if end > len(w.in) || string(w.in[w.at:end]) != token {
		return false
	}
	w.at = end
	return true
}

func (w *writer) value(n *node) error {
	switch isNull := w.take("null"); {
	case isNull && n.nullBranch == none:
		return errRequired
	case isNull:
		w.index(n.nullBranch - first)
		return nil
	case n.nullBranch != none:
		w.index(second - n.nullBranch)
	}
	switch n.kind {
	case booleanKind:
		return w.boolean()
	case intKind:
		return w.integer(32)
	case longKind:
		return w.integer(64)
	case floatKind:
		f, err := w.float(32)
		w.out = binary.LittleEndian.AppendUint32(w.out, math.Float32bits(float32(f)))
		return err
	case doubleKind:
		f, err := w.float(64)
		w.out = binary.LittleEndian.AppendUint64(w.out, math.Float64bits(f))
		return err
	case bytesKind:
		return w.bytes()
	case stringKind:
		return w.string()
	case arrayKind:
		return w.block(n, "[", "]")
	case mapKind:
		return w.block(n, "{", "}")
	default:
		return w.record(n)
	}
}

func (w *writer) boolean() error {
	switch {
	case w.take("true"):
		w.out = append(w.out, 1)
	case w.take("false"):
		w.out = append(w.out, 0)
	default:
		return errMismatch
	}
	return nil
}

func (w *writer) integer(bits int) error {
	isNegative := w.take("-")
	size, digits := leadingNumber(w.in[w.at:])
	w.at += digits
	const maxDigits = 19 // of an int64, and too few to overflow a uint64
	if digits == 0 || digits > maxDigits || !w.endsScalar(w.at) {
		return errMismatch
	}
	zigzag, limit := size<<1, uint64(1)<<(bits-1)
	if isNegative && size > 0 {
		zigzag, size = zigzag-1, size-1
	}
	if size >= limit {
		return errMismatch
	}
	w.out = binary.AppendUvarint(w.out, zigzag)
	return nil
}

// leadingNumber reads the digits with which text begins.
func leadingNumber(text []byte) (number uint64, digits int) {
	// Eight at a time, since a record of Debezium's has a hundred digits in its timestamps alone.
	const ones = 0x0101010101010101
	for ; digits+8 <= len(text); digits += 8 {
		word := binary.LittleEndian.Uint64(text[digits:]) ^ ones*'0'
		if (word|(word+ones*6))&(ones*0xf0) != 0 {
			break // some byte is over 9
		}
		word = (word*10 + word>>8) & 0x00ff00ff00ff00ff   // four numbers of two digits
		word = (word*100 + word>>16) & 0x0000ffff0000ffff // two of four
		number = number*1e8 + (word*1e4+word>>32)&0xffffffff
	}
	for ; digits < len(text) && text[digits]-'0' <= 9; digits++ {
		number = number*10 + uint64(text[digits]-'0')
	}
	return number, digits
}

// endsScalar reports whether a value that holds no punctuation ends at that index.
func (w *writer) endsScalar(at int) bool {
	return at == len(w.in) || w.in[at] == ',' || w.in[at] == '}' || w.in[at] == ']'
}

// float also reads "NaN", "Infinity" and "-Infinity", which JSON has in quotes.
func (w *writer) float(bits int) (float64, error) {
	end := w.at
	for !w.endsScalar(end) {
		end++
	}
	f, err := strconv.ParseFloat(string(bytes.Trim(w.in[w.at:end], `"`)), bits)
	if err != nil {
		return 0, errMismatch
	}
	w.at = end
	return f, nil
}

// text reads a JSON string, and returns what stands between its quotes.
func (w *writer) text() (escaped []byte, hasEscapes bool, err error) {
	if !w.take(`"`) {
		return nil, false, errMismatch
	}
	end, hasEscapes := jsonstring.End(w.in, w.at)
	if end < 0 {
		return nil, false, errMismatch
	}
	escaped, w.at = w.in[w.at:end], end+1
	return escaped, hasEscapes, nil
}

func (w *writer) string() error {
	text, hasEscapes, err := w.text()
	if hasEscapes {
		var buffer [128]byte
		text = jsonstring.AppendText(buffer[:0], text)
	}
	w.long(len(text))
	w.out = append(w.out, text...)
	return err
}

func (w *writer) bytes() error {
	text, _, err := w.text()
	if err != nil {
		return err
	}
	w.long(base64.RawStdEncoding.DecodedLen(len(bytes.TrimRight(text, "="))))
	if w.out, err = base64.StdEncoding.AppendDecode(w.out, text); err != nil {
		return errMismatch
	}
	return nil
}

// block writes an array or a map as one block, which begins with its count, and then the empty one that ends it.
func (w *writer) block(n *node, opening, closing string) error {
	if !w.take(opening) {
		return errMismatch
	}
	start, count := len(w.out), 0
	for ; !w.take(closing); count++ {
		if count > 0 && !w.take(",") || n.kind == mapKind && (w.string() != nil || !w.take(":")) {
			return errMismatch
		}
		if err := w.value(&n.parts[0]); err != nil {
			return err
		}
	}
	if count > 0 {
		var buffer [binary.MaxVarintLen64]byte
		w.out = slices.Insert(w.out, start, binary.AppendVarint(buffer[:0], int64(count))...)
	}
	w.long(0)
	return nil
}

func (w *writer) record(n *node) error {
	if !w.take("{") {
		return errMismatch
	}
	for i := range n.parts {
		f := &n.parts[i]
		if !w.take(f.label) {
			return fmt.Errorf("%s: the field is missing", f.name)
		}
		if err := w.value(f); err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
	}
	if !w.take("}") {
		return errMismatch
	}
	return nil
}
