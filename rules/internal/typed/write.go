package typed

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/shopspring/decimal"

	"ecad/change"
	"ecad/internal/debezium"
)

// NewShape is the error for a row with a column that the layout lacks, or has with another type. A layout that has
// the shape among those present can write it.
type NewShape struct{ Shape *change.Table }

func (e *NewShape) Error() string {
	return fmt.Sprintf(": the columns of %s differ from those that the rule was checked with; run: ecad reload", e.Shape)
}

// unavailable stands for an unchanged large value that the log lacks, as in Debezium's format. Null would say that it was erased.
const unavailable = "__debezium_unavailable_value"

type writer struct {
	out       []byte
	newShapes []*change.Table
}

// isNewImage tells a row that lacks large values from an old image, whose missing columns are null. A pattern's rows
// come without their changes, so there it goes by whether the row has more than its key.
func (w *writer) isNewImage(shape *change.Table) bool {
	if len(w.newShapes) > 0 {
		return slices.Contains(w.newShapes, shape)
	}
	for i := range shape.Columns {
		if !shape.Columns[i].Absent && !slices.Contains(shape.PrimaryKey(), i) {
			return true
		}
	}
	return false
}

// Append adds a value as the JSON of package connect. newShapes are those of the firing's new rows, with nil for a delete.
// An error's text goes on from the value's name, as in ".items[2]: …".
func (l *Layout) Append(dst []byte, value change.Value, newShapes []*change.Table) ([]byte, error) {
	w := writer{dst, newShapes}
	err := w.value(l.root, value)
	return w.out, err
}

func (w *writer) value(n *node, v change.Value) error {
	switch kind := v.Kind(); {
	case v.IsNull():
		w.out = append(w.out, "null"...)
	case n.kind == documentKind:
		w.out = change.AppendJSONString(w.out, string(v.AppendJSON(nil)))
	case n.kind == textKind && (kind == change.ListKind || kind == change.MapKind):
		return mismatch(n, v)
	case n.kind == textKind && (kind == change.BoolKind || v.IsNumber()):
		w.out = change.AppendJSONString(w.out, v.String())
	case n.kind == textKind, n.kind == booleanKind && kind == change.BoolKind, n.kind == bytesKind && kind == change.BytesKind,
		n.kind == floatKind && v.IsNumber():
		w.out = v.AppendJSON(w.out)
	case n.kind == listKind && kind == change.ListKind:
		return w.list(n.parts[0], v)
	case n.kind == mapKind && kind == change.MapKind:
		return w.entries(n.parts[0], v)
	case n.kind == recordKind && v.Row().Exists():
		return w.row(n, v.Row())
	case n.kind == recordKind && kind == change.MapKind:
		return w.record(n, v)
	default:
		return w.number(n, v)
	}
	return nil
}

var kindNames = [...]string{
	booleanKind: "a boolean", wholeKind: "a whole number of 64 bits", fixedKind: "a decimal of its scale", floatKind: "a float",
	numberKind: "a decimal", textKind: "text", bytesKind: "bytes", listKind: "a list", mapKind: "a map", recordKind: "a record",
}

func mismatch(n *node, v change.Value) error {
	return fmt.Errorf(": the schema has %s, which cannot hold %.40s; send it with string(), or if a column's type has changed, run: ecad reload",
		kindNames[n.kind], v.AppendJSON(nil))
}

func (w *writer) number(n *node, v change.Value) error {
	if whole, fits := v.Int(); fits && n.kind == wholeKind {
		w.out = strconv.AppendInt(w.out, whole, 10)
		return nil
	}
	if !v.IsNumber() || n.kind != fixedKind && n.kind != numberKind {
		return mismatch(n, v)
	}
	var buffer [32]byte
	var fits bool
	digits := v.AppendText(buffer[:0])
	if bytes.ContainsAny(digits, "eE") {
		digits = withoutExponent(string(digits))
	}
	if n.kind == fixedKind {
		w.out, fits = debezium.AppendDecimal(w.out, digits, n.scale)
	} else {
		w.out, fits = debezium.AppendVariableDecimal(w.out, digits)
	}
	if !fits {
		return mismatch(n, v)
	}
	return nil
}

// maxExponent is beyond every float's. A JSON document may hold far larger ones, whose digits would fill the memory.
const maxExponent = 1000

// withoutExponent returns nil if it cannot.
func withoutExponent(number string) []byte {
	parsed, err := decimal.NewFromString(number)
	if err != nil || max(parsed.Exponent(), -parsed.Exponent()) > maxExponent {
		return nil
	}
	return []byte(parsed.String())
}

// begin adds the comma before each part of a collection but the first.
func (w *writer) begin(index int) {
	if index > 0 {
		w.out = append(w.out, ',')
	}
}

func (w *writer) list(item *node, v change.Value) error {
	w.out = append(w.out, '[')
	for i, value := range v.Items() {
		w.begin(i)
		if err := w.value(item, value); err != nil {
			return fmt.Errorf("[%d]%w", i, err)
		}
	}
	w.out = append(w.out, ']')
	return nil
}

func (w *writer) entries(value *node, v change.Value) error {
	w.out = append(w.out, '{')
	for i, entry := range v.Entries() {
		w.begin(i)
		w.out = append(change.AppendJSONString(w.out, entry.Key.String()), ':')
		if err := w.value(value, entry.Value); err != nil {
			return fmt.Errorf("[%.40q]%w", entry.Key, err)
		}
	}
	w.out = append(w.out, '}')
	return nil
}

func (w *writer) field(index int, f *node, v change.Value) error {
	w.begin(index)
	w.out = append(w.out, f.label...)
	if err := w.value(f, v); err != nil {
		return fmt.Errorf(".%s%w", f.name, err)
	}
	return nil
}

var errExtraField = errors.New(": it has a field that the rule was not checked with; run: ecad reload")

func (w *writer) record(n *node, v change.Value) error {
	w.out = append(w.out, '{')
	written := 0
	for i, f := range n.parts {
		value, found := v.Field(f.name)
		if found {
			written++
		}
		if err := w.field(i, f, value); err != nil {
			return err
		}
	}
	if written < v.Len() {
		return errExtraField
	}
	w.out = append(w.out, '}')
	return nil
}

var errUnavailable = errors.New("the log lacks this unchanged large value, and only text, JSON and bytes have a placeholder; set old_rows: copy")

func (w *writer) row(n *node, row change.Row) error {
	if row.Table != n.lastShape && !n.align(row.Table) {
		return &NewShape{row.Table}
	}
	var buffer [32][]byte
	cells := buffer[:0]
	for range row.Table.Columns {
		var cell []byte
		cell, row.Data = change.NextCell(row.Data)
		cells = append(cells, cell)
	}
	w.out = append(w.out, '{')
	for i, f := range n.parts {
		w.begin(i)
		w.out = append(w.out, f.label...)
		var err error
		switch at := n.columns[i]; {
		case at >= 0 && !row.Table.Columns[at].Absent:
			err = w.cell(f, &row.Table.Columns[at], cells[at])
		case at < 0, row.Table.Columns[at].Redacted, !w.isNewImage(row.Table):
			w.out = append(w.out, "null"...)
		case f.kind == bytesKind:
			err = w.value(f, change.BytesValue([]byte(unavailable)))
		case f.kind == textKind, f.kind == documentKind:
			err = w.value(f, change.TextValue(unavailable))
		default:
			err = fmt.Errorf(": %w", errUnavailable)
		}
		if err != nil {
			return fmt.Errorf(".%s%w", f.name, err)
		}
	}
	w.out = append(w.out, '}')
	return nil
}

// isPlain reports whether a field has a cell just as an action's JSON has it.
func (n *node) isPlain(cell []byte) bool {
	const alwaysFits = 18 // digits, in 64 bits
	return n.kind == textKind || n.kind == floatKind || n.kind == booleanKind || n.kind == wholeKind && len(cell) <= alwaysFits
}

// cell decodes a cell only if it must, as it need not for most.
func (w *writer) cell(f *node, column *change.Column, cell []byte) error {
	if f.isPlain(cell) {
		w.out = change.AppendCellJSON(w.out, column, cell)
		return nil
	}
	if f.kind == fixedKind && cell != nil {
		if out, fits := debezium.AppendDecimal(w.out, cell, f.scale); fits {
			w.out = out
			return nil
		}
	}
	value, _ := change.CellValue(column, cell) // a document past the limits is its own text
	return w.value(f, value)
}

// align finds a record's fields among a shape's columns, and reports whether it has a field for each of those.
func (n *node) align(shape *change.Table) bool {
	for _, column := range shape.Columns {
		isKnown := func(table *change.Table) bool {
			at := table.ColumnIndex(column.Name)
			return at >= 0 && !table.Columns[at].Redacted && table.Columns[at].Kind == column.Kind && table.Columns[at].Element == column.Element
		}
		if !column.Redacted && !slices.ContainsFunc(n.tables, isKnown) {
			return false
		}
	}
	n.lastShape, n.columns, n.mirrorsShape = shape, n.columns[:0], n.mirrors(shape)
	for _, f := range n.parts {
		n.columns = append(n.columns, shape.ColumnIndex(f.name))
	}
	return true
}
