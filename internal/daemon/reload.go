package daemon

import (
	"context"
	"time"

	"ecad/internal/config"
	"ecad/rules"
)

// ReloadResult describes the config that is now in force.
type ReloadResult struct {
	Rules    int      `json:"rules"`
	Sinks    int      `json:"sinks"`
	Warnings []string `json:"warnings,omitempty"`

	waits bool // for the log to reach its copies
}

// Reload reads the config again, and swaps the rules between two transactions. On any error the old ones stay.
func (p *Daemon) Reload(ctx context.Context) (ReloadResult, error) {
	result, err := p.reload(ctx, "")
	p.view.noteReload(err)
	if err != nil {
		p.log.Error("the reload failed; the previous rules stay in force", "error", err.Error())
	} else {
		p.log.Info("reloaded", "rules", result.Rules)
	}
	return result, err
}

func (p *Daemon) reload(ctx context.Context, reset string) (ReloadResult, error) {
	select {
	case p.reloading <- struct{}{}:
		defer func() { <-p.reloading }()
	case <-ctx.Done():
		return ReloadResult{}, context.Cause(ctx)
	}
	settings, mistakes := p.options.Load()
	if settings == nil {
		return ReloadResult{}, mistakes.Err()
	}
	if len(mistakes) > 0 {
		return ReloadResult{}, AllMistakes(ctx, settings, mistakes, p.log)
	}
	if err := needsRestart(p.Config(), settings); err != nil {
		return ReloadResult{}, err
	}
	c, err := p.bind(ctx, settings, reset)
	if err != nil {
		return ReloadResult{}, err
	}
	defer c.sinks.Close()
	result := ReloadResult{Rules: len(settings.Rules), Sinks: len(settings.Sinks)}
	for _, warning := range append(c.Outdated, c.Engine.Warnings()...) {
		result.Warnings = append(result.Warnings, warning.Error())
	}
	if !p.started.Load() {
		p.current.Store(c.Plan) // start will take it from here
		return result, nil
	}
	if err := p.prepareSinks(ctx, c, false); err != nil {
		return ReloadResult{}, err
	}
	if err := p.prepareSource(ctx, c, false); err != nil {
		return ReloadResult{}, err
	}
	if err := p.noteBoundAt(ctx, c.Plan); err != nil {
		return ReloadResult{}, err
	}
	inForce, err := p.succeed(ctx, c)
	result.waits = err == nil && !inForce
	if result.waits {
		result.Warnings = append(result.Warnings, "the previous rules run until the log is read up to the new copies; see ecad status")
	}
	return result, err
}

func (p *Daemon) swap(ctx context.Context, c *candidate) error {
	return p.durably(ctx, func() error {
		if err := p.conflicts(c); err != nil {
			return err
		}
		p.activate(c, p.ticks.serverTime().Truncate(time.Microsecond))
		p.useSinks(c.Config, c.sinks) // before the commit, or the new rules' actions could go where the old sinks point
		return nil
	})
}

func needsRestart(old, next *config.Config) error {
	var mistakes config.Errors
	changed := func(key string, differs bool, at config.Place) {
		if at.Line == 0 {
			at = next.At
		}
		if differs {
			mistakes.Add(at, "%s cannot change in a reload; restart ecad", key)
		}
	}
	changed("source.url", old.Source.URL.Value != next.Source.URL.Value, next.Source.URL.At)
	changed("source.name", old.Source.Name.Value != next.Source.Name.Value, next.Source.Name.At)
	changed("listen", old.Listen.Value != next.Listen.Value, next.Listen.At)
	changed("data_dir", old.DataDir != next.DataDir, next.At)
	return mistakes.Err()
}

// ResetResult says what a reset discarded.
type ResetResult struct {
	Target Target `json:"target"`
	Name   string `json:"name"`
	// Discarded counts a sink's actions.
	Discarded int64 `json:"discarded"`
	// Reloaded means that the config file was taken in the same step.
	Reloaded bool `json:"reloaded"`
	// Warnings are those of a config file that was accepted.
	Warnings []string `json:"warnings,omitempty"`
}

// ResetRule discards a rule's pending state. A running daemon takes the config file in the same step, if it is
// valid: under load, new state would otherwise stand in the way of the edit again at once.
func (p *Daemon) ResetRule(ctx context.Context, name string) (ResetResult, error) {
	result := ResetResult{Target: RuleTarget, Name: name}
	unknown := p.requireTarget(RuleTarget, name)
	if unknown == nil && p.started.Load() {
		if reloaded, err := p.reload(ctx, name); err == nil {
			p.view.noteReload(nil)
			// A config that waits is lost in a restart, so the state must also go now.
			result.Reloaded, result.Warnings = !reloaded.waits, reloaded.Warnings
			if result.Reloaded {
				return result, nil
			}
		}
	}
	return result, p.durably(ctx, func() error {
		switch {
		case p.engine == nil && rules.Reset(p.writer, name):
			return nil
		case p.engine != nil && unknown == nil:
			p.activate(&candidate{Plan: p.current.Load().Again(), reset: name}, p.ticks.serverTime().Truncate(time.Microsecond))
		}
		return unknown
	})
}

// ResetSink discards a sink's queue. The sink need not be in the config any more.
func (p *Daemon) ResetSink(ctx context.Context, name string) (ResetResult, error) {
	result := ResetResult{Target: SinkTarget, Name: name}
	names := p.Config().Sinks.Names()
	for _, queue := range p.store.Queues() {
		if _, listed := p.Config().Sinks.Get(queue.Sink()); !listed {
			names = append(names, queue.Sink())
		}
	}
	if err := requireName("sink", name, names); err != nil {
		return result, err
	}
	if err := p.durably(ctx, func() error { return nil }); err != nil {
		return result, err
	}
	err := p.deliveries.without(name, func() (err error) {
		if result.Discarded, err = p.store.Queue(name).Clear(); err != nil {
			return err
		}
		p.log.Warn("a sink's queue was discarded", "sink", name, "actions", result.Discarded)
		return p.store.Tidy()
	})
	return result, err
}
