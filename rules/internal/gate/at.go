package gate

import (
	"fmt"
	"math"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/compile"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/lookup"
)

// A value of at is kept as microseconds since 1970. These two stand for the database's infinities; never also stands for null.
const (
	never  = math.MaxInt64
	always = math.MinInt64
)

func compileAt(scope *compile.Scope, source *config.Expr) *expr.Program {
	at := scope.Compile(source)
	if at != nil && !at.Type().Fits(expr.Time) && !at.Type().Fits(expr.Text) {
		scope.Mistakes.Add(source.At, "at must be a time, but this is %s; use a timestamp column, or add a duration to one", at.Type())
	}
	return at
}

// checkAt looks for rules in which one deadline would take the place of another that is still wanted.
func (g *forGate) checkAt(scope *compile.Scope, lookups *lookup.Set, place config.Place) {
	names, s := scope.Names, g.rule.Selector
	isKeyless := func(shape *change.Table) bool { return len(shape.Key) == 0 }
	switch {
	case g.rule.Kind == "window":
		scope.Mistakes.Add(place, "a group's next window would replace the wait of at; to wait for late events use lateness, or emit each result and put at on that event")
	case s != nil && names.ByProgram == nil && (s.Event != "" || slices.ContainsFunc(s.Shapes, isKeyless)):
		scope.Warnings.Add(place, "these events have no key, so they share one wait, and each deadline replaces the last; set by to what tells them apart")
	}
	past := slices.Clone(names.TxnSlots[:])
	for slot, image := range names.Images {
		if image == eval.OldImage {
			past = append(past, slot)
		}
	}
	g.atIsOfRow = !lookups.Reading(nil, past...)(g.at)
}

// leavesDeadline reports whether the row had this deadline before the update too. The stored one then differs for another
// reason, such as an edit or a change to a row that at looks up, and that must not fire a key again.
func (g *forGate) leavesDeadline(o *eval.Occurrence, at int64) bool {
	if !g.atIsOfRow || o.Change == nil || o.Change.Op != change.Update {
		return false
	}
	g.rule.Context.Bind(new(asBefore(o)))
	defer g.rule.Context.Bind(o)
	before, err := g.evaluateAt()
	return err == nil && before == at
}

// evaluateAt returns the deadline of the bound occurrence. Under for it is 0.
func (g *forGate) evaluateAt() (int64, error) {
	if g.at == nil {
		return 0, nil
	}
	if cause := g.rule.Context.Failing; cause != nil {
		return 0, cause
	}
	value, err := g.at.Eval(g.rule.Context.Frame)
	if err != nil {
		return 0, fmt.Errorf("at: %w", err)
	}
	value = expr.Time.Coerce(value)
	switch side := expr.OutOfRange(change.TimeKind, value.Text()); {
	case value.Kind() == change.TimeKind:
		return value.Time().UnixMicro(), nil
	case value.IsNull(), side > 0:
		return never, nil
	case side < 0:
		return always, nil
	}
	return 0, fmt.Errorf("at: %.60q is not a time; convert it with timestamp(…), or leave such events out with when", value.String())
}

// awaitDeadline sets the timer of a wait that has none. A deadline that is past gets the time of the present cycle, so
// that it fires right after it.
func (g *forGate) awaitDeadline(stored []byte, w *wait, at int64) {
	rt := g.rule.Runtime
	now := min(rt.Cycle.Commit.Time.UnixMicro(), rt.Clock.UnixMicro()) // a commit's time may be wrong, and far ahead
	w.at = at
	g.setTimer(stored, w, time.UnixMicro(max(at, now)))
	g.save(stored, w)
}

// moveDeadline makes a key wait for another time, even if it has fired.
func (g *forGate) moveDeadline(stored []byte, w *wait, o *eval.Occurrence, at int64) {
	if w.phase == fired {
		w.phase, w.since, w.openedBy = rearmed, g.rule.Runtime.Clock, g.rule.IDOf(o)
		g.firing.Add(-1)
		g.waiting.Add(1)
	} else {
		g.space.CancelTimer(w.timer)
	}
	w.occurrence = o
	g.awaitDeadline(stored, w, at)
}
