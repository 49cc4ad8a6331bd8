package gate

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/action"
	"ecad/rules/internal/compile"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/lookup"
	"ecad/rules/internal/runtime"
)

// forGate fires once the condition has held for a key for some time, or until the deadline that at gives, and fires
// resolve when it stops holding. A key is idle (it has no record), waiting or firing.
type forGate struct {
	*waits
	length    time.Duration
	at        *expr.Program // nil under for
	atIsOfRow bool          // it reads neither txn nor old
	// lookupParts holds the parts of the condition that read a lookup, and so can turn false without an occurrence.
	lookupParts []*expr.Program
}

func newForGate(scope *compile.Scope, rule *runtime.Rule, keys *keyer, limit *throttle, source *config.Timing, lookups *lookup.Set) *forGate {
	name, place, awaited := "for", config.Place{}, "the condition to keep holding"
	if source.Deadline != nil {
		name, place, awaited = "at", source.Deadline.At, "its deadline"
	} else {
		place = source.For.At
	}
	at := compileAt(scope, source.Deadline)
	space := rule.Space(keyspace.Claim{
		Name: name + "/" + rule.Name, Pending: true, Fingerprint: keys.fingerprint,
		Former:  fmt.Sprintf("%q", []string{keys.fingerprint, sourceOf(rule.When)}),
		Version: fmt.Sprintf("%q %q%s", sourceOf(rule.When), sourceOf(at), lookups.Fingerprint(rule.When, at)),
	})
	g := &forGate{waits: newWaits(rule, keys, limit, space), length: config.Length(source.For), at: at}
	if rule.When != nil {
		readsOutside := lookups.Reading(func(l *lookup.Lookup) bool { return l.Copy != nil || l.External })
		g.lookupParts = slices.DeleteFunc(rule.When.Conjuncts(), func(part *expr.Program) bool { return !readsOutside(part) })
	}
	g.firing, space.OnTimer = space.Gauge("firing"), g.onTimer
	rule.Resolve = scope.Actions(action.Resolve, source.Resolve)
	if s := rule.Selector; s != nil && s.Event == "" && !s.Ops.Has(change.Insert) && !s.Ops.Has(change.Update) && place.Line > 0 {
		scope.Mistakes.Add(place, "%s waits while a row meets the condition, so a delete or a truncate cannot start it; add insert or update to op, or use debounce", name)
	}
	checkByOfOldRows(scope, rule, name, place)
	if at != nil {
		g.checkAt(scope, lookups, place)
	}
	retestAfterEdits(g, scope, lookups)
	rule.Inspectors = append(rule.Inspectors, keys.inspector(g.records, func(stored, record []byte) runtime.Waiting {
		return g.describe(stored, record, "waiting", awaited)
	}))
	return g
}

// checkByOfOldRows refuses a by that cannot say which wait a row has left.
func checkByOfOldRows(scope *compile.Scope, rule *runtime.Rule, name string, place config.Place) {
	if rule.Selector == nil {
		return
	}
	for _, slot := range slices.Sorted(maps.Keys(scope.Names.Images)) {
		if column, table := compile.OutsideKey(rule.Selector.Shapes, slot, scope.Names.ByProgram); table != nil {
			scope.Mistakes.Add(place, "%s needs the old value of %q, which by reads, to end the wait of a row that changes or goes; but %s has old_rows: none. Set old_rows: copy for it, or use only its key in by", name, column, table.TableName)
			return
		}
	}
}

func (g *forGate) Offer(o *eval.Occurrence) {
	c := o.Change
	switch {
	case c == nil || c.Op == change.Insert:
		if !g.keys.isOwn(o) {
			return
		}
		if k, ok := g.keys.of(o, o); ok {
			g.test(k, o)
		}
	case c.Op == change.Truncate:
		g.truncate(c)
	case c.Op == change.Delete:
		if oldKey, ok := g.keyBefore(o); ok {
			g.leave(oldKey, o)
		} else {
			g.failIfHalted(o)
		}
	default:
		oldKey, hasOldKey := g.keyBefore(o)
		isOwn := g.keys.isOwn(o)
		if !isOwn && !hasOldKey {
			g.failIfHalted(o)
			return
		}
		k, ok := g.keys.of(o, o)
		if hasOldKey && ok && !bytes.Equal(oldKey.stored, k.stored) {
			g.leave(oldKey, o)
		}
		if ok && isOwn {
			g.test(k, o)
		}
	}
}

// failIfHalted makes a dead letter of a change that might have ended a wait here, had by been evaluated.
func (g *forGate) failIfHalted(o *eval.Occurrence) {
	context := g.rule.Context
	if context.Failing == nil || !g.mayEndWait() || g.keys.isRowKey(o.Change) {
		return
	}
	before := asBefore(o)
	context.Bind(&before)
	wasOwn := g.keys.isOwn(&before)
	context.Bind(o)
	if wasOwn {
		g.rule.Fail(o, context.Failing)
	}
}

// mayEndWait is false if a row cannot leave a wait, since there is none. The first shard makes the dead letters of rows
// whose key is not known, and must assume that another shard has one.
func (g *forGate) mayEndWait() bool {
	return !g.empty() || g.keys.divides() && g.rule.Runtime.Shard.IsFirst()
}

// keyBefore returns the key that a row had before a change, whether by reads old or new. It makes no dead letter if by
// fails: the change that wrote the old row has made one already, and started no wait. Another shard's key is not returned.
func (g *forGate) keyBefore(o *eval.Occurrence) (key, bool) {
	if !g.mayEndWait() {
		return key{}, false
	}
	old, before := o.Change.Old, asBefore(o)
	g.rule.Context.Bind(&before)
	defer g.rule.Context.Bind(o)
	if !g.keys.isOwn(&before) {
		return key{}, false
	}
	if !g.keys.isRowKey(before.Change) {
		if _, err := g.rule.Context.By(); err != nil {
			if old.Table.Partial() { // unlike the whole row, whose wait may now never end
				g.rule.Fail(o, err)
			}
			return key{}, false
		}
	}
	return g.keys.of(&before, o)
}

// asBefore returns an update that leaves a row as it was before a change.
func asBefore(o *eval.Occurrence) eval.Occurrence {
	old := o.Change.Old
	return eval.Occurrence{Change: &change.Change{Op: change.Update, Table: old.Table, Old: old, New: old}}
}

// leave resets the key that a row no longer has.
func (g *forGate) leave(oldKey key, o *eval.Occurrence) {
	if w := g.load(oldKey.stored); w != nil {
		g.reset(oldKey.stored, w, g.underOldKey(*o, w))
		g.rule.Context.Bind(o)
	}
}

// underOldKey fixes by at its value when the wait fired, so that resolve has the same partition key as do had.
func (g *forGate) underOldKey(o eval.Occurrence, w *wait) eval.Occurrence {
	if g.resolves(w) && g.rule.Context.ByProgram != nil {
		g.rule.Context.Bind(w.occurrence)
		if by, err := g.rule.Context.By(); err == nil {
			o.By, o.HasBy, o.ByIsFixed = by, true, true
		}
	}
	return o
}

// truncate resets the keys of the table's rows. For each, resolve sees the last stored row as old.
func (g *forGate) truncate(c *change.Change) {
	g.eachTruncated(c, func(stored []byte, w *wait) {
		gone := change.Change{Op: change.Truncate, Table: c.Table, Old: w.occurrence.Change.New, Place: c.Place}
		g.reset(stored, w, g.underOldKey(eval.Occurrence{Change: &gone}, w))
	})
}

// test evaluates the condition for the bound occurrence, and starts, updates or resets the wait of its key.
func (g *forGate) test(k key, o *eval.Occurrence) {
	w := g.load(k.stored)
	if w == nil && (g.rule.Paused() || o.Change != nil && !g.rule.Selector.Selects(o.Change)) {
		return
	}
	holds, ok := g.rule.Holds()
	if !ok {
		return
	}
	at, err := int64(never), error(nil)
	if holds {
		at, err = g.evaluateAt()
	}
	switch {
	case err != nil:
		g.rule.Fail(o, err)
	case at == never && w == nil:
	case at == never:
		g.reset(k.stored, w, *o)
	case w == nil && g.at != nil:
		g.awaitDeadline(k.stored, g.open(k, o), at)
	case w == nil:
		g.start(k, o)
	case at != w.at && (w.phase != fired || w.at == never || !g.leavesDeadline(o, at)):
		g.moveDeadline(k.stored, w, o, at)
	case w.phase != fired || g.storesLatest():
		w.occurrence, w.at = o, at
		g.save(k.stored, w)
	}
}

// storesLatest reports whether a key that has fired keeps its latest occurrence, for a truncate or an edit. A window's
// would be written at every close.
func (g *forGate) storesLatest() bool { return g.rule.Selector != nil }

func (g *forGate) start(k key, o *eval.Occurrence) {
	w, now := g.open(k, o), g.rule.Runtime.Clock
	if due := later(now.Add(g.length), g.throttle.until(k.stored)); due.After(now) {
		g.setTimer(k.stored, w, due)
		g.save(k.stored, w)
		return
	}
	g.rule.Fire(g.rule.Do)
	g.throttle.recordFiring(k.stored, w.keyText)
	g.markFired(k.stored, w)
}

func (g *forGate) onTimer(_ time.Time, stored []byte) {
	w := g.loadIfDue(stored)
	if w == nil {
		return
	}
	switch holds := !g.rule.Paused() && g.stillHolds(w); {
	case holds:
		g.fire(stored, w)
		g.markFired(stored, w)
	case w.phase == rearmed: // its earlier firing is still to be resolved, which reset leaves for later in a pause
		g.markFired(stored, w)
		if !g.rule.Paused() {
			g.reset(stored, w, *w.occurrence)
		}
	default: // do has not fired, so there is nothing to resolve
		g.records.Delete(stored)
		g.waiting.Add(-1)
	}
}

// stillHolds tests the condition again when the timer is due. It tests only the parts that read a lookup, since the
// others might read txn, which now describes the timer.
func (g *forGate) stillHolds(w *wait) bool {
	o := *w.occurrence
	o.Identity = w.openedBy[:]
	if g.rule.Expired != nil && g.rule.Expired(&o) {
		return false
	}
	g.rule.Context.Bind(&o)
	for _, part := range g.lookupParts {
		holds, err := g.rule.Context.Holds(g.rule.WhenKey, part)
		if err != nil {
			g.rule.Fail(&o, err)
		}
		if !holds {
			return false
		}
	}
	return true
}

func (g *forGate) markFired(stored []byte, w *wait) {
	w.phase, w.since = fired, g.rule.Runtime.Clock
	g.waiting.Add(-1)
	g.firing.Add(1)
	g.save(stored, w)
}

// resolves reports whether the end of a wait fires resolve.
func (g *forGate) resolves(w *wait) bool {
	return w.phase != unfired && len(g.rule.Resolve.Actions) > 0
}

// reset ends a wait, and fires resolve if do has fired.
func (g *forGate) reset(stored []byte, w *wait, cause eval.Occurrence) {
	resolves := g.resolves(w)
	if resolves && g.rule.Paused() {
		// Consumers still think that the key is firing, so leave it for a later change to resolve.
		if w.phase == rearmed {
			g.space.CancelTimer(w.timer)
			w.at = never // so that any later deadline re-arms it
			g.markFired(stored, w)
		}
		return
	}
	g.remove(stored, w)
	if resolves {
		cause.Identity = slices.Concat(w.openedBy[:], cause.Identity)
		g.rule.Context.Bind(&cause)
		g.rule.Fire(g.rule.Resolve)
	}
}
