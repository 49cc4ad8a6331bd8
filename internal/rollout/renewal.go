package rollout

import (
	"context"
	"errors"
	"time"

	"ecad/change"
	"ecad/internal/backoff"
	"ecad/internal/config"
	"ecad/internal/evaluator"
	"ecad/internal/monitor"
	"ecad/internal/snapshot"
)

// The pause after a renewal doubles while they follow one another: the steps of a migration are followed promptly,
// and a copy that keeps going stale leaves the rules time to run.
var (
	afterRenewal = backoff.Policy{First: 250 * time.Millisecond, Max: 10 * time.Second}
	afterFailure = backoff.Policy{First: 250 * time.Millisecond, Max: 10 * time.Minute}
)

// maxAwaitedRenewals keeps such a copy from holding up a run that is meant to end.
const maxAwaitedRenewals = 3

// RenewCopies takes each copy anew that goes stale, and finishes a postponed start. It returns when ctx ends, or with
// the config.Errors of a start that is refused.
func (r *Rollout) RenewCopies(ctx context.Context) error {
	for tries := 0; ctx.Err() == nil; {
		wakeups := r.Loop.View().RenewalWakeups
		tried, err := r.renew(ctx)
		if tried {
			tries++
		}
		if _, refused := errors.AsType[config.Errors](err); refused && r.postponed.Load() != nil {
			return err
		}
		if err != nil && ctx.Err() == nil {
			r.Log.Warn("a copy could not be taken anew; trying again later", "error", err.Error())
			pause := afterFailure
			if errors.Is(err, snapshot.ErrOpenTimeout) { // the wait holds nothing up, and may end at any time
				pause = afterRenewal
			}
			backoff.Sleep(ctx, pause.After(tries))
			continue
		}
		if tried {
			backoff.Sleep(ctx, afterRenewal.After(tries))
		}
		idleSince := time.Now()
		r.Loop.AwaitView(ctx, func(v *evaluator.View) bool { return v.RenewalWakeups != wakeups })
		if time.Since(idleSince) > afterRenewal.Max {
			tries = 0
		}
	}
	return context.Cause(ctx)
}

// AwaitRenewal is for a run that is about to end. A stale copy that it left would answer for the next run's backlog.
func (r *Rollout) AwaitRenewal(ctx context.Context) {
	for range maxAwaitedRenewals {
		tried, err := r.renew(ctx)
		if err == nil && !tried && r.Loop.View().StagedRows == nil {
			return
		}
		if err == nil {
			err = r.Loop.CatchUp(ctx)
		}
		if err != nil && ctx.Err() == nil {
			r.Log.Warn("a copy could not be taken anew", "error", err.Error())
		}
	}
}

// renew does not wait for the log to reach the new copies.
func (r *Rollout) renew(ctx context.Context) (tried bool, err error) {
	err = r.Exclusively(ctx, func() error {
		stale, wanted := false, false
		err := r.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
			stale = e.Engine().HasStaleCopies()
			wanted = e.Pending() == nil && !e.CopiesAreVoid() && (e.TakeDoubt() || stale || r.postponed.Load() != nil)
			return nil
		})
		if !wanted {
			return err
		}
		if r.postponed.Load() != nil {
			tried = true
			return r.finishStart(ctx)
		}
		if tried, err = r.renewMissing(ctx, stale); err != nil {
			_ = r.Loop.Do(ctx, func(e *evaluator.Evaluator) error { // so that the next try looks again
				e.DoubtCopies()
				return nil
			})
		}
		return err
	})
	return tried || err != nil, err
}

func (r *Rollout) finishStart(ctx context.Context) error {
	a := r.newStartAttempt(r.postponed.Load())
	a.Required = true
	_, err := a.run(ctx, monitor.ReloadChecking)
	if err == nil {
		r.postponed.Store(nil)
	}
	return err
}

func (r *Rollout) renewMissing(ctx context.Context, stale bool) (tried bool, err error) {
	running := r.Loop.View().Plan
	a := r.newAttempt(running.Config)
	a.isRenewal = true
	if err := a.bind(ctx); err != nil {
		return true, err
	}
	if err := a.findMissing(ctx); err != nil || len(a.missing) == 0 {
		return false, err
	}
	if !stale {
		r.Log.Warn("copies must be taken anew, since their tables or foreign keys have changed; until then they may be out of date", "tables", a.missing)
	}
	from := monitor.ReloadCopying
	if !running.Covers(a.Plan) { // the server may not log a new foreign key's parent, or a table that has come to match
		from = monitor.ReloadPreparing
	}
	_, err = a.run(ctx, from)
	return true, err
}

// RetakeVoidCopies takes all copies anew after a gap. Call it before each stream: nothing is evaluated until then.
func (r *Rollout) RetakeVoidCopies(ctx context.Context) error {
	if !r.Loop.View().CopiesVoid {
		return nil
	}
	return r.Exclusively(ctx, func() error {
		var next evaluator.Switch
		var missing []change.TableName
		err := r.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
			if pending := e.Pending(); pending != nil {
				next = *pending
			} else {
				next.Plan = e.View().Plan.Again()
			}
			missing = e.MissingCopies(next.Plan)
			return e.Conflicts(next)
		})
		if err != nil {
			return err
		}
		r.enter(monitor.ReloadCopying)
		r.Log.Warn(copiesAhead)
		if _, err := r.Copier.Take(ctx, next.Plan, missing, 0); err != nil {
			return err
		}
		return r.Loop.Write(ctx, func(e *evaluator.Evaluator) error {
			e.RetakenCopies(next.Plan, r.Loop.Clock.Now())
			return nil
		})
	})
}
