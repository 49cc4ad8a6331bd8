package main

import (
	"fmt"
	"net/http"
	"os"

	"github.com/spf13/cobra"

	"ecad/internal/api/control"
	"ecad/internal/daemon"
)

func (a *app) reloadCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "reload",
		Short: "Make the daemon read its config again, and report the outcome",
		Long: `Does what SIGHUP does, but tells you whether it worked. The rules are swapped between two transactions. With a bad
config the old ones stay. For a rule on a new table, run ecad setup first.`,
		Example: `  ecad setup && ecad reload`,
		Args:    takesNothing,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.withClient(command.Context(), reads, func(client *control.Client) error {
				result, err := control.Call[daemon.ReloadResult](command.Context(), client, http.MethodPost, "/v1/reload")
				if err != nil {
					return err
				}
				for _, warning := range result.Warnings {
					fmt.Fprintln(os.Stderr, "warning:", warning)
				}
				if !client.BesideDaemon() {
					return tell(a, result, "the daemon is not running; the config is valid, and the next ecad run takes it")
				}
				return tell(a, result, "reloaded: %s, %s", plural(result.Rules, "rule"), plural(result.Sinks, "sink"))
			})
		},
	}
}
