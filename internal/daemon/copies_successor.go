package daemon

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"ecad/change"
	"ecad/rules"
)

// takeOverPatience is how long a reload waits for the log to reach its snapshots, before it leaves them to it.
const takeOverPatience = 10 * time.Second

// successor is a config that starts where the log reaches its snapshots. Until then the previous rules run, and
// the snapshots follow the log.
type successor struct {
	*candidate
	// needed means that ecad was started with it, and must not go on without it.
	needed bool
	staged *rules.StagedCopies
	done   chan error // gets the outcome
}

// setSuccessor needs the turn.
func (p *Daemon) setSuccessor(next *successor) {
	before := p.streamedTables()
	p.endSuccession(errors.New("another reload has taken its place"))
	next.staged, next.done = next.Engine.StagedCopies(p.writer, p.source.ParsePosition), make(chan error, 1)
	p.next = next
	p.restart = p.restart || !slices.Equal(before, p.streamedTables())
	p.view.update(func(v *viewed) { v.waitingCopies = next.staged.Rows() })
}

func (p *Daemon) endSuccession(outcome error) {
	if p.next != nil {
		p.next.sinks.Close()
		p.next.done <- outcome
		p.next = nil
		signal(p.copiesStale) // a renewal may have given way to it
		p.view.update(func(v *viewed) { v.waitingCopies = nil })
	}
}

// streamedTables includes all of the successor's, so that none of its transactions is left before its start.
func (p *Daemon) streamedTables() []change.TableName {
	if p.next == nil {
		return p.engine.Watched()
	}
	return union(p.engine.Watched(), p.next.Engine.Watched())
}

// succeedIfDue lets the successor take over, if its snapshots come before next.
func (p *Daemon) succeedIfDue(next change.Position) {
	s := p.next
	if s == nil || p.copiesVoid || slices.ContainsFunc(s.staged.Positions, func(at change.Position) bool { return !p.due(at, next) }) {
		return
	}
	p.advance(s.staged.Time)
	if p.failure != nil {
		return
	}
	switch err := p.conflicts(s.candidate); {
	case err == nil:
		p.takeOver(s.candidate, s.staged.Time)
		p.fail(p.commit())
		p.log.Info("the log has reached the copies, and the rules that need them take over")
	case s.needed:
		p.fail(err)
	default:
		p.log.Error("the reloaded rules cannot take over; the previous rules stay in force", "error", err.Error())
		p.view.noteReload(err)
		p.endSuccession(err)
		rules.DropStagedCopies(p.writer)
	}
}

// takeOver needs the turn, and a commit after it.
func (p *Daemon) takeOver(c *candidate, now time.Time) {
	p.engine.Flush()
	c.Engine.AdoptCopies(p.writer, false)
	p.activate(c, now.Truncate(time.Microsecond))
	if c.sinks != nil {
		p.useSinks(c.Config, c.sinks)
	}
	p.endSuccession(nil)
}

// succeed is swap for a config that may need snapshots. It reports whether the config is in force already.
func (p *Daemon) succeed(ctx context.Context, c *candidate) (inForce bool, err error) {
	release, err := p.hold(ctx)
	if err != nil {
		return false, err
	}
	var missing []change.TableName
	var next *successor
	err = p.inTurn(ctx, func() error {
		missing = p.missingCopies(c)
		if p.copiesVoid || len(missing) > 0 && p.next != nil {
			missing = nil
			return refuse(ErrBusy, "ecad is still reading up to the copies that it took last; see ecad status, and reload when it has")
		}
		if err := p.refuseLateRedaction(c); err != nil && (len(missing) > 0 || p.next != nil) {
			missing = nil
			return err
		}
		return nil
	})
	if err == nil {
		err = p.takeCopies(ctx, c, missing)
	}
	release(func() {
		if err == nil && (len(missing) > 0 || p.next != nil) {
			// The caller closes what it still has.
			next = &successor{candidate: &candidate{Plan: c.Plan, reset: c.reset, sinks: maps.Clone(c.sinks)}, needed: p.next != nil && p.next.needed}
			clear(c.sinks)
			p.setSuccessor(next)
		} else if len(missing) > 0 {
			rules.DropStagedCopies(p.writer) // they would miss what comes now
		}
	})
	switch {
	case err != nil:
		return false, err
	case next == nil:
		return true, p.swap(ctx, c)
	}
	signal(p.ticks.kick)
	select {
	case err := <-next.done:
		return true, err
	case <-time.After(takeOverPatience):
	case <-ctx.Done():
	}
	return false, nil
}
