package gate

import (
	"slices"

	"ecad/change"
	"ecad/netdelta"
)

// combine is netdelta.Combine for changes that different processes may have read. The digests of redacted cells
// can be compared only within one change, so such a column counts as changed if either change changed it.
func combine(earlier, later change.Change) (change.Change, bool) {
	if earlier.Old.Exists() && later.New.Exists() && slices.ContainsFunc(later.Table.Columns, isRedacted) {
		touched := func(name string) bool { return changes(&earlier, name) || changes(&later, name) }
		earlier.Old, later.New = relabel(earlier.Old, func(string) bool { return false }), relabel(later.New, touched)
	}
	return netdelta.Combine(earlier, later)
}

func isRedacted(column change.Column) bool { return column.Redacted }

func changes(c *change.Change, column string) bool {
	return c.Op != change.Update || slices.Contains(c.AppendChanged(nil), c.Table.ColumnIndex(column))
}

// relabel replaces each digest by one of two labels.
func relabel(row change.Row, touched func(column string) bool) change.Row {
	data, rest := make([]byte, 0, len(row.Data)), row.Data
	for _, column := range row.Table.Columns {
		var cell []byte
		switch cell, rest = change.NextCell(rest); {
		case cell == nil:
			data = change.AppendNull(data)
		case !column.Redacted:
			data = change.AppendCell(data, cell)
		case touched(column.Name):
			data = change.AppendCell(data, []byte{1})
		default:
			data = change.AppendCell(data, []byte{0})
		}
	}
	return change.Row{Table: row.Table, Data: data}
}
