package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"ecad/internal/api/control"
	"ecad/internal/authoring/inlineyaml"
	"ecad/internal/authoring/ruletest"
	"ecad/internal/authoring/tail"
	"ecad/internal/commands"
	"ecad/internal/config"
	"ecad/internal/daemon"
	"ecad/internal/suggest"
)

func (a *app) tailCommand() *cobra.Command {
	var options tail.Options
	var record, since string
	command := &cobra.Command{
		Use:   "tail",
		Short: "Show live or past transactions and what would fire; deliver nothing",
		Long: `Reads the log from now on, and shows each transaction's net effect and what the rules of this config make of it.
It delivers nothing, changes nothing in data_dir and does not disturb a running daemon.

The rules start with no state: no open matches, timers or windows from before. Their query and get lookups do ask.

With --since it reads from that time to the present instead, by the clock of that time, and shows what would have fired.
That needs MySQL's or MariaDB's binlog, or the log that a cluster with shards keeps in Kafka.`,
		Example: `  ecad tail
  ecad tail --explain order-paid
  ecad tail -n 5 --record test.yaml
  ecad tail --since 2h --only order-paid`,
		Args: takesNothing,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if options.Count < 0 || options.Show < 1 || options.CopyRows < 0 {
				return usagef("--count and --copy-rows cannot be negative, and --show must be at least 1")
			}
			if command.Flags().Changed("since") {
				if options.Since, err = parsePast(since); err != nil {
					return err
				}
			} else if options.Binlog {
				return usagef("--binlog goes with --since")
			}
			unbound, err := a.load(command.Context())
			if err != nil {
				return err
			}
			options.Config = unbound.Config
			for _, rule := range slices.Concat(options.Explain, options.Only) {
				if names := options.Config.RuleNames(); !slices.Contains(names, rule) {
					return usagef("unknown rule %q%s", rule, suggest.Hint(rule, names))
				}
			}
			if record != "" {
				if options.RecordedConfig, err = a.configSeenFrom(record); err != nil {
					return err
				}
			}
			return a.tail(command.Context(), options, record)
		},
	}
	flags := command.Flags()
	flags.StringSliceVar(&options.Explain, "explain", nil, "show the values of this `RULE`'s condition when it is false; can be repeated")
	flags.StringSliceVar(&options.Only, "only", nil, "run only this `RULE` or channel; can be repeated")
	flags.StringVar(&since, "since", "", "show what would have fired since a `TIME` (UTC unless it has a zone) or how long ago, and stop at the present")
	flags.BoolVar(&options.Binlog, "binlog", false, "with --since, read the binlog even if the cluster has shards")
	flags.StringVar(&record, "record", "", "on stopping, save what was seen in this new `FILE`, as a test for ecad test")
	flags.IntVarP(&options.Count, "count", "n", 0, "stop after `N` transactions")
	flags.IntVar(&options.Show, "show", 20, "show up to `N` changes and N actions of a transaction, and count the rest")
	flags.IntVar(&options.CopyRows, "copy-rows", 100_000, "leave out the rules that look into a table of over `N` rows")
	_ = command.RegisterFlagCompletionFunc("explain", a.completeNames(commands.RuleTarget))
	_ = command.RegisterFlagCompletionFunc("only", a.completeNames(commands.RuleTarget))
	return command
}

func parsePast(text string) (time.Time, error) {
	since, err := parseSince(text)
	if err == nil && since.After(time.Now()) {
		err = usagef("--since %s is in the future; a time without a zone is in UTC", text)
	} else if epoch := time.Unix(0, 0); since.Before(epoch) { // the zero time would mean no --since
		since = epoch
	}
	return since, err
}

// configSeenFrom returns the config's path as a new test file names it.
func (a *app) configSeenFrom(test string) (string, error) {
	if _, err := os.Lstat(test); err == nil {
		return "", usagef("%s exists, and --record never overwrites; name another file", test)
	}
	folder, badFolder := filepath.Abs(filepath.Dir(test))
	file, badFile := filepath.Abs(a.file)
	// Better to fail now than after the transactions have passed.
	if err := errors.Join(badFolder, badFile, writeNew(test, nil, 0o600)); err != nil {
		return "", err
	}
	relative, err := filepath.Rel(folder, file)
	return filepath.ToSlash(relative), errors.Join(err, os.Remove(test))
}

// recallRedactions asks the daemon, or else data_dir, what earlier migrations have done with redacted columns.
func (a *app) recallRedactions(ctx context.Context, settings *config.Config) (known daemon.Redactions, err error) {
	if len(settings.Tables) == 0 {
		return known, nil
	}
	err = a.withClient(ctx, reads, func(client *control.Client) (err error) {
		known, err = control.Call[daemon.Redactions](ctx, client, http.MethodGet, "/v1/redactions")
		return err
	})
	if err != nil {
		err = fmt.Errorf("values that a migration has moved out of a redacted column may be shown, since data_dir cannot be read: %w", err)
	}
	return known, err
}

func (a *app) tail(ctx context.Context, options tail.Options, record string) (err error) {
	options.Log, options.SetupCommand = a.log, "ecad setup"+a.configFlag()
	options.Note = func(note string) { fmt.Fprintln(os.Stderr, inlineyaml.Printable(note)) }
	options.Print = func(entry *tail.Entry) error { return entry.WriteText(os.Stdout) }
	if a.json {
		options.Note = func(note string) { a.log.Info(note) }
		options.Print = printJSON[*tail.Entry]
	}
	options.Print = endingAtClosedPipe(options.Print)
	if options.Redactions, err = a.recallRedactions(ctx, options.Config); err != nil {
		options.Note(err.Error())
	}
	test, err := tail.Run(ctx, options)
	if record == "" || test == nil && err != nil {
		return err
	} else if test == nil {
		return fmt.Errorf("nothing was recorded, so %s was not written", record)
	}
	if unsaved := writeNew(record, test, 0o600); unsaved != nil {
		return errors.Join(err, unsaved)
	}
	results, bad := ruletest.Run(record, ruletest.Options{Environment: os.LookupEnv})
	if _, isMistake := errors.AsType[config.Errors](bad); isMistake || bad == nil && !results[0].Passed {
		return errors.Join(err, fmt.Errorf("%s was written, but does not pass as it is; see why with: ecad test %[1]s", record))
	} else if bad == nil {
		options.Note(fmt.Sprintf("wrote %s, with %s; run it with: ecad test %[1]s", record, plural(results[0].Steps, "step")))
	}
	return errors.Join(err, bad)
}
