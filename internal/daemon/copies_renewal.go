package daemon

import (
	"context"
	"slices"
	"time"

	"ecad/change"
)

const (
	// The pause after a renewal doubles while they follow one another: the steps of a migration are followed
	// promptly, and a copy that keeps going stale leaves the rules time to run.
	firstRenewalPause = 250 * time.Millisecond
	mostRenewalPause  = 10 * time.Second
	mostFailurePause  = 10 * time.Minute
	// mostAwaitedRenewals keeps such a copy from holding up a run that is meant to end.
	mostAwaitedRenewals = 3
)

// doubtCopies has renewCopies read the catalog again, after a schema change. A copy ignores the changes from before
// its snapshot, but its foreign keys were read earlier than that, so it may lack one that was added in between.
// It needs the turn.
func (p *Daemon) doubtCopies() {
	if len(p.engine.Copies()) > 0 || p.next != nil {
		p.copiesInDoubt.Store(true)
		signal(p.copiesStale)
	}
}

// renewCopies takes each copy anew that goes stale.
func (p *Daemon) renewCopies(ctx context.Context) {
	for pause := firstRenewalPause; ctx.Err() == nil; {
		idleSince := time.Now()
		select {
		case <-p.copiesStale:
		case <-ctx.Done():
			return
		}
		if time.Since(idleSince) > mostRenewalPause {
			pause = firstRenewalPause
		}
		switch tried, err := p.renew(ctx); {
		case err != nil && ctx.Err() == nil:
			p.log.Warn("a copy could not be taken anew; trying again later", "error", err.Error())
			signal(p.copiesStale)
			sleep(ctx, pause)
			pause = min(2*pause, mostFailurePause)
		case tried:
			pause = min(pause, mostRenewalPause)
			sleep(ctx, pause)
			pause *= 2
		}
	}
}

// awaitRenewal is for a run that is about to end. A stale copy that it left would answer for the next run's backlog.
func (p *Daemon) awaitRenewal(ctx context.Context) {
	for range mostAwaitedRenewals {
		stale := false
		err := p.inTurn(ctx, func() error { stale = p.copiesInDoubt.Load() || p.engine.HasStaleCopies(); return nil })
		if err == nil && !stale {
			return
		}
		if err == nil {
			_, err = p.renew(ctx)
		}
		if err == nil {
			err = p.catchUp(ctx)
		}
		if err != nil && ctx.Err() == nil {
			p.log.Warn("a copy could not be taken anew", "error", err.Error())
		}
	}
}

func (p *Daemon) renew(ctx context.Context) (tried bool, err error) {
	select {
	case p.reloading <- struct{}{}:
		defer func() { <-p.reloading }()
	case <-ctx.Done():
		return false, context.Cause(ctx)
	}
	stale := false
	err = p.inTurn(ctx, func() error {
		stale = p.engine.HasStaleCopies()
		tried = p.next == nil && !p.copiesVoid && (p.copiesInDoubt.Swap(false) || stale)
		return nil
	})
	if !tried {
		return false, err
	}
	defer func() {
		if err != nil {
			p.copiesInDoubt.Store(true)
		}
	}()
	c, err := p.bind(ctx, p.Config(), "")
	if err != nil {
		return true, err
	}
	defer c.sinks.Close()
	var missing []change.TableName
	if err := p.inTurn(ctx, func() error { missing = p.missingCopies(c); return nil }); len(missing) == 0 {
		return false, err
	}
	if !stale {
		p.log.Warn("copies must be taken anew, since their tables or foreign keys have changed; until then they may be out of date", "tables", missing)
	}
	// A new foreign key can bring a parent that the server does not log.
	if known := p.current.Load().Present; slices.ContainsFunc(c.Present, func(table change.TableName) bool { return !slices.Contains(known, table) }) {
		if err := p.prepareSource(ctx, c, false); err != nil {
			return true, err
		}
	}
	_, err = p.succeed(ctx, c)
	return true, err
}
