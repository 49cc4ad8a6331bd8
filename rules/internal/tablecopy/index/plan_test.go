package index

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"ecad/change"
	"ecad/rules/internal/expr"
)

// TestIndexesNarrow checks what comparing answers cannot: that few rows are tested in vain. Its rows are maps, as
// a subscription's parameters are.
func TestIndexesNarrow(t *testing.T) {
	names := []string{"x", "y", "r", "k"}
	var fields []expr.Field
	for _, name := range names {
		fields = append(fields, expr.Field{Name: name, Type: expr.Number})
	}
	scope := expr.NewScope()
	row, asked := scope.Declare("it", expr.RecordOf(fields...)), scope.Declare("q", expr.RecordOf(fields...))
	unbound := scope.Declare("later", expr.Number)
	r := rand.New(rand.NewPCG(3, 4))
	random := func() change.Value {
		return change.MapValue(names, []change.Value{
			change.FloatValue(r.Float64()*360 - 180), change.FloatValue(r.Float64()*180 - 90), change.FloatValue(r.Float64() * 15), change.IntValue(r.Int64N(9)),
		})
	}
	for where, mostWaste := range map[string]float64{
		"it.k == q.k && it.r > later":                                      1,
		"it.k in [q.k, 1] && it.x > q.x && it.x < q.x + 9":                 1.3,
		"it.k == q.k && it.x <= q.x && it.x + it.r >= q.x":                 2,
		"distance(point(it.x, it.y), point(q.x, q.y)) <= q.r":              1.5,
		"distance(point(it.x, it.y), point(q.x, q.y)) <= it.r":             4,
		"geoDistance(point(it.x, it.y), point(q.x, q.y)) <= q.r * 100000":  2,
		"geoDistance(point(it.x, it.y), point(q.x, q.y)) <= it.r * 100000": 5,
	} {
		condition, _ := expr.Compile(where, scope)
		plan := Derive(Question{Where: []*expr.Program{condition}, Row: row, Bound: func(slot expr.Slot) bool { return slot != unbound }})
		var classes Classes
		rows, entries := make([]change.Value, 1500), make([][]byte, 1500)
		for i := range rows {
			rows[i] = random()
			plan.Entries(rows[i], func(entry []byte) { entries[i] = slices.Clone(entry) })
			classes.Add(entries[i])
		}
		var probe Probe
		frame, candidates, matches := expr.NewFrame(nil), 0, 0
		frame.Set(unbound, change.IntValue(-1))
		for range 100 {
			frame.Set(asked, random())
			plan.Probe(frame, &classes, &probe)
			for i, entry := range entries {
				found := slices.ContainsFunc(probe.Ranges, func(r Range) bool {
					return bytes.Compare(r.From, entry) <= 0 && bytes.Compare(entry, r.To) < 0 && r.Admits(entry)
				})
				frame.Set(row, rows[i])
				if holds, _ := condition.Test(frame); holds && !found {
					t.Fatalf("%s: %s is missed", where, rows[i])
				} else if holds {
					matches++
				}
				if found {
					candidates++
				}
			}
		}
		if matches == 0 || float64(candidates) > mostWaste*float64(matches) {
			t.Errorf("%s: %d candidates for %d matches", where, candidates, matches)
		}
	}
}
