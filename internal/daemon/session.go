package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"ecad/internal/audit"
	"ecad/internal/backoff"
	"ecad/internal/evaluator"
	"ecad/internal/evaluator/loop"
	"ecad/internal/monitor"
	"ecad/internal/rollout"
	"ecad/replication"
	"ecad/sinks"
)

const (
	// lastDeliveries is how long ecad goes on delivering once the source has stopped it.
	lastDeliveries = 3 * time.Second
	// stopGrace is how long a step may go on once its session has ended. The next session evaluates it anew.
	stopGrace = 400 * time.Millisecond
	// exitAfter is how long a stop waits for work that does not heed its interruption.
	exitAfter = 1500 * time.Millisecond
	// diskTimeout is how long a run that is meant to end waits for disk space, once it has nothing left to deliver.
	diskTimeout = 5 * time.Second
)

var (
	errCaughtUp = errors.New("caught up")
	errLockLost = fmt.Errorf("the lock in the database was lost: %w", sinks.ErrAbort)
)

// session works for as long as this ecad holds the lock.
func (r *run) session(outer context.Context) error {
	lease, release, err := r.lock(outer)
	if err != nil {
		return err
	}
	defer release()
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
	if r.shard() != nil {
		return r.replay(ctx, stop, locked, lease)
	}

	mode := rollout.ForDaemon
	if r.options.UntilCaughtUp {
		mode = rollout.ForJob
	}
	defer context.AfterFunc(outer, func() { r.exitIfStuck(locked) })()
	if err := r.Rollout.Start(ctx, mode); err != nil {
		return err
	}
	r.Sinks.Start(locked, lease, stop)
	if err := r.audit(ctx, audit.Round{}); err != nil {
		return r.windDown(locked, err)
	}
	var helpers sync.WaitGroup
	helpers.Go(r.Feeds.Start(ctx))
	helpers.Go(func() { stop(r.watchCatalog(ctx)) })
	helpers.Go(func() { r.loop.Tick(ctx) })
	helpers.Go(func() { r.Backfills.Run(ctx) })
	helpers.Go(func() { stop(r.Rollout.RenewCopies(ctx)) })
	helpers.Go(func() { r.Rollout.WatchTables(ctx) })
	helpers.Go(func() { r.backlog.Watch(ctx) })
	helpers.Go(func() { stop(r.keepHouse(ctx)) })
	if r.options.UntilCaughtUp {
		helpers.Go(func() { stop(r.finish(ctx, locked)) })
		helpers.Go(func() { stop(r.awaitFullDisk(ctx)) })
	}
	last, err := r.stayConnected(ctx)
	defer last.HangUp()
	stop(err)
	if !NeedsPerson(err) {
		err = context.Cause(ctx) // the stream may have broken just as something else ended the session
	}
	defer r.loop.Prioritize(stopGrace)()
	helpers.Wait()
	return r.windDown(locked, err)
}

// lock leaves a member's lease to the member, which holds it until the store is closed.
func (d *Daemon) lock(ctx context.Context) (lease replication.Lease, release func(), err error) {
	if member := d.options.Member; member != nil {
		return member.Lease, func() {}, nil
	}
	if lease, err = d.source.Lock(ctx); err != nil {
		return nil, nil, err
	}
	return lease, lease.Release, nil
}

// hasLostTerm is never true outside a cluster.
func (d *Daemon) hasLostTerm() bool {
	if d.options.Member == nil {
		return false
	}
	select {
	case <-d.options.Member.Lease.Lost():
		return true
	default:
		return d.store.Err() != nil
	}
}

// exitIfStuck leaves the loop's work unfinished, as a crash would, which loses nothing.
func (d *Daemon) exitIfStuck(session context.Context) {
	for wait := exitAfter; d.options.Exit != nil && backoff.Sleep(session, wait); wait = stopGrace / 4 {
		if d.loop.OccupiedFor() > 2*stopGrace {
			d.options.Log.Warn("stopping in the middle of long work, which the next start does anew")
			_ = d.store.Tidy() // it only spares repeats
			d.options.Exit()
		}
	}
}

// stayConnected returns its last stream still open.
func (r *run) stayConnected(ctx context.Context) (*loop.Stream, error) {
	for {
		stream, err := r.openStream(ctx)
		if err == nil {
			err = stream.Follow(ctx)
		}
		if ctx.Err() != nil || NeedsPerson(err) {
			return stream, err
		}
		stream.HangUp()
		if errors.Is(err, loop.ErrNewStream) {
			continue
		}
		failure := r.loop.Write(ctx, func(e *evaluator.Evaluator) error {
			if e.View().Plan.Schema.ForeignKeys != nil {
				e.DoubtCopies() // the server may come back with another way of logging cascades
			}
			return nil
		})
		if failure == nil {
			failure = r.backOff(ctx, err)
		}
		if failure != nil {
			return nil, failure
		}
	}
}

func (d *Daemon) openStream(ctx context.Context) (*loop.Stream, error) {
	if err := d.Rollout.RetakeVoidCopies(ctx); err != nil {
		return nil, err
	}
	if err := d.Rollout.WatchCreatedTable(ctx); err != nil {
		return nil, err
	}
	return d.loop.OpenStream(ctx, replication.StreamRequest{
		Confirmed: d.confirmer.Confirmed,
		Started: func() {
			before := d.connection.Set(monitor.Streaming, "")
			if view := d.loop.View(); before.State != monitor.Streaming && (!d.options.UntilCaughtUp || before.Cause != "") {
				d.options.Log.Info("streaming", "source", view.Settings.Source.URL.Value.String(), "position", view.Position.String())
			}
		},
		AcceptGap: func(gap *replication.Gap) bool {
			if !d.mayAcceptGap() {
				return false
			}
			d.logAcceptedGap(gap)
			d.confirmer.Suspend()
			return true
		},
	})
}

// mayAcceptGap holds only until ecad has first caught up: a flag given for one gap must not excuse the next.
func (d *Daemon) mayAcceptGap() bool { return d.options.AcceptLogGap && !d.loop.Clock.HasCaughtUp() }

func (d *Daemon) logAcceptedGap(gap *replication.Gap) {
	d.options.Log.Warn("going on past a gap in the log, as --accept-gap log allows; rules miss its changes", "gap", gap.Cause)
}

func (d *Daemon) audit(ctx context.Context, round audit.Round) error {
	return d.Rollout.Exclusively(ctx, func() error {
		if d.mayAcceptGap() {
			round.AcceptGap = d.logAcceptedGap
		}
		return d.Rollout.Auditor.Run(ctx, round)
	})
}

// watchCatalog returns when ctx ends, or with what needs a person.
func (d *Daemon) watchCatalog(ctx context.Context) error {
	for backoff.Sleep(ctx, d.Rollout.Auditor.Pause()) {
		if err := d.audit(ctx, audit.Round{Periodic: true, Quiet: d.connection.Get().State != monitor.Streaming}); err != nil {
			return err
		}
	}
	return context.Cause(ctx)
}

// keepHouse confirms what is delivered, and makes that durable. It returns when ctx ends or the store fails.
func (d *Daemon) keepHouse(ctx context.Context) error {
	var memoryLoggedAt time.Time
	for round := 0; backoff.Sleep(ctx, time.Second/4); round++ {
		if round%4 == 0 {
			d.logMemory(&memoryLoggedAt)
		}
		err := d.confirmDelivered()
		if err == nil && round%2 == 1 {
			err = d.store.Tidy()
		}
		if err != nil {
			return loop.Failure{Err: err}
		}
	}
	return context.Cause(ctx)
}

func (d *Daemon) confirmDelivered() error {
	return d.confirmer.Advance(d.store, d.backlog.Last().Retained > int64(d.Config().Source.HoldLog))
}

// finish returns errCaughtUp once all that came before the run is delivered, or then why a backfill cannot go on.
func (d *Daemon) finish(ctx, session context.Context) error {
	unread := d.awaitFeeds(ctx)
	for d.loop.CatchUp(ctx) != nil && backoff.Sleep(ctx, reconnection.First) { // stayConnected gives up if the source stays away
	}
	if err := d.audit(ctx, audit.Round{}); err != nil {
		return err
	}
	d.Rollout.AwaitRenewal(ctx)
	blocked := errors.Join(unread, d.Rollout.AwaitTables(ctx), d.Backfills.Await(ctx))
	release, err := d.loop.Hold(ctx)
	if err == nil {
		err = d.loop.Commit(ctx)
	}
	if err == nil {
		err = d.Sinks.AwaitDelivered(ctx)
	}
	if err == nil {
		err = d.awaitShardsDelivered(ctx)
	}
	if err != nil {
		release()
		return err
	}
	// The hold lasts, so that no later action is left in a queue; but not into another session, if the lock is lost now.
	context.AfterFunc(session, release)
	return cmp.Or(blocked, errCaughtUp)
}

// awaitFullDisk returns when ctx ends, or once the disk has stopped the reading and nothing in this run can free space.
func (d *Daemon) awaitFullDisk(ctx context.Context) error {
	for stuck := time.Duration(0); backoff.Sleep(ctx, time.Second); stuck += time.Second {
		blocked := d.loop.Blocked()
		if sink, _, _ := d.Sinks.Undelivered(); sink != "" || blocked == nil || !blocked.ByDisk {
			stuck = 0
		} else if stuck >= diskTimeout {
			room := d.store.DiskRoom()
			_ = d.store.Reclaim(ctx) // only its effect matters
			if d.store.DiskRoom() <= room && ctx.Err() == nil {
				return loop.Failure{Err: fmt.Errorf("not caught up: %s", blocked.Cause)}
			}
			stuck = 0
		}
	}
	return context.Cause(ctx)
}

// windDown stores what is evaluated, and lets the stream confirm what is delivered.
func (d *Daemon) windDown(locked context.Context, cause error) error {
	err := d.loop.Finish()
	if NeedsPerson(cause) {
		ctx, cancel := context.WithTimeout(locked, lastDeliveries)
		defer cancel()
		_ = d.Sinks.AwaitDelivered(ctx) // what is left stays queued
	}
	if failure := d.Sinks.Stop(); failure != nil && errors.Is(cause, errCaughtUp) {
		cause = failure
	}
	if err != nil {
		return err
	}
	if err := d.confirmDelivered(); err != nil {
		return loop.Failure{Err: err}
	}
	return cause
}
