package rollout

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"ecad/internal/commands"
	"ecad/internal/config"
	"ecad/internal/evaluator"
	"ecad/internal/memory"
	"ecad/internal/monitor"
	"ecad/internal/provision"
	"ecad/internal/refusal"
)

// ReloadResult describes the config that is now in force.
type ReloadResult struct {
	Rules    int      `json:"rules"`
	Sinks    int      `json:"sinks"`
	Warnings []string `json:"warnings,omitempty"`
	// Discarded is what ReloadResetting has let go.
	Discarded []config.Loss `json:"discarded,omitempty"`

	waits bool // for the log to reach its copies
}

// grace is how long a step may keep an edit or a reset waiting, before it is taken back.
const grace = time.Second

// Reload reads the config again, and swaps the rules between two transactions. On any error the old ones stay. It
// returns with the outcome, unless that must wait for a log that is not being read.
func (r *Rollout) Reload(ctx context.Context) (ReloadResult, error) {
	return r.reload(ctx, resets{})
}

// ReloadResetting is Reload, but discards the rules' state that the config cannot take over.
func (r *Rollout) ReloadResetting(ctx context.Context) (ReloadResult, error) {
	return r.reload(ctx, resets{changed: true})
}

// resets says which state a reload may discard.
type resets struct {
	rule    string // all of this rule's
	changed bool   // whatever the config cannot take over
}

func (r *Rollout) reload(ctx context.Context, reset resets) (ReloadResult, error) {
	a, state, err := r.beginReload(ctx, reset)
	if err != nil {
		if ctx.Err() == nil {
			r.noteOutcome(err)
			r.Log.Error("the reload failed; the previous rules stay in force", "error", err.Error())
		}
		return ReloadResult{}, err
	}
	result, err := a.finishReload(ctx, state)
	if err == nil { // a refusal at this stage is noted by the attempt, since the caller may have gone
		r.noteOutcome(nil)
		r.Log.Info("reloaded", "rules", result.Rules)
	}
	return result, err
}

// beginReload goes as far as it can without the log being read.
func (r *Rollout) beginReload(ctx context.Context, reset resets) (a *attempt, state monitor.ReloadState, err error) {
	defer memory.Loading()() // two plans are in memory until the switch
	a = r.newAttempt(nil)
	a.Reset, a.ResetChanged = reset.rule, reset.changed
	if r.Loop.View().CopiesVoid { // they are being taken anew under the lock, which may take any time
		return nil, state, errStillReading
	}
	// A long step is taken back only for a valid edit. Reloads that come by the clock would keep it from ever ending.
	transitions := r.transitions.Load()
	if err = a.readAndCompile(ctx); err != nil {
		return nil, state, err
	}
	if a.Reset != "" || !a.settings.SameAs(r.Loop.View().Settings) {
		a.beforeWaiting = r.Loop.Prioritize(grace)
		defer a.beforeWaiting()
	}
	err = r.Exclusively(ctx, func() error {
		// If another change has run meanwhile, what was read may be out of date: an earlier reload could undo a later one.
		if r.transitions.Load() != transitions {
			a.enter(monitor.ReloadChecking)
			if err := a.readAndCompile(ctx); err != nil {
				return err
			}
		}
		if state, err = a.run(ctx, monitor.ReloadChecking); err == nil {
			r.postponed.Store(nil)
		}
		return err
	})
	// A shard that has not answered may have a full outbox, for which the new settings are the remedy.
	if r.Loop.View().Layout != nil && (err == nil || errors.Is(err, evaluator.ErrNoAnswer)) {
		err = cmp.Or(err, r.Loop.Write(ctx, func(e *evaluator.Evaluator) error {
			e.AnnounceReload()
			return nil
		}))
	}
	return a, state, err
}

func (a *attempt) finishReload(ctx context.Context, state monitor.ReloadState) (ReloadResult, error) {
	result := ReloadResult{Rules: len(a.settings.Rules), Sinks: len(a.settings.Sinks)}
	for _, warning := range slices.Concat(a.Plan.Outdated, a.Plan.Engine.Warnings()) {
		result.Warnings = append(result.Warnings, warning.Error())
	}
	if state == monitor.ReloadCatchingUp {
		result.waits = !a.awaitLog(ctx, 0, func() bool { return len(a.outcome) > 0 })
		if result.waits {
			result.Warnings = append(result.Warnings, "the previous rules run until the log is read up to the new copies; see ecad status")
		} else if err := <-a.outcome; err != nil {
			return ReloadResult{}, err
		} else if err := a.Loop.Commit(ctx); err != nil { // the outcome comes before its sync
			return ReloadResult{}, err
		}
	}
	if !result.waits {
		result.Discarded = a.discarded
	}
	a.Sinks.AwaitReplaced()
	return result, nil
}

func (a *attempt) readAndCompile(ctx context.Context) error {
	a.settings, a.Plan = nil, nil
	settings, mistakes := a.Load("")
	if settings == nil {
		return mistakes.Err()
	}
	if len(mistakes) > 0 {
		return provision.AllMistakes(ctx, settings, mistakes, a.Log)
	}
	a.settings = settings
	running := a.Loop.View().Settings
	if err := NeedsRestart(running, settings).Err(); err != nil {
		return err
	}
	if settings.Source.URL.Value != running.Source.URL.Value {
		if err := provision.TryPassword(ctx, settings, a.Log); err != nil {
			return err
		}
	}
	provision.FollowPassword(a.Source, settings) // even if the rest is refused, since binding may need a new connection
	return a.compile(ctx)
}

// NeedsRestart lists the edits that a running process cannot take.
func NeedsRestart(old, next *config.Config) (mistakes config.Errors) {
	changed := func(key string, differs bool, at config.Place) {
		if at.Line == 0 {
			at = next.At
		}
		if differs {
			mistakes.Add(at, "%s cannot change in a reload; restart ecad", key)
		}
	}
	changed("source.url", !old.Source.URL.Value.SameButPassword(next.Source.URL.Value), next.Source.URL.At)
	changed("source.name", old.Source.Name.Value != next.Source.Name.Value, next.Source.Name.At)
	changed("listen", old.Listen.Value != next.Listen.Value, next.Listen.At)
	changed("memory", old.Memory.Value != next.Memory.Value, next.Memory.At)
	changed("data_dir", old.DataDir != next.DataDir, next.At)
	changed("cluster", !config.Same(old.Cluster, next.Cluster), next.At)
	return mistakes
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
		var reloaded ReloadResult
		a, state, err := r.beginReload(ctx, resets{rule: name})
		if err == nil {
			reloaded, err = a.finishReload(ctx, state)
		}
		if err == nil {
			r.noteOutcome(nil)
			result.Reloaded, result.Warnings = !reloaded.waits, reloaded.Warnings
		}
	}
	if result.Reloaded { // a config that waits is lost in a restart, so otherwise the state must go now
		return result, nil
	}
	defer r.Loop.Prioritize(grace)()
	return result, r.Loop.Write(ctx, func(e *evaluator.Evaluator) error {
		if e.Engine() == nil && e.ResetStopped(name) {
			return nil
		}
		if e.Engine() != nil && unknown == nil {
			e.Activate(evaluator.Switch{Plan: e.View().Plan.Again(), Reset: name}, r.Loop.Clock.Now())
		}
		return unknown
	})
}
