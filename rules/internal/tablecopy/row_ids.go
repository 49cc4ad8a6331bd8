package tablecopy

import (
	"slices"

	"ecad/change"
)

// Unique reports whether the database enforces the key. If not, a row's id depends on all of the copy's columns.
func (c *Copy) Unique() bool { return c.unique }

// AppendID adds the bytes under which one of the copy's rows is stored.
func (c *Copy) AppendID(dst []byte, row change.Row) []byte {
	return c.table.appendID(dst, row, slices.Index(c.table.shapes, row.Table))
}

// Get returns the row of an id, and how many such rows there are. The row may be kept.
func (c *Copy) Get(id []byte) (row change.Row, count int) {
	h := c.table.get(id)
	return h.row, int(h.count)
}
