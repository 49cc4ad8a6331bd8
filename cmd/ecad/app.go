package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"ecad/internal/api/control"
	"ecad/internal/commands"
	"ecad/internal/config"
	"ecad/internal/daemon"
	"ecad/internal/memory"
	"ecad/internal/plan"
	"ecad/internal/provision"
)

// app holds what all commands share.
type app struct {
	file     string
	json     bool
	logLevel string
	log      *slog.Logger
	running  bool // the command line was understood
}

func (a *app) begin(command *cobra.Command, _ []string) error {
	var level slog.Level
	if level.UnmarshalText([]byte(a.logLevel)) != nil {
		return usagef("--log-level must be debug, info, warn or error, not %q", a.logLevel)
	}
	if err := errors.Join(command.ValidateRequiredFlags(), command.ValidateFlagGroups()); err != nil {
		return err
	}
	options := &slog.HandlerOptions{Level: level}
	a.log = slog.New(slog.NewTextHandler(os.Stderr, options))
	if a.json {
		a.log = slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	a.running = true
	memory.Govern(func() int64 { return memory.Default })
	return nil
}

// read also holds the process to the config's memory.
func (a *app) read() (*config.Config, config.Errors) { return a.readWith(config.NoStandIns) }

func (a *app) readWith(standIns config.StandIns) (*config.Config, config.Errors) {
	settings, mistakes := standIns.Load(a.file, os.LookupEnv)
	if settings != nil {
		limit := settings.MemoryLimit()
		memory.Govern(func() int64 { return limit })
	}
	return settings, mistakes
}

// load returns the unbound plan of a config without mistakes, or else all of them, also those that only the schema shows.
func (a *app) load(ctx context.Context) (*plan.Plan, error) {
	settings, mistakes := a.read()
	if settings == nil {
		return nil, mistakes.Err()
	}
	var report provision.Report
	if len(mistakes) == 0 {
		if report = provision.CheckOffline(settings, nil, nil, a.log); len(report.Mistakes) == 0 {
			return report.Plan, nil
		}
	}
	return report.Plan, provision.AllMistakes(ctx, settings, mistakes, a.log)
}

func (a *app) options() daemon.Options {
	return daemon.Options{Log: a.log, Load: func(path string) (*config.Config, config.Errors) {
		return config.Load(cmp.Or(path, a.file), os.LookupEnv)
	}}
}

// access says whether a command may make a data_dir.
type access bool

const (
	reads  access = true
	writes access = false
)

// withClient runs a command against the daemon, or against data_dir if there is none.
func (a *app) withClient(ctx context.Context, readOnly access, do func(*control.Client) error) error {
	settings, mistakes := a.read()
	if settings == nil {
		return mistakes.Err()
	}
	client, err := control.Connect(ctx, settings, mistakes.Err, a.options(), bool(readOnly))
	if err != nil {
		return err
	}
	return errors.Join(do(client), client.Close())
}

// completeNames offers the config's rules or sinks to the shell.
func (a *app) completeNames(target commands.Target) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		settings, _ := a.read()
		switch {
		case settings == nil || len(args) > 0:
		case target == commands.SinkTarget:
			names = settings.Sinks.Names()
		default:
			for _, rule := range settings.Rules {
				names = append(names, rule.Name.Value)
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// takes names a command's arguments in the message for a wrong number of them.
func takes(count int, what string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) != count {
			return usagef("%s takes %s", command.CommandPath(), what)
		}
		return nil
	}
}

var takesNothing = takes(0, "no arguments")

// needsSubcommand is the action of a command that only groups others.
func needsSubcommand(command *cobra.Command, _ []string) error {
	var names string
	for i, sub := range command.Commands() {
		if i > 0 {
			names += ", "
		}
		names += sub.Name()
	}
	return usagef("%s needs one of: %s", command.CommandPath(), names)
}
