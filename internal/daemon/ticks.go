package daemon

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"ecad/replication"
)

const (
	// idleTick keeps the clock, and the lag that status shows, fresh when no timer needs it.
	idleTick = 2 * time.Second
	// leastTick bounds how often timers make ecad ask the server.
	leastTick   = 40 * time.Millisecond
	headTimeout = 10 * time.Second
)

// ticks moves the log's clock with the server's, while the stream keeps up.
type ticks struct {
	kick         chan struct{}
	nextDue      atomic.Int64 // the next timer's, in Unix microseconds; 0 for none
	skew         atomic.Int64 // the server's clock less ours
	waitingSince atomic.Int64 // Unix microseconds at which the tick that is under way began; 0 for none
	caughtUpOnce atomic.Bool
}

func (t *ticks) serverTime() time.Time { return time.Now().Add(time.Duration(t.skew.Load())) }

// noteNextDue needs the turn.
func (p *Daemon) noteNextDue() {
	var micros int64
	if due, found := p.engine.NextDue(); found {
		micros = due.UnixMicro()
	}
	if before := p.ticks.nextDue.Swap(micros); micros != 0 && (before == 0 || micros < before) {
		signal(p.ticks.kick)
	}
}

func (p *Daemon) head(ctx context.Context, timeout time.Duration) (replication.Head, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	head, err := p.source.Head(ctx)
	if err != nil {
		return head, fmt.Errorf("reading the log's position: %w", err)
	}
	p.ticks.skew.Store(int64(time.Until(head.Time)))
	return head, nil
}

// catchUp returns once all that was committed before the call is evaluated, and the clock has reached the call.
func (p *Daemon) catchUp(ctx context.Context) error {
	began, stored := time.Now(), p.view.stored.Load()
	head, err := p.head(ctx, headTimeout)
	if err != nil {
		return err
	}
	return p.at(ctx, head.Position, func() error {
		p.ticks.caughtUpOnce.Store(true)
		if began.After(p.commands.caughtUpAt) {
			p.commands.caughtUpAt = began
		}
		p.commands.passedThrough = max(p.commands.passedThrough, stored)
		p.runCommands(nil)
		p.advance(head.Time)
		p.noteNextDue()
		return nil
	})
}

func (p *Daemon) tick(ctx context.Context) {
	for ctx.Err() == nil {
		began := time.Now()
		p.ticks.waitingSince.Store(began.UnixMicro())
		if err := p.catchUp(ctx); err != nil {
			p.log.Debug("the clock stands still", "error", err.Error()) // the stream reports the same trouble
			sleep(ctx, time.Second/2)
			continue
		}
		p.ticks.waitingSince.Store(0)
		for wait := time.Duration(1); wait > 0 && ctx.Err() == nil; {
			wait = idleTick - time.Since(began)
			if due := p.ticks.nextDue.Load(); due != 0 {
				wait = min(wait, max(time.UnixMicro(due).Sub(p.ticks.serverTime()), leastTick-time.Since(began)))
			}
			select {
			case <-time.After(wait):
			case <-p.ticks.kick:
			case <-ctx.Done():
			}
		}
	}
}

func sleep(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
