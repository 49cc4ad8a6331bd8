package rules_test

import (
	"testing"
	"time"

	"ecad/change"
)

const trailing = "window: {size: 1h, advance: each, aggregate: {n: count()}}, do: {sink: out, data: n}}\n"

// expectDistinct wants so many actions, of which no two share an id.
func (f *fixture) expectDistinct(count int) {
	f.t.Helper()
	bodies := map[string][]byte{}
	for _, output := range f.Take() {
		if output.Letter != nil {
			f.t.Fatal(output.Letter.Cause)
		}
		id := attribute(output, "id")
		if bodies[id] != nil {
			f.t.Fatalf("two actions share an id:\n%s\n%s", bodies[id], output.Action.Body)
		}
		bodies[id] = output.Action.Body
	}
	if len(bodies) != count {
		f.t.Fatalf("want %d actions, got %d", count, len(bodies))
	}
}

func TestTimersOfOneDueTimeGiveATrailingWindowTwoIDs(t *testing.T) {
	f := run(t, "rules:\n- {name: late, on: {table: orders}, for: 1m, do: {emit: late}}\n- {name: count, on: {event: late}, "+trailing)
	f.commit(insert(orders, "1 1 new"), insert(orders, "2 1 new"))
	for f.Engine.FireTimer(start.Add(time.Minute)) {
	}
	f.expectDistinct(2)
}

func TestPartsOfABackfillGiveATrailingWindowTwoIDs(t *testing.T) {
	f := run(t, "rules:\n- {name: count, on: {table: orders}, "+trailing)
	for place, cells := range []string{"1 1 new", "2 1 new"} {
		row := insert(orders, cells)
		row.Place = uint64(place)
		f.Engine.Backfill("count", change.Commit{Time: start}, []byte("token"), []change.Change{row})
	}
	f.expectDistinct(2)
}
