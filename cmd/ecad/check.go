package main

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"ecad/internal/api/control"
	"ecad/internal/authoring/ddl"
	"ecad/internal/config"
	"ecad/internal/provision"
	"ecad/internal/rollout"
	"ecad/replication"
	"ecad/rules"
)

func (a *app) checkCommand() *cobra.Command {
	var offline, strict bool
	var schemas []string
	var deploy rollout.Deploy
	command := &cobra.Command{
		Use:   "check",
		Short: "Check the config, the database and the sinks; change nothing",
		Long: `Validates the config, binds every rule to the live schema, looks at the server's settings and probes the sinks.
Once ecad setup has nothing left to do, it fails when ecad run would, or beside a daemon, ecad reload. Each problem
comes with the SQL or setting that fixes it.

Exit status: 2 for a config that would be refused, 1 for a problem that a person must fix, else 0. What ecad setup has
yet to do is listed and gives 0, although run and reload may fail until it is done. A sink that is down gives 0 too,
since its actions would be queued. With --strict, both give 1.`,
		Example: `  ecad check
  ecad check --restart --reset-changed
  ecad check --offline --schema schema.sql`,
		Args: takesNothing,
		RunE: func(command *cobra.Command, _ []string) error {
			if schemas != nil && !offline {
				return usagef("--schema goes with --offline; without that, the database gives the schema")
			}
			standIns := config.NoStandIns
			if offline {
				standIns = config.ForChecking
			}
			settings, mistakes := a.readWith(standIns)
			report := provision.Report{Mistakes: mistakes}
			switch {
			case settings == nil:
			case offline:
				report = a.checkOffline(settings, mistakes, schemas)
			default:
				report = provision.Check(command.Context(), settings, mistakes, a.log)
			}
			if report.DependsOnState {
				control.Inspect(command.Context(), settings, a.options(), deploy, &report)
			}
			return a.printReport(settings, report, strict)
		},
	}
	flags := command.Flags()
	flags.BoolVar(&offline, "offline", false, "connect to nothing and need no secrets; without --schema, every table and column is taken to exist")
	flags.StringArrayVar(&schemas, "schema", nil, "with --offline, check tables and columns against the CREATE TABLE statements in this `FILE`; may be repeated")
	flags.BoolVar(&deploy.ResetChanged, "reset-changed", false, "judge as run or reload would with this flag, and list the state that would go")
	flags.BoolVar(&deploy.Restart, "restart", false, "beside a daemon, judge as a restart would, and not a reload")
	flags.BoolVar(&strict, "strict", false, "also fail on a warning about the config, on a sink that cannot deliver, on a feed that cannot be read, and on what setup has yet to do")
	return command
}

func (a *app) checkOffline(settings *config.Config, mistakes config.Errors, files []string) provision.Report {
	var scripts []ddl.Script
	for _, file := range files {
		script, err := ddl.ReadFile(file)
		if unread, failed := errors.AsType[config.Errors](err); failed {
			return provision.CheckOffline(settings, append(mistakes, unread...), nil, a.log)
		}
		scripts = append(scripts, script)
	}
	if scripts == nil || settings.Source.URL.At.Line == 0 {
		return provision.CheckOffline(settings, mistakes, nil, a.log)
	}
	saved, unread := ddl.Read(settings.Source.URL.Value, "", scripts...)
	if unread != nil {
		return provision.CheckOffline(settings, append(mistakes, unread...), nil, a.log)
	}
	saved.ApplyTo(settings)
	return provision.CheckOffline(settings, mistakes, saved, a.log)
}

type checkResult struct {
	OK       bool      `json:"ok"`
	Problems []finding `json:"problems"`
	Searches []search  `json:"searches,omitempty"`
	// Placements is set only with shards.
	Placements []rules.Placement `json:"placements,omitempty"`
}

// search says which index serves a lookup or a channel.
type search struct {
	Asker string `json:"asker"`
	Table string `json:"table"`
	How   string `json:"how"`
}

func (a *app) printReport(settings *config.Config, report provision.Report, strict bool) error {
	report.Mistakes, _ = errors.AsType[config.Errors](report.Mistakes.Err())
	report.Doubts, _ = errors.AsType[config.Errors](report.Doubts.Err()) // in file order
	status, next := reported(0), ""
	for _, problem := range report.Problems {
		switch problem.Severity {
		case replication.Blocking:
			status = exitFailure
		case replication.NeedsSetup:
			next = "; next, run: ecad setup"
		}
	}
	if strict && (next != "" || report.HasHeldSinks || report.HasHeldFeeds) {
		status = exitFailure
	}
	if len(report.Mistakes) > 0 || strict && len(report.Doubts) > 0 {
		status = exitUsage
	}
	result := checkResult{OK: status == 0, Problems: findings(report.Problems)}
	for _, mistake := range report.Mistakes {
		result.Problems = append(result.Problems, finding{Severity: "error", Cause: mistake.Error()})
	}
	for _, doubt := range report.Doubts {
		result.Problems = append(result.Problems, finding{Severity: "warning", Cause: doubt.Error()})
	}
	for _, found := range report.Searches {
		result.Searches = append(result.Searches, search{found.Asker, found.Table, found.How})
	}
	if len(report.Mistakes) == 0 && settings.Shards() > 1 && report.Plan != nil {
		result.Placements = report.Plan.Engine.Placements()
	}
	if a.json {
		if err := printJSON(result); err != nil {
			return err
		}
	} else {
		for _, mistake := range report.Mistakes {
			fmt.Fprintln(os.Stderr, mistake)
		}
		for _, doubt := range report.Doubts {
			fmt.Fprintf(os.Stderr, "%s: warning: %s\n", doubt.At, doubt.Message)
		}
		for _, found := range result.Searches {
			fmt.Printf("%s: searches %s %s\n", found.Asker, found.Table, found.How)
		}
		for _, placement := range result.Placements {
			fmt.Printf("%s %s: %s\n", placement.Kind, placement.Name, placement.How())
		}
		printProblems(report.Problems)
		if status == 0 {
			counted := plural(len(settings.Rules), "rule")
			if len(settings.Channels) > 0 {
				counted += ", " + plural(len(settings.Channels), "channel")
			}
			if len(settings.Feeds) > 0 {
				counted += ", " + plural(len(settings.Feeds), "feed")
			}
			fmt.Printf("ok: %s, %s, %s%s\n", counted, plural(len(report.Tables), "table"), plural(len(settings.Sinks), "sink"), next)
		}
	}
	if status != 0 {
		return status
	}
	return nil
}
