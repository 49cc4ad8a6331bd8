package gate

import (
	"slices"

	"ecad/change"
	"ecad/netdelta"
)

// combine is netdelta.Combine for rows with redacted cells. Such a cell holds a digest, and two changes' digests cannot
// be compared, since ecad may have restarted between them. So a redacted column counts as changed if either change
// changed it.
func combine(earlier, later change.Change) (change.Change, bool) {
	if earlier.Old.Exists() && later.New.Exists() && slices.ContainsFunc(later.Table.Columns, isRedacted) {
		changed := func(name string) bool { return changesColumn(&earlier, name) || changesColumn(&later, name) }
		earlier.Old, later.New = relabel(earlier.Old, func(string) bool { return false }), relabel(later.New, changed)
	}
	return netdelta.Combine(earlier, later)
}

func isRedacted(column change.Column) bool { return column.Redacted }

func changesColumn(c *change.Change, column string) bool {
	return c.Op != change.Update || slices.Contains(c.AppendChanged(nil), c.Table.ColumnIndex(column))
}

// relabel replaces the digest in each redacted cell by 1 if the column changed, and by 0 if not.
func relabel(row change.Row, changed func(column string) bool) change.Row {
	data, rest := make([]byte, 0, len(row.Data)), row.Data
	for _, column := range row.Table.Columns {
		var cell []byte
		cell, rest = change.NextCell(rest)
		switch {
		case cell == nil:
			data = change.AppendNull(data)
		case !column.Redacted:
			data = change.AppendCell(data, cell)
		case changed(column.Name):
			data = change.AppendCell(data, []byte{1})
		default:
			data = change.AppendCell(data, []byte{0})
		}
	}
	return change.Row{Table: row.Table, Data: data}
}
