package gate

import (
	"bytes"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/action"
	"ecad/rules/internal/compile"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/lookup"
	"ecad/rules/internal/runtime"
)

// hold is for: a key is armed (no record), waiting or firing.
type hold struct {
	*waits
	length time.Duration
	// lookedUp is the parts of the condition that can turn false without an occurrence.
	lookedUp []*expr.Program
}

func newHold(scope *compile.Scope, rule *runtime.Rule, keys *keyer, quiet *throttle, source *config.Timing, lookups []*lookup.Lookup) *hold {
	space := claim(rule, "for", true, keys.fingerprint, sourceOf(rule.When))
	h := &hold{waits: newWaits(rule, keys, quiet, space), length: config.Length(source.For), lookedUp: partsReading(rule.When, lookups)}
	h.firing, space.OnTimer = space.Gauge("firing"), h.onTimer
	rule.Resolve = scope.Actions(action.Resolve, source.Resolve)
	if s := rule.Selector; s != nil && s.Event == "" && !s.Ops.Has(change.Insert) && !s.Ops.Has(change.Update) && source.For.At.Line > 0 {
		scope.Mistakes.Add(source.For.At, "for waits while a row meets the condition, so a delete or a truncate cannot start it; add insert or update to op, or use debounce")
	}
	rule.Inspectors = append(rule.Inspectors, keys.inspector(h.records, func(stored, record []byte) runtime.Waiting {
		return h.describe(stored, record, "waiting", "the condition to keep holding")
	}))
	return h
}

func (h *hold) Offer(o *eval.Occurrence) {
	c := o.Change
	switch {
	case c == nil || c.Op == change.Insert:
		if k, ok := h.keys.of(o, o); ok {
			h.test(k, o)
		}
	case c.Op == change.Truncate:
		h.truncate(c)
	case c.Op == change.Delete:
		if left, ok := h.keyBefore(o); ok {
			h.leave(left, o)
		} else if cause := h.rule.Context.Failing; cause != nil && !h.empty() {
			h.rule.Fail(o, cause)
		}
	default:
		left, knewLeft := h.keyBefore(o)
		k, ok := h.keys.of(o, o)
		if knewLeft && ok && !bytes.Equal(left.stored, k.stored) {
			h.leave(left, o)
		}
		if ok {
			h.test(k, o)
		}
	}
}

// keyBefore returns the key that a row had before a change, whichever image by reads. If that fails, the change
// that wrote the old image made the dead letter, and nothing waits on it.
func (h *hold) keyBefore(o *eval.Occurrence) (key, bool) {
	if h.empty() {
		return key{}, false
	}
	old := o.Change.Old
	before := eval.Occurrence{Change: &change.Change{Op: change.Update, Table: old.Table, Old: old, New: old}}
	h.rule.Context.Bind(&before)
	defer h.rule.Context.Bind(o)
	if !h.keys.isRowKey(before.Change) {
		if _, err := h.rule.Context.By(); err != nil {
			return key{}, false
		}
	}
	return h.keys.of(&before, o)
}

// leave re-arms the key that a row has left.
func (h *hold) leave(left key, o *eval.Occurrence) {
	if w := h.load(left.stored); w != nil {
		h.rearm(left.stored, w, h.underOldKey(*o, w))
		h.rule.Context.Bind(o)
	}
}

// underOldKey makes by, and so the actions' key, what it was when the wait fired.
func (h *hold) underOldKey(o eval.Occurrence, w *wait) eval.Occurrence {
	if h.resolves(w) && h.rule.Context.ByProgram != nil {
		h.rule.Context.Bind(w.occurrence)
		if by, err := h.rule.Context.By(); err == nil {
			o.By, o.HasBy, o.ByIsFixed = by, true, true
		}
	}
	return o
}

// truncate shows resolve each key's last image as old.
func (h *hold) truncate(c *change.Change) {
	h.eachOf(c, func(stored []byte, w *wait) {
		gone := change.Change{Op: change.Truncate, Table: c.Table, Old: w.occurrence.Change.New, Place: c.Place}
		h.rearm(stored, w, h.underOldKey(eval.Occurrence{Change: &gone}, w))
	})
}

func (h *hold) test(k key, o *eval.Occurrence) {
	w := h.load(k.stored)
	if w == nil && (h.rule.Paused() || o.Change != nil && !h.rule.Selector.Selects(o.Change)) {
		return
	}
	switch holds, ok := h.rule.Holds(); {
	case !ok || !holds && w == nil:
	case !holds:
		h.rearm(k.stored, w, *o)
	case w == nil:
		h.start(k, o)
	case !w.fired || o.Change != nil: // a firing key needs the image only for a truncate
		w.occurrence = o
		h.save(k.stored, w)
	}
}

func (h *hold) start(k key, o *eval.Occurrence) {
	w, now := h.open(k, o), h.rule.Runtime.Clock
	if due := later(now.Add(h.length), h.quiet.until(k.stored)); due.After(now) {
		h.setTimer(k.stored, w, due)
		h.save(k.stored, w)
		return
	}
	h.rule.Fire(h.rule.Do)
	h.quiet.begin(k.stored, w.keyText)
	h.markFired(k.stored, w)
}

func (h *hold) onTimer(_ time.Time, stored []byte) {
	switch w := h.ripe(stored); {
	case w == nil:
	case h.rule.Paused() || !h.stillHolds(w): // nobody was told, so there is nothing to resolve
		h.records.Delete(stored)
		h.waiting.Add(-1)
	default:
		h.fire(stored, w)
		h.markFired(stored, w)
	}
}

// stillHolds tests again only what reads a lookup, since txn is now the timer's.
func (h *hold) stillHolds(w *wait) bool {
	o := *w.occurrence
	o.Identity = w.opening[:]
	if h.rule.Expired != nil && h.rule.Expired(&o) {
		return false
	}
	h.rule.Context.Bind(&o)
	for _, part := range h.lookedUp {
		holds, err := h.rule.Context.Holds(h.rule.WhenKey, part)
		if err != nil {
			h.rule.Fail(&o, err)
		}
		if !holds {
			return false
		}
	}
	return true
}

// partsReading returns the conjuncts that read other rows or outside data, directly or through a value.
func partsReading(condition *expr.Program, lookups []*lookup.Lookup) []*expr.Program {
	if condition == nil {
		return nil
	}
	outside := map[expr.Slot]bool{}
	reads := func(program *expr.Program) bool {
		return slices.ContainsFunc(program.Uses(), func(use expr.Use) bool { return outside[use.Slot] })
	}
	for _, l := range lookups {
		outside[l.Slot] = l.Copy != nil || l.Asks || slices.ContainsFunc(l.Programs, reads)
	}
	return slices.DeleteFunc(slices.Clone(condition.Conjuncts()), func(part *expr.Program) bool { return !reads(part) })
}

func (h *hold) markFired(stored []byte, w *wait) {
	w.fired, w.since = true, h.rule.Runtime.Clock
	h.waiting.Add(-1)
	h.firing.Add(1)
	h.save(stored, w)
}

// resolves reports whether the end of a wait fires resolve.
func (h *hold) resolves(w *wait) bool { return w.fired && len(h.rule.Resolve.Actions) > 0 }

func (h *hold) rearm(stored []byte, w *wait, cause eval.Occurrence) {
	resolves := h.resolves(w)
	if resolves && h.rule.Paused() {
		return // consumers still hold it for firing, so a later change must resolve it
	}
	h.remove(stored, w)
	if resolves {
		cause.Identity = slices.Concat(w.opening[:], cause.Identity)
		h.rule.Context.Bind(&cause)
		h.rule.Fire(h.rule.Resolve)
	}
}
