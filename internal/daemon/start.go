package daemon

import (
	"context"
	"reflect"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/plan"
	"ecad/internal/state"
	"ecad/rules"
)

// start binds the config, prepares the source, finds the position and starts the rules.
func (p *Daemon) start(ctx context.Context, isSetup bool) (*candidate, error) {
	select {
	case p.reloading <- struct{}{}:
		defer func() { <-p.reloading }()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if p.started.Load() {
		return nil, nil
	}
	c, err := p.bind(ctx, p.Config(), "")
	if err != nil {
		return nil, err
	}
	defer c.sinks.Close()
	position := p.view.get().position
	if position != nil && !p.options.AcceptLogGap {
		if err := p.source.Verify(ctx, position); err != nil {
			return nil, err
		}
	}
	if err := p.prepareSinks(ctx, c, isSetup); err != nil {
		return nil, err
	}
	opening, err := p.planOpening(ctx, c)
	if err != nil {
		return nil, err
	}
	if err := p.prepareSource(ctx, c, isSetup); err != nil {
		return nil, err
	}
	resumes := position == nil && p.options.AcceptLostStore && p.source.KeepsPosition()
	if position == nil {
		if position, err = p.firstPosition(ctx, isSetup); err != nil {
			return c, err
		}
	}
	if err := p.takeCopies(ctx, c, opening.missing); err != nil {
		return nil, err
	}
	head, err := p.head(ctx, headTimeout)
	if err != nil {
		return nil, err
	}
	var firstClock time.Time
	if resumes {
		if firstClock, err = p.firstCommit(ctx, position, head.Position, c.Engine.Watched()); err != nil {
			return nil, err
		}
	}
	err = p.durably(ctx, func() error {
		p.boundAt = head.Position
		if p.position == nil && !resumes {
			p.boundAt = position
		}
		p.position, p.firstClock = position, firstClock
		p.writer.Delete(state.Starting.Key())
		p.open(c, opening, head.Time)
		return nil
	})
	if err == nil {
		p.useSinks(c.Config, c.sinks)
	}
	return c, err
}

// firstPosition decides where an empty store begins.
func (p *Daemon) firstPosition(ctx context.Context, isSetup bool) (change.Position, error) {
	if !p.source.KeepsPosition() {
		if !isSetup && !p.options.AcceptLostStore {
			return nil, p.noPosition()
		} else if !isSetup {
			p.log.Warn("--accept-gap store: data_dir is empty, so ecad begins at the end of the log, with empty rule state")
		}
		return p.source.Start(ctx)
	}
	kept, err := p.source.Kept(ctx)
	if err != nil {
		return nil, err
	}
	ours := false
	err = p.durably(ctx, func() error {
		ours = p.writer.Get(state.Starting.Key()) != nil
		if kept == nil {
			p.writer.Set(state.Starting.Key(), nil)
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case kept == nil:
		return p.source.Start(ctx)
	case ours:
		return kept, nil
	case p.options.AcceptLostStore:
		p.log.Warn("--accept-gap store: data_dir is empty, so ecad resumes from the slot, with empty rule state; the next start needs no flag",
			"slot", p.Config().Source.Name.Value, "position", kept.String())
		return kept, nil
	}
	return nil, p.slotWithoutStore()
}

// activate puts a candidate's rules in force. It needs the turn, and a commit after it.
func (p *Daemon) activate(c *candidate, now time.Time) {
	tables := plan.TableSettings(c.Config, c.Schema.Default)
	if old := p.current.Load(); p.engine != nil {
		p.engine.Flush()
		p.engine.SaveCounts()
		if !slices.Equal(p.engine.Watched(), c.Engine.Watched()) || !reflect.DeepEqual(tables, plan.TableSettings(old.Config, old.Schema.Default)) {
			p.restart = true
		}
	}
	if p.engine == nil || p.restart {
		p.assembler.Reset()
		p.assembler.SetTables(tables)
	}
	if c.reset != "" {
		rules.Reset(p.writer, c.reset)
	}
	for _, queue := range p.store.Queues() {
		if _, kept := c.Config.Sinks.Get(queue.Sink()); !kept {
			queue.Retain(0)
		}
	}
	for _, entry := range c.Config.Sinks {
		p.store.Queue(entry.Name).Retain(time.Duration(entry.Value.Settings().Retain))
	}
	c.Engine.KeepResults(p.engine)
	p.feed.forget()
	p.feed.attach(c.Engine)
	p.engine = c.Engine
	p.forgetPauses(c.Config)
	for name := range p.pauses.Rules {
		p.engine.SetPaused(name, true)
	}
	p.engine.Start(rules.Host{
		State: p.writer, Outbox: p.writer, Started: now, FirstClock: p.firstClock, Position: p.position.String(),
		Kept: p.watchers.wake,
		Warn: func(message string) { p.log.Warn(message) }, Asker: p.asker.Asker(context.Background()), ParsePosition: p.source.ParsePosition,
		OnStaleCopy: func() { signal(p.copiesStale) }, CopyCacheBytes: int(c.Config.CopyCache),
	})
	p.rememberRules(c.Config)
	p.forgetAudits(c.Shapes)
	p.remember(c.Shapes)
	p.bindRedactions(c.Plan)
	p.current.Store(c.Plan)
	p.started.Store(true)
	p.view.update(func(v *viewed) { v.position, v.clock = p.position, p.engine.Clock() })
	for _, mistake := range c.Outdated {
		p.log.Warn("the schema has changed under a rule; firings that need what is gone become dead letters", "mistake", mistake.Error())
	}
}
