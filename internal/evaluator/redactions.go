package evaluator

import (
	"cmp"
	"maps"
	"slices"

	"ecad/change"
	"ecad/internal/plan"
	"ecad/internal/redaction"
	"ecad/internal/shardlog"
	"ecad/internal/state"
)

// redactions follows redacted values through migrations. What it learns is stored with the position.
type redactions struct {
	tracker *redaction.Tracker
	boundAt change.Position // see Switch
	logged  []redaction.Withheld
}

// Redactions returns a tracker that knows the log up to the position, for a reader that goes ahead.
func (e *Evaluator) Redactions() *redaction.Tracker { return e.redactions.tracker.Fork() }

func (e *Evaluator) loadRedactions() {
	var saved redaction.Saved
	if !state.Load(e.writer, state.Redacted.Key(), &saved) {
		saved = redaction.Assume(e.view.Plan.Redactions(), RememberedShapes(e.writer))
	}
	tracker := cmp.Or(e.options.Redactions, redaction.New(saved))
	if e.engine != nil { // after TakeBack: the plan's shapes may be out of date by now, so it must not be bound again
		tracker = e.redactions.tracker.ForkAt(saved)
	}
	e.redactions.tracker = tracker
	e.view.Withheld = tracker.Withheld(e.view.Plan.Engine.Watched())
}

func (e *Evaluator) bindRedactions(next *plan.Plan) {
	if e.redactions.tracker.Bind(next.Redactions(), next.Described) {
		e.restart = true
	}
	e.dropOldRedactions()
	e.saveRedactions()
}

// dropOldRedactions stops redacting what only the previous config named, once the log is read up to boundAt.
func (e *Evaluator) dropOldRedactions() {
	r := &e.redactions
	if !r.tracker.Pending() || r.boundAt != nil && !e.reached(r.boundAt) {
		return
	}
	if r.tracker.Settle() && (e.next != nil || e.assembler.InTransaction()) {
		e.restart = true // the rows that are read already were redacted the old way
	}
	e.saveRedactions()
}

// checkpointRedactions goes with each move of the position, so that the two are stored together.
func (e *Evaluator) checkpointRedactions(end change.Position) {
	if e.replayer != nil || !e.redactions.tracker.Keep() {
		return
	}
	e.saveRedactions()
	for table, shape := range e.copies.shapes {
		if shape.Position.Reached(end) && e.ShowsRedacted(shape) {
			e.options.Log.Warn("a copy was taken while a migration filled a column with redacted values, and is taken anew", "table", table.String())
			e.voidCopies()
		}
	}
}

func (e *Evaluator) saveRedactions() {
	r := &e.redactions
	state.Save(e.writer, state.Redacted.Key(), r.tracker.Saved())
	e.batch.dirty = true
	if e.engine == nil {
		return
	}
	withheld := r.tracker.Withheld(e.engine.Watched())
	for _, w := range withheld {
		if !slices.Contains(r.logged, w) {
			e.options.Log.Warn("a column is withheld: "+w.Cause(), "table", w.Table.String(), "column", w.Column)
		}
	}
	for _, was := range e.view.Withheld {
		if !slices.ContainsFunc(withheld, func(w redaction.Withheld) bool { return w.Table == was.Table && w.Column == was.Column }) {
			e.engine.Altered(was.Table, []string{was.Column}) // a copy that was taken while it was withheld lacks its values
			e.instruct(shardlog.Instruction{Op: shardlog.Altered, Table: was.Table, Columns: []string{was.Column}})
		}
	}
	r.logged, e.view.Withheld = withheld, withheld
}

// SnapshotShape is how a snapshot's rows were redacted, going by the log that had been read when it was taken.
type SnapshotShape struct {
	Source, Redacted *change.Table // nil for an empty snapshot
	Position         change.Position
	Plan             *plan.Plan
}

// ShowsRedacted reports whether the log has since shown that a column which the snapshot left in the clear was filled
// with redacted values. That happens only on Postgres: on MySQL the snapshot's reader goes through the log first.
func (e *Evaluator) ShowsRedacted(s SnapshotShape) bool {
	if s.Source == nil || s.Source.Numbering == nil {
		return false
	}
	tracker := e.Redactions()
	tracker.Bind(s.Plan.Redactions(), s.Plan.Described)
	tracker.Settle()
	redacted, _ := tracker.Meet(s.Source)
	return slices.ContainsFunc(s.Redacted.Columns, func(c change.Column) bool { return !c.Redacted && slices.Contains(redacted, c.Name) })
}

// WatchCopy has the copies voided if ShowsRedacted comes true before the log reaches the snapshot.
func (e *Evaluator) WatchCopy(table change.TableName, s SnapshotShape) { e.copies.shapes[table] = s }

// forgetReachedShapes frees the shapes that the log can say no more about, since each keeps its plan's engine alive.
func (e *Evaluator) forgetReachedShapes() {
	maps.DeleteFunc(e.copies.shapes, func(_ change.TableName, s SnapshotShape) bool { return e.view.Position.Reached(s.Position) })
}
