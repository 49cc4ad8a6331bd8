package daemon

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"ecad/internal/config"
	"ecad/internal/plan"
	"ecad/replication"
)

// SetupResult says what setup did, or would do.
type SetupResult struct {
	Statements []string
	Warnings   []*replication.Problem
	// Position is where ecad will read from; empty if setup had no data_dir to store one in.
	Position string
	// Of a dry run: the statements make the slot, and this role may not run them.
	MakesSlot, NeedsAdministrator bool
}

// Setup prepares the source and the store. Every commit after it returns is seen.
func (p *Daemon) Setup(ctx context.Context) (SetupResult, error) {
	if _, err := plan.Live(ctx, p.source, p.Config(), nil); err != nil {
		return SetupResult{}, unreachable(err) // a person is here to correct what run would put up with
	}
	c, err := p.start(ctx, true)
	if lost, ok := errors.AsType[lostStore](err); ok {
		// Setup may be run from anywhere, for a daemon whose store is elsewhere. It is run that stops.
		lost.Severity = replication.Warning
		return SetupResult{Statements: c.statements, Warnings: append(c.warnings, lost.Problem)}, nil
	} else if err != nil {
		return SetupResult{}, err
	}
	return SetupResult{Statements: c.statements, Warnings: c.warnings, Position: cmp.Or(c.copiedAt, p.view.get().position).String()}, nil
}

// SetupSource is the part of Setup that needs no data_dir: for a dry run, and beside a running daemon.
func SetupSource(ctx context.Context, settings *config.Config, dryRun bool, log *slog.Logger) (result SetupResult, err error) {
	source, err := OpenSource(settings, log)
	if err != nil {
		return result, err
	}
	defer source.Close()
	bound, err := plan.Live(ctx, source, settings, nil)
	if err != nil {
		return result, unreachable(err)
	}
	bound, result, err = setupSQL(ctx, source, bound, true, dryRun)
	if err != nil {
		return result, err
	}
	problems, err := source.Check(ctx, bound.Present)
	if err != nil {
		return result, err
	}
	warnings, blocking := sortProblems(problems)
	if blocking != nil && !dryRun {
		return result, blocking
	}
	// Whoever lacks a privilege needs the statements most, to hand them to someone who has it.
	statements, err := source.Prepare(ctx, bound.Present, replication.PrepareOptions{AlterTables: true, DryRun: dryRun})
	if dryRun {
		statements = append(statements, publishApplied(bound)...)
	}
	result.Statements, result.Warnings = append(result.Statements, statements...), append(result.Warnings, warnings...)
	if err != nil {
		return result, cmp.Or(blocking, err)
	}
	result.NeedsAdministrator = blocking != nil // a dry run fails on every other kind of problem
	if dryRun && source.KeepsPosition() {
		kept, err := source.Kept(ctx)
		result.MakesSlot = kept == nil
		return result, err
	}
	return result, nil
}
