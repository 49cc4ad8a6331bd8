package main

import (
	"fmt"
	"net/http"
	"os"

	"github.com/spf13/cobra"

	"ecad/internal/api/control"
	"ecad/internal/commands"
	"ecad/internal/rollout"
)

func (a *app) resetCommand() *cobra.Command {
	return &cobra.Command{
		Use: "reset RULE | reset sink NAME | reset feed EVENT", Short: "Discard a rule's pending state or a sink's queue, or accept a feed's gap",
		Long: `ecad refuses a config that would lose open matches, timers, windows or queued actions. This discards them on
purpose. For a rule, a running daemon takes the edited config in the same step.

A feed whose topic was truncated or recreated is held. This lets it go on with the records that are left.`,
		Example: `  ecad reset unpaid
  ecad reset sink pager
  ecad reset feed reading`,
		DisableFlagsInUseLine: true,
		ValidArgsFunction: func(command *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 1 && args[0] == string(commands.SinkTarget) {
				return a.completeNames(commands.SinkTarget)(command, nil, typed)
			}
			return a.completeNames(commands.RuleTarget)(command, args, typed)
		},
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) == 1 {
				args = []string{string(commands.RuleTarget), args[0]}
			}
			if len(args) == 2 && args[0] == string(feedTarget) {
				return a.resetFeeds(command.Context(), args[1])
			}
			if len(args) != 2 || args[0] != string(commands.RuleTarget) && args[0] != string(commands.SinkTarget) {
				return usagef("ecad reset takes a rule's name, or the word sink and a sink's name, or the word feed and an event's name")
			}
			target, name := commands.Target(args[0]), args[1]
			return a.withClient(command.Context(), reads, func(client *control.Client) error {
				result, err := control.Call[rollout.ResetResult](command.Context(), client, http.MethodPost, route(target, name, "reset"))
				for _, warning := range result.Warnings {
					fmt.Fprintln(os.Stderr, "warning:", warning)
				}
				switch {
				case err != nil:
					return err
				case target == commands.SinkTarget:
					return tell(a, result, "discarded %s of the sink %s", plural(result.Discarded, "queued action"), name)
				case result.Reloaded && client.InCluster:
					return tell(a, result, "discarded the state of the rule %s, and reloaded the config, from the active member's own file", name)
				case result.Reloaded:
					return tell(a, result, "discarded the state of the rule %s, and reloaded the config", name)
				default:
					return tell(a, result, "discarded the state of the rule %s", name)
				}
			})
		},
	}
}
