package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ecad/internal/config"
	"ecad/internal/state"
	"ecad/replication"
)

// FirstStart is the advice for a slot that was made without this data_dir.
const FirstStart = "on a first start after someone else made the slot, run ecad run --accept-gap store once, and nothing is lost"

// lostStore is the Problem of a server that knows this name while the store is empty.
type lostStore struct{ *replication.Problem }

func (l lostStore) Unwrap() error { return l.Problem }

func (p *Daemon) dataDir() config.Path { return cmp.Or(p.options.StandsInFor, p.Config().DataDir) }

func (p *Daemon) slotWithoutStore() lostStore {
	return lostStore{&replication.Problem{
		Cause: fmt.Sprintf("the replication slot %s exists, but data_dir %s is empty: someone else made the slot for this ecad, the store was lost, or the slot is another ecad's",
			p.Config().Source.Name.Value, p.dataDir()),
		Remedy: FirstStart + ";\n  if the store was lost, restore data_dir or correct its path (the same command would resume from the slot with empty rule state);" +
			"\n  if the slot is another ecad's, give this one another source.name",
	}}
}

// noPosition is for a server that keeps none, where a new store cannot be told from a lost one.
func (p *Daemon) noPosition() *replication.Problem {
	return &replication.Problem{
		Severity: replication.NeedsSetup,
		Cause:    fmt.Sprintf("data_dir %s holds no position in the binary log, and ecad setup begins at the log's end", p.dataDir()),
		Remedy:   "if data_dir was lost, restore it or correct its path first, or changes are skipped; to begin now, run: ecad setup (or ecad run --accept-gap store)",
	}
}

// obstacle returns what a start would find wrong with the stored position, or with the lack of one.
func (p *Daemon) obstacle(ctx context.Context) error {
	if position := p.view.get().position; position != nil {
		return p.source.Verify(ctx, position)
	} else if !p.source.KeepsPosition() {
		return p.noPosition()
	}
	if kept, err := p.source.Kept(ctx); kept == nil || err != nil {
		return err
	}
	ours := false
	if err := p.inTurn(ctx, func() error {
		ours = p.position != nil || p.writer.Get(state.Starting.Key()) != nil
		return nil
	}); ours || err != nil {
		return err
	}
	lease, err := p.source.Lock(ctx) // ErrLocked: the slot's daemon runs elsewhere, with its store
	if err != nil {
		return err
	}
	lease.Release()
	return p.slotWithoutStore()
}

// Inspect adds to a check's report what run would stop on because of the store. It changes nothing.
func (p *Daemon) Inspect(ctx context.Context, report *Report) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := p.obstacle(ctx)
	if err == nil {
		audit := p.foreseeAudit(ctx)
		for _, problem := range audit.Problems {
			report.AddProblem(problem)
		}
		if _, blocking := sortProblems(audit.Problems); blocking == nil && audit.Gap != nil {
			report.Problems = append(report.Problems, gapProblem(audit.Gap))
		}
	}
	if gap, ok := errors.AsType[*replication.Gap](err); ok {
		// Setup stops on the gap too, so it is no remedy.
		report.Problems = slices.DeleteFunc(report.Problems, func(p *replication.Problem) bool { return p.Severity == replication.NeedsSetup })
		err = gapProblem(gap)
	}
	if err != nil && !errors.Is(err, replication.ErrLocked) {
		report.AddProblem(asProblem(err))
	}
	if c, err := p.bind(ctx, p.Config(), ""); err == nil {
		c.sinks.Close()
	} else if conflicts, ok := errors.AsType[config.Errors](err); ok {
		for _, conflict := range conflicts {
			report.Doubts.Add(conflict.At, "ecad run would refuse this: %s", conflict.Message)
		}
	}
}

func gapProblem(gap *replication.Gap) *replication.Problem {
	cause, remedy, _ := strings.Cut(gap.Error(), "\n  fix: ")
	return &replication.Problem{Cause: cause, Remedy: remedy}
}

// whyStopped is a status's cause when no daemon runs on this data_dir and the database answers.
func (p *Daemon) whyStopped(ctx context.Context) (cause string, warnings []SourceWarning) {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	err := p.obstacle(ctx)
	if err == nil {
		audit := p.foreseeAudit(ctx)
		var problems []*replication.Problem
		if problems, err = sortProblems(audit.Problems); err == nil && audit.Gap != nil {
			err = audit.Gap
		}
		warnings = sourceWarnings(problems)
	}
	switch {
	case IsSourceProblem(err):
		return "the daemon is not running, and would not start: " + err.Error(), warnings
	case errors.Is(err, replication.ErrLocked):
		return "no daemon is running on this data_dir, which is empty; " + err.Error(), nil
	}
	return "", warnings
}
