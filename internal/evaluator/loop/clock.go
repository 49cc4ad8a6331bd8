package loop

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"ecad/internal/backoff"
	"ecad/internal/evaluator"
	"ecad/replication"
)

const (
	// idleTick keeps the clock, and the lag that status shows, fresh when no timer needs it.
	idleTick = 2 * time.Second
	// readerTick takes its place on the shards' reader, which does not know when their timers are due.
	readerTick = 250 * time.Millisecond
	// minTick bounds how often timers make ecad ask the server.
	minTick     = 40 * time.Millisecond
	headTimeout = 10 * time.Second
	// A tick that takes longer than behindAfter means that ecad is behind.
	behindAfter = 250 * time.Millisecond
	// MaxAhead is how far a time may be ahead of the server's clock, and still be believed.
	MaxAhead = time.Minute
)

// ServerClock estimates the database server's time from the last answer. It is safe for concurrent use.
type ServerClock struct {
	source       replication.Log
	reading      atomic.Pointer[clockReading]
	tickBegan    atomic.Pointer[time.Time] // nil unless a tick is under way
	caughtUpOnce atomic.Bool
}

type clockReading struct{ server, local time.Time }

// NewServerClock returns one that has not asked the server yet.
func NewServerClock(source replication.Log) *ServerClock { return &ServerClock{source: source} }

// Now is this machine's time until the server has answered once.
func (c *ServerClock) Now() time.Time {
	now := time.Now()
	if last := c.reading.Load(); last != nil {
		now = last.server.Add(now.Sub(last.local))
	}
	return now.UTC().Truncate(time.Microsecond)
}

// IsKnown reports whether the server has answered once.
func (c *ServerClock) IsKnown() bool { return c.reading.Load() != nil }

// Head reads the server's time and the end of its log.
func (c *ServerClock) Head(ctx context.Context) (replication.Head, error) {
	ctx, cancel := context.WithTimeout(ctx, headTimeout)
	defer cancel()
	head, err := c.source.Head(ctx)
	if err != nil {
		return head, fmt.Errorf("reading the log's position: %w", err)
	}
	c.reading.Store(&clockReading{head.Time, time.Now()})
	return head, nil
}

// IsAhead reports whether a time is more than MaxAhead ahead of the server's clock. Before it says so it asks the
// server again, unless it has just done so, since that clock may just have been set forward.
func (c *ServerClock) IsAhead(ctx context.Context, at time.Time) bool {
	last := c.reading.Load()
	if last == nil || at.Sub(last.server) <= MaxAhead || at.Sub(c.Now()) <= MaxAhead {
		return false
	}
	if time.Since(last.local) >= minTick {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, _ = c.Head(ctx) // without an answer, the estimate stands
	}
	return at.Sub(c.Now()) > MaxAhead
}

// IsBehind reports whether a tick has been waiting for the log for a while.
func (c *ServerClock) IsBehind() bool {
	began := c.tickBegan.Load()
	return began != nil && time.Since(*began) > behindAfter
}

// HasCaughtUp reports whether any tick has been reached.
func (c *ServerClock) HasCaughtUp() bool { return c.caughtUpOnce.Load() }

// Tick moves the evaluator's clock with the server's, until ctx ends. Each tick is a barrier, so the clock stands
// still while the stream is behind or down.
func (l *Loop) Tick(ctx context.Context) {
	for ctx.Err() == nil {
		began := time.Now()
		l.Clock.tickBegan.Store(&began)
		if err := l.tick(ctx, func(*evaluator.Evaluator) error { return nil }); err != nil {
			l.options.Log.Debug("the clock stands still", "error", err.Error()) // the stream reports the same trouble
			backoff.Sleep(ctx, time.Second/2)
			continue
		}
		l.Clock.tickBegan.Store(nil)
		l.awaitNextTick(ctx, began)
	}
}

func (l *Loop) awaitNextTick(ctx context.Context, last time.Time) {
	for ctx.Err() == nil {
		view := l.View()
		due, wait := view.NextDue, idleTick-time.Since(last)
		if view.Layout != nil {
			wait = readerTick - time.Since(last)
		}
		if !due.IsZero() {
			wait = min(wait, max(due.Sub(l.Clock.Now()), minTick-time.Since(last)))
		}
		if wait <= 0 {
			return
		}
		waiting, cancel := context.WithTimeout(ctx, wait)
		l.AwaitView(waiting, func(v *evaluator.View) bool { return !v.NextDue.IsZero() && (due.IsZero() || v.NextDue.Before(due)) })
		cancel()
	}
}
