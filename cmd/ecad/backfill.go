package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"ecad/internal/api/control"
	"ecad/internal/authoring/dryrun"
	"ecad/internal/commands"
	"ecad/internal/monitor"
	"ecad/internal/refusal"
	"ecad/internal/snapshot"
)

func (a *app) backfillCommand() *cobra.Command {
	var cancel, noWait, dryRun bool
	var selection snapshot.Selection
	command := &cobra.Command{
		Use: "backfill RULE", Short: "Show one rule its tables' existing rows, as inserts",
		Long: `The rows enter that rule alone, in key order, interleaved correctly with live changes. The daemon does the work,
and goes on where it was after a restart. This command shows its progress, and can be left at any time. With no
daemon running it stores the request for the next ecad run. A request with other options than the one under way
waits its turn.

--dry-run reads the rows itself, and prints what the rule of this config makes of them, starting with no state. It
delivers nothing and stores nothing.`,
		Example: `  ecad backfill search-index
  ecad backfill mirror --table 'tenant_7.*' --where 'row.id > 1000' --dry-run
  ecad backfill search-index --cancel`,
		Args: takes(1, "a rule's name"), ValidArgsFunction: a.completeNames(commands.RuleTarget),
		RunE: func(command *cobra.Command, args []string) error {
			ctx, rule := command.Context(), args[0]
			for _, other := range []string{"table", "where", "dry-run"} {
				if cancel && command.Flags().Changed(other) {
					return usagef("--cancel drops all of the rule's requests, and takes no --%s; run: ecad backfill %s --cancel", other, rule)
				}
			}
			if command.Flags().Changed("where") && strings.TrimSpace(selection.Where) == "" {
				return usagef("--where needs a condition, such as 'row.id > 1000'; for all rows, leave it out")
			}
			if dryRun {
				return a.dryRunBackfill(ctx, rule, selection)
			}
			return a.withClient(ctx, writes, func(client *control.Client) error {
				path := route(commands.RuleTarget, rule, "backfill")
				if cancel {
					result, err := control.Call[struct{}](ctx, client, http.MethodDelete, path)
					if err != nil {
						return err
					}
					return tell(a, result, "the backfill of %s is cancelled", rule)
				}
				requested, err := control.Post[monitor.BackfillStatus](ctx, client, path, selection)
				switch {
				case err != nil:
					return err
				case requested.Requests == nil && (selection.Where != "" || selection.Tables != nil):
					return fmt.Errorf("the daemon is an older ecad, which knows only whole backfills and has begun one; stop that with: ecad backfill --cancel %s", rule)
				case requested.Requests != nil && requested.Tables == 0:
					return tell(a, backfillResult{Rule: rule, Finished: true}, "no table matches the rule %s, so there is nothing to backfill", rule)
				case !client.BesideDaemon():
					return tell(a, backfillResult{Rule: requested.Rule}, "the backfill of %s is requested; the next ecad run does it", rule)
				case noWait || !followBackfill(ctx, client, rule):
					return tell(a, backfillResult{Rule: rule}, "the backfill of %s is requested, and goes on in the daemon; see: ecad status", rule)
				}
				return tell(a, backfillResult{Rule: rule, Finished: true}, "the backfill of %s is finished; its actions are queued or delivered", rule)
			})
		},
	}
	flags := command.Flags()
	flags.StringArrayVar(&selection.Tables, "table", nil, "only this `TABLE` of the rule's, which may have wildcards; can be repeated")
	flags.StringVar(&selection.Where, "where", "", "only the rows for which this `EXPRESSION` is true, such as 'row.id > 1000'")
	flags.BoolVar(&dryRun, "dry-run", false, "print the actions, and change nothing")
	flags.BoolVar(&cancel, "cancel", false, "drop the rule's requests; the actions that they have queued stay")
	flags.BoolVar(&noWait, "no-wait", false, "return once the request is stored")
	return command
}

// dryRunBackfill works in this process, so that a daemon has none of the load.
func (a *app) dryRunBackfill(ctx context.Context, rule string, selection snapshot.Selection) error {
	unbound, err := a.load(ctx)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(os.Stdout)
	options := dryrun.Options{Config: unbound.Config, Rule: rule, Selection: selection, Log: a.log, Memory: unbound.Config.Budget()}
	options.Print = func(line *dryrun.Line) error { return line.WriteText(out) }
	if a.json {
		options.Print = func(line *dryrun.Line) error { return line.WriteJSON(out) }
	}
	options.Print = endingAtClosedPipe(options.Print)
	if options.Redactions, err = a.recallRedactions(ctx, unbound.Config); err != nil {
		a.log.Warn(err.Error())
	}
	totals, err := dryrun.Run(ctx, options)
	if errors.Is(err, refusal.ErrInvalid) || errors.Is(err, refusal.ErrNotFound) {
		return usageError{err}
	}
	if err := errors.Join(err, quietIfClosedPipe(out.Flush())); err != nil {
		return err
	}
	summary := fmt.Sprintf("%s of %s would give %s and %s; nothing was changed",
		plural(totals.Rows, "row"), plural(totals.Tables, "table"), plural(totals.Actions, "action"), plural(totals.DeadLetters, "dead letter"))
	if totals.TimersPending {
		summary += ". They would also set timers, whose actions are not shown"
	}
	if a.json {
		a.log.Info(summary)
	} else {
		fmt.Fprintln(os.Stderr, summary)
	}
	return nil
}

type backfillResult struct {
	Rule     string `json:"rule"`
	Finished bool   `json:"finished"`
}

// followBackfill reports whether it saw the end. The request is stored, so losing sight of it is no failure.
func followBackfill(ctx context.Context, client *control.Client, rule string) bool {
	terminal, printedAt := term.IsTerminal(int(os.Stderr.Fd())), time.Now()
	if terminal {
		defer fmt.Fprint(os.Stderr, "\r\033[K")
	}
	for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
		status, err := control.Call[monitor.Status](ctx, client, http.MethodGet, "/v1/status")
		at := slices.IndexFunc(status.Backfills, func(b monitor.BackfillStatus) bool { return b.Rule == rule })
		if err != nil || at < 0 {
			return err == nil
		}
		if slices.ContainsFunc(status.Rules, func(r monitor.RuleStatus) bool { return r.Name == rule && r.Paused }) {
			fmt.Fprintf(os.Stderr, "the rule is paused; its backfill waits for: ecad resume rule %s\n", rule)
			return false
		}
		backfill := status.Backfills[at]
		line := oneLine(progressBar(backfill) + " " + describeBackfill(backfill) + " " + backfill.LastError + " " + status.Source.Cause)
		if terminal {
			fmt.Fprintf(os.Stderr, "\r\033[K%.160s", line)
		} else if time.Since(printedAt) >= 2*time.Second {
			printedAt = time.Now()
			fmt.Fprintln(os.Stderr, line)
		}
	}
	return false
}

func describeBackfill(backfill monitor.BackfillStatus) string {
	rows := plural(backfill.Rows, "row") + " so far"
	switch {
	case backfill.Tables > 1:
		return fmt.Sprintf("%s, at %s %s", rows, backfill.Table, placeAmongTables(backfill.TablesDone, backfill.Tables))
	case backfill.Estimated > backfill.Rows:
		rows = humanize.Comma(backfill.Rows) + " of about " + plural(backfill.Estimated, "row")
	}
	return rows + ", at " + backfill.Table
}

func describeBackfillRequest(request monitor.BackfillRequest) string {
	covered := "all its tables"
	if request.Automatic {
		covered = "the tables that are new to it"
	} else if request.Tables != nil {
		covered = strings.Join(request.Tables, ", ")
	}
	if request.Where != "" {
		covered += " where " + request.Where
	}
	return fmt.Sprintf("%s (%s to go)", covered, plural(request.TablesLeft, "table"))
}

func progressBar(backfill monitor.BackfillStatus) string {
	const width = 30
	percent := min(99, 100*backfill.Rows/max(backfill.Estimated, 1))
	if backfill.Tables > 1 { // nothing is known of the size of those to come
		percent = int64(100 * backfill.TablesDone / backfill.Tables)
	}
	filled := int(percent * width / 100)
	return fmt.Sprintf("[%s%s] %2d%%", strings.Repeat("#", filled), strings.Repeat("-", width-filled), percent)
}
