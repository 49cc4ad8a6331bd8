package main

import (
	"time"

	"github.com/spf13/cobra"

	"ecad/change"
	"ecad/internal/api"
	"ecad/internal/api/control"
	"ecad/internal/commands"
	"ecad/internal/config"
	"ecad/internal/delivery"
)

func (a *app) replayCommand() *cobra.Command {
	var since, rule string
	command := &cobra.Command{
		Use: "replay SINK --since TIME", Short: "Deliver again what a sink with retain has kept",
		Long: "Queues the kept actions whose time is TIME or later, with the same ids and bytes, in their first order.",
		Example: `  ecad replay actions --since 2h
  ecad replay actions --since 2026-03-01T09:30:00Z --rule order-paid`,
		Args: takes(1, "a sink's name"), ValidArgsFunction: a.completeNames(commands.SinkTarget),
		RunE: func(command *cobra.Command, args []string) (err error) {
			request := api.ReplayRequest{Rule: rule}
			if request.Since, err = parseSince(since); err != nil {
				return err
			}
			return a.withClient(command.Context(), reads, func(client *control.Client) error {
				result, err := control.Post[delivery.ReplayResult](command.Context(), client, route(commands.SinkTarget, args[0], "replay"), request)
				if err != nil {
					return err
				}
				return tell(a, result, "queued %s again for %s", plural(result.Actions, "action"), result.Sink)
			})
		},
	}
	command.Flags().StringVar(&since, "since", "", "a `TIME` (UTC unless it has a zone), or how long ago")
	command.Flags().StringVar(&rule, "rule", "", "only the actions of the rule of this `NAME`")
	_ = command.MarkFlagRequired("since")
	return command
}

func parseSince(text string) (time.Time, error) {
	if at, ok := change.ParseTime(text); ok {
		return at.Time(), nil
	} else if ago, err := config.ParseDuration(text); err == nil && ago > 0 {
		return time.Now().Add(-ago), nil
	}
	return time.Time{}, usagef("--since takes a time such as 2026-03-01T09:30:00Z, a date, or how long ago, such as 2h")
}
