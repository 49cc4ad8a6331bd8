package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"ecad/change"
	"ecad/internal/binding"
	"ecad/internal/config"
	"ecad/replication"
)

// candidate is a config that fits the database, and is ready to take over.
type candidate struct {
	*binding.Bound
	sinks Sinks
	// reset names a rule whose state is to go.
	reset string
	// What preparing the source did and found.
	statements []string
	warnings   []*replication.Problem
}

// bind compiles a config against the database, and checks that taking it would discard nothing. It changes nothing.
func (p *Pipeline) bind(ctx context.Context, settings *config.Config, reset string) (*candidate, remembered, error) {
	var before remembered
	if err := p.inTurn(ctx, func() error { before = p.recall(); return nil }); err != nil {
		return nil, before, err
	}
	c := &candidate{reset: reset}
	var mistakes config.Errors
	c.sinks, mistakes = OpenSinks(settings)
	bound, err := binding.Live(ctx, p.source, settings, before.shapes)
	if more, ok := errors.AsType[config.Errors](err); ok || err == nil {
		err = append(mistakes, more...).Err()
	}
	if c.Bound = bound; err == nil {
		err = p.inTurn(ctx, func() error { return p.conflicts(c) })
	}
	if err != nil {
		c.sinks.Close()
		return nil, before, err
	}
	return c, before, nil
}

// conflicts needs the turn. It commits, so that the store shows all that is pending.
func (p *Pipeline) conflicts(c *candidate) error {
	if p.engine != nil {
		if err := p.commit(); err != nil {
			return err
		}
		p.writer.Wait()
	}
	mistakes := c.Engine.Conflicts(p.writer, c.reset)
	for _, queue := range p.store.Queues() {
		if _, kept := c.Config.Sinks.Get(queue.Sink()); kept {
			continue
		}
		backlog, err := queue.Backlog()
		if err != nil {
			return err
		} else if backlog.Actions > 0 {
			mistakes.Add(c.Config.At, "removing the sink %s would discard its %d queued actions; put it back until they are delivered, or discard them with: ecad reset sink %s",
				queue.Sink(), backlog.Actions, queue.Sink())
		}
	}
	return mistakes.Err()
}

// prepareSource makes the server log the candidate's tables. Only a person, through setup, alters them.
func (p *Pipeline) prepareSource(ctx context.Context, c *candidate, before remembered, isSetup bool) error {
	problems, err := p.source.Check(ctx, c.Present)
	if err != nil {
		return err
	}
	if c.warnings, err = sortProblems(problems); err != nil {
		return err
	}
	gap, err := p.unloggedTables(ctx, c, before)
	switch {
	case err != nil:
		return err
	case gap != nil && isSetup:
		c.warnings = append(c.warnings, &replication.Problem{Severity: replication.Warning, Cause: gap.Cause, Remedy: "it is logged again from now on; to show a rule the rows that it missed: ecad backfill RULE"})
	case gap != nil && (!p.options.AcceptLogGap || p.started.Load()):
		return gap
	case gap != nil:
		p.log.Warn("going on past a gap in the log, as --accept-gap log allows; rules miss its changes", "gap", gap.Cause)
	}
	c.statements, err = p.source.Prepare(ctx, c.Present, replication.PrepareOptions{AlterTables: isSetup})
	return err
}

// sortProblems returns the warnings, and those that block as one error.
func sortProblems(problems []*replication.Problem) (warnings []*replication.Problem, blocking error) {
	for _, problem := range problems {
		switch problem.Severity {
		case replication.Blocking:
			blocking = errors.Join(blocking, problem)
		case replication.Warning:
			warnings = append(warnings, problem)
		}
	}
	return warnings, blocking
}

// unloggedTables looks for watched tables that the server has stopped logging. Preparing them again without a word
// would hide the changes that were missed.
func (p *Pipeline) unloggedTables(ctx context.Context, c *candidate, before remembered) (*replication.Gap, error) {
	tables := slices.DeleteFunc(slices.Clone(c.Present), func(name change.TableName) bool { return !slices.Contains(before.watched, name) })
	if len(tables) == 0 || !p.source.KeepsPosition() {
		return nil, nil
	}
	if kept, err := p.source.Kept(ctx); kept == nil {
		return nil, err // a lost slot is a gap of its own
	}
	statements, err := p.source.Prepare(ctx, tables, replication.PrepareOptions{AlterTables: true, DryRun: true})
	statements = slices.DeleteFunc(statements, func(statement string) bool {
		upper := strings.ToUpper(statement)
		return !strings.HasPrefix(upper, "ALTER PUBLICATION") && !strings.HasPrefix(upper, "CREATE PUBLICATION")
	})
	if len(statements) == 0 {
		return nil, err
	}
	return &replication.Gap{
		Cause: fmt.Sprintf("a watched table left the publication %s, as one does that is dropped and made again, so its changes since then are not in the log (missing: %s)",
			c.Config.Source.Name.Value, strings.Join(statements, "; ")),
		Remedy: "run ecad setup; then, to show a rule the rows that it missed, ecad backfill RULE",
	}, nil
}
