package main

import (
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"ecad/internal/api/control"
	"ecad/internal/daemon"
)

// route is the API's path for a verb on a rule or a sink.
func route(target daemon.Target, name, verb string) string {
	return "/v1/" + string(target) + "s/" + url.PathEscape(name) + "/" + verb
}

func (a *app) pauseCommand(pause bool) *cobra.Command {
	verb, short := "resume", "Resume a rule or a sink"
	if pause {
		verb, short = "pause", "Pause a rule or a sink"
	}
	command := &cobra.Command{
		Use: verb, Short: short, RunE: needsSubcommand,
		Long: short + `. It takes effect at the database's current position, and lasts across restarts.
A paused rule misses what happens meanwhile; a paused sink queues it.`,
		Example: "  ecad " + verb + " rule too-hot\n  ecad " + verb + " sink pager",
	}
	command.AddCommand(
		a.pauseTargetCommand(verb, daemon.RuleTarget, "too-hot", command.Long),
		a.pauseTargetCommand(verb, daemon.SinkTarget, "pager", command.Long),
	)
	return command
}

func (a *app) pauseTargetCommand(verb string, target daemon.Target, example, long string) *cobra.Command {
	return &cobra.Command{
		Use: string(target) + " NAME", Short: "The " + string(target) + " of that name", Long: long,
		Example: "  ecad " + verb + " " + string(target) + " " + example,
		Args:    takes(1, "the "+string(target)+"'s name"), ValidArgsFunction: a.completeNames(target),
		RunE: func(command *cobra.Command, args []string) error {
			return a.withClient(command.Context(), writes, func(client *control.Client) error {
				result, err := control.Call[daemon.PauseResult](command.Context(), client, http.MethodPost, route(target, args[0], verb))
				if err != nil {
					return err
				}
				when := ""
				if !result.Applied {
					when = " from here in the log; ecad has yet to read up to it"
				}
				return tell(a, result, "the %s %s is %sd%s", target, args[0], verb, when)
			})
		},
	}
}
