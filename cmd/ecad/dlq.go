package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"ecad/internal/api"
	"ecad/internal/api/control"
	"ecad/internal/deadletter"
	"ecad/internal/delivery"
)

func (a *app) dlqCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "dlq", Short: "List, show, retry and drop dead letters", RunE: needsSubcommand,
		Long: "A dead letter is a firing whose rule failed, or an action that its sink refused. It stays until it is retried or dropped.",
		Example: `  ecad dlq list
  ecad dlq retry --rule ratio`,
	}
	command.AddCommand(a.dlqListCommand(), a.dlqShowCommand(),
		a.dlqSettleCommand("retry", "Deliver refused actions again, and evaluate failed firings with the rules as they are now"),
		a.dlqSettleCommand("drop", "Discard dead letters"))
	return command
}

func filterFlags(command *cobra.Command, choice *api.LetterChoice) {
	command.Flags().StringVar(&choice.Rule, "rule", "", "only those of the rule of this `NAME`")
	command.Flags().StringVar(&choice.Sink, "sink", "", "only those that the sink of this `NAME` refused")
}

func (a *app) dlqListCommand() *cobra.Command {
	var choice api.LetterChoice
	command := &cobra.Command{
		Use: "list", Short: "List the dead letters, oldest first; with --json, one a line",
		Example: `  ecad dlq list --sink pager
  ecad dlq list --json | jq .cause`,
		Args: takesNothing,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.withClient(command.Context(), reads, func(client *control.Client) error {
				return a.listLetters(command.Context(), client, choice)
			})
		},
	}
	filterFlags(command, &choice)
	return command
}

func (a *app) listLetters(ctx context.Context, client *control.Client, choice api.LetterChoice) error {
	query := url.Values{"rule": {choice.Rule}, "sink": {choice.Sink}, "limit": {"1000"}, "after": {"0"}}
	var t table
	for query.Get("after") != "" {
		page, err := control.Call[api.LetterPage](ctx, client, http.MethodGet, "/v1/dead-letters?"+query.Encode())
		if err != nil {
			return err
		}
		for _, letter := range page.Letters {
			if a.json {
				if err := printJSON(letter); err != nil {
					return err
				}
				continue
			}
			if t.Writer == nil {
				t = newTable("ID", "TIME", "RULE", "SINK", "CAUSE", "KEY")
			}
			t.row(strconv.FormatUint(letter.ID, 10), letter.Time.Format(time.RFC3339), letter.Rule, orDash(letter.Sink), letter.Cause, orDash(letter.Key))
		}
		query.Set("after", page.Next)
		if t.Writer != nil {
			t.Flush()
		}
	}
	if t.Writer == nil && !a.json {
		fmt.Fprintln(os.Stderr, "there are no dead letters")
	}
	return nil
}

func orDash(text string) string {
	if text == "" {
		return "-"
	}
	return text
}

func (a *app) dlqShowCommand() *cobra.Command {
	return &cobra.Command{
		Use: "show ID", Short: "Show a dead letter with its change or action", Example: "  ecad dlq show 1772357400000000042",
		Args: takes(1, "a dead letter's id"),
		RunE: func(command *cobra.Command, args []string) error {
			return a.withClient(command.Context(), reads, func(client *control.Client) error {
				letter, err := control.Call[deadletter.Letter](command.Context(), client, http.MethodGet, "/v1/dead-letters/"+url.PathEscape(args[0]))
				if err != nil {
					return err
				} else if a.json {
					return printJSON(letter)
				}
				return printLetter(letter)
			})
		},
	}
}

func printLetter(letter deadletter.Letter) error {
	t := newTable("id", strconv.FormatUint(letter.ID, 10))
	t.row("time", letter.Time.Format(time.RFC3339Nano))
	t.row("position", orDash(letter.Position))
	t.row("rule", letter.Rule)
	t.row("sink", orDash(letter.Sink))
	if request := letter.Line(); request != "" {
		t.row("request", request)
	}
	t.row("key", orDash(letter.Key))
	t.row("cause", letter.Cause)
	t.Flush()
	var indented bytes.Buffer
	if body := append(letter.Change, letter.Action...); len(body) > 0 {
		if err := json.Indent(&indented, body, "", "  "); err != nil {
			return err
		}
		fmt.Printf("\n%s\n", indented.Bytes())
	}
	return nil
}

func (a *app) dlqSettleCommand(verb, short string) *cobra.Command {
	var choice api.LetterChoice
	command := &cobra.Command{
		Use: verb + " [ID...]", Short: short,
		Example: "  ecad dlq " + verb + " 1772357400000000042\n  ecad dlq " + verb + " --sink pager\n  ecad dlq " + verb + " --all",
		RunE: func(command *cobra.Command, ids []string) error {
			choice.IDs = ids
			if len(ids) == 0 && choice.Rule == "" && choice.Sink == "" && !choice.All {
				return usagef("say which dead letters: by id, with --rule or --sink, or --all")
			}
			return a.withClient(command.Context(), reads, func(client *control.Client) error {
				path := "/v1/dead-letters/" + verb
				if verb == "retry" && client.BesideDaemon() {
					path += "?wait=true"
				}
				result, err := control.Post[delivery.LettersResult](command.Context(), client, path, choice)
				if err != nil {
					return err
				}
				return a.printSettled(verb, result, client.BesideDaemon())
			})
		},
	}
	filterFlags(command, &choice)
	command.Flags().BoolVar(&choice.All, "all", false, "every dead letter")
	return command
}

func (a *app) printSettled(verb string, result delivery.LettersResult, running bool) error {
	said := "dropped " + plural(result.Done, "dead letter")
	if verb == "retry" {
		said = "retried " + plural(result.Done, "dead letter")
		if result.FailedAgain > 0 {
			said += fmt.Sprintf("; %d failed again, and have new ids", result.FailedAgain)
		} else if !running && result.Done > 0 {
			said += "; the next ecad run delivers the actions"
		}
		if result.RefusedAgain > 0 {
			said += fmt.Sprintf("; %d refused again, with new ids: %s", result.RefusedAgain, oneLine(result.Refusal))
		}
		if result.Superseded > 0 {
			said += fmt.Sprintf("; %d superseded by newer writes, whose values stay", result.Superseded)
		}
		if len(result.QueuedAt) > 0 {
			said += "; still queued for " + strings.Join(result.QueuedAt, ", ")
		}
	}
	if err := tell(a, result, "%s", said); err != nil || result.Left == 0 {
		return err
	}
	return fmt.Errorf("%s could not be retried; of the first: %s", plural(result.Left, "dead letter"), result.Reason)
}
