// Package sandbox drives the daemon's evaluator in memory, with no database, sinks or goroutines.
package sandbox

import (
	"cmp"
	"log/slog"
	"maps"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/deadletter"
	"ecad/internal/evaluator"
	"ecad/internal/plan"
	"ecad/internal/redaction"
	"ecad/internal/shard"
	"ecad/internal/store"
	"ecad/netdelta"
	"ecad/replication"
	"ecad/rules"
	"ecad/sinks"
	"ecad/txnassembler"
)

// Options say what to run.
type Options struct {
	Config *config.Config
	Schema rules.Schema // from plan.Schema
	Start  time.Time    // the clock's first reading
	// Prepare, if set, gets each Engine before it starts.
	Prepare func(*rules.Engine)
	// Observe, if set, gets each transaction after the timers that precede it, and before the rules do.
	Observe func(*txnassembler.Transaction, *netdelta.Effect) error
	Scratch txnassembler.Scratch // with nil, large transactions stay in memory
	// MemoryLimit is evaluator.Options'.
	MemoryLimit int
	Store       store.Options
	// Folder, if set, holds the state in place of memory. The caller removes it.
	Folder string
	// Rows, if set, returns the rows that a table has now, whenever the rules need a new copy of it.
	Rows func(change.TableName) []change.Row
	// EachRow, if set, takes the place of Rows, for tables that memory may not hold.
	EachRow func(table change.TableName, visit func(change.Row)) error
	// Backlog, if set, is for Rows that are as of positions in a log.
	Backlog *Backlog
	// Redactions, if set, knows what earlier migrations have done with redacted columns, and Described is plan.Plan's.
	Redactions *redaction.Tracker
	Described  []*change.Table
	// IsAhead, if set, is evaluator.Driver's.
	IsAhead func(commit time.Time) bool
	Log     *slog.Logger // may be nil
	// Asker answers query and get lookups; Replies is one.
	Asker          rules.Asker
	CopyCacheBytes int
	// CacheBytes is rules.Host's.
	CacheBytes int
}

// Output is an action for a sink, or else a dead letter.
type Output struct {
	Sink   string
	Action sinks.Action
	Letter *deadletter.Letter
}

// Sandbox is for one goroutine.
type Sandbox struct {
	Engine *rules.Engine
	// Emit, if set, gets each output in place of Take.
	Emit func(Output)
	// Halted, which Emit may set, ends the evaluation for good after the present step.
	Halted bool

	options   Options
	store     *store.Store
	evaluator *evaluator.Evaluator
	outputs   []Output
	last      serial
	commands  int
	shard     shard.ID
}

// New starts the rules on an empty state. Its error is config.Errors if the config is at fault.
func New(options Options) (_ *Sandbox, err error) {
	s := &Sandbox{options: options}
	first, err := s.compile(options.Config)
	if err != nil {
		return nil, err
	}
	if options.Folder == "" {
		s.store, err = store.InMemory(options.Store)
	} else {
		s.store, err = store.Open(options.Folder, options.Store)
	}
	if err != nil {
		return nil, err
	}
	log := cmp.Or(options.Backlog, &Backlog{From: s.last})
	s.evaluator, err = evaluator.Open(evaluator.Options{
		Store: s.store, Plan: first, ParsePosition: log.ParsePosition, Scratch: options.Scratch, Redactions: options.Redactions,
		Log: cmp.Or(options.Log, slog.New(slog.DiscardHandler)), MemoryLimit: options.MemoryLimit, AssembleMessages: options.Observe != nil,
	}, &driver{Sandbox: s})
	if err == nil {
		s.evaluator.Begin(log.From, time.Time{})
		err = s.activate(evaluator.Switch{Plan: first}, options.Start)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Sandbox) compile(settings *config.Config) (*plan.Plan, error) {
	engine, mistakes := rules.Compile(settings, s.options.Schema)
	shapes := slices.Collect(maps.Values(s.options.Schema.Tables)) // the wildcards under tables apply to these
	return &plan.Plan{Config: settings, Engine: engine, Schema: s.options.Schema, Shapes: shapes, Described: s.options.Described}, mistakes.Err()
}

func (s *Sandbox) activate(next evaluator.Switch, now time.Time) error {
	e := s.evaluator
	if err := e.Conflicts(next); err != nil {
		return err
	}
	if err := s.loadCopies(next.Plan); err != nil {
		return err
	}
	if backlog := s.options.Backlog; backlog == nil {
		next.Plan.Engine.AdoptCopies(e.Writer(), false)
		e.Activate(next, now)
	} else if err := s.catchUp(next, backlog, now); err != nil {
		return err
	}
	e.BeginStream()
	return e.Err()
}

// Restart starts a config's rules on the state, as a reload would.
func (s *Sandbox) Restart(settings *config.Config) error {
	next, err := s.compile(settings)
	if err != nil {
		return err
	}
	return s.activate(evaluator.Switch{Plan: next}, s.Engine.Clock())
}

// Reset discards a rule's state, and starts the rules again.
func (s *Sandbox) Reset(rule string) error {
	return s.activate(evaluator.Switch{Plan: s.evaluator.View().Plan.Again(), Reset: rule}, s.Engine.Clock())
}

// Narrow starts the rules again as a shard that has some of their keys, and drops the state of the others.
func (s *Sandbox) Narrow(id shard.ID) error {
	s.shard = id
	if err := s.activate(evaluator.Switch{Plan: s.evaluator.View().Plan.Again()}, s.Engine.Clock()); err != nil {
		return err
	}
	s.Engine.Prune(s.evaluator.CommitIfLarge)
	return s.evaluator.Err()
}

// Feed takes the next event of a log. Without a Backlog, the sandbox numbers the transactions in place of any End.
func (s *Sandbox) Feed(event *replication.Event) error {
	if s.options.Backlog == nil && (event.Kind == replication.Commit || event.End != nil) {
		s.last++
		numbered := *event
		numbered.End, event = s.last, &numbered
	}
	s.evaluator.Add(event)
	s.settle()
	return s.evaluator.Err()
}

func (s *Sandbox) settle() {
	for !s.Halted && s.evaluator.Step() {
	}
}

// Transaction feeds some writes and their commit.
func (s *Sandbox) Transaction(commit change.Commit, writes ...change.Change) error {
	for _, write := range writes {
		if err := s.Feed(&replication.Event{Kind: replication.Write, Change: write}); err != nil {
			return err
		}
	}
	return s.Feed(&replication.Event{Kind: replication.Commit, Commit: commit})
}

// Backfill shows a rule some of a table's rows; see rules.Engine.BackfillWhere.
func (s *Sandbox) Backfill(rule string, filter *rules.RowFilter, position change.Position, inserts []change.Change) error {
	s.Engine.BackfillWhere(rule, filter, change.Commit{Position: position.String(), Time: s.Engine.Clock()}, nil, inserts)
	s.evaluator.CommitIfLarge()
	return s.evaluator.Err()
}

// Advance moves the clock, and fires the timers on its way.
func (s *Sandbox) Advance(to time.Time) {
	s.evaluator.AddBarrier(&evaluator.Barrier{Position: s.evaluator.Position(), Time: to, Run: func(error) {}})
	s.settle()
}

// Err returns the failure that has ended the evaluation, if any.
func (s *Sandbox) Err() error { return s.evaluator.Err() }

// Commit ends a batch. No result depends on when, or whether, it is called.
func (s *Sandbox) Commit() error {
	s.Engine.SaveCounts()
	return s.evaluator.Commit()
}

// NeedsNewCopies reports that none of the copies can be used any more. Engine.Copies tells of single stale ones.
func (s *Sandbox) NeedsNewCopies() bool { return s.evaluator.NeedsNewStream() }

// Interrupt makes the present step, and all later ones, end soon with an error. Any goroutine may call it.
func (s *Sandbox) Interrupt() { s.store.Writer().Interrupt() }

// Take returns what the rules have produced since the last call, in order.
func (s *Sandbox) Take() []Output {
	outputs := s.outputs
	s.outputs = nil
	return outputs
}

// Close frees the memory.
func (s *Sandbox) Close() {
	s.evaluator.Close()
	_ = s.store.Close() // nothing in it is kept
}
