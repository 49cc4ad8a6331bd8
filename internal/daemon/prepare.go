package daemon

import (
	"context"
	"errors"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/plan"
	"ecad/replication"
)

// candidate is a config that fits the database, and is ready to take over.
type candidate struct {
	*plan.Plan
	sinks Sinks
	// reset names a rule whose state is to go.
	reset string
	// What preparing the source did and found.
	statements []string
	warnings   []*replication.Problem
	// copiedAt is the position of the last snapshot that was taken for it, if any.
	copiedAt change.Position
}

// bind compiles a config against the database, and checks that taking it would discard nothing. It changes nothing.
func (p *Daemon) bind(ctx context.Context, settings *config.Config, reset string) (*candidate, error) {
	var remembered []*change.Table
	if err := p.inTurn(ctx, func() error { remembered = p.recall(); return nil }); err != nil {
		return nil, err
	}
	c := &candidate{reset: reset}
	var mistakes config.Errors
	c.sinks, mistakes = OpenSinks(settings)
	bound, err := plan.Live(ctx, p.source, settings, remembered)
	if more, ok := errors.AsType[config.Errors](err); ok || err == nil {
		err = append(mistakes, more...).Err()
	}
	c.Plan = bound
	if err == nil {
		err = p.inTurn(ctx, func() error { return p.conflicts(c) })
	}
	if err != nil {
		c.sinks.Close()
		return nil, err
	}
	return c, nil
}

// conflicts needs the turn. It commits, so that the store shows all that is pending.
func (p *Daemon) conflicts(c *candidate) error {
	if p.engine != nil {
		if err := p.commit(); err != nil {
			return err
		}
		p.writer.Wait()
	}
	mistakes := c.Engine.Conflicts(p.writer, c.reset)
	for _, queue := range p.store.Queues() {
		if sink, kept := c.Config.Sinks.Get(queue.Sink()); kept {
			if first, err := queue.First(); err != nil {
				return err
			} else if first != nil && !takes(sink, first) {
				mistakes.Add(c.Config.At, "the sink %s cannot change to or from sql while it has queued actions; put it back until they are delivered, or discard them with: ecad reset sink %s",
					queue.Sink(), queue.Sink())
			}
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
func (p *Daemon) prepareSource(ctx context.Context, c *candidate, isSetup bool) error {
	problems, err := p.source.Check(ctx, c.Present)
	if err != nil {
		return err
	}
	warnings, err := sortProblems(problems)
	c.warnings = append(c.warnings, warnings...)
	if err != nil {
		return err
	}
	statements, err := p.source.Prepare(ctx, c.Present, replication.PrepareOptions{AlterTables: isSetup})
	c.statements = append(c.statements, statements...)
	if err != nil {
		return err
	}
	return p.recordNewTables(ctx, c.Present)
}

// prepareSinks comes before all that looks at the candidate's tables, since it may add one.
func (p *Daemon) prepareSinks(ctx context.Context, c *candidate, isSetup bool) error {
	bound, result, err := setupSQL(ctx, p.source, c.Plan, isSetup, false)
	if err == nil {
		c.Plan, c.statements, c.warnings = bound, result.Statements, result.Warnings
	}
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
