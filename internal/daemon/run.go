package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"ecad/internal/backoff"
	"ecad/internal/config"
	"ecad/internal/evaluator/loop"
	"ecad/internal/failover"
	"ecad/internal/monitor"
	"ecad/internal/provision"
	"ecad/internal/remedy"
	"ecad/internal/shardlog"
	"ecad/internal/store"
	"ecad/replication"
)

var reconnection = backoff.Policy{First: 100 * time.Millisecond, Max: 3 * time.Second}

// JobTimeout is how long a run that is meant to end waits for a server that is away.
const JobTimeout = 30 * time.Second

// NotCaughtUp is the error of such a run that was cut off. It says what the run was waiting for.
type NotCaughtUp string

func (n NotCaughtUp) Error() string { return "not caught up: " + string(n) }

// run is one call of Run. Only its goroutine touches the fields.
type run struct {
	*Daemon
	failures int       // in a row
	loggedAt time.Time // the last of them
	// answered means that the database has said, at some time, that another ecad holds the lock.
	answered bool
}

// Run is the daemon. It returns nil when ctx ends, or once it has caught up if the options say so, and otherwise
// only with what needs a person, or with failover.ErrLockLost at the end of a member's term.
func (d *Daemon) Run(ctx context.Context) error {
	d.connection.Set(monitor.Connecting, "")
	defer d.connection.Set(monitor.Stopped, "")
	defer d.keepHistory()()
	defer func() { d.wasStopped = ctx.Err() != nil }()
	for r := (&run{Daemon: d}); ; {
		err := r.session(ctx)
		switch {
		case errors.Is(err, errCaughtUp):
			return nil
		case d.hasLostTerm():
			return failover.ErrLockLost
		case errors.Is(err, ErrSealed):
			return err
		case NeedsPerson(err):
			return err
		case ctx.Err() != nil && d.options.UntilCaughtUp:
			return NotCaughtUp(d.unfinished())
		case ctx.Err() != nil:
			return nil
		}
		if err := r.backOff(ctx, err); err != nil {
			return err
		}
	}
}

// keepHistory samples until stop is called, whatever becomes of the source.
func (d *Daemon) keepHistory() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		d.History.Keep(ctx, &d.Activity, func() (monitor.SourceStatus, uint64) { return d.knownSource(), d.loop.View().Actions })
	})
	return func() {
		cancel()
		running.Wait()
	}
}

// NeedsPerson reports whether trying again cannot help.
func NeedsPerson(err error) bool {
	_, isConfig := errors.AsType[config.Errors](err)
	_, isFailure := errors.AsType[loop.Failure](err)
	_, isDamaged := errors.AsType[*store.Damage](err)
	return remedy.IsSourceProblem(err) || isConfig || isFailure || isDamaged || errors.Is(err, store.ErrDiskFull)
}

// backOff notes why ecad is not streaming and waits a while, or returns the error at which to give up. It logs the
// first failure, and then one a minute.
func (r *run) backOff(ctx context.Context, cause error) error {
	state := monitor.Connecting
	if errors.Is(cause, replication.ErrLocked) {
		state, r.answered = monitor.Standby, true
	}
	if before := r.connection.Set(state, cause.Error()); before.Cause == "" {
		r.failures, r.loggedAt = 0, time.Time{}
	}
	r.failures++
	// If it has never worked, this is more likely a wrong URL than an outage.
	neverWorked := r.loop.View().Position == nil && !r.answered && r.shard() == nil
	tooLong := r.options.UntilCaughtUp && !r.options.HasTimeout && time.Since(r.connection.Get().Since) > JobTimeout
	if state == monitor.Connecting && (neverWorked || tooLong) {
		return loop.Failure{Err: provision.Unreachable(cause)}
	}
	if time.Since(r.loggedAt) >= time.Minute {
		r.loggedAt = time.Now()
		if state == monitor.Standby {
			r.options.Log.Info("waiting: " + cause.Error())
		} else {
			r.options.Log.Warn("not streaming; trying again", "error", cause.Error())
		}
	}
	backoff.Sleep(ctx, reconnection.After(r.failures/2)) // slowly, since most outages are a restart of some seconds
	return nil
}

// unfinished says what a run that was cut off was waiting for.
func (d *Daemon) unfinished() string {
	cause, backfills, blocked := d.connection.Get().Cause, d.Backfills.Statuses(), d.loop.Blocked()
	switch sink, actions, _ := d.Sinks.Undelivered(); {
	case cause != "":
		return cause
	case sink == shardlog.Queue:
		return cmp.Or(d.reading.unshipped.get(), "there is more to send to the shards' log")
	case sink != "" && d.Sinks.Status(sink).LastError != "":
		return fmt.Sprintf("the sink %s has %d actions to deliver: %s", sink, actions, d.Sinks.Status(sink).LastError)
	case blocked != nil:
		return blocked.Cause
	case sink != "":
		return fmt.Sprintf("the sink %s has %d actions to deliver", sink, actions)
	case len(backfills) > 0:
		return fmt.Sprintf("the backfill of %s is at row %d %s", backfills[0].Rule, backfills[0].Rows, backfills[0].LastError)
	}
	return cmp.Or(d.Feeds.Unfinished(), d.reading.awaited.get(), "there is more log to read")
}
