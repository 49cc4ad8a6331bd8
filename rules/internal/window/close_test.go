package window_test

import (
	"slices"
	"testing"
	"time"

	"ecad/change"
	"ecad/internal/store"
	"ecad/rules/internal/action"
	"ecad/rules/internal/compile"
	"ecad/rules/internal/lookup"
	"ecad/rules/internal/runtime"
	"ecad/rules/internal/window"
)

func TestOnCloseFollowsEachCloseAndOneEmptyWindow(t *testing.T) {
	memory, err := store.InMemory(store.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer memory.Close()
	settings := parse(t, "- {name: r, on: {event: e}, window: {size: 1m, group_by: {g: event}, having: g > 1}, do: {sink: out}}")
	rt, source := runtime.New("ecad", nil), &settings.Rules[0]
	scope, windows := compile.New(settings, schemaOf(settings)).NewScope(), window.NewSet(rt, nil)
	r := rt.NewRule("r", source.At, 0, true, scope.Names)
	windows.Compile(scope, r, source, lookup.OfRule(r, source, nil))
	r.When, r.Do = scope.Condition("having", source.Window.Having), scope.Actions(action.Do, source.Do)
	var fired []uint64
	r.OnClose = func() { fired = append(fired, r.Counts().Fired) }
	windows.Finish()
	rt.Start(runtime.Host{State: memory.Writer(), Outbox: memory.Writer(), Started: noon})

	for minute, groups := range [][]int64{{2, 3}, {1}, {4}} {
		for rt.FireTimer(noon.Add(time.Duration(minute) * time.Minute)) {
		}
		for _, group := range groups {
			rt.External("e", change.IntValue(group), rt.Clock, []byte{byte(group)})
		}
	}
	for rt.FireTimer(noon.Add(time.Hour)) {
	}
	if want := []uint64{2, 2, 3, 3}; !slices.Equal(fired, want) {
		t.Errorf("the firings so far at each close are %v, want %v", fired, want)
	}
}

func TestClosesThatCannotFireAreSkipped(t *testing.T) {
	const sparse = "time: new.at, size: 15m, advance: 1ms, aggregate: {n: count()}, having: n > "
	w := start(t, rule("r", sparse+"1", "window.end"))
	w.insert("a 1 10:00:00", "a 1 10:14:59.998", "a 1 11:00:00")
	w.expect("r 10:14:59.999", "r 10:15:00")

	x := newBench(t, rule("r", sparse+"1000", ""), 1, 0)
	x.transaction() // a million closes
	if x.state.keys > 50*benchRows {
		t.Errorf("%d events took %d reads and writes of keys", benchRows, x.state.keys)
	}
}

// Rules that share their input also share a list of the changed groups, which is ordered by their sums.
func TestASumThatFailsIsNotTakenForASmallOne(t *testing.T) {
	const sliding = "size: 2m, advance: 1m, group_by: {g: new.g}, aggregate: {n: sum(new.doc)}, having: n > "
	w := start(t, rule("r", sliding+"5", "g")+rule("s", sliding+"6", "g"))
	w.insert("a 1 - - 1")
	w.wait(time.Minute)
	w.insert("a 1 - - 1", "huge 1 - - 1e400000")
	w.wait(time.Minute)
	w.expect("r dead: aggregate n: sum(new.doc): arithmetic…", "s dead: aggregate n: sum(new.doc): arithmetic…")
}
