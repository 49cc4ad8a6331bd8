package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"ecad/internal/api/control"
	"ecad/internal/config"
	"ecad/internal/firststart"
	"ecad/internal/plan"
	"ecad/internal/provision"
	"ecad/internal/rollout"
)

type setupResult struct {
	Statements []string  `json:"statements"`
	Warnings   []finding `json:"warnings"`
	Position   string    `json:"position,omitempty"`
}

func (a *app) setupCommand() *cobra.Command {
	var dryRun, resetChanged bool
	var from string
	command := &cobra.Command{
		Use:   "setup",
		Short: "Prepare the database and data_dir; every later commit is seen",
		Long: `On Postgres, sets REPLICA IDENTITY FULL on the watched tables and makes the publication and the slot. On MySQL,
stores the position to start from. Makes the Kafka topics that cluster and exactly_once need. Prints the statements that it ran, or of
many a summary; --json and --dry-run give them all.

It is safe to repeat. Beside a running daemon it prepares new tables for a reload.

With --from, ecad takes over from another reader of the log, such as Debezium, and its rules see what committed after that
position. On Postgres it is an LSN, and a plain setup must have run before the other reader got there. On MySQL and MariaDB
it is a set of GTIDs, or FILE:OFFSET. A transaction that the position falls inside is read whole.`,
		Example: `  ecad setup
  ecad setup --dry-run > for-the-dba.sql
  ecad setup --from 0/1927498
  ecad setup --from binlog.000042:1570`,
		Args: takesNothing,
		RunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("from") && strings.TrimSpace(from) == "" {
				return usagef("--from is empty: give the position at which the other reader stopped")
			}
			unbound, err := a.load(command.Context())
			if err != nil {
				return err
			}
			topics, err := provision.SetupTopics(command.Context(), unbound.Config, dryRun)
			if err != nil {
				return err
			}
			result, outcome, err := a.setup(command.Context(), unbound, dryRun, resetChanged, from)
			if errors.Is(err, firststart.ErrNoPosition) {
				err = usagef("--from: %w", err)
			}
			result.Statements = append(topics, result.Statements...)
			if a.json && err == nil {
				return printJSON(setupResult{append([]string{}, result.Statements...), findings(result.Warnings), result.Position})
			}
			if !dryRun { // a dry run's are a script
				result.Statements = summarize(result.Statements)
			}
			printStatements(result.Statements)
			printProblems(result.Warnings)
			if err == nil {
				fmt.Fprintln(os.Stderr, outcome)
			}
			return err
		},
	}
	command.Flags().BoolVar(&dryRun, "dry-run", false, "print the SQL, and change nothing")
	command.Flags().BoolVar(&resetChanged, "reset-changed", false, "with no daemon running, "+resetChangedUsage)
	command.Flags().StringVar(&from, "from", "", "take over from another reader at this `position` in the log")
	return command
}

func (a *app) setup(ctx context.Context, unbound *plan.Plan, dryRun, resetChanged bool, from string) (result provision.SetupResult, outcome string, err error) {
	settings, options := unbound.Config, a.options()
	options.Plan, options.ResetChanged, options.From = unbound, resetChanged, from
	if dryRun {
		return a.setupDryRun(ctx, settings, from)
	}
	result, err = control.Setup(ctx, settings, options)
	switch isRunning := errors.Is(err, control.ErrRunning); {
	case isRunning && from != "":
		return result, "", rollout.ErrTakeoverBesideDaemon
	case isRunning:
		result, err = provision.SetupSource(ctx, settings, false, a.log)
		return result, "the database is ready; to give the running daemon this config, run: ecad reload", err
	case result.Position != "":
		return result, fmt.Sprintf("ready: every commit after %s will be seen; next, run: ecad run", result.Position), err
	case settings.Cluster != nil:
		return result, "the database is prepared, but the cluster has no state, so a plain ecad run would stop; the warning says how to go on", err
	}
	return result, "the database is prepared for the daemon that has the store; a plain ecad run would stop on this empty data_dir", err
}

func (a *app) setupDryRun(ctx context.Context, settings *config.Config, from string) (result provision.SetupResult, outcome string, err error) {
	if result, err = provision.SetupSource(ctx, settings, true, a.log); err != nil {
		return result, "", err
	}
	outcome = fmt.Sprintf("dry run: %s; nothing was changed", plural(len(result.Statements), "statement"))
	if result.NeedsAdministrator {
		outcome += "\nthis role may not run them: hand them to an administrator"
	}
	if result.MakesSlot {
		outcome += "\nonce they have run, every later commit will be seen; next, run: ecad run"
	}
	if from == "" {
		return result, outcome, nil
	}
	source, err := provision.OpenSource(settings, a.log)
	if err != nil {
		return result, "", err
	}
	defer source.Close()
	position, err := firststart.Locate(ctx, source, from)
	return result, fmt.Sprintf("%s\nthe log can be read from %v; no statement does that, so repeat this without --dry-run", outcome, position), err
}
