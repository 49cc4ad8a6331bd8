// Package rules compiles a config's rules against a schema and evaluates them. It has no I/O, goroutines or clock:
// state, time and the outbox are passed in, so the same input always gives the same actions.
package rules

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/deadletter"
	"ecad/internal/state"
	"ecad/netdelta"
	"ecad/rules/internal/channel"
	"ecad/rules/internal/compile"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/runtime"
	"ecad/rules/internal/tablecopy"
	"ecad/txnassembler"
)

// The types that Compile and Start take.
type (
	Schema = compile.Schema
	Host   = runtime.Host
	Outbox = runtime.Outbox
)

// Part is a piece of a condition, with its value.
type Part = expr.Part

// Engine is one compiled config, and its running state. It belongs to one goroutine, unless a method says otherwise.
type Engine struct {
	compiler *compile.Compiler // for its warnings and named tables, and for FollowForeignKeys
	runtime  *runtime.Runtime
	copies   *tablecopy.Set
	channels channel.Set
	byName   map[string]*runtime.Rule
	results  map[string]*resultHistory // each window rule's recent ones; see KeepResults
}

// Warnings lists what is allowed, but probably not meant.
func (e *Engine) Warnings() config.Errors { return e.compiler.Warnings }

// Named lists every table that the config mentions.
func (e *Engine) Named() []change.TableName { return sortedNames(e.compiler.Named) }

// Watched lists the tables whose changes the rules need.
func (e *Engine) Watched() []change.TableName { return sortedNames(e.runtime.Watched) }

func sortedNames(set map[change.TableName]bool) []change.TableName {
	return slices.SortedFunc(maps.Keys(set), change.TableName.Compare)
}

// Events lists the names of the events that rules listen to. Any goroutine may call it.
func (e *Engine) Events() []string { return e.runtime.Events() }

// Start opens the state of the rules, and drops any state that no rule claims.
func (e *Engine) Start(host Host) { e.runtime.Start(host) }

// FreeCopyCaches is for an Engine that is being replaced, since its successor fills those caches as it starts.
func (e *Engine) FreeCopyCaches() { e.copies.Release() }

// Transaction evaluates a committed transaction. The clock moves to txn.Clock, or if that is zero, to the commit time.
// First fire the timers that are due by then.
func (e *Engine) Transaction(txn *txnassembler.Transaction, effect *netdelta.Effect) error {
	return e.runtime.Transaction(txn, effect)
}

// FireTimer fires the next timer if it is due by that time or by the clock, and reports whether it did.
func (e *Engine) FireTimer(until time.Time) bool { return e.runtime.FireTimer(until) }

// Advance moves the clock forward. First fire the timers that are due by then.
func (e *Engine) Advance(to time.Time) { e.runtime.Advance(to) }

// Clock returns the log's clock.
func (e *Engine) Clock() time.Time { return e.runtime.Clock }

// NextDue returns when the next timer fires, if there is one.
func (e *Engine) NextDue() (time.Time, bool) { return e.runtime.NextDue() }

// External handles an event from outside. The token goes into action ids, so it must be unique to the event.
func (e *Engine) External(name string, data change.Value, arrived time.Time, token []byte) {
	e.runtime.External(name, data, arrived, token)
}

// BackfillTables returns the tables whose rows a backfill of the rule reads. Any goroutine may call it.
func (e *Engine) BackfillTables(rule string) ([]change.TableName, error) {
	switch r := e.byName[rule]; {
	case r == nil:
		return nil, fmt.Errorf("there is no rule %q", rule)
	case !r.Enabled:
		return nil, fmt.Errorf("the rule %s is disabled; enable it first", rule)
	case r.WhyNoBackfills != "":
		return nil, fmt.Errorf("the rule %s cannot be backfilled: %s", rule, r.WhyNoBackfills)
	case !r.TakesBackfills:
		return nil, fmt.Errorf("the rule %s does not take inserts one by one; a backfill needs on: {table: …} with insert among its ops", rule)
	default:
		return r.Backfills, nil
	}
}

// Backfill shows one rule existing rows as inserts. The token and a row's Place must be unique together.
func (e *Engine) Backfill(rule string, at change.Commit, token []byte, inserts []change.Change) {
	e.runtime.Backfill(e.byName[rule], at, token, inserts)
}

// ShowNewRows shows rows of one table as inserts to the rules for which Host.Muted hides it. The token and a row's
// Place must be unique together.
func (e *Engine) ShowNewRows(at change.Commit, token []byte, inserts []change.Change) {
	e.runtime.ShowNewRows(at, token, inserts)
}

// Retry evaluates a failed firing again. If it fails again, that is a new dead letter; an error means that nothing
// was done.
func (e *Engine) Retry(letter *deadletter.Letter) (failedAgain bool, err error) {
	r := e.byName[letter.Rule]
	if r == nil {
		return false, fmt.Errorf("the config has no rule %q any more", letter.Rule)
	}
	failed := r.Counts().Failed
	err = r.Retry(letter)
	return r.Counts().Failed > failed, err
}

// SetPaused pauses or resumes a rule, if there is one of that name.
func (e *Engine) SetPaused(rule string, paused bool) {
	if r := e.byName[rule]; r != nil {
		r.SetPaused(paused)
	}
}

// SetFailing is for pause --now: whatever reaches the rule or channel becomes a dead letter with that cause, without
// evaluating its condition, key, lookups or actions. These letters can be retried wherever a failed lookup's can.
// State that needs no lookup is still kept up, so that nothing is lost: windows count, and pattern steps that read
// no earlier step match. A nil cause ends it. Call it between steps.
func (e *Engine) SetFailing(rule string, cause error) {
	if r := e.byName[rule]; r != nil {
		r.Context.Failing = cause
	}
}

// Explain registers report, which gets the default data and the values of the condition's parts whenever the rule's
// condition is false. Call it before Start. It reports whether there is such a rule.
func (e *Engine) Explain(rule string, report func(data change.Value, parts []Part)) bool {
	r := e.byName[rule]
	if r != nil {
		r.OnMiss = func(o *eval.Occurrence) { report(o.DataValue(), r.When.Explain(r.Context.Frame)) }
	}
	return r != nil
}

// Flush writes what is only in memory to the state. Call it before each commit.
func (e *Engine) Flush() { e.runtime.Flush() }

// SaveCounts writes the rules' counts to the state. It need not be called often.
func (e *Engine) SaveCounts() { e.runtime.SaveCounts() }

// Reset discards a rule's state, and reports whether it had any. An Engine that was started on the store must
// not be used again.
func Reset(store state.Store, rule string) bool { return keyspace.Reset(store, rule) }

// AppendChangeJSON adds a change in the form of a row rule's default data.
func AppendChangeJSON(dst []byte, c *change.Change) []byte { return eval.AppendChangeJSON(dst, c) }
