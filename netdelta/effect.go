package netdelta

import (
	"cmp"

	"ecad/change"
	"ecad/internal/spill"
	"ecad/txnassembler"
)

// Step is one write, and the net changes that are reported at that write.
type Step struct {
	Write change.Change // as logged
	// Net has at most two changes, both with the write's Place: that of its old key, then that of its new key. A key's
	// net change is reported at the first write to the key.
	//
	// A key that is not unique can have several net changes, and they differ in Place. So do the net changes of one Op
	// in a table without a key.
	Net []change.Change
}

// Effect is what a transaction did.
type Effect struct {
	txn       *txnassembler.Transaction
	tables    *tables
	contested *spill.Sorter[contest]
	outcomes  *spill.Sorter[outcome]
	idle      *walk
}

// Each visits every write in order until visit returns an error, which Each returns. It can be run any number
// of times, also from within visit. The Step is reused, but the bytes of its rows are never overwritten.
func (e *Effect) Each(visit func(*Step) error) error {
	w := e.idle
	e.idle = nil
	if w == nil {
		w = new(walk)
	}
	w.effect, w.contested, w.outcomes = e, e.contested.Cursor(), e.outcomes.Cursor()
	err := e.txn.Each(func(write *change.Change) error {
		if err := w.advance(write); err != nil {
			return err
		}
		return visit(&w.step)
	})
	*w, e.idle = walk{}, w
	return err
}

func (e *Effect) row(at slot) (change.Row, error) {
	write, err := e.txn.At(at.write())
	return imageOf(&write, at), err
}

func imageOf(write *change.Change, at slot) change.Row {
	if at.isNew() {
		return write.New
	}
	return write.Old
}

// walk is one run of Each.
type walk struct {
	effect    *Effect
	contested spill.Cursor[contest]
	outcomes  spill.Cursor[outcome]
	next      int
	step      Step
	net       [2]change.Change
}

func (w *walk) advance(write *change.Change) error {
	index := w.next
	w.next++
	w.step.Write, w.step.Net = *write, w.net[:0]
	if err := w.contested.Err(); err != nil {
		return err
	}
	switch tables := w.effect.tables; {
	case tables.anyTruncate && index < tables.named(write.Table.TableName).lastTruncate:
	case w.contested.Valid() && w.contested.Record().write == index:
		return w.addContested(w.contested.Take())
	case write.Op == change.Update && unchanged(write.Old, write.New):
	case write.Op == change.Update && !sameKey(write.Old, write.New):
		w.add(write.Old, change.Row{})
		w.add(change.Row{}, write.New)
	default:
		w.step.Net = append(w.step.Net, *write)
	}
	return nil
}

func (w *walk) add(old, new change.Row) {
	w.step.Net = append(w.step.Net, between(old, new, w.step.Write.Place))
}

func (w *walk) addContested(c contest) error {
	write := &w.step.Write
	if write.Old.Exists() && !c.old {
		w.add(write.Old, change.Row{})
	}
	for w.outcomes.Valid() && w.outcomes.Record().at.write() == c.write {
		outcome := w.outcomes.Take()
		old, oldErr := w.row(outcome.old, c.write)
		new, newErr := w.row(outcome.new, c.write)
		if err := cmp.Or(oldErr, newErr); err != nil {
			return err
		}
		w.add(old, new)
	}
	if write.New.Exists() && !c.new {
		w.add(change.Row{}, write.New)
	}
	// A table that got its key in mid-transaction was folded as if it had none, so its updates are joined here.
	if net := w.step.Net; len(net) == 2 && net[0].Op == change.Delete && net[1].Op == change.Insert && sameKey(net[0].Old, net[1].New) {
		w.step.Net = append(net[:0], between(net[0].Old, net[1].New, write.Place))
	}
	return w.outcomes.Err()
}

func (w *walk) row(at slot, current int) (change.Row, error) {
	switch {
	case at == noSlot:
		return change.Row{}, nil
	case at.write() == current:
		return imageOf(&w.step.Write, at), nil
	}
	return w.effect.row(at)
}
