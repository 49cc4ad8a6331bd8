package pipeline

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/binding"
	"ecad/internal/state"
	"ecad/replication"
	"ecad/rules"
)

// start binds the config, prepares the source, finds the position and starts the rules.
func (p *Pipeline) start(ctx context.Context, isSetup bool) (*candidate, error) {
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

// lostStore is the Problem of a server that knows this name while the store is empty.
type lostStore struct{ *replication.Problem }

func (l lostStore) Unwrap() error { return l.Problem }

// firstPosition decides where an empty store begins.
func (p *Pipeline) firstPosition(ctx context.Context, isSetup bool) (change.Position, error) {
	settings := p.Config()
	if !p.source.KeepsPosition() {
		if !isSetup && !p.options.AcceptLostStore {
			return nil, &replication.Problem{
				Cause:  fmt.Sprintf("data_dir %s holds no position in the binary log; if it was lost, starting at the log's end would skip changes", settings.DataDir),
				Remedy: "to begin now, run: ecad setup (or ecad run --accept-gap store); else restore data_dir, or correct its path",
			}
		}
		return p.source.Start(ctx)
	}
	kept, err := p.source.Kept(ctx)
	if err != nil {
		return nil, err
	}
	ours := false
	err = p.durably(ctx, func() error {
		if ours = p.writer.Get(state.Starting.Key()) != nil; kept == nil {
			p.writer.Set(state.Starting.Key(), nil)
		}
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case kept == nil:
		return p.source.Start(ctx)
	case ours || p.options.AcceptLostStore:
		return kept, nil
	}
	return nil, lostStore{&replication.Problem{
		Cause: fmt.Sprintf("the replication slot %s exists, but data_dir %s is empty: the store was lost, or the slot is another ecad's", settings.Source.Name.Value, settings.DataDir),
		Remedy: "restore data_dir or correct its path; or give this ecad another source.name; " +
			"or resume from the slot, with empty rule state: ecad run --accept-gap store",
	}}
}

// activate puts a candidate's rules in force. It needs the turn, and a commit after it.
func (p *Pipeline) activate(c *candidate, now time.Time) {
	tables := binding.TableSettings(c.Config, c.Schema.Default)
	if old := p.current.Load(); p.engine != nil {
		p.engine.Flush()
		p.engine.SaveCounts()
		if !slices.Equal(p.engine.Watched(), c.Engine.Watched()) || !reflect.DeepEqual(tables, binding.TableSettings(old.Config, old.Schema.Default)) {
			p.restart = true
		}
	}
	if p.engine == nil || p.restart {
		p.assembler.Reset()
		p.assembler.SetTables(tables)
		showShapes(p.assembler, c.Bound)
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
		Warn: func(message string) { p.log.Warn(message) }, Asker: p.asker, ParsePosition: p.source.ParsePosition,
		OnStaleCopy: func() { signal(p.copiesStale) }, CopyCacheBytes: int(c.Config.CopyCache),
	})
	p.rememberRules(c.Config)
	p.remember(c.Shapes)
	p.current.Store(c.Bound)
	p.started.Store(true)
	p.view.update(func(v *viewed) { v.position, v.clock = p.position, p.engine.Clock() })
	for _, mistake := range c.Outdated {
		p.log.Warn("the schema has changed under a rule; firings that need what is gone become dead letters", "mistake", mistake.Error())
	}
}
