// Package daemon wires ecad's parts together, and runs them for as long as it holds the lock in the database. Its own
// state is only that of the connection. docs/architecture.md says who owns the rest.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"time"

	"ecad/change"
	"ecad/internal/audit"
	"ecad/internal/commands"
	"ecad/internal/config"
	"ecad/internal/delivery"
	"ecad/internal/evaluator"
	"ecad/internal/evaluator/loop"
	"ecad/internal/feeds"
	"ecad/internal/lookupclient"
	"ecad/internal/memory"
	"ecad/internal/monitor"
	"ecad/internal/plan"
	"ecad/internal/provision"
	"ecad/internal/refusal"
	"ecad/internal/rollout"
	"ecad/internal/scratch"
	"ecad/internal/snapshot"
	"ecad/internal/store"
	"ecad/replication"
	"ecad/sinks"
	"ecad/txnassembler"
)

// Options adjust a Daemon.
type Options struct {
	// Load reads a config file; with "", the daemon's own.
	Load func(path string) (*config.Config, config.Errors)
	Log  *slog.Logger
	// Plan, if set, is the config compiled already. It answers for the rules until they start.
	Plan *plan.Plan
	// AcceptLogGap goes on past the gaps that exist at the start. AcceptLostStore begins an empty store, also in place of
	// a damaged one.
	AcceptLogGap, AcceptLostStore bool
	// ResetChanged lets the start discard the state that its config cannot take over.
	ResetChanged bool
	// From is the position that setup is to take over at, as a person wrote it.
	From string
	// UntilCaughtUp makes Run return once all that was committed before it is delivered.
	UntilCaughtUp bool
	// HasTimeout keeps such a run waiting for an unreachable source, since the caller bounds it.
	HasTimeout bool
	// RealDataDir is the user's data_dir, if that is empty and a temporary one is opened in its place.
	RealDataDir config.Path
	// Exit, if set, ends the process. It is called if Run's context has ended and the rules do not heed an interruption.
	Exit func()
	// MeasureMemory is set if the daemon is all that the process does.
	MeasureMemory func() memory.Use

	Store       store.Options
	MemoryLimit int // of the assembler and of the folder; 0 for their share of the config's memory
	SliceRows   int // of a backfill; 0 for the default
	// Source and OpenSink, if set, take the place of the config's.
	Source   replication.Source
	OpenSink func(name string) sinks.Sink
	// Member is set in a cluster, together with Source.
	Member *Member
}

// Member is what a cluster's member lends to a Daemon, for one term or one trial. It closes the Source itself.
type Member struct {
	// Store is closed with the Daemon.
	Store *store.Store
	// Lease is nil in a trial. Run returns once it is lost.
	Lease replication.Lease
	// Describe adds the cluster to a status.
	Describe func(context.Context, *monitor.Status)
	// AskShards is for a store that is the shards' reader's. It returns what each has answered, or evaluator.ErrNoAnswer.
	AskShards func(context.Context, Question) ([]evaluator.Holdings, error)
	// Shard is set if the store is a shard's. Describe is then nil.
	Shard *Shard
}

// StoreOptions returns those with which a config's data_dir is opened.
func (o Options) StoreOptions(settings *config.Config) store.Options {
	o.Store.Log, o.Store.ReplaceDamaged, o.Store.Memory = o.Log, o.AcceptLostStore, settings.Budget()
	return o.Store
}

// Daemon is an open data_dir and its source. Its parts take commands with or without Run, from any goroutine.
type Daemon struct {
	Commands    *commands.Service
	Results     commands.ResultWatchers
	Rollout     *rollout.Rollout
	Backfills   *snapshot.Backfills
	Sinks       *delivery.Runners
	DeadLetters *delivery.DeadLetters
	Feeds       *feeds.Feeds
	Activity    monitor.Activity
	History     monitor.History
	Inherited   monitor.Inherited

	options    Options
	source     replication.Source
	store      *store.Store
	lookups    *lookupclient.Client
	loop       *loop.Loop
	confirmer  delivery.Confirmer
	connection monitor.Connection
	backlog    *monitor.Backlog
	replaying  replaying
	reading    reading
	wasStopped bool // Run's context has ended, so someone waits for the exit
}

// Open locks the config's data_dir. It does not connect yet.
func Open(settings *config.Config, options Options) (_ *Daemon, err error) {
	options.Log = cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	options.Store = options.StoreOptions(settings)
	options.MemoryLimit = cmp.Or(options.MemoryLimit, options.Store.Memory.Transaction)
	d := &Daemon{options: options, source: options.Source}
	if d.source == nil {
		if d.source, err = provision.OpenSource(settings, options.Log); err != nil {
			return nil, err
		}
	}
	if options.Member != nil {
		d.store = options.Member.Store
	} else if d.store, err = store.Open(string(settings.DataDir), options.Store); err != nil {
		d.source.Close()
		return nil, err
	}
	d.lookups = lookupclient.New(d.source, options.Log)
	if err := d.wire(settings); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *Daemon) wire(settings *config.Config) (err error) {
	options, log := d.options, d.options.Log
	d.options.Plan = nil // the start frees it
	if options.Plan == nil {
		options.Plan = plan.Unbound(settings, d.source.DefaultSchema())
	}
	var files txnassembler.Scratch
	if !options.Store.NoFolder {
		folder, err := scratch.Open(filepath.Join(string(settings.DataDir), store.ScratchFolder))
		if err != nil {
			return fmt.Errorf("data_dir: %w", err)
		}
		files, folder.Admit = folder, d.store.Admit
	}
	queue, err := commands.OpenQueue(d.store)
	if err != nil {
		return err
	}
	evaluating := evaluator.Options{
		Store: d.store, Plan: options.Plan, ParsePosition: d.source.ParsePosition, Log: log, Scratch: files, MemoryLimit: options.MemoryLimit,
		AskShards: d.askShards, ResetChanged: options.ResetChanged,
	}
	if shard := d.shard(); shard != nil {
		evaluating.OwnConfig, evaluating.UseSinks = shard.OwnConfig, func(settings *config.Config) { d.Sinks.Use(settings) }
	}
	d.loop, err = loop.Open(loop.Options{
		Options: evaluating, Source: d.source, Lookups: d.lookups, Commands: queue, Activity: &d.Activity, OnResultKept: d.Results.Wake, Durable: d.confirmer.Add,
	})
	if err != nil {
		return err
	}
	if position := d.loop.View().Position; position != nil {
		d.confirmer.Add(evaluator.Checkpoint{Position: position, Sequence: d.store.Published()})
	}
	reader := &snapshot.Reader{Source: d.source, Loop: d.loop, Log: log, Scratch: files, MemoryLimit: options.MemoryLimit}
	d.backlog = monitor.NewBacklog(d.source, func() change.Position { return d.loop.View().Position })
	d.Commands = &commands.Service{Queue: queue, Loop: d.loop, Streaming: d.isReading}
	d.Backfills = &snapshot.Backfills{Reader: reader, SliceRows: options.SliceRows, IsPaused: func(rule string) bool { return queue.Pauses().Rules[rule] }}
	d.Sinks = delivery.NewRunners(delivery.Options{
		Store: d.store, Loop: d.loop, Source: d.source, Log: log, OpenSink: options.OpenSink, Memory: memory.NewPool(settings.Budget().Sinks),
		OwnTopics: provision.OwnTopicNames,
	})
	d.DeadLetters = &delivery.DeadLetters{Store: d.store, Loop: d.loop, StartRules: d.startForCommand}
	d.Feeds = feeds.New(feeds.Options{Store: d.store, Loop: d.loop, Log: log, Memory: settings.Budget().Feeds})
	d.Rollout = rollout.New(rollout.Options{
		Source: d.source, Loop: d.loop, Copier: &snapshot.Copier{Reader: reader}, Auditor: audit.New(d.source, d.loop, log), Sinks: d.Sinks, Feeds: d.Feeds,
		Backfills: d.Backfills, Lookups: d.lookups, Log: log, Load: options.Load, Streaming: d.isReading, DataDir: cmp.Or(options.RealDataDir, settings.DataDir),
		AcceptLogGap: options.AcceptLogGap, AcceptLostStore: options.AcceptLostStore, ResetAtStart: options.ResetChanged, From: options.From,
	})
	d.Commands.ClaimSlot = d.Rollout.ClaimSlot
	if err := d.wireReader(); err != nil {
		return err
	}
	return d.loop.Do(context.Background(), func(e *evaluator.Evaluator) error {
		if d.Inherited = d.storedCounts(e); d.shard() != nil {
			return nil
		}
		return d.Backfills.Load(e)
	})
}

func (d *Daemon) storedCounts(e *evaluator.Evaluator) monitor.Inherited {
	counts := monitor.Inherited{Fired: map[string]uint64{}, Failed: map[string]uint64{}, Settled: map[string]int64{}}
	for _, rule := range e.View().Plan.Engine.StoredStatus(e.Writer()) {
		counts.Fired[rule.Name], counts.Failed[rule.Name] = rule.Fired, rule.Failed
	}
	for _, queue := range d.store.SinkQueues() {
		backlog, _ := queue.Backlog() // the counts are right even so, and a reset must be able to mend the queue
		counts.Settled[queue.Sink()] = backlog.Settled
	}
	return counts
}

// startForCommand readies the rules for a retry, also in a command that has opened data_dir itself.
func (d *Daemon) startForCommand(ctx context.Context) error {
	if d.shard() != nil {
		d.lookups.Forget()
		return d.Resume(ctx)
	}
	if !d.loop.View().Started && d.connection.Get().State != monitor.Stopped {
		return refusal.New(refusal.ErrBusy, "the rules are not running yet; see ecad status")
	}
	d.lookups.Forget() // whoever retries has probably mended the service
	err := d.Rollout.Start(ctx, rollout.ForJob)
	if NeedsPerson(err) {
		return err
	}
	return provision.Unreachable(err)
}

// Config returns the config in force.
func (d *Daemon) Config() *config.Config { return d.loop.View().Settings }

// lastReclaim is how long a command, or a run that has caught up, goes on giving disk space back.
const lastReclaim = 10 * time.Second

// Close frees the data_dir. Run and all commands must have returned.
func (d *Daemon) Close() error {
	if d.Sinks != nil {
		d.Sinks.Close()
	}
	if d.loop != nil {
		d.loop.Close()
	}
	d.lookups.Close()
	if d.options.Member != nil {
		return d.store.Close()
	}
	d.source.Close()
	if !d.wasStopped {
		ctx, cancel := context.WithTimeout(context.Background(), lastReclaim)
		defer cancel()
		_ = d.store.Reclaim(ctx) // what is left is found again later
	}
	return d.store.Close()
}
