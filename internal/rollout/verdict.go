package rollout

import (
	"context"
	"errors"
	"fmt"

	"ecad/internal/config"
	"ecad/internal/evaluator"
	"ecad/internal/monitor"
	"ecad/internal/provision"
	"ecad/internal/refusal"
	"ecad/replication"
)

// Deploy says how a config is going to be put in force.
type Deploy struct {
	// ResetChanged discards the state that the config cannot take over, in place of refusing it.
	ResetChanged bool
	// Restart means that a running daemon will be replaced, and not reloaded.
	Restart bool
}

// JudgeFile is judge for a running process, which reads the file as a reload would.
func (r *Rollout) JudgeFile(ctx context.Context, path string, deploy Deploy) (provision.Verdict, error) {
	settings, mistakes := r.Load(path)
	if len(mistakes) > 0 {
		return provision.Verdict{Mistakes: mistakes}, nil
	}
	running := r.Loop.View().Settings
	settings.DataDir = running.DataDir // the caller found this daemon there, perhaps by another spelling of the path
	_, verdict, err := r.judge(ctx, settings, deploy)
	verdict.Source = provision.SourceOf(running)
	if !deploy.Restart {
		for _, edit := range NeedsRestart(running, settings) {
			verdict.Mistakes.Add(edit.At, "%s, and check for that with: ecad check --restart", edit.Message)
		}
	}
	return verdict, err
}

// RefusalsOf returns what a start would refuse in a config. It changes nothing.
func (r *Rollout) RefusalsOf(ctx context.Context, settings *config.Config) (config.Errors, error) {
	err := r.newStartAttempt(settings).bind(ctx)
	if mistakes, isConfig := errors.AsType[config.Errors](err); isConfig {
		return mistakes, nil
	}
	return nil, err
}

// judge takes the steps of a start or a reload that change nothing, so that ecad check cannot disagree with those. It
// interrupts nothing. The attempt has no plan if the config cannot be bound.
func (r *Rollout) judge(ctx context.Context, settings *config.Config, deploy Deploy) (a *attempt, v provision.Verdict, err error) {
	a = r.newAttempt(settings)
	a.ResetChanged = deploy.ResetChanged
	err = a.bind(ctx)
	if mistakes, isConfig := errors.AsType[config.Errors](err); isConfig {
		v.Mistakes, err = mistakes, nil
	}
	if err != nil || a.Plan == nil {
		return a, v, err
	}
	v.Doubts, v.Tables, v.Searches = append(v.Doubts, a.Plan.Engine.Warnings()...), a.Plan.Present, a.Plan.Searches()
	// Only such a plan can have other tables than the one that the caller has bound without the state, and checked.
	if a.Plan.Outdated != nil || a.Plan.Selections != nil {
		if v.Problems, err = a.Plan.Needs().Provisioner(r.Source).Check(ctx, a.Plan.Present); err != nil {
			return a, v, err
		}
	}
	if r.Loop.View().Started && !deploy.Restart {
		switch err := a.findMissing(ctx); {
		case errors.Is(err, errStillReading):
			v.Problems = append(v.Problems, &replication.Problem{Severity: replication.Warning, Cause: err.Error(), Remedy: "wait for that"})
		case errors.Is(err, refusal.ErrConflict):
			v.Problems = append(v.Problems, &replication.Problem{Cause: err.Error(), Remedy: "for a restart, check with: ecad check --restart"})
		case err != nil:
			return a, v, err
		}
	}
	return a, v, r.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
		for _, loss := range e.Losses(a.Switch) {
			v.Problems = append(v.Problems, &replication.Problem{
				Severity: replication.Warning, Cause: "--reset-changed would discard " + loss.String(), Remedy: "to keep that, undo the edit",
			})
		}
		return nil
	})
}

// Inspect adds to a check's report what a start would find, while no daemon runs on this data_dir. It changes nothing.
// A position that another member may have moved on since would look like a gap, so then withPosition must be false.
func (r *Rollout) Inspect(ctx context.Context, deploy Deploy, withPosition bool, report *provision.Report) error {
	a, verdict, err := r.judge(ctx, r.Loop.View().Settings, deploy)
	if err != nil {
		return err
	}
	report.ApplyVerdict(verdict)
	if a.Plan == nil || !withPosition {
		return nil
	}
	err = r.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
		e.Propose(a.Plan) // for the audit of its tables
		return nil
	})
	if err == nil {
		r.inspectPosition(ctx, report)
		err = r.inspectFeeds(ctx, report)
	}
	return err
}

// inspectFeeds adds the gaps, which only the stored offsets show.
func (r *Rollout) inspectFeeds(ctx context.Context, report *provision.Report) error {
	status := monitor.Status{Source: monitor.SourceStatus{State: monitor.Stopped}}
	err := r.Feeds.Describe(ctx, &status)
	for _, feed := range status.Feeds {
		if feed.State == monitor.FeedGap {
			report.HasHeldFeeds = true
			report.AddProblem(&replication.Problem{Severity: replication.Warning, Cause: fmt.Sprintf("the feed of %s: %s", feed.Event, feed.Cause), Remedy: feed.Remedy})
		}
	}
	return err
}
