package change

import (
	"bytes"
	"encoding/binary"
)

// Row is one version of a row, such as its image before or after a write. The zero Row is no row. Data never changes
// once the row is handed on, but it may share an allocation with other rows: copy it to keep it beyond its transaction.
type Row struct {
	Table *Table
	Data  []byte // for each column a uvarint, 0 for NULL or else the cell's length plus one, then the cell
}

// AppendCell adds a cell to a row's data.
func AppendCell(data, cell []byte) []byte {
	return append(binary.AppendUvarint(data, uint64(len(cell))+1), cell...)
}

// AppendNull adds a NULL to a row's data.
func AppendNull(data []byte) []byte { return append(data, 0) }

// NextCell splits the first cell off a row's data. The cell is nil for NULL, and empty but not nil for "".
func NextCell(data []byte) (cell, rest []byte) {
	if len(data) == 0 {
		return nil, nil
	}
	size, width := uint64(data[0]), 1
	if size >= 0x80 {
		size, width = binary.Uvarint(data)
		if width <= 0 {
			return nil, nil
		}
	}
	if size == 0 {
		return nil, data[width:]
	}
	if size-1 > uint64(len(data)-width) {
		return nil, nil
	}
	end := width + int(size-1)
	return data[width:end:end], data[end:]
}

// Exists reports whether r is a row.
func (r Row) Exists() bool { return r.Table != nil }

// Cell returns the cell of the column at that index, nil for NULL.
func (r Row) Cell(index int) []byte {
	cell, rest := NextCell(r.Data)
	for range index {
		cell, rest = NextCell(rest)
	}
	return cell
}

// AppendKey adds the key's cells, encoded as a row's are.
func (r Row) AppendKey(data []byte) []byte {
	for _, index := range r.Table.Key {
		if cell := r.Cell(index); cell == nil {
			data = AppendNull(data)
		} else {
			data = AppendCell(data, cell)
		}
	}
	return data
}

// SameCell reports whether two cells are equal, telling NULL from empty.
func SameCell(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }
