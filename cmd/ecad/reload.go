package main

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"ecad/internal/api/control"
	"ecad/internal/backoff"
	"ecad/internal/monitor"
	"ecad/internal/rollout"
)

func (a *app) reloadCommand() *cobra.Command {
	var resetChanged bool
	command := &cobra.Command{
		Use:   "reload",
		Short: "Make the daemon read its config again, and report the outcome",
		Long: `Does what SIGHUP does, but tells you whether it worked. The rules are swapped between two transactions. With a bad
config the old ones stay. For a rule on a new table, run ecad setup first. A reload that takes over a second
prints its progress to standard error.`,
		Example: `  ecad setup && ecad reload`,
		Args:    takesNothing,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.withClient(command.Context(), reads, func(client *control.Client) error {
				stopProgress := showProgress(command.Context(), client)
				result, err := control.Call[rollout.ReloadResult](command.Context(), client, http.MethodPost, fmt.Sprintf("/v1/reload?reset_changed=%t", resetChanged))
				stopProgress()
				if err != nil {
					return err
				}
				for _, warning := range result.Warnings {
					fmt.Fprintln(os.Stderr, "warning:", warning)
				}
				for _, loss := range result.Discarded {
					fmt.Fprintln(os.Stderr, "discarded", loss)
				}
				if !client.BesideDaemon() && resetChanged {
					return tell(a, result, "the daemon is not running; the config is valid, and the next ecad run --reset-changed takes it")
				}
				if !client.BesideDaemon() {
					return tell(a, result, "the daemon is not running; the config is valid, and the next ecad run takes it")
				}
				return tell(a, result, "reloaded: %s, %s", plural(result.Rules, "rule"), plural(result.Sinks, "sink"))
			})
		},
	}
	command.Flags().BoolVar(&resetChanged, "reset-changed", false, resetChangedUsage)
	return command
}

// showProgress prints a line whenever a look at the daemon, once a second, finds the reload further on.
func showProgress(ctx context.Context, client *control.Client) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for last := ""; backoff.Sleep(ctx, time.Second); {
			status, err := control.Call[monitor.Status](ctx, client, http.MethodGet, "/v1/status")
			if progress := describeReload(status); err == nil && progress != last {
				fmt.Fprintln(os.Stderr, "reloading:", progress)
				last = progress
			}
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

func describeReload(status monitor.Status) string {
	if status.Source.BusySeconds > 0 {
		return "waiting for the running rules to end a long step; if one is stuck, run: ecad pause rule NAME --now"
	}
	switch status.Reload.State {
	case monitor.ReloadChecking:
		return "checking the config"
	case monitor.ReloadPreparing:
		return "preparing the database"
	case monitor.ReloadCopying:
		for _, copied := range status.Copies {
			if copied.State == monitor.CopyTaking && (copied.Rows > 0 || copied.TablesDone > 0) {
				return fmt.Sprintf("copying %s, %s", copied.Table, copiedRows(copied))
			}
		}
		return "opening a snapshot, which waits for the database's open transactions"
	case monitor.ReloadCatchingUp:
		return "reading the log up to the new copies, with " + size(status.Source.LagBytes) + " unread"
	case monitor.ReloadSwitching:
		return "switching to the new rules"
	}
	return "waiting for an earlier change of rules, or for requests to the previous sinks, to end"
}
