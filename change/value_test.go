package change_test

import (
	"bytes"
	"cmp"
	"math"
	"strings"
	"testing"
	"time"

	"ecad/change"
)

func document(t *testing.T, text string) change.Value {
	t.Helper()
	v, err := change.ParseJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return v
}

func user() change.Row {
	table := &change.Table{Key: []int{0}, Columns: []change.Column{
		{Name: "id", Kind: change.IntegerColumn}, {Name: "password", Redacted: true}, {Name: "bio"}, {Name: "age", Kind: change.IntegerColumn},
	}}
	var data []byte
	for _, cell := range []string{"1", "digest", "hi"} {
		data = change.AppendCell(data, []byte(cell))
	}
	return change.Row{Table: table, Data: change.AppendNull(data)}
}

func TestOrderEqualityAndHashKeysAgree(t *testing.T) {
	one, a := change.IntValue(1), change.TextValue("a")
	date, _ := change.CellValue(&change.Column{Kind: change.DateColumn}, []byte("1970-01-01"))
	noon, _ := change.ParseTimeOfDay("12:00")
	ascending := [][]change.Value{
		{{}, document(t, "null")},
		{change.FloatValue(math.Inf(-1))},
		{change.IntValue(-10), number(t, "-1e1")},
		{change.IntValue(0), change.BoolValue(false), change.FloatValue(math.Copysign(0, -1)), number(t, "0e-30")},
		{number(t, "0.1"), change.FloatValue(0.1)},
		{one, change.BoolValue(true), change.FloatValue(1), number(t, "1.00000000000000000000000")},
		{number(t, "1e400")},
		{change.FloatValue(math.Inf(1))},
		{change.FloatValue(math.NaN())},
		{change.TextValue("")}, {change.TextValue("Z")}, {a, document(t, `"\u0061"`)}, {change.TextValue("é")},
		{change.BytesValue([]byte("a"))},
		{change.TimeValue(time.Unix(0, -1))}, {change.TimeValue(time.Unix(0, 0)), date},
		{noon},
		{change.DurationValue(-time.Millisecond)}, {change.DurationValue(0)},
		{change.ListValue(nil), document(t, "[ ]")},
		{change.ListValue([]change.Value{one}), document(t, "[1.0]")},
		{document(t, "[1, 0]")},
		{document(t, `{"a": 0, "a": 1}`), change.MapValue([]string{"a"}, []change.Value{one}), change.KeyedValue([]change.Value{a}, []change.Value{one})},
		{change.RowValue(user()), document(t, `{"id": 1, "age": null, "bio": "hi"}`)},
	}
	for i, lefts := range ascending {
		for j, rights := range ascending {
			for _, x := range lefts {
				for _, y := range rights {
					prefix := bytes.HasPrefix(x.AppendHashKey(nil), y.AppendHashKey(nil))
					if change.Compare(x, y) != cmp.Compare(i, j) || change.Equal(x, y) != (i == j) || prefix != (i == j) {
						t.Errorf("%s and %s: order %d, key is a prefix: %t", x, y, change.Compare(x, y), prefix)
					}
				}
			}
		}
	}
}

func TestRowsHideRedactedColumns(t *testing.T) {
	v := change.RowValue(user())
	if _, found := v.Field("password"); found || v.Len() != 3 || v.String() != `{"id":1,"bio":"hi","age":null}` {
		t.Errorf("got %s, password found: %t", v, found)
	}
	if got := user().KeyValue().String(); got != `{"id":1}` {
		t.Errorf("the key is %s", got)
	}
}

func TestClonesOutliveTheirRow(t *testing.T) {
	row, cell := user(), []byte(`{"name": [1.5]}`)
	bio, _ := change.RowValue(row).Field("bio")
	doc, _ := change.CellValue(&change.Column{Kind: change.JSONColumn}, cell)
	float, _ := change.CellValue(&change.Column{Kind: change.FloatColumn}, cell[10:13])
	key := doc.Entries()[0].Key
	v := change.ListValue([]change.Value{
		change.RowValue(row), doc, float,
		change.MapValue([]string{key.Text()}, []change.Value{bio}), change.KeyedValue([]change.Value{key}, []change.Value{bio}),
	})
	want, clone := v.String(), v.Clone()
	clear(row.Data)
	clear(cell)
	if clone.String() != want {
		t.Errorf("got %s, want %s", clone, want)
	}
}

func TestSizeCountsSharedPartsAndStops(t *testing.T) {
	v := change.TextValue(strings.Repeat("a", 1000))
	for doublings := 1; doublings <= 60; doublings++ {
		v = change.ListValue([]change.Value{v, v})
		if size := v.Size(1 << 20); size < min(1000<<min(doublings, 20), 1<<20) || size > min(1100<<min(doublings, 20), 2<<20) {
			t.Fatalf("after %d doublings: %d", doublings, size)
		}
	}
}

func TestParseTime(t *testing.T) {
	for text, want := range map[string]string{
		"2024-02-29": "2024-02-29T00:00:00Z", "2026-03-01 09:30": "2026-03-01T09:30:00Z", "2026-03-01T24:00:00": "2026-03-02T00:00:00Z",
		"2026-03-01T09:30:00.120+01": "2026-03-01T08:30:00.12Z", "2026-03-01 09:30:00 -0530": "2026-03-01T15:00:00Z",
		"2026-02-29": "", "2026-13-01": "", "2026-3-1": "", "2026-03-01T": "", "2026-03-01T24:01": "", "2026-03-01T09:30+": "",
		"9999-12-31T23:00-05:00": "", "": "",
	} {
		if v, ok := change.ParseTime(text); ok != (want != "") || ok && v.String() != want {
			t.Errorf("%q: got %s, %t; want %q", text, v, ok, want)
		}
	}
}

func TestTimeArithmetic(t *testing.T) {
	first, _ := change.ParseTime("0001-01-01")
	last, _ := change.ParseTime("9999-12-31T00:00:00.5")
	span, _ := change.Subtract(first, last)
	if _, fits := span.Duration(); fits || span.String() != "-87649392h0m0.5s" {
		t.Errorf("the span is %s, and fits time.Duration: %t", span, fits)
	}
	if back, err := change.Add(last, span); err != nil || !change.Equal(back, first) {
		t.Errorf("back at %s, %v", back, err)
	}
	if _, err := change.Subtract(last, span); err == nil {
		t.Error("a time beyond the year 9999")
	}
	late, _ := change.ParseTimeOfDay("23:30")
	if early, _ := change.Add(late, change.DurationValue(time.Hour)); early.String() != "00:30:00" {
		t.Errorf("an hour after %s is %s", late, early)
	}
}

func FuzzTime(f *testing.F) {
	for _, text := range []string{"2026-03-01", "1969-12-31T23:59:59.999999999Z", "2026-03-01T09:30:00.12+01:00", "0000-01-01T00:00:00Z", "09:30"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if clock, ok := change.ParseTimeOfDay(text); ok {
			if again, _ := change.ParseTimeOfDay(clock.String()); !change.Equal(again, clock) {
				t.Fatalf("%q prints as %s", text, clock)
			}
		}
		v, ok := change.ParseTime(text)
		// The standard library also takes some sloppy forms, which do not print back.
		if want, err := time.Parse(time.RFC3339Nano, text); err == nil {
			if ok && !v.Time().Equal(want) || !ok && want.UTC().Format(time.RFC3339Nano) == text {
				t.Fatalf("%q: got %s, %t; want %s", text, v, ok, want)
			}
		}
		if !ok {
			return
		}
		printed, _ := change.ParseTime(v.String())
		counted, err := change.FromSeconds(change.TimeKind, v.Seconds())
		if err != nil || !change.Equal(printed, v) || !change.Equal(counted, v) {
			t.Fatalf("%q is %s, but comes back as %s and %s (%v)", text, v, printed, counted, err)
		}
	})
}
