package rollout

import (
	"context"
	"errors"
	"time"

	"ecad/internal/audit"
	"ecad/internal/firststart"
	"ecad/internal/monitor"
	"ecad/internal/provision"
	"ecad/internal/remedy"
	"ecad/replication"
)

// whyTimeout bounds what a status asks the database when no daemon runs.
const whyTimeout = 2 * time.Second

// obstacle returns what a start would find wrong with the stored position, or with the lack of one.
func (r *Rollout) obstacle(ctx context.Context) error {
	if position := r.Loop.View().Position; position != nil {
		return r.Source.Verify(ctx, position)
	}
	if err := r.refuseForeignSlot(ctx); err != nil {
		return err
	}
	switch found, err := r.findOrigin(ctx); {
	case found.Kind == firststart.Vanished:
		return r.slotVanished()
	case err != nil, found.IsFirstStart(), r.Loop.View().Position != nil: // a start may have ended meanwhile
		return err
	case found.Kind == firststart.Untracked:
		return r.noPosition()
	}
	lease, err := r.Source.Lock(ctx) // ErrLocked: the slot's daemon runs elsewhere, with its store
	if err != nil {
		return err
	}
	lease.Release()
	return r.slotWithoutStore()
}

// inspectPosition adds to a check's report what a start would stop on because of the stored position. It changes nothing.
func (r *Rollout) inspectPosition(ctx context.Context, report *provision.Report) {
	ctx, cancel := context.WithTimeout(ctx, provision.ProbeTimeout)
	defer cancel()
	err := r.obstacle(ctx)
	if err == nil {
		found := r.Auditor.Preview(ctx)
		for _, problem := range found.Problems {
			report.AddProblem(problem)
		}
		if _, blocking := provision.SortProblems(found.Problems); blocking == nil && found.Gap != nil {
			report.AddProblem(gapProblem(found.Gap))
		}
	}
	if gap, ok := errors.AsType[*replication.Gap](err); ok {
		report.RuleOutSetup()
		err = gapProblem(gap)
	}
	if err != nil && !errors.Is(err, replication.ErrLocked) {
		report.AddProblem(provision.AsProblem(err))
	}
}

func gapProblem(gap *replication.Gap) *replication.Problem {
	return &replication.Problem{
		Cause:  "gap in the log: " + gap.Cause,
		Remedy: gap.Remedy + "\n  or go on without the missing changes: ecad run --accept-gap log",
	}
}

// WhyStopped is a status's cause when no daemon runs on this data_dir and the database answers.
func (r *Rollout) WhyStopped(ctx context.Context) (cause string, warnings []monitor.Warning) {
	ctx, cancel := context.WithTimeout(ctx, whyTimeout)
	defer cancel()
	err := r.obstacle(ctx)
	if err == nil {
		found := r.Auditor.Preview(ctx)
		var problems []*replication.Problem
		problems, err = provision.SortProblems(found.Problems)
		if err == nil && found.Gap != nil {
			err = found.Gap
		}
		warnings = audit.AsWarnings(problems)
	}
	switch {
	case err == nil && r.Loop.View().Position == nil:
		if found, _ := r.findOrigin(ctx); found.Kind == firststart.Unused { // on an error the caller's cause will do
			return "the database is set up, and no daemon has run yet; start it with: ecad run", warnings
		}
	case remedy.IsSourceProblem(err):
		return "the daemon is not running, and would not start: " + err.Error(), warnings
	case errors.Is(err, replication.ErrLocked):
		return "no daemon is running on this data_dir, which is empty; " + err.Error(), nil
	}
	return "", warnings
}
