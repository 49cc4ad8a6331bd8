package main

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"ecad/internal/api/control"
	"ecad/internal/commands"
	"ecad/internal/monitor"
)

func (a *app) statusCommand() *cobra.Command {
	var rule, key string
	command := &cobra.Command{
		Use:   "status",
		Short: "Show the connection, the lag, and each rule and sink",
		Example: `  ecad status
  ecad status --rule unpaid --key 42
  ecad status --json | jq .source.lag_seconds`,
		Args: takesNothing,
		RunE: func(command *cobra.Command, _ []string) error {
			flags := command.Flags()
			if rule == "" && (flags.Changed("rule") || flags.Changed("key")) {
				return usagef("name the rule to ask about: ecad status --rule NAME [--key KEY]")
			}
			return a.withClient(command.Context(), reads, func(client *control.Client) error {
				status, err := control.Call[monitor.Status](command.Context(), client, http.MethodGet, "/v1/status")
				if err != nil {
					return err
				} else if rule != "" {
					return a.showRule(command.Context(), client, status, rule, key)
				} else if a.json {
					return printJSON(status)
				}
				printStatus(status)
				return nil
			})
		},
	}
	command.Flags().StringVar(&rule, "rule", "", "show what the rule `NAME` is waiting for")
	command.Flags().StringVar(&key, "key", "", "with --rule, only on this `KEY`, spelt as in an action's partitionkey")
	_ = command.RegisterFlagCompletionFunc("rule", a.completeNames(commands.RuleTarget))
	return command
}

func secondsSpan(seconds float64) string { return span(time.Duration(seconds * float64(time.Second))) }

func printStatus(status monitor.Status) {
	printSource(status)
	if status.Cluster != nil {
		printMembers(status.Cluster)
	}
	if status.Shards != nil {
		printShards(status.Shards)
	}
	fmt.Println()
	if status.FromStandby() {
		fmt.Println("Rules and sinks are shown once an active member answers.")
		return
	}
	printRules(status.Rules)
	printSinks(status.Sinks)
}

func printSource(status monitor.Status) {
	source := status.Source
	state := string(source.State)
	if source.State != monitor.Stopped && !source.Since.IsZero() {
		state += " for " + span(max(time.Since(source.Since), 0))
	}
	if source.Cause != "" {
		state += ": " + source.Cause
	}
	t := newTable("source", source.URL+" as "+source.Name)
	defer t.Flush()
	t.row("state", state)
	if status.FromStandby() {
		return
	}
	if source.Position != "" {
		t.row("position", source.Position)
		t.row("lag", fmt.Sprintf("%s, %s; the server retains %s of log", size(source.LagBytes), secondsSpan(source.LagSeconds), size(source.RetainedBytes)))
	}
	printWarnings(t, source.Warnings)
	outbox := size(status.OutboxBytes) + " of " + size(status.MaxOutbox)
	if room := status.DiskRoomBytes; room != nil && *room < status.MaxOutbox-status.OutboxBytes {
		outbox += "; the disk has room for " + size(*room) + " more"
	}
	t.row("outbox", outbox)
	if status.MemoryBytes > 0 {
		t.row("memory", size(status.MemoryBytes)+" of "+size(status.MaxMemory))
	}
	if status.DeadLetters > 0 {
		t.row("dead letters", humanize.Comma(status.DeadLetters)+"; see: ecad dlq list")
	}
	if status.WaitingCommands > 0 {
		t.row("waiting", plural(status.WaitingCommands, "request")+", until the log is read up to them")
	}
	if status.Reload.State != monitor.ReloadIdle && status.Reload.State != "" { // a daemon of an earlier release has no state
		t.row("reload", describeReload(status))
	}
	if status.Reload.Error != "" {
		t.row("reload", "failed, so the previous rules are in force: "+status.Reload.Error)
	}
	if w := status.Wildcards; w != nil {
		t.row("wildcards", fmt.Sprintf("%s watched, %d new, %d left out", plural(w.Watched, "table"), w.New, w.LeftOut))
	}
	printSome(t, "withheld", status.Withheld, func(w monitor.WithheldColumn) string { return fmt.Sprintf("%s of %s: %s", w.Column, w.Table, w.Cause) })
	printFeeds(t, status.Feeds)
	printCopies(t, status.Copies)
	for _, backfill := range status.Backfills {
		t.row("backfill", backfill.Rule+": "+describeBackfill(backfill)+" "+backfill.LastError)
		lead := "covers "
		printSome(t, "", backfill.Requests, func(request monitor.BackfillRequest) string {
			text := lead + describeBackfillRequest(request)
			lead = "then "
			return text
		})
	}
}

// maxListed is how many rows of one kind the text has. With a thousand tables there could be as many.
const maxListed = 10

// maxAlike is how many tables with the same warning are each named.
const maxAlike = 3

func printSome[T any](t table, label string, items []T, describe func(T) string) {
	for _, item := range items[:min(len(items), maxListed)] {
		t.row(label, describe(item))
	}
	if len(items) > maxListed {
		t.row(label, fmt.Sprintf("… and %s more; see: ecad status --json", humanize.Comma(int64(len(items)-maxListed))))
	}
}

// printWarnings counts those that many tables share, so that they do not crowd out the others.
func printWarnings(t table, warnings []monitor.Warning) {
	var groups [][]monitor.Warning
	for _, warning := range warnings {
		if last := len(groups) - 1; warning.LikePrevious && last >= 0 {
			groups[last] = append(groups[last], warning)
		} else {
			groups = append(groups, []monitor.Warning{warning})
		}
	}
	var rows []string
	for _, group := range groups {
		shown := group
		if len(group) > maxAlike {
			shown = group[:1]
		}
		for _, warning := range shown {
			rows = append(rows, warning.Cause+"; fix: "+warning.Remedy)
		}
		if more := len(group) - len(shown); more > 0 {
			rows = append(rows, fmt.Sprintf("… and %s more like this; see: ecad status --json", humanize.Comma(int64(more))))
		}
	}
	printSome(t, "warning", rows, func(row string) string { return row })
}

// printCopies sums up many by their state, and then names only those that are being taken or are stale.
func printCopies(t table, copies []monitor.CopyStatus) {
	if len(copies) > maxListed {
		byState, rows := map[monitor.CopyState]int64{}, int64(0)
		for _, copied := range copies {
			byState[copied.State]++
			rows += copied.Rows
		}
		var counts []string
		for _, state := range slices.Sorted(maps.Keys(byState)) {
			counts = append(counts, humanize.Comma(byState[state])+" "+string(state))
		}
		t.row("copies", fmt.Sprintf("%s, with %s in all", strings.Join(counts, ", "), plural(rows, "row")))
		copies = slices.DeleteFunc(slices.Clone(copies), func(c monitor.CopyStatus) bool { return c.State != monitor.CopyTaking && c.State != monitor.CopyStale })
	}
	printSome(t, "copy", copies, func(c monitor.CopyStatus) string { return fmt.Sprintf("%s: %s, %s", c.Table, c.State, copiedRows(c)) })
}

func copiedRows(copied monitor.CopyStatus) string {
	text := plural(copied.Rows, "row")
	if copied.Estimated > 0 {
		text += " of about " + humanize.Comma(copied.Estimated)
	}
	if copied.Tables > 1 {
		text += " " + placeAmongTables(copied.TablesDone, copied.Tables)
	}
	return text
}

func placeAmongTables(done, total int) string {
	return fmt.Sprintf("(table %s of %s)", humanize.Comma(int64(done+1)), humanize.Comma(int64(total)))
}

func lastError(cause string, at time.Time) string {
	if cause == "" {
		return "-"
	}
	return span(max(time.Since(at), 0)) + " ago: " + cause
}

func printRules(rules []monitor.RuleStatus) {
	t := newTable("RULE", "STATE", "FIRED", "FAILED", "DEAD", "HOLDING", "LAST ERROR")
	defer t.Flush()
	for _, rule := range rules {
		state, holding := "on", []string{}
		if !rule.Enabled {
			state = "disabled"
		} else if rule.Paused {
			state = "paused"
		}
		for _, name := range slices.Sorted(maps.Keys(rule.Holding)) {
			if count := rule.Holding[name]; count > 0 {
				holding = append(holding, strings.ReplaceAll(name, "_", " ")+": "+humanize.Comma(count))
			}
		}
		if len(holding) == 0 {
			holding = []string{"-"}
		}
		t.row(rule.Name, state, humanize.Comma(int64(rule.Fired)), humanize.Comma(int64(rule.Failed)), humanize.Comma(rule.DeadLetters),
			strings.Join(holding, ", "), lastError(rule.LastError, rule.LastErrorAt))
	}
}

func printSinks(sinks []monitor.SinkStatus) {
	fmt.Println()
	t := newTable("SINK", "KIND", "STATE", "QUEUED", "OLDEST", "SETTLED", "DEAD", "LAST ERROR")
	defer t.Flush()
	for _, sink := range sinks {
		state, oldest := string(sink.State), "-"
		if sink.Paused {
			state = "paused"
		}
		if sink.Queued > 0 {
			oldest = secondsSpan(sink.OldestSeconds)
		}
		t.row(sink.Name, sink.Kind, state, humanize.Comma(sink.Queued), oldest, humanize.Comma(sink.Settled), humanize.Comma(sink.DeadLetters),
			lastError(sink.LastError, sink.LastErrorAt))
	}
}
