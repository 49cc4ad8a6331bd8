package gate

import (
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/runtime"
)

// debounce keeps a burst for each key.
type debounce struct {
	*waits
	length, maxWait time.Duration
}

func newDebounce(rule *runtime.Rule, keys *keyer, quiet *throttle, source *config.Timing) *debounce {
	space := claim(rule, "debounce", true, keys.fingerprint)
	d := &debounce{newWaits(rule, keys, quiet, space), config.Length(source.Debounce), config.Length(source.MaxWait)}
	space.OnTimer = d.onTimer
	rule.Inspectors = append(rule.Inspectors, keys.inspector(d.records, func(stored, record []byte) runtime.Waiting {
		return d.describe(stored, record, "debouncing", "the burst to end")
	}))
	return d
}

func (d *debounce) Offer(o *eval.Occurrence) {
	if !d.fires(o) {
		d.foldIn(o)
		return
	}
	k, ok := d.keys.of(o, o)
	if !ok {
		return
	}
	if k.isRow && o.Change.Op == change.Truncate {
		d.eachOf(o.Change, func(stored []byte, w *wait) {
			if w.occurrence.Change.Op != change.Truncate {
				d.remove(stored, w)
			}
		})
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

// fires reports whether the bound occurrence starts or prolongs a wait.
func (d *debounce) fires(o *eval.Occurrence) bool {
	if d.rule.Paused() || !d.selects(o) {
		return false
	}
	holds, ok := d.rule.Holds()
	return holds && ok
}

func (d *debounce) selects(o *eval.Occurrence) bool {
	return o.Change == nil || d.rule.Selector.Selects(o.Change)
}

// isNet reports whether a change is to a row that has a burst of its own.
func (d *debounce) isNet(c *change.Change) bool {
	return c != nil && c.Op != change.Truncate && len(c.Table.Key) > 0 && d.keys.isRowKey(c)
}

// foldIn adds any other change to its row's burst, and leaves the deadline alone.
func (d *debounce) foldIn(o *eval.Occurrence) {
	switch c := o.Change; {
	case c == nil || d.empty():
	case c.Op == change.Truncate && d.keys.isRowKey(c):
		d.eachOf(c, func(stored []byte, w *wait) {
			if d.isNet(w.occurrence.Change) {
				d.remove(stored, w)
			}
		})
	case d.isNet(c):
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
	due = later(due, d.quiet.until(stored))
	if due.Before(w.timer.Due()) { // a duration was shortened
		d.space.CancelTimer(w.timer)
		d.setTimer(stored, w, due)
	} else {
		w.wanted = d.space.ReserveTimer(due)
	}
}

func (d *debounce) onTimer(_ time.Time, stored []byte) {
	if w := d.ripe(stored); w != nil {
		d.records.Delete(stored)
		d.waiting.Add(-1)
		if !d.isNet(w.occurrence.Change) || d.selects(w.occurrence) {
			d.fire(stored, w)
		}
	}
}
