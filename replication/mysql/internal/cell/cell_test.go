package cell

import (
	"bytes"
	"encoding/json"
	"testing"
	"unicode/utf8"

	"ecad/change"
)

func FuzzBinaryJSON(f *testing.F) {
	f.Add([]byte("\x00\x01\x00\x0c\x00\x0b\x00\x01\x00\x05\x07\x00a"))
	f.Add([]byte("\x02\x02\x00\x0a\x00\x02\x00\x00\x02\x00\x00")) // an array that holds itself twice
	f.Add([]byte("\x0f\xf6\x04\x03\x02\x81\x32"))
	f.Fuzz(func(t *testing.T, raw []byte) {
		if text, err := appendBinaryJSON(nil, raw); err == nil && !json.Valid(text) {
			t.Fatalf("not JSON: %q", text)
		}
	})
}

func FuzzAppendImage(f *testing.F) {
	doubleByte := NewCharset([]Code{{Bytes: []byte("a"), Rune: 'a'}, {Bytes: []byte{0x81, 0x40}, Rune: '表'}, {Bytes: []byte{0x81, '0', 0x81, '0'}, Rune: 'é'}})
	formats := []Format{{Type: Integer, Size: 3}, {Type: Decimal, Size: DecimalSize(20, 10), Precision: 20, Scale: 10},
		{Type: Time, Size: TemporalSize(Time, 3), Scale: 3}, {Type: DateTime, Size: TemporalSize(DateTime, 6), Scale: 6},
		{Type: Timestamp, Size: 4}, {Type: Enum, Size: 1, Labels: []string{"a"}}, {Type: Set, Size: 1, Labels: []string{"a", "b"}},
		{Type: Text, Size: 1, Charset: UTF8}, {Type: Text, Size: 1, Charset: doubleByte, Compressed: true},
		{Type: Text, Size: 1, Charset: UnicodeCharset("utf16")}, {Type: Geometry, Size: 1}, {Type: Inet6, Size: 1}, {Type: Vector, Size: 1}}
	f.Add(make([]byte, 60))
	f.Fuzz(func(t *testing.T, image []byte) {
		row, _, err := AppendImage(nil, formats, image)
		if err != nil {
			return
		}
		for range formats {
			var cell []byte
			if len(row) == 0 {
				t.Fatal("a cell is missing")
			}
			cell, row = change.NextCell(row)
			if !utf8.Valid(cell) {
				t.Fatalf("not UTF-8: %q", cell)
			}
		}
	})
}

func TestRowsOfASlabStayApart(t *testing.T) {
	var slab Slab
	var rows []change.Row
	content := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, i*i*i%(2*slabSize)/(1+i%50)) }
	for i := range 500 {
		rows = append(rows, slab.Keep(nil, append(slab.Next(), content(i)...)))
	}
	for i, row := range rows {
		if !bytes.Equal(row.Data, content(i)) || cap(row.Data) != len(row.Data) {
			t.Fatalf("row %d was overwritten, or could overwrite the next", i)
		}
	}
}
