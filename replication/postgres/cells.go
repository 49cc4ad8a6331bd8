package postgres

import (
	"bytes"
	"encoding/hex"

	"ecad/change"
	"ecad/replication/internal/wkb"
)

// Each conversion leaves text that its kind cannot hold, such as "infinity", as it is.

func appendBoolean(cell, text []byte) []byte {
	switch string(text) {
	case "t":
		return append(cell, "true"...)
	case "f":
		return append(cell, "false"...)
	}
	return append(cell, text...)
}

func appendBytes(cell, text []byte) []byte {
	if digits, ok := bytes.CutPrefix(text, []byte(`\x`)); ok {
		if decoded, err := hex.AppendDecode(cell, digits); err == nil {
			return decoded
		}
	}
	return append(cell, text...)
}

const dateLength = len("2026-03-01")

// isPlainDateTime is false for infinities, years before Christ and years of five digits.
func isPlainDateTime(text []byte) bool {
	return len(text) >= len("2026-03-01 09:30:00") && text[dateLength] == ' ' && text[len(text)-1] != 'C'
}

func appendDateTime(cell, text []byte) []byte {
	start := len(cell)
	cell = append(cell, text...)
	if isPlainDateTime(text) {
		cell[start+dateLength] = 'T'
	}
	return cell
}

func appendInstant(cell, text []byte) []byte {
	if local, ok := bytes.CutSuffix(text, []byte("+00")); ok && isPlainDateTime(local) {
		return append(appendDateTime(cell, local), 'Z')
	}
	return append(cell, text...)
}

func appendPoint(cell, text []byte) []byte {
	if len(text) < len("(0,0)") || text[0] != '(' || bytes.ContainsAny(text, "NI") {
		return append(cell, text...)
	}
	cell = append(cell, `{"type":"Point","coordinates":[`...)
	return append(append(cell, text[1:len(text)-1]...), "]}"...)
}

// appendGeometry reads PostGIS's text, which is extended WKB in hexadecimal.
func appendGeometry(cell, text []byte) []byte {
	// To use one buffer, the WKB is decoded into cell, the GeoJSON is appended after it, and is then moved down over it.
	if decoded, err := hex.AppendDecode(cell, text); err == nil {
		if both, ok := wkb.AppendGeoJSON(decoded, decoded[len(cell):]); ok {
			return append(both[:len(cell)], both[len(decoded):]...)
		}
	}
	return append(cell, text...)
}

const (
	slabSize = 64 << 10
	// largeRow is the size from which a row gets memory of its own.
	largeRow = slabSize / 8
)

// rowWriter builds rows side by side in slabs, so that one allocation serves many.
type rowWriter struct {
	free    []byte // empty, with the rest of the slab as its capacity
	scratch []byte
}

// begin returns memory for a row of about that size.
func (w *rowWriter) begin(size int) []byte {
	if size >= largeRow {
		return make([]byte, 0, size)
	}
	if cap(w.free) < size {
		w.free = make([]byte, 0, slabSize)
	}
	return w.free
}

// finish marks the row's bytes as used in the slab, unless the row was never in it or has outgrown it.
func (w *rowWriter) finish(table *change.Table, data []byte) change.Row {
	if len(data) > 0 && cap(w.free) > 0 && &data[0] == &w.free[:1][0] {
		w.free = data[len(data):]
	}
	if cap(w.scratch) > slabSize {
		w.scratch = nil
	}
	return change.Row{Table: table, Data: data[:len(data):len(data)]}
}

func (w *rowWriter) appendCell(data []byte, of *columnType, text []byte) []byte {
	if of.convert != nil {
		w.scratch = of.convert(w.scratch[:0], text)
		text = w.scratch
	}
	return change.AppendCell(data, text)
}
