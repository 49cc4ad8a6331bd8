package core

import (
	"cmp"
	"time"

	"ecad/change"
	"ecad/netdelta"
	"ecad/txnassembler"
)

// Dispatcher feeds transactions to a started Runtime.
type Dispatcher struct {
	runtime   *Runtime
	level     *level
	listeners []*RowListener
	// Bound once, so that a transaction allocates nothing.
	dispatch func(*netdelta.Step) error
}

// NewDispatcher joins a dispatcher to a runtime.
func NewDispatcher(rt *Runtime) *Dispatcher {
	d := &Dispatcher{runtime: rt}
	d.dispatch = d.dispatchStep
	return d
}

// Transaction evaluates the rules for one transaction. The timers due by its time must have fired.
func (d *Dispatcher) Transaction(txn *txnassembler.Transaction, effect *netdelta.Effect) error {
	rt := d.runtime
	rt.Advance(cmp.Or(txn.Clock, txn.Commit.Time))
	rt.record.position = txn.Commit.Position
	rt.begin(txn.Commit, nil)
	rt.Moment.End, rt.Moment.cause = txn.End, byTransaction
	if err := rt.readDepth(txn); err != nil {
		return err
	}
	if rt.Mirror != nil {
		if err := rt.Mirror(txn, effect); err != nil {
			return err
		}
	}
	if rt.TooEarly != nil && rt.TooEarly() {
		rt.end()
		return rt.State.Err()
	}
	for place, message := range txn.Messages {
		rt.raiseMessage(message, place)
	}
	for _, d.level = range rt.levels {
		rt.runHooks(AfterRows, d.level)
		if err := effect.Each(d.dispatch); err != nil {
			return err
		}
	}
	rt.end()
	return rt.State.Err()
}

// dispatchStep treats the write and the first net change as one place, at which rules go in file order.
func (d *Dispatcher) dispatchStep(step *netdelta.Step) error {
	audience := d.level.audienceOf(step.Write.Table)
	if audience == nil {
		return nil
	}
	listeners := audience.logged.appendListeners(d.listeners[:0], &step.Write)
	for i := range max(1, len(step.Net)) {
		if i < len(step.Net) {
			listeners = audience.net.appendListeners(listeners, &step.Net[i])
		}
		if len(listeners) > 1 {
			sortListeners(listeners)
		}
		for _, listener := range listeners {
			if listener.selector.Logged {
				listener.hear(&step.Write)
			} else {
				listener.hear(&step.Net[i])
			}
		}
		listeners = listeners[:0]
	}
	d.listeners = listeners
	return d.runtime.State.Err()
}

// Advance moves the clock forward. The timers due by then must have fired.
func (rt *Runtime) Advance(to time.Time) {
	if to.After(rt.Clock) {
		rt.Clock = to.Truncate(time.Microsecond) // as it is stored
	}
}

// Backfill shows one rule some existing rows as inserts, in one moment. The token and each row's Place must tell
// it from every other backfilled row.
func (rt *Runtime) Backfill(rule *Rule, at change.Commit, token []byte, inserts []change.Change) {
	rt.begin(at, token)
	if len(inserts) > 0 {
		rt.Moment.Latest = rule.Mark(&Occurrence{Change: &inserts[0]})
	}
	var listeners []*RowListener
	for _, listener := range rt.listeners {
		if listener.rule == rule {
			listeners = append(listeners, listener)
		}
	}
	for i := range inserts {
		if rule.OnBackfill != nil {
			rule.OnBackfill(&Occurrence{Change: &inserts[i]})
			continue
		}
		for _, listener := range listeners {
			if listener.table == inserts[i].Table.TableName {
				listener.hear(&inserts[i])
			}
		}
	}
	rt.end()
}
