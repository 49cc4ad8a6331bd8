package change

import (
	"math"
	"strings"
	"time"
	"unsafe"
)

// Kind is the sort of thing that a Value holds.
type Kind uint8

// Values of different kinds sort in this order, except that booleans, numbers and floats sort together.
const (
	NullKind Kind = iota
	BoolKind
	NumberKind // exact, of any size
	FloatKind  // binary; also a decimal column's NaN and infinities
	TextKind
	BytesKind
	TimeKind // an instant, a time without zone or a date
	TimeOfDayKind
	DurationKind
	ListKind
	MapKind // also a row, a JSON object and a geometry
)

var kindNames = [...]string{
	"null", "a boolean", "a number", "a number", "text", "bytes", "a time", "a time of day", "a duration", "a list", "a map",
}

// String names the kind as a message would.
func (k Kind) String() string {
	if int(k) >= len(kindNames) {
		return "an unknown value"
	}
	return kindNames[k]
}

// form tells apart the representations of one kind.
type form uint8

const (
	plainForm    form = iota
	bigForm           // a number beyond int64 or 18 decimals
	dateTimeForm      // a time that prints without zone
	dateForm          // a time that prints as a date
	jsonForm          // a list or map that is still valid JSON text
	rowForm           // a map that is a row
	keyedForm         // a map with sorted keys of any kind
)

// Value is what an expression reads and yields. The zero Value is null. A Value is immutable and shares the
// memory it was made from: Clone one that must outlive its row. Use Equal, not ==.
//
// A Value is four words, so that it is passed in registers. That takes unsafe pointers, which only this file touches:
//
//	kind, form            data          extra     n            small
//	number                                        coefficient  scale
//	number, big           *bigNumber
//	float                 cell text               bits         length of the cell text
//	text, bytes, JSON     bytes                   length
//	time kinds, duration                          seconds      nanoseconds, 0 to 999,999,999
//	list                  []Value                 length
//	map                   []Value       []string  length
//	map, keyed            []Value       []Value   length
//	map, row              Row.Data      *Table    length
type Value struct {
	tag
	data, extra unsafe.Pointer
	n           int64
}

type tag struct {
	_     [0]func() // forbids ==
	kind  Kind
	form  form
	small int32
}

// BoolValue returns true or false.
func BoolValue(b bool) Value {
	v := Value{tag: tag{kind: BoolKind}}
	if b {
		v.n = 1
	}
	return v
}

// IntValue returns an exact number.
func IntValue(n int64) Value { return smallValue(n, 0) }

// FloatValue returns a binary float.
func FloatValue(f float64) Value { return floatCell(f, "") }

// TextValue returns text.
func TextValue(s string) Value { return stringValue(TextKind, plainForm, s) }

// BytesValue returns binary data. The caller must not change b afterwards.
func BytesValue(b []byte) Value { return stringValue(BytesKind, plainForm, alias(b)) }

// TimeValue returns an instant.
func TimeValue(t time.Time) Value { return secondsValue(TimeKind, t.Unix(), int64(t.Nanosecond())) }

// DurationValue returns a duration.
func DurationValue(d time.Duration) Value { return secondsValue(DurationKind, 0, int64(d)) }

// ListValue returns a list. The caller must not change items afterwards.
func ListValue(items []Value) Value {
	return Value{tag: tag{kind: ListKind}, data: unsafe.Pointer(unsafe.SliceData(items)), n: int64(len(items))}
}

// MapValue returns a map that prints in the order given. Each of the distinct names needs a value. The caller
// must not change either slice afterwards, and may share names among maps.
func MapValue(names []string, values []Value) Value {
	return Value{
		tag:  tag{kind: MapKind},
		data: unsafe.Pointer(unsafe.SliceData(values)), extra: unsafe.Pointer(unsafe.SliceData(names)),
		n: int64(min(len(names), len(values))),
	}
}

// KeyedValue is MapValue for keys of any kind, which must be distinct and in Compare's order.
func KeyedValue(keys, values []Value) Value {
	return Value{
		tag:  tag{kind: MapKind, form: keyedForm},
		data: unsafe.Pointer(unsafe.SliceData(values)), extra: unsafe.Pointer(unsafe.SliceData(keys)),
		n: int64(min(len(keys), len(values))),
	}
}

// RowValue returns a row as a map without its redacted columns, or null for no row. Cells are decoded when read.
func RowValue(r Row) Value {
	if r.Table == nil {
		return Value{}
	}
	return Value{
		tag:  tag{kind: MapKind, form: rowForm},
		data: unsafe.Pointer(unsafe.SliceData(r.Data)), extra: unsafe.Pointer(r.Table), n: int64(len(r.Data)),
	}
}

// Kind returns what v holds.
func (v Value) Kind() Kind { return v.kind }

// IsNull reports whether v is null.
func (v Value) IsNull() bool { return v.kind == NullKind }

// JSONNull returns the value of a JSON column that holds JSON's null. It computes, prints and is stored as any null.
func JSONNull() Value { return Value{tag: tag{small: 1}} }

// IsJSONNull distinguishes JSONNull from SQL's NULL, which matters only when writing to a database.
func (v Value) IsJSONNull() bool { return v.kind == NullKind && v.small == 1 }

// IsNumber reports whether v is an exact number or a float.
func (v Value) IsNumber() bool { return v.kind == NumberKind || v.kind == FloatKind }

// Bool reports whether v is the boolean true.
func (v Value) Bool() bool { return v.kind == BoolKind && v.n != 0 }

// Text returns the content of text or bytes, and "" for any other kind. String prints every kind.
func (v Value) Text() string {
	if v.kind != TextKind && v.kind != BytesKind {
		return ""
	}
	return v.str()
}

// Row returns the row that v is a view of, or no row.
func (v Value) Row() Row {
	if v.form != rowForm {
		return Row{}
	}
	return Row{Table: (*Table)(v.extra), Data: unsafe.Slice((*byte)(v.data), v.n)}
}

// Clone returns an equal value that shares no memory with a row.
func (v Value) Clone() Value {
	switch {
	case v.kind == TextKind, v.kind == BytesKind, v.form == jsonForm:
		return stringValue(v.kind, v.form, strings.Clone(v.str()))
	case v.kind == FloatKind:
		return floatCell(v.float(), strings.Clone(v.floatText()))
	case v.form == rowForm:
		row := v.Row()
		return RowValue(Row{Table: row.Table, Data: append([]byte(nil), row.Data...)})
	case v.kind == ListKind:
		return ListValue(cloneAll(v.values()))
	case v.form == keyedForm:
		return KeyedValue(cloneAll(v.keys()), cloneAll(v.values()))
	case v.kind == MapKind:
		names := make([]string, v.n)
		for i, name := range v.names() {
			names[i] = strings.Clone(name)
		}
		return MapValue(names, cloneAll(v.values()))
	}
	return v
}

func cloneAll(values []Value) []Value {
	clones := make([]Value, len(values))
	for i, v := range values {
		clones[i] = v.Clone()
	}
	return clones
}

func smallValue(coefficient int64, scale int32) Value {
	return Value{tag: tag{kind: NumberKind, small: scale}, n: coefficient}
}

func bigValue(b *bigNumber) Value {
	return Value{tag: tag{kind: NumberKind, form: bigForm}, data: unsafe.Pointer(b)}
}

func floatCell(f float64, text string) Value {
	return Value{
		tag:  tag{kind: FloatKind, small: int32(len(text))},
		data: unsafe.Pointer(unsafe.StringData(text)), n: int64(math.Float64bits(f)),
	}
}

func stringValue(kind Kind, form form, s string) Value {
	return Value{tag: tag{kind: kind, form: form}, data: unsafe.Pointer(unsafe.StringData(s)), n: int64(len(s))}
}

// alias reads bytes that never change as a string, without a copy.
func alias(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

func (v Value) str() string       { return unsafe.String((*byte)(v.data), v.n) }
func (v Value) float() float64    { return math.Float64frombits(uint64(v.n)) }
func (v Value) floatText() string { return unsafe.String((*byte)(v.data), v.small) }
func (v Value) big() *bigNumber   { return (*bigNumber)(v.data) }
func (v Value) values() []Value   { return unsafe.Slice((*Value)(v.data), v.n) }
func (v Value) keys() []Value     { return unsafe.Slice((*Value)(v.extra), v.n) }
func (v Value) names() []string   { return unsafe.Slice((*string)(v.extra), v.n) }
