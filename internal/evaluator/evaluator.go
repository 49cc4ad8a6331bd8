// Package evaluator decides what happens next: it puts transactions, timers, commands, barriers and changes of plan
// in one order, runs the rules on each, and commits the outcome together with the position.
//
// It has no lock, goroutine or clock. One goroutine drives it: the daemon's loop, or the sandbox of ecad test and
// ecad tail. A driver calls Add with each event of the log, Step until nothing is due, and Commit when it likes.
package evaluator

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/plan"
	"ecad/internal/redaction"
	"ecad/internal/shard"
	"ecad/internal/spill"
	"ecad/internal/state"
	"ecad/internal/store"
	"ecad/netdelta"
	"ecad/rules"
	"ecad/txnassembler"
)

// Driver is the goroutine that owns an Evaluator. Its methods are called on that goroutine.
type Driver interface {
	// Starting is called before each engine starts, to give it the way to the outside: lookups, at the least.
	Starting(*rules.Engine, *rules.Host)
	// IsAhead reports whether a commit's time is far ahead of the server's clock.
	IsAhead(commit time.Time) bool
	// Evaluating and Evaluated come before and after the rules see a transaction.
	Evaluating(*txnassembler.Transaction, *netdelta.Effect) error
	Evaluated()
	// Uninterrupted runs a function that TakeBack could not undo, unless the writer is interrupted already.
	Uninterrupted(func())
	// Committing comes before a commit's actions can be read. The function that it returns, which may be nil, is
	// called on another goroutine once the commit is durable.
	Committing(Checkpoint) (durable func())
}

// Options say what an Evaluator works with.
type Options struct {
	Store *store.Store
	// Plan is the config. Its rules do not run until Start.
	Plan          *plan.Plan
	ParsePosition func(token string) (change.Position, error)
	Log           *slog.Logger
	// Scratch takes the transactions that outgrow MemoryLimit. With nil, they stay in memory.
	Scratch     txnassembler.Scratch
	MemoryLimit int
	// AssembleMessages keeps all of a transaction's messages in its Messages, for Driver.Evaluating. None then spills.
	AssembleMessages bool
	// Redactions, if set, takes the place of what the store knows of redacted columns.
	Redactions *redaction.Tracker

	// AskShards is for a reader. It returns each shard's HoldingsUnder a description, once that has replayed so many chunks.
	AskShards func(chunks uint64, description []byte) ([]Holdings, error)
	// OwnConfig and UseSinks are set for a shard. The first reads this member's config file, and the second opens sinks.
	OwnConfig func() *config.Config
	UseSinks  func(*config.Config)
	// ResetChanged lets a shard discard the state that its rules cannot take over under this member's variables.
	ResetChanged bool
}

// Evaluator owns the store's writer, the running engine and the position.
type Evaluator struct {
	options Options
	driver  Driver
	writer  *store.Writer
	view    View
	failure error

	assembler *txnassembler.Assembler
	messages  laterMessages
	oldRows   rules.OldRows
	folder    *netdelta.Folder
	engine    *rules.Engine             // nil until Start
	next      *txnassembler.Transaction // is whole, and waits for what is due before it
	restart   bool                      // the stream must be opened anew
	afterGap  bool                      // the position is from before a gap

	recorder *recorder
	replayer *replayer
	notices  shard.Notices // that a shard has heard

	barriers    []*Barrier
	commands    commandCursor
	pending     *pendingPlan
	copies      copyState
	redactions  redactions
	matches     matches
	feeds       feeds
	insertNotes map[change.TableName][]insertNotes
	batch       batch
	countedAt   uint64    // the writer's Given when CommitIfLarge last saved the counts
	firstClock  time.Time // of a store that replaces a lost one
}

// View is what other goroutines may know of an Evaluator. Its maps and slices are replaced, never changed.
type View struct {
	// Plan is in force if Started. Only the methods for any goroutine may be called on its Engine.
	Plan    *plan.Plan
	Started bool
	// Settings is the plan's config, but may have the sinks and max_outbox of a plan that waits.
	Settings *config.Config
	// Position is nil in an empty store. All before it is evaluated.
	Position change.Position
	Clock    time.Time
	NextDue  time.Time // of the next timer; zero for none
	Pauses   Pauses
	Lineage  Lineage
	Withheld []redaction.Withheld
	// Matches has the tables of the wildcards.
	Matches map[change.TableName]plan.Match
	// StagedRows has the size of each copy that a waiting plan will use. It is nil if no plan waits.
	StagedRows map[change.TableName]int64
	// CopiesVoid means that they must be taken anew before the next stream.
	CopiesVoid bool
	// RenewalWakeups rises whenever a copy may have to be taken anew.
	RenewalWakeups uint64
	// FutureCommit is the last commit whose time was not believed, and FutureCommitAt the clock then.
	FutureCommit   change.Commit
	FutureCommitAt time.Time
	// Shard is zero without shards. On the reader, its Place is the end of the log, and Layout is set.
	Shard  shard.Progress
	Layout *shard.Layout
	// Stuck says why a shard cannot take its next step, and holds ErrCannotReplay.
	Stuck error
	// Since Open. Actions includes dead letters.
	Transactions, Writes, Actions uint64
}

// Open reads the store's state.
func Open(options Options, driver Driver) (*Evaluator, error) {
	e := &Evaluator{options: options, driver: driver, writer: options.Store.Writer()}
	e.folder = netdelta.New(netdelta.Options{Scratch: options.Scratch, MemoryLimit: options.MemoryLimit})
	e.oldRows = rules.NewOldRows(e.writer, spill.Limit(options.MemoryLimit))
	e.messages = newLaterMessages(options)
	e.copies.shapes = map[change.TableName]SnapshotShape{}
	if options.OwnConfig != nil {
		e.replayer = &replayer{}
	}
	e.Propose(options.Plan)
	e.options.Plan = nil // or it would outlive its replacement
	e.load()
	return e, e.Err()
}

func (e *Evaluator) load() {
	e.batch = batch{sequence: e.writer.Sequence(), given: e.writer.Given()}
	e.loadShard()
	assembling := txnassembler.Options{Prepared: preparedStore{e.writer}, Scratch: e.options.Scratch, MemoryLimit: e.options.MemoryLimit}
	if e.replayer == nil { // a shard's rows have their keys and redactions from the reader
		e.loadRedactions()
		assembling.Tables, assembling.Redactions = e.view.Plan.TableSettings(), e.redactions.tracker
	}
	e.assembler = txnassembler.New(assembling)
	if token := e.writer.Get(state.Position.Key()); token != nil {
		position, err := e.options.ParsePosition(string(token))
		if err != nil {
			e.fail(fmt.Errorf("data_dir %s was used with another kind of database (%w); give each source its own data_dir", e.view.Settings.DataDir, err))
		}
		e.view.Position = position
	}
	e.view.Clock = rules.StoredClock(e.writer)
	e.view.Lineage = e.loadLineage()
	e.view.Pauses = LoadPauses(e.writer)
	e.loadMatches()
	e.loadInsertNotes()
	e.commands = commandCursor{dueThrough: e.commands.dueThrough}
}

// TakeBack returns to the last commit after the writer was interrupted, as a crash and a new start would. The stream
// must then be opened anew. Barriers and a waiting plan stay.
func (e *Evaluator) TakeBack() {
	e.dropTransaction()
	e.failure, e.afterGap = nil, false
	e.fail(e.writer.RollBack())
	e.copies.void = e.copies.void && !e.batch.voidedCopies
	e.view.Transactions -= e.batch.transactions
	e.view.Writes -= e.batch.writes
	e.load()
	e.rewindFeeds()
	e.restart = true
	if e.replayer != nil {
		e.engine, e.pending, e.view.Started, e.replayer = nil, nil, false, &replayer{}
		_ = e.Resume() // the View has it, and it is tried again before the next stream
		return
	}
	if e.engine != nil && e.Err() == nil {
		e.startEngine(e.view.Plan.Again(), e.view.Clock)
	}
	if e.pending != nil {
		e.openStaged()
	}
}

// Close frees the scratch files. The store stays open.
func (e *Evaluator) Close() {
	e.dropTransaction()
	e.folder.Close()
}

// View returns the present one.
func (e *Evaluator) View() View {
	view := e.view
	view.CopiesVoid, view.Matches, view.Pauses = e.copies.void, e.matches.shown(), e.heededPauses()
	if e.engine != nil && e.Err() == nil {
		view.Clock = e.engine.Clock()
		if due, found := e.engine.NextDue(); found {
			view.NextDue = due
		}
	}
	return view
}

// Position is the View's.
func (e *Evaluator) Position() change.Position { return e.view.Position }

// Engine returns the running rules, or nil.
func (e *Evaluator) Engine() *rules.Engine { return e.engine }

// Writer returns the batch that the next Commit stores.
func (e *Evaluator) Writer() *store.Writer { return e.writer }

// Err returns the first failure. After one nothing is evaluated or committed, since a step may be half done.
func (e *Evaluator) Err() error { return cmp.Or(e.failure, e.writer.Err()) }

func (e *Evaluator) fail(err error) {
	if e.failure == nil {
		e.failure = err
	}
}
