// Package daemon joins the stages: it reads a source, evaluates the rules, stores the outcome and delivers it.
// docs/architecture.md explains why nothing is lost on the way.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync/atomic"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/lookupclient"
	"ecad/internal/plan"
	"ecad/internal/redaction"
	"ecad/internal/scratch"
	"ecad/internal/state"
	"ecad/internal/store"
	"ecad/netdelta"
	"ecad/replication"
	"ecad/rules"
	"ecad/txnassembler"
)

// Options adjust a Daemon.
type Options struct {
	// Load reads the config again, for a reload.
	Load func() (*config.Config, config.Errors)
	Log  *slog.Logger
	// AcceptLogGap goes on past the gaps that exist at the start. AcceptLostStore begins an empty store, also in place of
	// a damaged one.
	AcceptLogGap, AcceptLostStore bool
	// UntilCaughtUp makes Run return once all that was committed before it is delivered.
	UntilCaughtUp bool
	// Patient keeps such a run waiting for an unreachable source, since the caller has a timeout of its own.
	Patient bool
	// StandsInFor is the user's data_dir, if that is empty and a temporary one is opened in its place.
	StandsInFor config.Path

	Store       store.Options
	MemoryLimit int // of the assembler and of the folder; 0 for their defaults
	SliceRows   int // of a backfill; 0 for the default
}

// Daemon is an open data_dir and its source. Its commands work with or without Run, from any goroutine.
type Daemon struct {
	options Options
	log     *slog.Logger
	source  replication.Source
	store   *store.Store
	scratch *scratch.Folder
	asker   *lookupclient.Client
	lineage lineage

	// turn is held by whoever evaluates or writes, which is the evaluator but for the commands that it lets in.
	turn chan struct{}
	wake chan struct{} // tells the evaluator to look again
	evaluation

	// current is the config in force. Its Engine is running only if started is set.
	current     atomic.Pointer[plan.Plan]
	started     atomic.Bool
	reloading   chan struct{} // held during a reload
	copiesStale chan struct{} // tells renewCopies to look
	// copiesInDoubt means that the catalog may have changed since the config was bound.
	copiesInDoubt atomic.Bool
	deliveries    deliveries
	confirmer     confirmer
	ticks         ticks
	view          view
	backlog       backlogWatch
	auditTook     atomic.Int64 // the last that succeeded, in nanoseconds
	feed          feed
	history       history
	inherited     Inherited
	watchers      resultWatchers
}

// evaluation is what the turn guards.
type evaluation struct {
	writer    *store.Writer
	engine    *rules.Engine // nil until started
	assembler *txnassembler.Assembler
	folder    *netdelta.Folder
	position  change.Position // all before it is evaluated; nil in an empty store
	marks     []*mark
	commands  commands
	pauses    pauses
	batch     batch
	holds     int  // reasons not to read on
	restart   bool // the stream must be opened anew
	afterGap  bool // the position is from before a gap
	failure   error

	redactions *redaction.Tracker
	boundAt    change.Position                    // the end of the log, just after the last config was bound to the schema
	copyShapes map[change.TableName]snapshotShape // of the snapshots that the log may not have reached
	warnedOf   []redaction.Withheld

	subscribing waitingSubscriptions // nil until it is needed

	firstClock time.Time // of a store that replaces a lost one
	next       *successor
	copiesVoid bool // a gap has made them useless
}

// Open locks the config's data_dir. It does not connect yet.
func Open(settings *config.Config, options Options) (*Daemon, error) {
	log := cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	source, err := OpenSource(settings, log)
	if err != nil {
		return nil, err
	}
	options.Store.Log, options.Store.ReplaceDamaged = log, options.AcceptLostStore
	data, err := store.Open(string(settings.DataDir), options.Store)
	if err != nil {
		source.Close()
		return nil, err
	}
	p := &Daemon{
		options: options, log: log, source: source, store: data, asker: lookupclient.New(source, log), copiesStale: make(chan struct{}, 1),
		turn: make(chan struct{}, 1), wake: make(chan struct{}, 1), reloading: make(chan struct{}, 1),
	}
	if err := p.load(settings); err != nil {
		return nil, errors.Join(err, p.Close())
	}
	return p, nil
}

func (p *Daemon) load(settings *config.Config) (err error) {
	if p.scratch, err = scratch.Open(filepath.Join(string(settings.DataDir), store.ScratchFolder)); err != nil {
		return fmt.Errorf("data_dir: %w", err)
	}
	p.writer = p.store.Writer()
	p.folder = netdelta.New(netdelta.Options{Scratch: p.scratch, MemoryLimit: p.options.MemoryLimit})
	p.ticks.kick, p.backlog.kick = make(chan struct{}, 1), make(chan struct{}, 1)
	p.batch.sequence = p.writer.Sequence()
	unbound, _ := plan.Offline(settings, p.source.DefaultSchema())
	p.current.Store(&plan.Plan{Config: settings, Engine: unbound})
	p.loadRedactions()
	p.assembler = txnassembler.New(txnassembler.Options{
		Prepared: preparedStore{p.writer}, Redactions: p.redactions, Scratch: p.scratch, MemoryLimit: p.options.MemoryLimit,
	})
	if token := p.writer.Get(state.Position.Key()); token != nil {
		if p.position, err = p.source.ParsePosition(string(token)); err != nil {
			return fmt.Errorf("data_dir %s was used with another kind of database (%w); give each source its own data_dir", settings.DataDir, err)
		}
		p.confirmer.add(checkpoint{p.position, p.writer.Sequence()})
	}
	p.view.update(func(v *viewed) { v.state, v.position = Stopped, p.position })
	p.loadLineage()
	p.loadInherited()
	p.loadPauses()
	p.loadCommands()
	p.showPauses()
	p.showBackfills()
	return p.writer.Err()
}

// Config returns the config in force.
func (p *Daemon) Config() *config.Config { return p.current.Load().Config }

// Close frees the data_dir. Run and all commands must have returned.
func (p *Daemon) Close() error {
	p.deliveries.close()
	if p.assembler != nil {
		p.assembler.Close()
		p.folder.Close()
	}
	p.asker.Close()
	p.source.Close()
	return p.store.Close()
}

// inTurn runs a function between two moments of the evaluator.
func (p *Daemon) inTurn(ctx context.Context, do func() error) error {
	if ctx.Err() != nil { // what the caller has prepared, such as a position, may have been cut short
		return context.Cause(ctx)
	}
	select {
	case p.turn <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	defer func() { <-p.turn }()
	defer signal(p.wake)
	if p.failure != nil {
		return p.failure
	}
	// The HTTP server survives a handler's panic, and half a moment must never be committed.
	broken := errPanicked
	defer func() { p.fail(broken) }()
	err := do()
	broken = p.writer.Err()
	if broken != nil {
		p.fail(broken)
		return p.failure
	}
	return err
}

var errPanicked = errors.New("a command met a fault in ecad; start it again. Nothing is lost")

// durably is inTurn for a function that writes. It returns once that is synced.
func (p *Daemon) durably(ctx context.Context, do func() error) error {
	var synced <-chan struct{}
	err := p.inTurn(ctx, func() error {
		if err := do(); err != nil {
			return err
		}
		defer func() { synced = p.writer.Synced() }()
		return p.commit()
	})
	if err == nil {
		<-synced
	}
	return err
}

func signal(to chan struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}
