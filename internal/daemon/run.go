package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"ecad/replication"
	"ecad/sinks"
)

const (
	firstRetry = 100 * time.Millisecond
	mostRetry  = 3 * time.Second
	// sourcePatience is how long a run that is meant to end waits for a source that is away.
	sourcePatience = 30 * time.Second
	// lastDeliveries is how long ecad goes on delivering once the source has stopped it.
	lastDeliveries = 3 * time.Second
)

var (
	errCaughtUp = errors.New("caught up")
	errLockLost = fmt.Errorf("the lock in the database was lost: %w", sinks.ErrAbort)
)

// Run is the daemon. It returns nil when ctx ends, or once it has caught up if the options say so, and otherwise
// only with what needs a person.
func (p *Daemon) Run(ctx context.Context) error {
	defer p.view.update(func(v *viewed) { v.state, v.cause = Stopped, "" })
	p.view.update(func(v *viewed) { v.state, v.since = Connecting, time.Now() })
	defer p.keepHistory()()
	for {
		err := p.session(ctx)
		switch {
		case errors.Is(err, errCaughtUp):
			return nil
		case needsPerson(err):
			return err
		case ctx.Err() != nil && p.options.UntilCaughtUp:
			return fmt.Errorf("not caught up: %s", p.unfinished())
		case ctx.Err() != nil:
			return nil
		}
		if err := p.backOff(ctx, err); err != nil {
			return err
		}
	}
}

// backOff notes why ecad is not streaming and waits a while, or returns the error at which to give up.
func (p *Daemon) backOff(ctx context.Context, cause error) error {
	locked := errors.Is(cause, replication.ErrLocked)
	v := p.noteTrouble(cause, locked)
	switch away := time.Since(v.since); {
	case locked:
	case v.position == nil && !v.answered:
		// It has never worked, so this is more likely a wrong URL than an outage.
		return fatal{unreachable(cause)}
	case p.options.UntilCaughtUp && !p.options.Patient && away > sourcePatience:
		return fatal{unreachable(cause)}
	}
	sleep(ctx, min(max(time.Since(v.since)/4, firstRetry), mostRetry))
	return nil
}

// session works for as long as this ecad holds the lock.
func (p *Daemon) session(outer context.Context) error {
	lease, err := p.source.Lock(outer)
	if err != nil {
		return err
	}
	defer lease.Release()
	// Delivery outlasts the rest a little, but never the lock.
	locked, unlock := context.WithCancelCause(context.WithoutCancel(outer))
	defer unlock(nil)
	ctx, stop := context.WithCancelCause(outer)
	defer stop(nil)
	go func() {
		select {
		case <-lease.Lost():
			unlock(errLockLost)
			stop(errLockLost)
		case <-locked.Done():
		}
	}()
	if _, err := p.start(ctx, false); err != nil {
		return err
	}
	p.deliveries.start(locked, stop)
	if err := p.audit(ctx, false); err != nil {
		return p.windDown(locked, err)
	}
	var helpers sync.WaitGroup
	helpers.Go(func() { stop(p.watchCatalog(ctx)) })
	helpers.Go(func() { p.tick(ctx) })
	helpers.Go(func() { p.runBackfills(ctx) })
	helpers.Go(func() { p.renewCopies(ctx) })
	helpers.Go(func() { p.watchBacklog(ctx) })
	helpers.Go(func() { stop(p.keepHouse(ctx)) })
	if p.options.UntilCaughtUp {
		helpers.Go(func() { stop(p.finish(ctx, locked)) })
	}
	last, err := p.stayConnected(ctx)
	defer last.close()
	stop(err)
	if !needsPerson(err) {
		err = context.Cause(ctx) // the stream may have broken just as something else ended the session
	}
	helpers.Wait()
	return p.windDown(locked, err)
}

// stayConnected returns its last stream still open.
func (p *Daemon) stayConnected(ctx context.Context) (*stream, error) {
	for {
		s, err := p.openStream(ctx)
		if err == nil {
			err = p.follow(ctx, s)
		}
		if ctx.Err() != nil || needsPerson(err) {
			return s, err
		}
		s.close()
		if errors.Is(err, errRestart) {
			continue
		}
		if p.current.Load().Schema.ForeignKeys != nil {
			p.copiesInDoubt.Store(true) // the server may come back with another way of logging cascades
		}
		if err := p.durably(ctx, func() error { return nil }); err != nil {
			return nil, err
		}
		if err := p.backOff(ctx, err); err != nil {
			return nil, err
		}
	}
}

// windDown stores what is evaluated, and lets the stream confirm what is delivered.
func (p *Daemon) windDown(locked context.Context, cause error) error {
	err := p.durably(context.WithoutCancel(locked), func() error {
		p.batch.countedAt = time.Time{}
		return nil
	})
	if needsPerson(cause) {
		ctx, cancel := context.WithTimeout(locked, lastDeliveries)
		defer cancel()
		_ = p.awaitDelivery(ctx) // what is left stays queued
	}
	p.deliveries.stop()
	if err == nil {
		err = p.confirmDelivered()
	}
	if err != nil {
		return err
	}
	return cause
}

// finish returns errCaughtUp once all that came before the run is delivered, or then why a backfill cannot go on.
func (p *Daemon) finish(ctx, session context.Context) error {
	for p.catchUp(ctx) != nil && ctx.Err() == nil {
		sleep(ctx, firstRetry) // stayConnected gives up if the source stays away
	}
	if err := p.audit(ctx, false); err != nil {
		return err
	}
	p.awaitRenewal(ctx)
	blocked := p.awaitBackfills(ctx)
	release, err := p.hold(ctx)
	if err != nil {
		return err
	}
	if err = p.durably(ctx, func() error { return nil }); err == nil {
		err = p.awaitDelivery(ctx)
	}
	if err != nil {
		release(nil)
		return err
	}
	// The hold lasts, so that no later action is left in a queue; but not into another session, if the lock is lost now.
	context.AfterFunc(session, func() { release(nil) })
	return cmp.Or(blocked, errCaughtUp)
}

// unfinished says what a run that was cut off was waiting for.
func (p *Daemon) unfinished() string {
	v := p.view.get()
	switch sink, actions, _ := p.undelivered(); {
	case v.cause != "":
		return v.cause
	case sink != "" && p.deliveries.status(sink).LastError != "":
		return fmt.Sprintf("the sink %s has %d actions to deliver: %s", sink, actions, p.deliveries.status(sink).LastError)
	case p.view.outboxFull.Load():
		return outboxFullCause
	case sink != "":
		return fmt.Sprintf("the sink %s has %d actions to deliver", sink, actions)
	case len(v.backfills) > 0:
		return fmt.Sprintf("the backfill of %s is at row %d %s", v.backfills[0].Rule, v.backfills[0].Rows, v.backfills[0].LastError)
	}
	return "there is more log to read"
}

// keepHouse returns when ctx ends or the store fails.
func (p *Daemon) keepHouse(ctx context.Context) error {
	for round := 0; ctx.Err() == nil; round++ {
		sleep(ctx, time.Second/4)
		if err := p.confirmDelivered(); err != nil {
			return err
		}
		if round%2 == 0 {
			continue
		}
		if err := p.store.Tidy(); err != nil {
			return fatal{err}
		}
	}
	return context.Cause(ctx)
}
