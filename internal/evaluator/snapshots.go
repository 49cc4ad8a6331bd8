package evaluator

import (
	"time"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/internal/plan"
	"ecad/internal/shardlog"
	"ecad/internal/state"
	"ecad/rules"
)

// This file has the ways in which rows from snapshots reach the rules. Other packages must not call the engine for that,
// since a reader has to record it for the shards.

// CopyLoader stores a snapshot as a staged copy. Its methods must be called on the evaluator's goroutine.
type CopyLoader struct {
	e      *Evaluator
	plan   *plan.Plan
	table  change.TableName
	loader *rules.CopyLoader
}

// BeginCopy takes the snapshot's shape, or nil if that is not known.
func (e *Evaluator) BeginCopy(next *plan.Plan, table change.TableName, shape *change.Table) *CopyLoader {
	l := &CopyLoader{e, next, table, next.Engine.LoadCopy(e.writer, table)}
	begin := shardlog.Instruction{Op: shardlog.BeginCopy, Table: table}
	if shape != nil {
		l.loader.Describe(shape)
		begin.Data = codec.AppendWholeTable(nil, shape)
	}
	e.namePlan(next)
	e.instruct(begin)
	return l
}

// Add takes a batch of redacted rows.
func (l *CopyLoader) Add(rows []change.Row) {
	l.e.namePlan(l.plan)
	for _, row := range rows {
		l.loader.Add(row)
		l.e.record(&shardlog.Record{Kind: shardlog.Row, Change: change.Change{Op: change.Insert, Table: row.Table, New: row}})
	}
	l.e.instruct(shardlog.Instruction{Op: shardlog.CopyRows, Table: l.table})
}

// Finish is rules.CopyLoader's.
func (l *CopyLoader) Finish(position change.Position, at time.Time) {
	l.loader.Finish(position.Token(), at)
	l.e.namePlan(l.plan)
	l.e.instruct(shardlog.Instruction{Op: shardlog.FinishCopy, Table: l.table, Position: position.Token(), Time: at})
}

// OpenStaged drops the snapshots that a plan cannot use, and returns how many are left. No plan may be waiting.
func (e *Evaluator) OpenStaged(next *plan.Plan) int {
	if !rules.HasStagedCopies(e.writer) {
		return 0
	}
	e.namePlan(next)
	e.instruct(shardlog.Instruction{Op: shardlog.OpenStaged})
	return len(next.Engine.StagedCopies(e.writer, e.options.ParsePosition).Positions)
}

// DropStagedCopies drops the snapshots that are not in use.
func (e *Evaluator) DropStagedCopies() {
	rules.DropStagedCopies(e.writer)
	e.instruct(shardlog.Instruction{Op: shardlog.DropStaged})
}

// DropCopies drops every copy. The rules must not have started.
func (e *Evaluator) DropCopies() {
	rules.DropCopies(e.writer)
	e.instruct(shardlog.Instruction{Op: shardlog.DropCopies})
}

// OpenBackfill returns the function that shows a rule a batch of rows, as if it were one transaction. The token and a
// row's Place must be unique together. Its error is that of a where which does not fit the plan in force.
func (e *Evaluator) OpenBackfill(rule, where, token string, at change.Commit) (show func(inserts []change.Change), err error) {
	// As in the rule's own expressions, a column that only others of its tables have is null.
	tables, _ := e.engine.BackfillTables(rule)
	filter, err := rules.CompileRowFilter(e.view.Plan.Config, e.view.Plan.Schema, tables, where)
	return func(inserts []change.Change) {
		if e.recorder == nil {
			e.engine.BackfillWhere(rule, filter, at, []byte(token), inserts)
			return
		}
		e.recordRows(inserts)
		e.instruct(shardlog.Instruction{Op: shardlog.Backfill, Rule: rule, Where: where, Token: token, Position: at.Position, Time: at.Time})
	}, err
}

// FollowBackfill must be called when a rule's backfill has been stored or deleted. See the engine's.
func (e *Evaluator) FollowBackfill(rule, token string) {
	if e.engine != nil {
		e.engine.FollowBackfill(rule, token)
	}
	if e.recorder != nil {
		e.instruct(shardlog.Instruction{Op: shardlog.FollowBackfill, Rule: rule, Token: token, HasJob: e.writer.Get(state.Backfills.Key(rule)) != nil})
	}
}

// replayBackfillJob stores only that there is one, which is all that the rules ask.
func (e *Evaluator) replayBackfillJob(rule string, exists bool) {
	if exists {
		e.writer.Set(state.Backfills.Key(rule), []byte("{}"))
	} else {
		e.writer.Delete(state.Backfills.Key(rule))
	}
}

// CompleteRecount is the engine's.
func (e *Evaluator) CompleteRecount(rule, token string) {
	e.engine.CompleteRecount(rule, token)
	e.instruct(shardlog.Instruction{Op: shardlog.CompleteRecount, Rule: rule, Token: token})
}
