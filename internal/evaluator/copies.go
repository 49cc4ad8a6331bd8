package evaluator

import (
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/plan"
	"ecad/internal/shardlog"
	"ecad/rules"
	"ecad/txnassembler"
)

// copyState is what the evaluator knows of the copies beyond what the engine does.
type copyState struct {
	void    bool // they have missed changes, so nothing is evaluated until they are taken anew
	inDoubt bool // the catalog may have changed since the plan was bound
	// shapes are those of the snapshots that the log may not have reached.
	shapes map[change.TableName]SnapshotShape
}

// MissingCopies lists the tables that need a snapshot for a plan. A table that is gone keeps the copy that it has.
func (e *Evaluator) MissingCopies(next *plan.Plan) []change.TableName {
	e.flush()
	stored := rules.StoredCopies(e.writer)
	return slices.DeleteFunc(next.Engine.MissingCopies(e.writer), func(table change.TableName) bool {
		_, copied := stored[table]
		return copied && !slices.Contains(next.Present, table)
	})
}

// CopiesAreVoid reports that they must be taken anew before the next stream. RetakenCopies ends that.
func (e *Evaluator) CopiesAreVoid() bool { return e.copies.void }

// RetakenCopies puts the new snapshots in use at once, under the waiting plan if there is one.
func (e *Evaluator) RetakenCopies(next *plan.Plan, now time.Time) {
	e.copies.void = false
	if e.pending == nil {
		e.Stage(Switch{Plan: next})
	}
	e.ActivatePending(now)
}

func (e *Evaluator) voidCopies() {
	if e.hasCopies() {
		e.engine.VoidCopies()
		e.instruct(shardlog.Instruction{Op: shardlog.VoidCopies})
		e.copies.void, e.batch.voidedCopies, e.restart = true, true, true
	}
}

func (e *Evaluator) hasCopies() bool {
	return e.engine != nil && (len(e.engine.Copies()) > 0 || e.pending != nil)
}

// DoubtCopies asks for the catalog to be read again. A copy ignores the changes from before its snapshot, but its
// foreign keys were read earlier than that, so it may lack one that was added in between.
func (e *Evaluator) DoubtCopies() {
	if e.hasCopies() {
		e.copies.inDoubt = true
		e.view.RenewalWakeups++
	}
}

// TakeDoubt reports whether the copies are in doubt, which the caller must then settle.
func (e *Evaluator) TakeDoubt() bool {
	inDoubt := e.copies.inDoubt
	e.copies.inDoubt = false
	return inDoubt
}

func (e *Evaluator) noteAltered(txn *txnassembler.Transaction) {
	if e.engine != nil {
		e.engine.AlteredIn(txn)
	}
	if e.pending != nil {
		e.pending.staged.AlteredIn(txn)
	}
	for _, table := range txn.Missed {
		e.noteMissed(table, txn.End)
	}
	e.DoubtCopies()
}

// Altered makes the copies stale that depend on columns which have changed without the log showing it.
func (e *Evaluator) Altered(table change.TableName, columns []string) {
	e.engine.Altered(table, columns)
	e.instruct(shardlog.Instruction{Op: shardlog.Altered, Table: table, Columns: columns})
	if e.pending != nil {
		e.pending.staged.Altered(table, columns)
	}
}

// Cascaded reports whether the last transaction set off a foreign key that a copy follows.
func (e *Evaluator) Cascaded() bool {
	return e.engine != nil && e.engine.Cascaded() || e.pending != nil && e.pending.staged.Cascaded()
}
