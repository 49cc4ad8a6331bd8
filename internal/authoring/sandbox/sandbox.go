// Package sandbox runs the real engine in memory, with no database and no sinks.
package sandbox

import (
	"bytes"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/deadletter"
	"ecad/internal/plan"
	"ecad/internal/redaction"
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
	// Observe, if set, gets each transaction before the rules do.
	Observe func(*txnassembler.Transaction, *netdelta.Effect) error
	Scratch txnassembler.Scratch // with nil, large transactions stay in memory
	Store   store.Options
	// Rows, if set, returns the rows that a table has now, whenever the rules need a new copy of it.
	Rows func(change.TableName) []change.Row
	// Backlog, if set, is for Rows that are as of positions in a log.
	Backlog *Backlog
	// Redactions, if set, knows what earlier migrations have done with redacted columns.
	Redactions *redaction.Tracker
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

	options   Options
	store     *store.Store
	assembler *txnassembler.Assembler
	folder    *netdelta.Folder
	outbox    outbox
	requests  int // for subscriptions, so far
}

// New starts the rules on an empty state. Its error is config.Errors if the config is at fault.
func New(options Options) (*Sandbox, error) {
	memory, err := store.InMemory(options.Store)
	if err != nil {
		return nil, err
	}
	s := &Sandbox{
		options: options, store: memory, assembler: txnassembler.New(txnassembler.Options{Scratch: options.Scratch, Redactions: options.Redactions}),
		folder: netdelta.New(netdelta.Options{Scratch: options.Scratch}),
	}
	s.outbox.sandbox = s
	if err := s.Restart(options.Config); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Restart stores the state and starts a config's rules on it, as a reload or a new process would.
func (s *Sandbox) Restart(settings *config.Config) error {
	engine, mistakes := rules.Compile(settings, s.options.Schema)
	if len(mistakes) > 0 {
		return mistakes.Err()
	}
	started := s.options.Start
	if s.Engine != nil {
		if err := s.Commit(); err != nil {
			return err
		}
		started = s.Engine.Clock()
	}
	if err := engine.Conflicts(s.store.Writer(), "").Err(); err != nil {
		return err
	}
	if s.options.Prepare != nil {
		s.options.Prepare(engine)
	}
	s.assembler.SetTables(plan.TableSettings(settings, s.options.Schema.Default))
	s.Engine, s.options.Config = engine, settings
	if err := s.takeCopies(); err != nil {
		return err
	}
	engine.Start(rules.Host{State: s.store.Writer(), Outbox: &s.outbox, Started: started, Position: "0", ParsePosition: s.parsePosition,
		Asker: s.options.Asker, CopyCacheBytes: s.options.CopyCacheBytes, CacheBytes: s.options.CacheBytes})
	return s.store.Writer().Err()
}

// Feed takes the next event of a log.
func (s *Sandbox) Feed(event *replication.Event) error {
	txn, err := s.assembler.Add(event)
	if txn == nil {
		return err
	}
	effect, err := s.folder.Fold(txn)
	if err == nil && s.options.Observe != nil {
		err = s.options.Observe(txn, effect)
	}
	if err != nil {
		return err
	}
	s.Advance(txn.Clock)
	s.Engine.AlteredIn(txn)
	if err := s.Engine.Transaction(txn, effect); err != nil {
		return err
	}
	s.Advance(txn.Clock)
	return s.assembler.Done(txn)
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

// Advance moves the clock, and fires the timers on its way.
func (s *Sandbox) Advance(to time.Time) {
	for s.Engine.FireTimer(to) {
	}
	s.Engine.Advance(to)
}

// Commit ends a batch. No result depends on when, or whether, it is called.
func (s *Sandbox) Commit() error {
	s.Engine.Flush()
	s.Engine.SaveCounts()
	return s.store.Writer().Commit(nil)
}

// Take returns what the rules have produced since the last call, in order.
func (s *Sandbox) Take() []Output {
	outputs := s.outbox.outputs
	s.outbox.outputs = nil
	return outputs
}

// Close frees the memory.
func (s *Sandbox) Close() {
	s.assembler.Close()
	_ = s.store.Close() // nothing in it is kept
}

type outbox struct {
	sandbox  *Sandbox
	sequence uint64
	outputs  []Output
}

func (o *outbox) NextSequence() uint64 {
	o.sequence++
	return o.sequence
}

func (o *outbox) Enqueue(sink string, action *sinks.Action) {
	kept := *action
	kept.Key, kept.Topic, kept.Body = bytes.Clone(action.Key), bytes.Clone(action.Topic), bytes.Clone(action.Body)
	o.add(Output{Sink: sink, Action: kept})
}

func (o *outbox) Bury(letter *deadletter.Letter) {
	letter.ID = o.NextSequence()
	o.add(Output{Letter: letter})
}

func (o *outbox) add(output Output) {
	if o.sandbox.Emit != nil {
		o.sandbox.Emit(output)
	} else {
		o.outputs = append(o.outputs, output)
	}
}

// Reset discards a rule's state, and starts the rules again.
func (s *Sandbox) Reset(rule string) error {
	if err := s.Commit(); err != nil {
		return err
	}
	rules.Reset(s.store.Writer(), rule)
	return s.Restart(s.options.Config)
}
