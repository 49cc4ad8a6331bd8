package gate

import (
	"bytes"
	"fmt"
	"slices"

	"ecad/rules/internal/compile"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/lookup"
	"ecad/rules/internal/runtime"
)

// retest tests a for gate's stored occurrences anew, after an edit of the condition or of at. It leaves out what a stored
// occurrence cannot answer: txn, which is gone, and query and get, which would make a request for every key.
type retest struct {
	gate      *forGate
	parts     []*expr.Program // of the condition
	movesTime bool            // at can be evaluated
}

func retestAfterEdits(g *forGate, scope *compile.Scope, lookups *lookup.Set) {
	unanswerable := lookups.Reading(lookup.IsExternal, scope.Names.TxnSlots[:]...)
	r := &retest{gate: g, movesTime: g.at != nil && !unanswerable(g.at)}
	if when := g.rule.When; when != nil {
		r.parts = slices.DeleteFunc(when.Conjuncts(), unanswerable)
	}
	hook := g.rule.NewHook(runtime.AfterRows, r.run)
	g.rule.Runtime.OnStart(func() {
		if g.space.Edited && !g.empty() {
			hook.Schedule()
		}
	})
}

func (r *retest) run() {
	g, failed := r.gate, 0
	var firstFailure error
	keys := g.waiting.Value() + g.firing.Value()
	g.rule.Context.Frame.RowsAreOld = true
	g.records.ScanPrefix(nil, func(stored, record []byte) bool {
		// Clone the record: an event that resolve emits shares its memory, and outlives the visit.
		// A new shard starts before it is pruned, and so has other shards' keys.
		if w := g.decode(bytes.Clone(record)); w != nil && (w.phase != fired || g.storesLatest()) && g.keys.ownsStored(stored, w.keyText) {
			if err := r.test(stored, w); err != nil {
				if failed++; firstFailure == nil {
					firstFailure = err
				}
			}
		}
		return g.rule.Runtime.State.Err() == nil
	})
	g.rule.Context.Frame.RowsAreOld = false
	g.rule.Context.Release()
	if ended := keys - g.waiting.Value() - g.firing.Value(); ended > 0 {
		g.rule.Runtime.Warning(fmt.Sprintf("the edit of the rule %s has called off %d of its %d waiting or firing keys; undoing it does not bring them back, but a backfill does",
			g.rule.Name, ended, keys))
	}
	if failed > 0 {
		g.rule.Runtime.Warning(fmt.Sprintf("the edited rule %s cannot be tested on the stored events of %d keys, which go on as before the edit until they change; the first: %v",
			g.rule.Name, failed, firstFailure))
	}
}

func (r *retest) test(stored []byte, w *wait) error {
	g := r.gate
	g.rule.Context.Bind(w.occurrence)
	for _, part := range r.parts {
		if holds, err := g.rule.Context.Holds(g.rule.WhenKey, part); err != nil {
			return err
		} else if !holds {
			g.reset(stored, w, *w.occurrence)
			return nil
		}
	}
	if !r.movesTime {
		return nil
	}
	switch at, err := g.evaluateAt(); {
	case err != nil:
		return err
	case at == never:
		g.reset(stored, w, *w.occurrence)
	case at == w.at:
	case w.phase == fired: // an edit must not send every past alarm again
		w.at = at
		g.save(stored, w)
	default:
		g.moveDeadline(stored, w, w.occurrence, at)
	}
	return nil
}
