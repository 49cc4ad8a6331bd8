package loop

import (
	"context"
	"sync/atomic"

	"ecad/internal/evaluator"
)

// Barrier is a function that waits for its position in the log.
type Barrier struct {
	taken   atomic.Bool // by the loop, to run it, or by Await, to call it off
	outcome chan error
}

// AddBarrier has a function run, as a step, when the log reaches a position, or soon if the log is past it. To be sure
// of the exact place, call it under a Hold. The function must commit what it wants to last.
func (l *Loop) AddBarrier(ctx context.Context, at evaluator.Barrier, run func(*evaluator.Evaluator) error) (*Barrier, error) {
	b := &Barrier{outcome: make(chan error, 1)}
	return b, l.Do(ctx, func(e *evaluator.Evaluator) error {
		at.Run = func(err error) {
			if !b.taken.CompareAndSwap(false, true) {
				return
			}
			if err == nil {
				err = run(e)
			}
			l.views.publish(e.View())
			b.outcome <- err
		}
		e.AddBarrier(&at)
		return nil
	})
}

// Await returns the function's error. If ctx ends before that has begun, it is never run.
func (b *Barrier) Await(ctx context.Context) error {
	select {
	case err := <-b.outcome:
		return err
	case <-ctx.Done():
	}
	if b.taken.CompareAndSwap(false, true) {
		return context.Cause(ctx)
	}
	return <-b.outcome
}

// CatchUp returns once all that was committed before the call is evaluated and in a commit, and the clock has
// reached the call.
func (l *Loop) CatchUp(ctx context.Context) error { return l.tick(ctx, (*evaluator.Evaluator).Commit) }

func (l *Loop) tick(ctx context.Context, then func(*evaluator.Evaluator) error) error {
	stored, _ := l.options.Commands.Waiting()
	head, err := l.Clock.Head(ctx)
	if err == nil {
		err = l.options.Commands.AwaitWrites(ctx) // one of them may call off a timer
	}
	if err != nil {
		return err
	}
	barrier, err := l.AddBarrier(ctx, evaluator.Barrier{Position: head.Position, Time: head.Time, Commands: stored}, then)
	if err == nil {
		err = barrier.Await(ctx)
	}
	if err == nil {
		l.Clock.caughtUpOnce.Store(true)
	}
	return err
}
