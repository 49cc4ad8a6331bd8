package main

import (
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"ecad/internal/api/control"
	"ecad/internal/commands"
)

// route is the API's path for a verb on a rule or a sink.
func route(target commands.Target, name, verb string) string {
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
		a.pauseTargetCommand(verb, commands.RuleTarget, "too-hot", command.Long),
		a.pauseTargetCommand(verb, commands.SinkTarget, "pager", command.Long),
	)
	return command
}

func (a *app) pauseTargetCommand(verb string, target commands.Target, example, long string) *cobra.Command {
	var now bool
	command := &cobra.Command{
		Use: string(target) + " NAME", Short: "The " + string(target) + " of that name", Long: long,
		Example: "  ecad " + verb + " " + string(target) + " " + example,
		Args:    takes(1, "the "+string(target)+"'s name"), ValidArgsFunction: a.completeNames(target),
		RunE: func(command *cobra.Command, args []string) error {
			return a.withClient(command.Context(), writes, func(client *control.Client) error {
				path := route(target, args[0], verb)
				if now {
					path += "?now=true"
				}
				result, err := control.Call[commands.PauseResult](command.Context(), client, http.MethodPost, path)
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
	if verb == "pause" && target == commands.RuleTarget {
		command.Flags().BoolVar(&now, "now", false, "stop it even inside a transaction; what it has yet to evaluate up to the pause becomes dead letters")
	}
	return command
}
