package sql

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"

	"ecad/sinks"
)

const (
	firstRetry, mostRetry = 100 * time.Millisecond, 5 * time.Second
	firstHold, mostHold   = time.Second, 15 * time.Second
	// grace is how long a transaction may go on after a stop.
	grace = 3 * time.Second
	// logEvery keeps a sink that flaps, or refuses every action, from flooding the log.
	logEvery = time.Minute
)

// Letters makes dead letters of whole groups.
type Letters interface {
	// Bury stores a letter for each action that each visits, and the last one's sequence, all or nothing. It returns
	// once that is durable. The actions stay in the queue.
	Bury(ctx context.Context, each func(visit func([]sinks.Action) error) error, cause string) error
	// Buried returns that sequence, or 0.
	Buried(ctx context.Context) (uint64, error)
}

// Options is what a Runner needs of its ecad.
type Options struct {
	sinks.Options
	// Store tells this data_dir from every other, in at most 64 characters.
	Store string
	// DataDir may be nil if the store is never restored from a backup, and accepts no gap.
	DataDir    DataDir
	MaxCascade int
	Reached    Reached
	Letters    Letters
	// Created, if set, is asked before each connection once the Runner has had to create ecad_applied. An error holds the queue.
	Created func(context.Context) error
}

// Runner applies one queue's actions to one Sink, in order and in bounded memory.
type Runner struct {
	sink    *Sink
	queue   sinks.Queue
	options Options
	log     *slog.Logger
	created bool

	mu       sync.Mutex
	status   sinks.Status
	loggedAt map[string]time.Time
}

// NewRunner joins a queue to a sink.
func NewRunner(sink *Sink, queue sinks.Queue, options Options) *Runner {
	log := options.Logger
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	if options.DataDir == nil {
		options.DataDir = unknownDataDir{}
	}
	return &Runner{
		sink: sink, queue: queue, options: options, log: log.With("sink", sink.name),
		status: sinks.Status{State: sinks.OK}, loggedAt: map[string]time.Time{},
	}
}

// Run is like a Dispatcher's: it returns nil when ctx ends, or an error if the store fails, and can then be called again.
func (r *Runner) Run(ctx context.Context) error {
	working, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	defer context.AfterFunc(ctx, func() {
		if !errors.Is(context.Cause(ctx), sinks.ErrAbort) {
			sleep(working, grace)
		}
		abort()
	})()
	s := newSession(r)
	defer s.hangUp()
	if err := s.load(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	for failures := 0; ctx.Err() == nil; {
		before := s.from
		err := s.step(working)
		if s.from != before {
			failures = 0
		}
		switch _, storeFailed := errors.AsType[queueError](err); {
		case working.Err() != nil:
			return nil
		case storeFailed:
			return err
		case errors.Is(err, errIdle):
			r.noteRecovery()
			s.await(ctx)
		case err != nil:
			failures++
			sleep(ctx, r.noteFailure(err, failures))
		case failures == 0:
			r.noteRecovery()
		}
	}
	return nil
}

// Status may be called at any time, from any goroutine.
func (r *Runner) Status() sinks.Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.status
}

func (r *Runner) edit(change func(*sinks.Status)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.status)
}

func (r *Runner) noteError(cause string) {
	r.edit(func(s *sinks.Status) {
		s.LastError, s.LastErrorAt = cause, time.Now()
		s.FailedAttempts++
	})
}

// noteFailure returns how long to wait.
func (r *Runner) noteFailure(err error, failures int) time.Duration {
	r.noteError(err.Error())
	state, first, most := sinks.Retrying, firstRetry, mostRetry
	if faultOf(err) == sinks.BadSink {
		state, first, most = sinks.Held, firstHold, mostHold
		r.logRarely(slog.LevelError, "delivery is held until the sink is put right; actions stay queued", "error", err.Error())
	} else {
		r.logRarely(slog.LevelWarn, "delivery failed and is being retried", "error", err.Error())
	}
	r.edit(func(s *sinks.Status) { s.State, s.BlockedKeys = state, 1 })
	delay := min(first<<min(failures-1, 20), most)
	return delay - rand.N(delay/4)
}

func (r *Runner) noteRecovery() {
	if r.Status().State != sinks.OK {
		r.logRarely(slog.LevelInfo, "delivery has recovered")
		r.edit(func(s *sinks.Status) { s.State, s.BlockedKeys = sinks.OK, 0 })
	}
}

func (r *Runner) logRarely(level slog.Level, message string, attributes ...any) {
	if time.Since(r.loggedAt[message]) >= logEvery {
		r.loggedAt[message] = time.Now()
		r.log.Log(context.Background(), level, message, attributes...)
	}
}

func sleep(ctx context.Context, length time.Duration) {
	select {
	case <-time.After(length):
	case <-ctx.Done():
	}
}
