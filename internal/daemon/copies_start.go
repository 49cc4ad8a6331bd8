package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/plan"
	"ecad/internal/state"
	"ecad/rules"
)

// opening is how a config begins on a store that no rules are running on.
type opening struct {
	missing []change.TableName
	// previous, if set, runs until the log reaches the config's snapshots.
	previous *plan.Plan
	// brandNew means that no commit before the snapshots was promised to anyone.
	brandNew bool
}

// planOpening adds the previous rules' tables to the candidate's, since those must still be logged.
func (p *Daemon) planOpening(ctx context.Context, c *candidate) (o opening, err error) {
	var remembered []byte
	var shapes []*change.Table
	waits := false
	err = p.inTurn(ctx, func() error {
		if p.position == nil {
			rules.DropStagedCopies(p.writer) // the log will be read from after them
		}
		staged := c.Engine.StagedCopies(p.writer, p.source.ParsePosition)
		o.missing, o.brandNew = p.missingCopies(c), p.position == nil && !p.options.AcceptLostStore
		waits = len(o.missing)+len(staged.Positions) > 0
		remembered, shapes = p.writer.Get(state.Rules.Key()), p.recall()
		return nil
	})
	if err != nil || !waits || o.brandNew {
		return o, err
	}
	if remembered != nil {
		var settings *config.Config
		if settings, err = recallPrevious(c, remembered); err == nil {
			o.previous, err = plan.Live(ctx, p.source, settings, shapes)
		}
		if _, unfit := errors.AsType[config.Errors](err); unfit {
			p.log.Warn("the previous rules cannot run any more, so the new ones take the backlog", "error", err.Error())
		} else if err != nil {
			return o, err
		}
	}
	err = p.inTurn(ctx, func() error {
		if o.previous != nil && !o.previous.Engine.HasCopies(p.writer) {
			o.previous = nil
		}
		return nil
	})
	if o.previous != nil {
		c.Present = union(c.Present, o.previous.Present)
	} else {
		p.log.Warn(copiesAhead)
	}
	return o, err
}

const copiesAhead = "until the log reaches the new copies, lookups answer as of their snapshots, and not of the commit"

func union(a, b []change.TableName) []change.TableName {
	return append(slices.Clone(a), slices.DeleteFunc(slices.Clone(b), func(name change.TableName) bool { return slices.Contains(a, name) })...)
}

// open needs the turn, and a commit after it.
func (p *Daemon) open(c *candidate, o opening, now time.Time) {
	if o.previous == nil {
		c.Engine.AdoptCopies(p.writer, o.brandNew)
		p.activate(c, now)
		return
	}
	p.activate(&candidate{Plan: o.previous}, now)
	p.setSuccessor(&successor{candidate: &candidate{Plan: c.Plan}, needed: true})
}

// rememberRules needs the turn.
func (p *Daemon) rememberRules(settings *config.Config) {
	remembered, err := settings.Remembered()
	if err != nil {
		p.writer.Fail(fmt.Errorf("storing the rules: %w", err))
	}
	p.writer.Set(state.Rules.Key(), remembered)
}

// voidCopies needs the turn. After a gap, nothing more is evaluated until retakeCopies.
func (p *Daemon) voidCopies() {
	if len(p.engine.Copies()) > 0 || p.next != nil {
		p.engine.VoidCopies()
		p.copiesVoid, p.restart = true, true
	}
}

// retakeCopies runs between two streams.
func (p *Daemon) retakeCopies(ctx context.Context) error {
	var c *candidate
	var missing []change.TableName
	err := p.inTurn(ctx, func() error {
		if !p.copiesVoid {
			return nil
		}
		c = (&candidate{Plan: p.current.Load().Again()})
		if p.next != nil {
			c = p.next.candidate
		}
		missing = p.missingCopies(c)
		return p.conflicts(c)
	})
	if c == nil || err != nil {
		return err
	}
	p.log.Warn(copiesAhead)
	if err := p.takeCopies(ctx, c, missing); err != nil {
		return err
	}
	return p.durably(ctx, func() error {
		p.copiesVoid = false
		p.takeOver(c, p.ticks.serverTime())
		return nil
	})
}
