package typed

import (
	"fmt"

	"ecad/change"
	"ecad/rules/internal/eval"
)

// ChangeWriter writes a row rule's default data in both of its forms: the action's JSON, and the JSON of package connect.
// Most cells are the same in both, so it writes them once, and makes the second form from pieces of the first.
type ChangeWriter struct {
	writer        // of the second form
	json   []byte // the first form
	copied int    // json up to here is accounted for in out

	changed []int
}

// Append adds the occurrence's data to json, and to dst what Layout.Append would. The layout must be that of the default data.
func (w *ChangeWriter) Append(json, dst []byte, l *Layout, o *eval.Occurrence, newShapes []*change.Table) (_, _ []byte, err error) {
	if l.pastMaxNodes { // even the list of changed columns differs
		dst, err = l.Append(dst, o.DataValue(), newShapes)
		return o.AppendData(json, &w.changed), dst, err
	}
	c := o.Change
	w.writer, w.copied, w.json = writer{dst, newShapes}, len(json), eval.AppendChangeHead(json, c, o.ShowsSchema)
	defer func() { w.writer, w.json = writer{}, nil }() // the buffers are the caller's to free

	fields := l.root.parts[len(l.root.parts)-4:] // key, old, new and changed
	for i, row := range []change.Row{c.Row(), c.Old, c.New} {
		f := fields[i]
		w.json = append(append(w.json, ','), f.label...)
		if i == 0 {
			err = w.key(f, row)
		} else {
			err = w.image(f, row)
		}
		if err != nil {
			return json, dst, fmt.Errorf(".%s%w", f.name, err)
		}
	}
	w.json = eval.AppendChangeTail(w.json, c, &w.changed)
	return w.json, append(w.out, w.json[w.copied:]...), nil
}

// differ says that the second form differs in all that json has from start on. The caller then writes that part of it.
func (w *ChangeWriter) differ(start int) {
	w.out, w.copied = append(w.out, w.json[w.copied:start]...), len(w.json)
}

func (w *ChangeWriter) key(n *node, row change.Row) error {
	start := len(w.json)
	w.json = eval.AppendKeyJSON(w.json, row)
	if n.isPlainKey(row) {
		return nil
	}
	w.differ(start)
	return w.value(n, row.KeyValue())
}

// isPlainKey reports whether a row's key is the same in both forms, as most keys of integers and text are.
func (n *node) isPlainKey(row change.Row) bool {
	if !eval.HasKey(row) || len(n.parts) != len(row.Table.Key) {
		return false
	}
	for i, at := range row.Table.Key {
		f, column := n.parts[i], &row.Table.Columns[at]
		isPlain := f.kind == textKind && column.Kind == change.TextColumn ||
			f.kind == wholeKind && column.Kind == change.IntegerColumn && f.isPlain(row.Cell(at))
		if !isPlain || !f.isNamedAs(column) {
			return false
		}
	}
	return true
}

func (w *ChangeWriter) image(n *node, row change.Row) error {
	if !row.Exists() || row.Table != n.lastShape && !n.align(row.Table) || !n.mirrorsShape {
		start := len(w.json)
		w.json = row.AppendJSON(w.json)
		w.differ(start)
		return w.value(n, change.RowValue(row))
	}
	fields, separator := n.parts, byte('{')
	for i := range row.Table.Columns {
		var cell []byte
		cell, row.Data = change.NextCell(row.Data)
		column := &row.Table.Columns[i]
		if !column.Shown() {
			continue
		}
		f, start := fields[0], len(w.json)+1+len(fields[0].label)
		w.json = change.AppendCellJSON(append(append(w.json, separator), f.label...), column, cell)
		if !f.isPlain(cell) {
			w.differ(start)
			if err := w.cell(f, column, cell); err != nil {
				return fmt.Errorf(".%s%w", f.name, err)
			}
		}
		fields, separator = fields[1:], ','
	}
	w.json = append(w.json, '}')
	return nil
}

// isNamedAs reports whether the action's JSON shows a column under a field's label.
func (n *node) isNamedAs(column *change.Column) bool {
	return n.isPlainLabel && n.name == column.Name && column.Shown()
}

// mirrors reports whether a record has a field for each column that a shape shows, in their order, and no other.
func (n *node) mirrors(shape *change.Table) bool {
	fields := n.parts
	for i := range shape.Columns {
		column := &shape.Columns[i]
		if !column.Shown() {
			continue
		}
		if len(fields) == 0 || !fields[0].isNamedAs(column) {
			return false
		}
		fields = fields[1:]
	}
	return len(fields) == 0 && len(n.parts) > 0
}
