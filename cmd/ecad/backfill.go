package main

import (
	"context"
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
	"ecad/internal/commands"
	"ecad/internal/monitor"
)

func (a *app) backfillCommand() *cobra.Command {
	var cancel, noWait bool
	command := &cobra.Command{
		Use: "backfill RULE", Short: "Show one rule its table's existing rows, as inserts",
		Long: `The rows enter that rule alone, in key order, interleaved correctly with live changes. The daemon does the work,
and goes on where it was after a restart. This command shows its progress, and can be left at any time. With no
daemon running it stores the request for the next ecad run.`,
		Example: `  ecad backfill search-index
  ecad backfill search-index --cancel`,
		Args: takes(1, "a rule's name"), ValidArgsFunction: a.completeNames(commands.RuleTarget),
		RunE: func(command *cobra.Command, args []string) error {
			ctx, rule := command.Context(), args[0]
			return a.withClient(ctx, writes, func(client *control.Client) error {
				path := route(commands.RuleTarget, rule, "backfill")
				if cancel {
					result, err := control.Call[struct{}](ctx, client, http.MethodDelete, path)
					if err != nil {
						return err
					}
					return tell(a, result, "the backfill of %s is cancelled", rule)
				}
				requested, err := control.Call[monitor.BackfillStatus](ctx, client, http.MethodPost, path)
				switch {
				case err != nil:
					return err
				case !client.BesideDaemon():
					return tell(a, backfillResult{Rule: requested.Rule}, "the backfill of %s is requested; the next ecad run does it", rule)
				case noWait || !followBackfill(ctx, client, rule):
					return tell(a, backfillResult{Rule: rule}, "the backfill of %s is requested, and goes on in the daemon; see: ecad status", rule)
				}
				return tell(a, backfillResult{Rule: rule, Finished: true}, "the backfill of %s is finished; its actions are queued or delivered", rule)
			})
		},
	}
	command.Flags().BoolVar(&cancel, "cancel", false, "drop the request; the actions that it has queued stay")
	command.Flags().BoolVar(&noWait, "no-wait", false, "return once the request is stored")
	return command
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
		line := strings.TrimSpace(progressBar(backfill) + " " + describeBackfill(backfill) + " " + oneLine(backfill.LastError+" "+status.Source.Cause))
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
	if backfill.Estimated <= backfill.Rows {
		return plural(backfill.Rows, "row") + " so far"
	}
	return humanize.Comma(backfill.Rows) + " of about " + plural(backfill.Estimated, "row")
}

func progressBar(backfill monitor.BackfillStatus) string {
	const width = 30
	percent := min(99, 100*backfill.Rows/max(backfill.Estimated, 1))
	filled := int(percent * width / 100)
	return fmt.Sprintf("[%s%s] %2d%%", strings.Repeat("#", filled), strings.Repeat("-", width-filled), percent)
}
