package sql

import (
	"context"
	"errors"
	"time"

	"ecad/internal/backoff"
	"ecad/sinks"
	"ecad/sinks/internal/health"
)

// stopGrace is how long a transaction may go on after a stop.
const stopGrace = 3 * time.Second

// Letters makes dead letters of whole groups.
type Letters interface {
	// Bury atomically stores a dead letter for every action that each visits, and the last one's sequence. It returns
	// once that is durable. The actions stay in the queue.
	Bury(ctx context.Context, each func(visit func([]sinks.Action) error) error, cause string) error
	// Buried returns that sequence, or 0.
	Buried(ctx context.Context) (uint64, error)
}

// Options is what a Runner needs from the daemon.
type Options struct {
	sinks.Options
	// Store identifies this data_dir, in at most 64 characters.
	Store string
	// DataDir may be nil if the store is never restored from a backup, and accepts no gap.
	DataDir    DataDir
	MaxCascade int
	Reached    Reached
	Letters    Letters
	// Created, if set, is called on each new connection once the Runner has had to create ecad_applied. An error holds the queue.
	Created func(context.Context) error
}

// Runner applies one queue's actions to one Sink, in order and in bounded memory.
type Runner struct {
	sink    *Sink
	queue   sinks.Queue
	options Options
	health  *health.Tracker
	created bool // it has had to create ecad_applied
}

// NewRunner joins a queue to a sink.
func NewRunner(sink *Sink, queue sinks.Queue, options Options) *Runner {
	if options.DataDir == nil {
		options.DataDir = unknownDataDir{}
	}
	return &Runner{sink: sink, queue: queue, options: options, health: health.NewTracker(sink.name, options.Logger)}
}

// Run is like a Dispatcher's: it returns nil when ctx ends, or an error if the store fails, and can then be called again.
func (r *Runner) Run(ctx context.Context) error {
	working, abort := context.WithCancel(context.WithoutCancel(ctx))
	defer abort()
	defer context.AfterFunc(ctx, func() {
		if !errors.Is(context.Cause(ctx), sinks.ErrAbort) {
			backoff.Sleep(working, stopGrace)
		}
		abort()
	})()
	s := newSession(r)
	defer s.disconnect()
	if err := s.load(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	for failures := 0; ctx.Err() == nil; {
		before := s.from
		err := s.advance(working)
		if s.from != before {
			failures = 0
		}
		switch _, storeFailed := errors.AsType[queueError](err); {
		case working.Err() != nil:
			return nil
		case storeFailed:
			return err
		case errors.Is(err, errIdle):
			r.health.SetState(sinks.OK, 0)
			s.await(ctx)
		case err != nil:
			failures++
			backoff.Sleep(ctx, r.noteFailure(err, failures))
		case failures == 0:
			r.health.SetState(sinks.OK, 0)
		}
	}
	return nil
}

// Status may be called at any time, from any goroutine.
func (r *Runner) Status() sinks.Status { return r.health.Status() }

// noteFailure returns how long to wait after so many failures in a row.
func (r *Runner) noteFailure(err error, failures int) time.Duration {
	r.health.Failed(err.Error())
	if faultOf(err) == sinks.BadSink {
		r.health.SetState(sinks.Held, 1)
		return health.HoldDelay.After(failures)
	}
	r.health.SetState(sinks.Retrying, 1)
	return health.RetryDelay.After(failures)
}
