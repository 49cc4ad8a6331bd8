// Package window builds the trigger of a rule that has a window.
//
// Time (or the count of rows) is cut into slices, so that every window is a range of whole slices. An event is added
// to the partial aggregate of its group and slice. Closing a window merges the partials in its range. With size: 3m,
// advance: 1m and count():
//
//	slice    09:00  09:01  09:02  09:03
//	partial      2      0      5      1     [09:00, 09:03) closes with 7, and [09:01, 09:04) with 6
//
// Rules with the same input, grouping and advance use one sharedAggregate, which owns the partials. Each has its own
// windowRule, which decides when its windows close, and its own output, which fires for a group.
//
// With a zone or months, slices are numbers of days or months; see calendarScale. Sessions (gap) share nothing.
//
// A trailing window (advance: each) never closes: after each transaction, it fires for the groups that were touched.
// A standing aggregate (size: all) has no slices: it keeps totals for the current rows of a table's copy.
package window

import (
	"fmt"
	"slices"
	"time"

	"ecad/internal/config"
	"ecad/rules/internal/compile"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/lookup"
	"ecad/rules/internal/runtime"
	"ecad/rules/internal/tablecopy"
	"ecad/rules/internal/window/cache"
)

// Set holds what all the windows of one runtime share.
type Set struct {
	budget     budget
	copies     *tablecopy.Set
	aggregates []*sharedAggregate
	byKey      map[string]*sharedAggregate
	// inputs has the scope in which each aggregate's rules compile their calls. Finish drops it.
	inputs map[*sharedAggregate]inputCompiler
}

// NewSet returns a set without windows. Compile each rule, then Finish.
func NewSet(rt *runtime.Runtime, copies *tablecopy.Set) *Set {
	all := &Set{copies: copies, byKey: map[string]*sharedAggregate{}, inputs: map[*sharedAggregate]inputCompiler{}}
	rt.OnStart(func() {
		all.budget.divide(rt.Caches.Windows, all.aggregates)
		for _, s := range all.aggregates {
			s.open()
		}
	})
	all.budget.pool = cache.NewPool(rt)
	return all
}

// Compile makes the rule's trigger, and declares its names. The rule's condition is then the window's having.
// Once the rule's lookups are compiled, pass them to watch.
func (all *Set) Compile(scope *compile.Scope, rule *runtime.Rule, source *config.Rule, with *lookup.With) (watch func([]*lookup.Lookup)) {
	rule.WhenKey = "having"
	switch size, advance := source.Window.Extents(); {
	case size.Unit == config.AllRows && len(source.On.Table) > 0:
		s := all.compileStanding(scope, rule, source)
		return func(lookups []*lookup.Lookup) { s.watch(scope.Compiler, lookups) }
	case size.Unit == config.Gap:
		all.compileSessions(scope, rule, source, with, size.Count)
	case size.Count == 0 || advance.Count == 0 && advance.Unit != config.EachTransaction || source.Window.Location() == nil:
		// The config is refused already; this finds further mistakes.
		compileOutput(scope, rule, source, compileInput(scope.Compiler, rule.Runtime, source, with))
	default:
		all.compileWindowRule(scope, rule, source, with, size, advance)
	}
	return func([]*lookup.Lookup) {}
}

// Finish must follow the last Compile.
func (all *Set) Finish() {
	for _, s := range all.aggregates {
		s.finish()
	}
	all.inputs = nil
}

// sharedAggregateFor finds or makes the aggregate for a rule. It also returns the key that its rules have in common.
func (all *Set) sharedAggregateFor(in inputCompiler, rule *runtime.Rule, source *config.Rule, size, advance config.Extent) (*sharedAggregate, string) {
	s := &sharedAggregate{
		input: in.input, runtime: rule.Runtime, pool: all.budget.pool, budget: &all.budget, tracker: changeTracker{budget: &all.budget.outOfOrder},
		trailing: advance.Unit == config.EachTransaction, advance: max(1, advance.Count),
	}
	key := fmt.Sprint(s.selector.Fingerprint(), s.fingerprint(), "\x00", advance.Count)
	if s.scale = newCalendarScale(source.Window.Location(), advance); s.scale != nil {
		key += "\x00" + s.scale.fingerprint()
	}
	if size.Unit == config.Rows {
		// Each rule counts rows from its own start, and not while paused, so two rules' slices need not agree.
		s.axis, key = rowAxis, key+"\x00"+rule.Name
	} else if source.Window.Time != nil {
		s.axis = eventAxis
	}
	if all.byKey[key] == nil {
		all.byKey[key], all.inputs[s] = s, in
		all.aggregates = append(all.aggregates, s)
	}
	return all.byKey[key], key
}

func (all *Set) compileWindowRule(scope *compile.Scope, rule *runtime.Rule, source *config.Rule, with *lookup.With, size, advance config.Extent) {
	settings := source.Window
	s, key := all.sharedAggregateFor(compileInput(scope.Compiler, rule.Runtime, source, with), rule, source, size, advance)
	w := &windowRule{
		output: compileOutput(scope, rule, source, all.inputs[s]), shared: s, size: size.Count,
		lateness: settings.Grace().Microseconds(), idle: time.Duration(settings.Idle.Value).Microseconds(),
		progress: newProgress(s.axis),
	}
	w.timed, w.closes = s.axis != rowAxis, !s.trailing
	s.addRule(w, "window-input/"+digest(key))
	var columnKeys []string
	for i, call := range w.calls {
		var sources []*column
		for _, wanted := range columnsOf(&call, w.labels[i]) {
			sources, columnKeys = append(sources, s.column(w, wanted)), append(columnKeys, wanted.key)
		}
		w.sources = append(w.sources, sources)
	}
	slices.Sort(columnKeys)
	fingerprint := fmt.Sprintf("%q %d %q", key, w.size, slices.Compact(columnKeys))
	w.space = rule.Space(keyspace.Claim{Name: "window/" + rule.Name, Fingerprint: fingerprint, Pending: true})
	w.space.OnTimer = w.onTimer
	w.openWindows, w.touched = w.space.Gauge("open_windows"), w.sorter(0)
	if s.trailing {
		rule.Kind, w.hook = "trailing", rule.NewHook(runtime.AfterRows, w.fireTouched)
		rule.Expired, w.touched.timed = w.emptied, s.axis == eventAxis
	} else {
		rule.Kind, w.hook = "window", rule.NewHook(runtime.AtEnd, w.closeDue)
	}
	w.recount = recount{rule: rule, space: w.space, closeDue: w.hook, discard: w.discard}
	w.recount.takeBackfills(s.input, s.trailing, func(o *eval.Occurrence) { s.addEvent(o, w) })
	if s.axis == clockAxis && w.idle > 0 {
		scope.Warnings.Add(settings.Idle.At, "without time, windows close on the clock anyway; idle closes them early, and makes the rest of their events dead letters")
	}
	rule.Inspectors = append(rule.Inspectors, w.inspect)
	rule.Runtime.OnStart(w.start)
}
