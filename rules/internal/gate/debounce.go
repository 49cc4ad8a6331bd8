package gate

import (
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/runtime"
)

// debounce fires once for each burst of a key's occurrences, when the burst has ended. A burst of changes to one row
// fires with their net effect.
type debounce struct {
	*waits
	length, maxWait time.Duration
}

func newDebounce(rule *runtime.Rule, keys *keyer, limit *throttle, source *config.Timing) *debounce {
	space := claim(rule, "debounce", true, keys.fingerprint)
	d := &debounce{newWaits(rule, keys, limit, space), config.Length(source.Debounce), config.Length(source.MaxWait)}
	space.OnTimer = d.onTimer
	rule.Inspectors = append(rule.Inspectors, keys.inspector(d.records, func(stored, record []byte) runtime.Waiting {
		return d.describe(stored, record, "debouncing", "the burst to end")
	}))
	return d
}

func (d *debounce) Offer(o *eval.Occurrence) {
	if !d.keys.isOwn(o) {
		d.followForeign(o)
		return
	}
	if !d.startsOrExtends(o) {
		d.mergeUnselected(o)
		return
	}
	k, ok := d.keys.of(o, o)
	if !ok {
		return
	}
	if k.isRow && o.Change.Op == change.Truncate {
		d.supersede(o.Change)
	}
	w := d.load(k.stored)
	if w == nil {
		w = d.open(k, o)
		d.setTimer(k.stored, w, d.rule.Runtime.Clock.Add(d.length))
		d.save(k.stored, w)
		return
	}
	if k.isRow && !k.value.IsNull() {
		net, ok := combine(*w.occurrence.Change, *o.Change)
		if !ok {
			d.remove(k.stored, w)
			return
		}
		o = &eval.Occurrence{Change: &net}
	}
	w.occurrence = o
	d.extend(k.stored, w)
	d.save(k.stored, w)
}

// supersede ends the bursts of a table's rows, for a truncate that has a wait of its own.
func (d *debounce) supersede(truncate *change.Change) {
	d.eachTruncated(truncate, func(stored []byte, w *wait) {
		if w.occurrence.Change.Op != change.Truncate {
			d.remove(stored, w)
		}
	})
}

// followForeign takes an occurrence of another shard's. If it is a truncate, it ends bursts on this one too.
func (d *debounce) followForeign(o *eval.Occurrence) {
	c := o.Change
	if c == nil || c.Op != change.Truncate || d.empty() || !d.keys.isRowKey(c) {
		return
	}
	if !d.rule.Paused() && d.selects(o) {
		if holds, _ := d.rule.Context.Holds(d.rule.WhenKey, d.rule.When); holds { // its own shard makes the dead letter
			d.supersede(c)
			return
		}
	}
	d.mergeUnselected(o)
}

// startsOrExtends reports whether the bound occurrence starts or prolongs a wait.
func (d *debounce) startsOrExtends(o *eval.Occurrence) bool {
	if d.rule.Paused() || !d.selects(o) {
		return false
	}
	holds, ok := d.rule.Holds()
	return holds && ok
}

func (d *debounce) selects(o *eval.Occurrence) bool {
	return o.Change == nil || d.rule.Selector.Selects(o.Change)
}

// hasRowBurst reports whether a change is keyed by its row, so that its burst holds that row's net effect.
func (d *debounce) hasRowBurst(c *change.Change) bool {
	return c != nil && c.Op != change.Truncate && len(c.Table.Key) > 0 && d.keys.isRowKey(c)
}

// mergeUnselected adds a change that starts or extends no wait to its row's burst, so that the net effect stays true.
func (d *debounce) mergeUnselected(o *eval.Occurrence) {
	switch c := o.Change; {
	case c == nil || d.empty():
	case c.Op == change.Truncate && d.keys.isRowKey(c):
		d.eachTruncated(c, func(stored []byte, w *wait) {
			if d.hasRowBurst(w.occurrence.Change) {
				d.remove(stored, w)
			}
		})
	case d.hasRowBurst(c):
		k, _ := d.keys.of(o, o) // a row's key cannot fail
		w := d.load(k.stored)
		if w == nil {
			return
		}
		if net, ok := combine(*w.occurrence.Change, *c); ok {
			w.occurrence = &eval.Occurrence{Change: &net}
			d.save(k.stored, w)
		} else {
			d.remove(k.stored, w)
		}
	}
}

func (d *debounce) extend(stored []byte, w *wait) {
	now := d.rule.Runtime.Clock
	due := now.Add(d.length)
	if latest := w.since.Add(d.maxWait); d.maxWait > 0 && latest.Before(due) {
		due = later(latest, now)
	}
	due = later(due, d.throttle.until(stored))
	if due.Before(w.timer.Due()) { // a duration was shortened
		d.space.CancelTimer(w.timer)
		d.setTimer(stored, w, due)
	} else {
		w.deadline = d.space.ReserveTimer(due)
	}
}

func (d *debounce) onTimer(_ time.Time, stored []byte) {
	if w := d.loadIfDue(stored); w != nil {
		d.records.Delete(stored)
		d.waiting.Add(-1)
		if !d.hasRowBurst(w.occurrence.Change) || d.selects(w.occurrence) {
			d.fire(stored, w)
		}
	}
}
