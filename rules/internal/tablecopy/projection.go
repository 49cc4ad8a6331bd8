package tablecopy

import (
	"bytes"
	"slices"

	"ecad/change"
	"ecad/internal/codec"
)

// maxProjections bounds a cache, since a source makes new shapes whenever it reconnects.
const maxProjections = 256

// projection cuts the rows of one shape down to a copy's columns.
type projection struct {
	keep       []bool // by the source's column, up to the last that is kept
	shape      *change.Table
	shapeIndex int  // the index of shape in record.Shapes
	keyed      bool // the source's key is the copy's
}

func (t *table) projectionOf(source *change.Table) *projection {
	if known := t.projections[source]; known != nil {
		return known
	}
	p := &projection{shape: &change.Table{TableName: t.name()}}
	for i, c := range source.Columns {
		if !c.Redacted && t.keeps(c.Name) {
			p.keep = append(append(p.keep, make([]bool, i-len(p.keep))...), true)
			p.shape.Columns = append(p.shape.Columns, c)
		}
	}
	for _, name := range t.Key {
		p.shape.Key = append(p.shape.Key, p.shape.ColumnIndex(name))
	}
	if slices.Contains(p.shape.Key, -1) {
		p.shape.Key = nil
	}
	p.keyed = slices.EqualFunc(source.Key, t.Key, func(at int, name string) bool { return source.Columns[at].Name == name })
	stored := codec.AppendTable(nil, p.shape)
	p.shapeIndex = slices.IndexFunc(t.Shapes, func(known []byte) bool { return bytes.Equal(known, stored) })
	if p.shapeIndex < 0 {
		p.shapeIndex, t.dirty = len(t.Shapes), true
		t.Shapes, t.shapes = append(t.Shapes, stored), append(t.shapes, p.shape)
	}
	p.shape = t.shapes[p.shapeIndex]
	if t.projections == nil || len(t.projections) >= maxProjections {
		t.projections = map[*change.Table]*projection{}
	}
	t.projections[source] = p
	return p
}

func (p *projection) apply(dst []byte, row change.Row) change.Row {
	data := row.Data
	for _, keep := range p.keep {
		_, rest := change.NextCell(data)
		if keep {
			dst = append(dst, data[:len(data)-len(rest)]...)
		}
		data = rest
	}
	return change.Row{Table: p.shape, Data: dst}
}

// alike reports whether two rows agree in the columns that both have, whatever has become of their types.
func alike(a, b change.Row) bool {
	for i := range a.Table.Columns {
		at := b.Table.ColumnIndex(a.Table.Columns[i].Name)
		if at < 0 || change.SameCell(a.Cell(i), b.Cell(at)) {
			continue
		}
		if !sameValue(&a.Table.Columns[i], a.Cell(i), &b.Table.Columns[at], b.Cell(at)) {
			return false
		}
	}
	return true
}

func sameValue(aColumn *change.Column, a []byte, bColumn *change.Column, b []byte) bool {
	x, _ := change.CellValue(aColumn, a) // JSON that exceeds the limits comes back as text
	y, _ := change.CellValue(bColumn, b)
	return change.Equal(x, y)
}

func identical(a, b change.Row) bool { return a.Table == b.Table && bytes.Equal(a.Data, b.Data) }
