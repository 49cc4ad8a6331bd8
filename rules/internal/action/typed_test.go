package action

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"ecad/change"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/typed"
)

var cellsOfKind = map[change.ColumnKind][]string{
	change.TextColumn:    {"", "plain", "a\"\n😀\xff"},
	change.IntegerColumn: {"0", "-7", "9223372036854775807", "9223372036854775808"},
	change.DecimalColumn: {"1.50", "-0.07", "12345678901234567890.12", "NaN"},
	change.FloatColumn:   {"1.5", "1e+300", "-Infinity"},
	change.BooleanColumn: {"true", "false"},
	change.BytesColumn:   {"", "\x00\xff"},
	change.JSONColumn:    {`{"a": [1, null]}`, "null"},
	change.InstantColumn: {"2026-03-01T09:30:00.12Z", "infinity"},
	change.ListColumn:    {"[]", `["a",null]`},
}

func drawShape(t *rapid.T) *change.Table {
	shape := &change.Table{TableName: change.TableName{Schema: "public", Name: "t"}, Declared: map[string]*change.Declaration{}}
	names := rapid.SampledFrom([]string{"id", "n", "a", "b", "c", "new", `q"`, "é", "😀", "\b"})
	kinds := rapid.SampledFrom(slices.Sorted(maps.Keys(cellsOfKind)))
	for i, name := range rapid.SliceOfNDistinct(names, 1, 5, rapid.ID).Draw(t, "names") {
		column := change.Column{Name: name, Kind: kinds.Draw(t, "kind")}
		switch rapid.IntRange(0, 5).Draw(t, "role") {
		case 1, 2:
			shape.Key = slices.Insert(shape.Key, rapid.IntRange(0, len(shape.Key)).Draw(t, "place"), i)
		case 3:
			column.Redacted = true
		}
		if rapid.Bool().Draw(t, "declared") {
			shape.Declared[name] = &change.Declaration{Precision: 30, Scale: 2}
		}
		shape.Columns = append(shape.Columns, column)
	}
	return shape
}

// drawRow may leave out a column, or come from before a schema change.
func drawRow(t *rapid.T, shape *change.Table) change.Row {
	switch at := rapid.IntRange(0, 12).Draw(t, "variant"); {
	case at == 12:
		shape = drawShape(t)
	case at > 5 && at-6 < len(shape.Columns) && !slices.Contains(shape.Key, at-6):
		shape = new(*shape)
		shape.Columns = slices.Clone(shape.Columns)
		shape.Columns[at-6].Absent = true
	}
	row := change.Row{Table: shape}
	for _, column := range shape.Columns {
		if column.Absent || rapid.IntRange(0, 5).Draw(t, "null") == 5 {
			row.Data = change.AppendNull(row.Data)
		} else {
			row.Data = change.AppendCell(row.Data, []byte(rapid.SampledFrom(cellsOfKind[column.Kind]).Draw(t, "cell")))
		}
	}
	return row
}

func expectBothForms(t rapid.TB, w *typed.ChangeWriter, layout *typed.Layout, o *eval.Occurrence) {
	newShapes := []*change.Table{o.Change.New.Table}
	json, got, err := w.Append([]byte("<"), []byte(">"), layout, o, newShapes)
	want, wantErr := layout.Append([]byte(">"), o.DataValue(), newShapes)
	if fmt.Sprint(err) != fmt.Sprint(wantErr) {
		t.Fatalf("got the error %v, want %v", err, wantErr)
	}
	if wantJSON := "<" + string(o.DataJSON()); err == nil && (string(json) != wantJSON || string(got) != string(want)) {
		t.Fatalf("got\n%.999s\n%.999s\nwant\n%.999s\n%.999s", json, got, wantJSON, want)
	}
}

func TestOnePassOverAChangeWritesWhatTwoDo(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		shape, showsSchema := drawShape(t), rapid.Bool().Draw(t, "shows schema")
		shapes := []*change.Table{shape}
		if rapid.IntRange(0, 4).Draw(t, "altered") == 4 {
			shapes = append(shapes, drawShape(t))
		}
		layout := typed.New(changeType(showsSchema), shapes)
		var w typed.ChangeWriter
		for range 5 {
			c := change.Change{Table: shape, Op: rapid.SampledFrom([]change.Op{change.Insert, change.Update, change.Delete, change.Truncate}).Draw(t, "op")}
			if c.Op == change.Update || c.Op == change.Delete {
				c.Old = drawRow(t, shape)
			}
			if c.Op == change.Update || c.Op == change.Insert {
				c.New = drawRow(t, shape)
			}
			expectBothForms(t, &w, layout, &eval.Occurrence{Change: &c, ShowsSchema: showsSchema})
		}
	})
}

func TestAChangeWithMoreColumnsThanASchemaHolds(t *testing.T) {
	row := change.Row{Table: &change.Table{}}
	for i := range 10_000 {
		row.Table.Columns = append(row.Table.Columns, change.Column{Name: fmt.Sprint(i)})
		row.Data = change.AppendCell(row.Data, []byte("a"))
	}
	layout := typed.New(changeType(false), []*change.Table{row.Table})
	expectBothForms(t, new(typed.ChangeWriter), layout, &eval.Occurrence{Change: &change.Change{Op: change.Insert, Table: row.Table, New: row}})
}
