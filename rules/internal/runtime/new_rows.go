package runtime

import (
	"slices"

	"ecad/change"
	"ecad/rules/internal/eval"
)

// ShowNewRows shows some rows of one table as inserts, in one cycle, to the listeners for which it was muted. The token
// and each row's Place must be unique together.
func (rt *Runtime) ShowNewRows(at change.Commit, token []byte, inserts []change.Change) {
	rt.begin(eval.ByRequest, at, token)
	listeners := rt.rows.listenersOf(inserts[0].Table.TableName, func(l *listener) bool { return l.matched })
	if len(listeners) > 0 {
		rt.Cycle.LastEvent = listeners[0].rule.IDOf(&eval.Occurrence{Change: &inserts[0]}) // as in Backfill
	}
	notifyAll(listeners, inserts)
	rt.end()
	rt.firePastDeadlines()
}

func notifyAll(listeners []*listener, inserts []change.Change) {
	listeners = slices.DeleteFunc(listeners, (*listener).isElsewhere)
	for i := range inserts {
		for _, listener := range listeners {
			listener.notify(&inserts[i])
		}
	}
}

func (d *dispatcher) listenersOf(table change.TableName, wanted func(*listener) bool) (listeners []*listener) {
	for _, listener := range d.listeners {
		if listener.table == table && wanted(listener) {
			listeners = append(listeners, listener)
		}
	}
	return listeners
}
