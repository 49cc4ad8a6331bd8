package runtime

import (
	"cmp"

	"ecad/change"
	"ecad/internal/shard"
	"ecad/internal/sqlaction"
	"ecad/netdelta"
	"ecad/rules/internal/eval"
	"ecad/txnassembler"
)

// dispatcher routes row changes to their listeners.
type dispatcher struct {
	listeners []*listener
	levels    []*priorityLevel // highest priority first; built by Start
	level     *priorityLevel   // the one being served
	selected  []*listener
	// dispatch is dispatchStep, bound once so that a transaction allocates nothing.
	dispatch func(*netdelta.Step) error
}

// Transaction evaluates the rules for one transaction. The timers due by its Clock must have fired.
func (rt *Runtime) Transaction(txn *txnassembler.Transaction, effect *netdelta.Effect) error {
	rt.Advance(cmp.Or(txn.Clock, txn.Commit.Time))
	rt.Progress.Position = txn.Commit.Position
	rt.begin(eval.ByTransaction, txn.Commit, nil)
	rt.Cycle.End = txn.End
	if err := rt.readDepth(txn); err != nil {
		return err
	}
	if rt.UpdateCopies != nil {
		if err := rt.UpdateCopies(txn, effect); err != nil {
			return err
		}
	}
	if rt.InSnapshot != nil && rt.InSnapshot() || rt.Shard == shard.Reader {
		rt.end()
		return rt.State.Err()
	}
	defer rt.events.waiting.Cut(0) // after a failure, this removes their file
	if err := rt.readMetaRow(txn); err != nil {
		return err
	}
	if err := rt.raiseMessages(txn); err != nil {
		return err
	}
	for _, level := range rt.rows.levels {
		rt.rows.level = level
		rt.runHooks(AfterRows, level) // those of the higher levels, whose rows are done
		if err := effect.Each(rt.rows.dispatch); err != nil {
			return err
		}
	}
	rt.end()
	return rt.State.Err()
}

// readDepth finds the depth of a cascade, which a sql sink notes in the first write of its transaction.
func (rt *Runtime) readDepth(txn *txnassembler.Transaction) error {
	rt.Cycle.Depth = 0
	if rt.appliedTables == nil || txn.Len() == 0 {
		return nil
	}
	first, err := txn.At(0)
	if err == nil {
		rt.Cycle.Depth = sqlaction.DepthOf(first, rt.appliedTables)
	}
	return err
}

// dispatchStep hands out a write and the net changes at its place. The listeners of the write and of the first net
// change are merged, so that they go in the config's order.
func (rt *Runtime) dispatchStep(step *netdelta.Step) error {
	d := &rt.rows
	table := d.level.listenersOf(step.Write.Table)
	if table == nil {
		return nil
	}
	listeners := table.logged.appendListeners(d.selected[:0], &step.Write, change.Value{})
	for i := range max(1, len(step.Net)) {
		if i < len(step.Net) {
			listeners = table.net.appendListeners(listeners, &step.Net[i], change.Value{})
		}
		for _, listener := range inOrder(listeners) {
			switch {
			case listener.matched && rt.Muted != nil && rt.Muted(step.Write.Table):
			case listener.selector.Logged:
				listener.notify(&step.Write)
			default:
				listener.notify(&step.Net[i])
			}
		}
		listeners = listeners[:0]
	}
	d.selected = listeners
	return rt.State.Err()
}

// Backfill shows one rule some existing rows of one table as inserts, in one cycle. The token and each row's Place must be
// unique together.
func (rt *Runtime) Backfill(rule *Rule, at change.Commit, token []byte, inserts []change.Change) {
	rt.begin(eval.ByRequest, at, token)
	var listeners []*listener
	if len(inserts) > 0 {
		rt.Cycle.LastEvent = rule.IDOf(&eval.Occurrence{Change: &inserts[0]}) // gives each part's aggregate firings their own ids
		listeners = rt.rows.listenersOf(inserts[0].Table.TableName, func(l *listener) bool { return l.rule == rule })
	}
	if rule.OnBackfill == nil {
		notifyAll(listeners, inserts)
	} else if rt.Shard != shard.Reader {
		for i := range inserts {
			rule.OnBackfill(&eval.Occurrence{Change: &inserts[i]})
		}
	}
	rt.end()
	rt.firePastDeadlines()
}
