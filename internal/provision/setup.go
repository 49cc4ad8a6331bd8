package provision

import (
	"cmp"
	"context"
	"log/slog"
	"slices"

	"ecad/internal/config"
	"ecad/internal/firststart"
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

// SetupSource is the part of setup that needs no data_dir: for a dry run, and beside a running daemon.
func SetupSource(ctx context.Context, settings *config.Config, dryRun bool, log *slog.Logger) (result SetupResult, err error) {
	source, err := OpenSource(settings, log)
	if err != nil {
		return result, err
	}
	defer source.Close()
	known := plan.Known{TakesNew: plan.Unprepared}
	if dryRun {
		known.TakesNew = plan.OfAnyOwner
	}
	bound, err := known.Bind(ctx, source, settings)
	if err != nil {
		return result, Unreachable(err)
	}
	bound, result, err = SetupSQL(ctx, source, bound, true, dryRun)
	if err != nil {
		return result, err
	}
	needs := bound.Needs()
	needs.BesideDaemon = true // a dry run's script may be run beside one too
	provisioner := needs.Provisioner(source)
	problems, err := provisioner.Check(ctx, bound.Present)
	if err != nil {
		return result, err
	}
	warnings, blocking := SortProblems(problems)
	if blocking != nil && !dryRun {
		return result, blocking
	}
	// Whoever lacks a privilege needs the statements most, to hand them to someone who has it.
	statements, err := provisioner.Prepare(ctx, bound.Present, replication.PrepareOptions{AlterTables: true, DryRun: dryRun})
	if dryRun {
		statements = append(statements, publishApplied(bound)...)
	}
	result.Statements, result.Warnings = append(result.Statements, statements...), slices.Concat(result.Warnings, warnings, bound.LeftOut)
	if err != nil {
		return result, cmp.Or(blocking, err)
	}
	result.NeedsAdministrator = blocking != nil // a dry run fails on every other kind of problem
	if marker, ok := source.(firststart.SlotMarker); ok && dryRun {
		if err := marker.RefuseForeign(ctx); err != nil { // only a warning, since a data_dir may show that the slot is ecad's
			doubt := *AsProblem(err)
			doubt.Severity = replication.Warning
			result.Warnings = append(result.Warnings, &doubt)
		}
	}
	if dryRun && source.KeepsPosition() {
		kept, err := source.Kept(ctx)
		result.MakesSlot = kept == nil
		return result, err
	}
	return result, nil
}
