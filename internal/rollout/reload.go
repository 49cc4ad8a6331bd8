package rollout

import (
	"context"
	"errors"
	"slices"
	"time"

	"ecad/internal/commands"
	"ecad/internal/config"
	"ecad/internal/evaluator"
	"ecad/internal/monitor"
	"ecad/internal/provision"
	"ecad/internal/refusal"
	"ecad/rules"
)

// ReloadResult describes the config that is now in force.
type ReloadResult struct {
	Rules    int      `json:"rules"`
	Sinks    int      `json:"sinks"`
	Warnings []string `json:"warnings,omitempty"`

	waits bool // for the log to reach its copies
}

// interruptions counts the reloads that have interrupted the step after one position.
type interruptions struct {
	after string
	count int
}

// grace is how long a step may keep a reload waiting. It doubles each time, so that reloads which come by the clock,
// as from configuration management, cannot keep a long transaction from ever finishing.
func (r *Rollout) grace() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	if position := r.Loop.View().Position; position != nil && position.String() != r.interruptions.after {
		r.interruptions = interruptions{after: position.String()}
	}
	return time.Second << min(r.interruptions.count, 20)
}

// Reload reads the config again, and swaps the rules between two transactions. On any error the old ones stay. It
// returns with the outcome, unless that must wait for a log that is not being read.
func (r *Rollout) Reload(ctx context.Context) (ReloadResult, error) {
	result, noted, err := r.reload(ctx, "")
	switch {
	case noted:
	case err != nil:
		r.noteOutcome(err)
		r.Log.Error("the reload failed; the previous rules stay in force", "error", err.Error())
	default:
		r.noteOutcome(nil)
		r.Log.Info("reloaded", "rules", result.Rules)
	}
	return result, err
}

// reload reports whether its error is in the status and the log already, or belongs in neither.
func (r *Rollout) reload(ctx context.Context, reset string) (result ReloadResult, noted bool, err error) {
	a := r.newAttempt(nil)
	a.Reset = reset
	var state monitor.ReloadState
	release := r.Loop.Prioritize(r.grace())
	err = r.Exclusively(ctx, func() (err error) {
		r.enter(monitor.ReloadChecking)
		if a.settings, err = r.load(ctx, ""); err != nil {
			return err
		}
		if err := needsRestart(r.Loop.View().Settings, a.settings).Err(); err != nil {
			return err
		}
		if state, err = a.run(ctx, monitor.ReloadChecking); err == nil {
			r.postponed = nil
		}
		return err
	})
	if release() {
		r.mu.Lock()
		r.interruptions.count++
		r.mu.Unlock()
	}
	if err != nil {
		return result, false, err
	}
	result = ReloadResult{Rules: len(a.settings.Rules), Sinks: len(a.settings.Sinks)}
	for _, warning := range slices.Concat(a.Plan.Outdated, a.Plan.Engine.Warnings()) {
		result.Warnings = append(result.Warnings, warning.Error())
	}
	if state == monitor.ReloadCatchingUp {
		result.waits = !a.awaitLog(ctx, 0, func() bool { return len(a.outcome) > 0 })
		if result.waits {
			result.Warnings = append(result.Warnings, "the previous rules run until the log is read up to the new copies; see ecad status")
		} else if err := <-a.outcome; err != nil {
			return ReloadResult{}, true, err
		} else if err := r.Loop.Commit(ctx); err != nil { // the outcome comes before its sync
			return ReloadResult{}, true, err
		}
	}
	r.Sinks.AwaitReplaced()
	return result, false, nil
}

func (r *Rollout) load(ctx context.Context, path string) (*config.Config, error) {
	settings, mistakes := r.Load(path)
	if settings == nil {
		return nil, mistakes.Err()
	}
	if len(mistakes) > 0 {
		return nil, provision.AllMistakes(ctx, settings, mistakes, r.Log)
	}
	return settings, nil
}

func needsRestart(old, next *config.Config) (mistakes config.Errors) {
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
	return mistakes
}

// Refusals returns what a reload or a start would refuse in a config file, given the state that is stored now. It
// changes nothing, and interrupts nothing.
func (r *Rollout) Refusals(ctx context.Context, path string) (config.Errors, error) {
	settings, mistakes := r.Load(path)
	if len(mistakes) > 0 {
		return mistakes, nil
	}
	running := r.Loop.View().Settings
	settings.DataDir = running.DataDir // the caller found this daemon there, perhaps by another spelling of the path
	if mistakes := needsRestart(running, settings); len(mistakes) > 0 {
		return mistakes, nil
	}
	return r.refusals(ctx, settings)
}

func (r *Rollout) refusals(ctx context.Context, settings *config.Config) (config.Errors, error) {
	err := r.newAttempt(settings).bind(ctx)
	if mistakes, isConfig := errors.AsType[config.Errors](err); isConfig {
		return mistakes, nil
	}
	return nil, err
}

// ResetResult says what a reset discarded.
type ResetResult struct {
	Target commands.Target `json:"target"`
	Name   string          `json:"name"`
	// Discarded counts a sink's actions.
	Discarded int64 `json:"discarded"`
	// Reloaded means that the config file was taken in the same step.
	Reloaded bool `json:"reloaded"`
	// Warnings are those of a config file that was accepted.
	Warnings []string `json:"warnings,omitempty"`
}

// ResetRule discards a rule's pending state. A running daemon takes the config file in the same step, if it is
// valid: under load, new state would otherwise stand in the way of the edit again at once.
func (r *Rollout) ResetRule(ctx context.Context, name string) (ResetResult, error) {
	result, view := ResetResult{Target: commands.RuleTarget, Name: name}, r.Loop.View()
	unknown := refusal.UnlessAmong("rule", name, view.Settings.RuleNames())
	if view.Started && unknown != nil {
		return result, unknown
	}
	if view.Started {
		if reloaded, _, err := r.reload(ctx, name); err == nil {
			r.noteOutcome(nil)
			result.Reloaded, result.Warnings = !reloaded.waits, reloaded.Warnings
		}
	}
	if result.Reloaded { // a config that waits is lost in a restart, so otherwise the state must go now
		return result, nil
	}
	defer r.Loop.Prioritize(time.Second)()
	return result, r.Loop.Write(ctx, func(e *evaluator.Evaluator) error {
		if e.Engine() == nil && rules.Reset(e.Writer(), name) {
			return nil
		}
		if e.Engine() != nil && unknown == nil {
			e.Activate(evaluator.Switch{Plan: e.View().Plan.Again(), Reset: name}, r.Loop.Clock.Now())
		}
		return unknown
	})
}
