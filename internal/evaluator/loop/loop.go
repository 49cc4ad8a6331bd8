// Package loop is the daemon's one goroutine that touches the evaluator. It gives it the log and the clock, and
// commits for it. Every other goroutine reads the last View, or hands the loop a function, which runs between steps.
//
// It works in rounds of steps, of 20 ms or one long step. It waits for the disk, for lookups, and for up to a second
// for the server's time, when a commit's looks wrong. Three things stop the rounds, and none of them stops requests:
//
//   - a Hold, while a snapshot is opened and read;
//   - a full outbox or disk;
//   - an interruption of a long step, until the Prioritize that caused it is released.
package loop

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"ecad/internal/evaluator"
	"ecad/internal/lookupclient"
	"ecad/internal/monitor"
	"ecad/internal/store"
	"ecad/replication"
)

// Options connect the loop to the rest of the daemon.
type Options struct {
	evaluator.Options
	Source   replication.Log
	Lookups  *lookupclient.Client
	Commands Commands
	Activity *monitor.Activity
	// OnResultKept is told of each result that a channel keeps for a subscription; see rules.Host.
	OnResultKept func(channel string, subscription []byte)
	// Durable is told of each commit that has a position, in order, once its actions can be read.
	Durable func(evaluator.Checkpoint)
}

// Commands is the queue of stored commands.
type Commands interface {
	// Waiting returns the serial of the newest, and the halts among them.
	Waiting() (last uint64, halts []evaluator.Halt)
	// Applied is told of each commit before its actions can be read.
	Applied(serial uint64, pauses evaluator.Pauses)
	// AwaitWrites returns once the commands that are being stored at the call are.
	AwaitWrites(context.Context) error
}

// Loop is safe for concurrent use. It runs from Open to Close, with or without a stream.
type Loop struct {
	options  Options
	requests chan *request
	wake     chan struct{}
	closing  chan struct{}
	closed   chan struct{}

	// Clock estimates the server's.
	Clock         *ServerClock
	holds         atomic.Int64
	blocked       atomic.Pointer[Blockage]
	occupiedSince atomic.Pointer[time.Time] // nil while the goroutine waits for work
	watchdog      watchdog
	views         views
	stream        *Stream // touched only on the loop's goroutine
}

// Failure is an error of ecad's own side, after which its memory may be ahead of its store. The daemon must stop.
type Failure struct{ Err error }

func (f Failure) Error() string { return f.Err.Error() }
func (f Failure) Unwrap() error { return f.Err }

type request struct {
	ctx context.Context
	do  func(*evaluator.Evaluator) error
	// interruptible means that do runs rules.
	interruptible bool
	// unlessInterrupted means that do is not worth taking an interrupted step back for.
	unlessInterrupted bool
	done              chan error
}

// Open reads the store, and starts the goroutine.
func Open(options Options) (*Loop, error) {
	l := &Loop{
		options: options, Clock: NewServerClock(options.Source),
		requests: make(chan *request), wake: make(chan struct{}, 1), closing: make(chan struct{}), closed: make(chan struct{}),
	}
	l.watchdog.reset(options.Store.Writer())
	w := &worker{Loop: l}
	e, err := evaluator.Open(options.Options, w)
	if err != nil {
		e.Close()
		return nil, err
	}
	w.evaluator, l.options.Plan = e, nil // the plan must not outlive its replacement
	l.views.publish(e.View())
	go w.run()
	return l, nil
}

// Close drops what is not committed. All other calls must have returned.
func (l *Loop) Close() {
	close(l.closing)
	<-l.closed
}

// Do runs a function between two steps. ctx ends only the wait for that: once begun, the function is finished.
// What it writes may be taken back, unless it commits.
func (l *Loop) Do(ctx context.Context, do func(*evaluator.Evaluator) error) error {
	return l.send(&request{ctx: ctx, do: do})
}

// Write is Do followed by a commit, unless the function fails. It returns once that is durable.
func (l *Loop) Write(ctx context.Context, do func(*evaluator.Evaluator) error) error {
	return l.sendAndCommit(&request{ctx: ctx, do: do})
}

// Evaluate is Write for a function that runs rules, and so may take any time. Like a step it can be interrupted, also
// by ctx. It then fails with store.ErrInterrupted, and only what it has committed itself stays.
func (l *Loop) Evaluate(ctx context.Context, do func(*evaluator.Evaluator) error) error {
	return l.sendAndCommit(&request{ctx: ctx, do: do, interruptible: true})
}

// Read is Do for a function that only reads. It returns once what that saw is durable.
func (l *Loop) Read(ctx context.Context, read func(*evaluator.Evaluator) error) error {
	var synced <-chan struct{}
	err := l.Do(ctx, func(e *evaluator.Evaluator) error {
		err := read(e)
		if some, _ := e.Uncommitted(); some && err == nil {
			err = e.Commit()
		}
		synced = e.Writer().Synced()
		return err
	})
	if err != nil {
		return err
	}
	return l.AwaitDurable(synced)
}

// AwaitDurable takes the writer's Synced. After an error, nobody may be told of what that commit holds.
func (l *Loop) AwaitDurable(synced <-chan struct{}) error {
	<-synced
	return l.options.Store.Err()
}

// Commit returns once all that is evaluated is durable.
func (l *Loop) Commit(ctx context.Context) error {
	return l.Write(ctx, func(*evaluator.Evaluator) error { return nil })
}

// Finish is Commit for the end of a session, and saves the rules' counts too. If a step was interrupted, nothing can
// be committed, and taking it back is left to the next request or the next start.
func (l *Loop) Finish() error {
	err := l.sendAndCommit(&request{ctx: context.Background(), unlessInterrupted: true, do: func(e *evaluator.Evaluator) error {
		if engine := e.Engine(); engine != nil { // a shard may have no rules yet
			engine.SaveCounts()
		}
		return nil
	}})
	if errors.Is(err, store.ErrInterrupted) {
		return nil
	}
	return err
}

func (l *Loop) sendAndCommit(r *request) error {
	var synced <-chan struct{}
	do := r.do
	r.do = func(e *evaluator.Evaluator) error {
		err := do(e)
		if err == nil {
			err = e.Commit()
		}
		synced = e.Writer().Synced()
		return err
	}
	err := l.send(r)
	if err != nil {
		return err
	}
	return l.AwaitDurable(synced)
}

func (l *Loop) send(r *request) error {
	if r.ctx.Err() != nil { // what the caller has prepared, such as a position, may have been cut short
		return context.Cause(r.ctx)
	}
	r.done = make(chan error, 1)
	select {
	case l.requests <- r:
		return <-r.done
	case <-r.ctx.Done():
		return context.Cause(r.ctx)
	}
}

// Hold keeps the evaluator at its position until release is called. Functions are still run meanwhile.
func (l *Loop) Hold(ctx context.Context) (release func(), err error) {
	err = l.Do(ctx, func(*evaluator.Evaluator) error {
		l.holds.Add(1)
		return nil
	})
	return sync.OnceFunc(func() {
		if err == nil {
			l.holds.Add(-1)
			signal(l.wake)
		}
	}), err
}

// OccupiedFor is like BusyFor, but also counts work that cannot be interrupted, such as building a copy's index.
func (l *Loop) OccupiedFor() time.Duration {
	if since := l.occupiedSince.Load(); since != nil {
		return time.Since(*since)
	}
	return 0
}

func signal(to chan struct{}) {
	select {
	case to <- struct{}{}:
	default:
	}
}

// Wake has the loop look for work.
func (l *Loop) Wake() { signal(l.wake) }
