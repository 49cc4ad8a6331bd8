package lookup_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"ecad/change"
	"ecad/internal/authoring/sandbox"
	"ecad/internal/store"
	"ecad/rules/internal/expr"
)

const randomColumns = "a:int b:text n:dec f:float t:time j:json y:bytes p:point g:point r:dec tags:ints c:clock lo:int hi:int pad:text"

// Each of these must be served by an index or the key.
var indexedConditions = []string{
	"it.id == new.a", "it.id == new.n && it.b != new.b", "it.id in new.tags", "it.id > new.a && it.id <= new.hi", "it.id == new.j",
	"it.a == new.a", "new.b == it.b && it.a == new.a", "it.n == new.f", "it.f == new.n", "it.a == (new.a > 2)", "it.a in [new.a, 3, null]",
	"it.j == new.j", "it.j == new.t", "it.j == new.b", "it.j == new.c", "it.j == new.y", "it.j.k == new.a", "it.t == new.b", "it.t == new.j",
	"it.t == new.t", "it.y == new.b", "it.b == new.y", "it.b == new.j", "it.c == new.b", "it.tags == new.tags", "it.j == [new.t]",
	"new.a in it.tags", "it.b == new.b && new.a in it.tags && it.n < new.n", "it.a in new.lo..new.hi", "lower(it.b) == new.b", "it.j in new.tags",
	"it.n >= new.n", "it.n < new.f && it.n > -1", "it.a == new.a && it.f > new.n", "it.b > new.b", "it.b <= new.y", "it.y < new.b",
	"it.t < new.t", "it.t >= new.t && it.t < \"2026-03-02\"", "it.j.k > new.a", "it.c > new.c", "it.a + it.lo > new.hi",
	"it.lo <= new.a && it.hi >= new.a", "it.b == new.b && new.n > it.lo && new.f < it.hi", "it.t <= new.t && it.t + duration(\"1h\") >= new.t",
	"distance(it.p, new.p) <= new.r", "distance(new.p, it.p) < it.r", "it.a == new.a && 3 >= distance(point(it.lo, it.n), new.p)",
	"distance(point(it.lo, it.hi), point(new.f, new.n)) <= it.f", "distance(it.p, new.p) <= new.f",
	"geoDistance(it.g, new.g) <= new.r * 100000", "geoDistance(it.g, new.g) <= it.r * 100000",
	"new.a != 0 && it.n == 6 / new.a", "it.a != 0 && 6 / it.a == new.a",
}

func randomCells(r *rand.Rand) []string {
	pick := func(choices ...string) string { return choices[r.IntN(len(choices))] }
	small := func() string { return fmt.Sprint(r.IntN(9) - 2) }
	point := func(x, y string) string { return `{"type":"Point","coordinates":[` + x + "," + y + "]}" }
	long := strings.Repeat("x", 120)
	cells := []string{
		small(), pick("", "a", "A", "a\x00", "2026-03-01", "2026-03-01T01:00:00+01:00", "09:30", "infinity", long+"a", long+"b"),
		pick(small(), small()+".0", small()+".5", "NaN", "100000000000000000000001"), pick(small(), "0.5", "1e+23", "Infinity", "NaN"),
		pick("2026-03-01T00:00:00Z", "2026-03-01T00:30:00.5Z", "1960-01-01T00:00:00Z", "2027-01-01T00:00:00Z", "infinity", "-infinity"),
		pick(small(), "1.0", "true", "null", `"a"`, `"2026-03-01"`, `"09:30:00"`, `["2026-03-01"]`, `{"k":`+small()+"}", `{"k":2.5}`),
		pick("", "a", "b", long+"a"), point(pick(small(), "0.000001", "1e15"), small()),
		point(pick("179.5", "-179.9", "180", "0", "2", "361"), pick("0", "1", "89.5", "-90", "88")),
		pick(small(), "0", "1.5", "4", "250"), "[" + pick("", small(), small()+","+small(), "null,1") + "]", pick("09:30:00", "10:00:00.5"),
		small(), small(), strings.Repeat("p", r.IntN(2)*r.IntN(9000)),
	}
	for i := range cells {
		if r.IntN(12) == 0 {
			cells[i] = null
		}
	}
	return cells
}

// TestIndexesAnswerAsAScanDoes keeps its own list of rows, and tests each of them.
func TestIndexesAnswerAsAScanDoes(t *testing.T) {
	for seed := range uint64(9) {
		if testing.Short() && seed%4 != 0 && seed != 5 { // 0, 4, 5 and 8 have each kind of key, each cache and both thresholds
			continue
		}
		t.Run(fmt.Sprint(seed), func(t *testing.T) { compareWithScan(t, seed) })
	}
}

func compareWithScan(t *testing.T, seed uint64) {
	r := rand.New(rand.NewPCG(seed, 7))
	unique, configured := seed%3 == 0, seed%3 == 1
	things, asks, text := table("things", "id:int "+randomColumns), table("asks", "*id:int "+randomColumns), "rules:\n"
	if unique {
		things.Key = []int{0}
	} else if configured {
		text = "tables: {things: {key: id}}\n" + text
	}
	scope := expr.NewScope()
	it, asked := scope.Declare("it", expr.RowOf(things)), scope.Declare("new", expr.RowOf(asks))
	var conditions []*expr.Program
	var lines []string
	for i, where := range indexedConditions {
		program, _ := expr.Compile(where, scope)
		conditions = append(conditions, program)
		lines = append(lines, fmt.Sprintf("- {name: r%d, on: {table: asks}, with: {x: {rows: things, where: '%s'}}, do: {sink: out, data: 'map(x, [.id, .a, .n, len(.pad)])'}}\n", i, where))
	}
	shown, _ := expr.Compile("[it.id, it.a, it.n, len(it.pad)]", scope)
	newRow := func(rows []change.Row) change.Row {
		for {
			id := fmt.Sprint(r.IntN(150) - 20)
			if !unique {
				id = fmt.Sprint(r.IntN(12) - 2)
			}
			if !unique || !slices.ContainsFunc(rows, func(known change.Row) bool { return string(known.Cell(0)) == id }) {
				return row(things, append([]string{id}, randomCells(r)...)...)
			}
		}
	}
	var rows []change.Row
	for range 50 {
		rows = append(rows, newRow(rows))
	}
	options := sandbox.Options{CopyCacheBytes: []int{0, 1, 200 << 10}[seed/3], Store: store.Options{SpillBytes: []int{0, 20_000}[seed%2]}}
	w := start(t, text+strings.Join(lines, ""), options, []*change.Table{things, asks}, rows...)
	if warnings := w.Engine.Warnings(); len(warnings) > 0 {
		t.Fatal(warnings)
	}
	matches := 0
	for step := range 40 {
		var writes []change.Change
		for range r.IntN(8) {
			switch at := r.IntN(len(rows) + 1); {
			case r.IntN(300) == 0:
				writes, rows = append(writes, change.Change{Op: change.Truncate, Table: things}), nil
			case at == len(rows) || len(rows) < 40 || r.IntN(4) == 0 && len(rows) < 90:
				added := newRow(rows)
				if !unique && at < len(rows) && r.IntN(3) == 0 {
					added = rows[at]
				}
				writes, rows = append(writes, insert(added)), append(rows, added)
			case r.IntN(3) == 0:
				writes, rows = append(writes, remove(rows[at])), slices.Delete(rows, at, at+1)
			default:
				changed := row(things, append([]string{string(rows[at].Cell(0))}, randomCells(r)...)...)
				if r.IntN(4) == 0 {
					changed = newRow(rows)
				}
				writes, rows[at] = append(writes, update(rows[at], changed)), changed
			}
		}
		ask := row(asks, append([]string{fmt.Sprint(step)}, randomCells(r)...)...)
		got := w.commit(slices.Insert(writes, r.IntN(len(writes)+1), insert(ask))...)

		frame := expr.NewFrame(nil)
		frame.Set(asked, change.RowValue(ask))
		for i, condition := range conditions {
			var want []change.Value
			mayFail := false // an index may spare a rule the rows that make it fail
			for _, thing := range rows {
				frame.Set(it, change.RowValue(thing))
				holds, err := condition.Test(frame)
				mayFail = mayFail || err != nil
				if holds && err == nil {
					value, _ := shown.Eval(frame)
					want = append(want, value)
				}
			}
			matches += len(want)
			if mayFail && strings.HasPrefix(got[i], "dead") {
				continue
			}
			found, err := change.ParseJSON([]byte(got[i]))
			inOrder := slices.IsSortedFunc(found.Items(), func(a, b change.Value) int { return change.Compare(a.Index(0), b.Index(0)) })
			if err != nil || !inOrder || !slices.Equal(sortedTexts(found.Items()), sortedTexts(want)) {
				t.Fatalf("step %d, %s, for %.400s\n got %s\nwant %s", step, condition, change.RowValue(ask), got[i], change.ListValue(want))
			}
		}
		w.rows = rows
		switch r.IntN(12) {
		case 0:
			w.reload(text + strings.Join(lines, ""))
		case 1: // drops indexes, and builds them again
			w.reload(text + strings.Join(lines[:25], "") + "- {name: all, on: {table: asks}, with: {x: {rows: things}}, do: {sink: out, data: 'map(x, [.f, .p, .g, .r, .lo, .hi])'}}\n")
			w.reload(text + strings.Join(lines, ""))
		case 2, 3, 4:
			w.check(w.Commit())
		}
	}
	if w.Engine.HasStaleCopies() || matches < 1000 || w.snapshots != 1 {
		t.Errorf("stale: %t, matches: %d, snapshots: %d", w.Engine.HasStaleCopies(), matches, w.snapshots)
	}
}

func sortedTexts(values []change.Value) (texts []string) {
	for _, value := range values {
		texts = append(texts, value.String())
	}
	slices.Sort(texts)
	return texts
}
