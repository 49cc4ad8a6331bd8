package change_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"ecad/change"
)

var documents = []string{
	`null`, ` true `, `-0`, `1.10`, `1E+2`, `123456789012345678901234567890.5`, `""`, `"a\"\\\/\b\f\n\r\t\u00e9\ud83d\ude00"`, `"\ud800 lone"`,
	"\"line\u2028end\"", "\"not \xff UTF-8\"", `[]`, `{ }`, "[ 1 ,\n\t[ ] , \"], \" ]", `{"b": {"c": [null]}, "a": 1, "\u0061": 2}`, `{"": "\\"}`,
	``, ` `, `01`, `1.`, `-`, `+1`, `1e`, `tru`, `nulls`, `[1,]`, `[1 2]`, `{"a"}`, `{"a":1,}`, `{a:1}`, `[}`, `"open`, `"\x"`, `"\u12"`, "\"\n\"", `{} {}`,
}

func decode(t *testing.T, data []byte) (tree any) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&tree); err != nil {
		t.Fatalf("%q: %v", data, err)
	}
	return tree
}

// agrees compares a value with encoding/json's reading of the same document, by every way into it.
func agrees(v change.Value, tree any) bool {
	switch tree := tree.(type) {
	case bool:
		return v.Kind() == change.BoolKind && v.Bool() == tree
	case string:
		return v.Kind() == change.TextKind && v.Text() == tree
	case json.Number:
		want, ok := change.ParseNumber(tree.String())
		return ok && v.Kind() == change.NumberKind && v.String() == want.String()
	case []any:
		for i, item := range v.Items() {
			if !change.Equal(item, v.Index(i)) || !change.Equal(item, v.Index(i-len(tree))) {
				return false
			}
		}
		return v.Kind() == change.ListKind && v.Len() == len(tree) && slices.EqualFunc(slices.Collect(v.All()), tree, agrees)
	case map[string]any:
		return v.Kind() == change.MapKind && slices.EqualFunc(v.Entries(), slices.Sorted(maps.Keys(tree)), func(e change.Entry, name string) bool {
			field, found := v.Field(name)
			return found && e.Key.Text() == name && change.Equal(field, e.Value) && agrees(field, tree[name])
		})
	}
	return v.IsNull()
}

func checkWritten(t *testing.T, written []byte) {
	if !json.Valid(written) || !utf8.Valid(written) || bytes.ContainsAny(written, "\n\r\u2028\u2029\u0085") {
		t.Fatalf("%q is not one line of valid JSON", written)
	}
}

func FuzzJSON(f *testing.F) {
	for _, document := range documents {
		f.Add([]byte(document))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) > 200 {
			return // agrees is cubic in the depth
		}
		for kind := change.TextColumn; kind <= change.GeometryColumn; kind++ {
			column := &change.Column{Kind: kind, Element: change.DateColumn}
			v, _ := change.CellValue(column, data)
			checkWritten(t, v.AppendJSON(nil))
			checkWritten(t, change.AppendCellJSON(nil, column, data))
		}
		if got, want := decode(t, change.AppendJSONString(nil, string(data))), string([]rune(string(data))); got != want {
			t.Fatalf("%q as a string reads back as %q", data, got)
		}
		v, err := change.ParseJSON(data)
		if (err == nil || strings.Contains(err.Error(), "exponent")) != json.Valid(data) {
			t.Fatalf("%q: %v, but encoding/json disagrees", data, err)
		}
		if err == nil && utf8.Valid(data) && (!agrees(v, decode(t, data)) || !agrees(v, decode(t, v.AppendJSON(nil)))) {
			t.Fatalf("%q reads as %s", data, v)
		}
	})
}

func TestJSONErrorsNameTheCause(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	if _, err := change.ParseJSON([]byte(nested(10_000))); err != nil {
		t.Error(err)
	}
	for document, want := range map[string]string{`[1, x]`: "at byte 5", `[1,`: "ends early", nested(10_001): "10,000 levels", `[1e1000000000]`: "exponent"} {
		if _, err := change.ParseJSON([]byte(document)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20s: got %v, want %s", document, err, want)
		}
	}
}

func TestCellsPrintTheSameWhetherDecodedOrNot(t *testing.T) {
	for _, c := range []struct {
		kind, element change.ColumnKind
		cell, want    string
		valueKind     change.Kind
	}{
		{kind: change.TextColumn, cell: "", want: `""`, valueKind: change.TextKind},
		{kind: change.IntegerColumn, cell: "18446744073709551615", want: "18446744073709551615", valueKind: change.NumberKind},
		{kind: change.DecimalColumn, cell: "-1.50", want: "-1.50", valueKind: change.NumberKind},
		{kind: change.DecimalColumn, cell: "NaN", want: `"NaN"`, valueKind: change.FloatKind},
		{kind: change.FloatColumn, cell: "1e+20", want: "1e+20", valueKind: change.FloatKind},
		{kind: change.FloatColumn, cell: "-Infinity", want: `"-Infinity"`, valueKind: change.FloatKind},
		{kind: change.BooleanColumn, cell: "false", want: "false", valueKind: change.BoolKind},
		{kind: change.BytesColumn, cell: "\x00\xff", want: `"AP8="`, valueKind: change.BytesKind},
		{kind: change.JSONColumn, cell: `{"a b": [1.0, 2]}`, want: `{"a b":[1.0,2]}`, valueKind: change.MapKind},
		{kind: change.JSONColumn, cell: `{broken`, want: `"{broken"`, valueKind: change.TextKind},
		{kind: change.InstantColumn, cell: "2026-03-01T09:30:00.12Z", want: `"2026-03-01T09:30:00.12Z"`, valueKind: change.TimeKind},
		{kind: change.InstantColumn, cell: "infinity", want: `"infinity"`, valueKind: change.TextKind},
		{kind: change.DateTimeColumn, cell: "1969-12-31T23:59:59.5", want: `"1969-12-31T23:59:59.5"`, valueKind: change.TimeKind},
		{kind: change.DateColumn, cell: "2026-03-01", want: `"2026-03-01"`, valueKind: change.TimeKind},
		{kind: change.DateColumn, cell: "0044-03-15 BC", want: `"0044-03-15 BC"`, valueKind: change.TextKind},
		{kind: change.TimeOfDayColumn, cell: "24:00:00", want: `"24:00:00"`, valueKind: change.TimeOfDayKind},
		{kind: change.ListColumn, element: change.BytesColumn, cell: `[["AP8=",null]]`, want: `[["AP8=",null]]`, valueKind: change.ListKind},
		{kind: change.ListColumn, element: change.FloatColumn, cell: `[1e+20,"NaN"]`, want: `[1e+20,"NaN"]`, valueKind: change.ListKind},
	} {
		column := &change.Column{Kind: c.kind, Element: c.element}
		v, err := change.CellValue(column, []byte(c.cell))
		direct := string(change.AppendCellJSON(nil, column, []byte(c.cell)))
		if decoded := string(v.AppendJSON(nil)); err != nil || direct != c.want || decoded != c.want || v.Kind() != c.valueKind {
			t.Errorf("%q prints as %s, and as %s of %s (%v); want %s", c.cell, direct, v.Kind(), decoded, err, c.want)
		}
	}
}
