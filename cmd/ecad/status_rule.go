package main

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"time"

	"ecad/internal/api"
	"ecad/internal/api/control"
	"ecad/internal/monitor"
	"ecad/rules"
)

// ruleReport is the JSON of status --rule.
type ruleReport struct {
	Rule    monitor.RuleStatus `json:"rule"`
	Clock   time.Time          `json:"clock,omitzero"`
	Waiting []rules.Waiting    `json:"waiting"`
}

func (a *app) showRule(ctx context.Context, client *control.Client, status monitor.Status, name, key string) error {
	path := "/v1/rules/" + url.PathEscape(name) + "/waiting?key=" + url.QueryEscape(key)
	reply, err := control.Call[api.WaitingReply](ctx, client, http.MethodGet, path)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(status.Rules, func(rule monitor.RuleStatus) bool { return rule.Name == name })
	if at < 0 {
		return fmt.Errorf("the rule %s is not running yet; see ecad status", name)
	} else if a.json {
		return printJSON(ruleReport{status.Rules[at], status.Source.Clock, reply.Waiting})
	}
	printRules(status.Rules[at : at+1])
	fmt.Println()
	switch {
	case len(reply.Waiting) > 0:
		printWaiting(reply.Waiting, status.Source.Clock)
	case key != "":
		fmt.Printf("%s is waiting for nothing on the key %s.\n", name, oneLine(key))
	default:
		fmt.Printf("%s is waiting for nothing.\n", name)
	}
	if source := status.Source; !source.Clock.IsZero() && (source.State != monitor.Streaming || source.LagSeconds > 0) {
		fmt.Printf("\nThis is as of %s, which is as far as ecad has read the log.\n", instant(source.Clock))
	}
	return nil
}

const (
	maxWaiting = 100 // in one reply
	dataRunes  = 100
)

func printWaiting(waiting []rules.Waiting, clock time.Time) {
	t := newTable("KEY", "STATE", "WAITING FOR", "SINCE", "UNTIL", "DATA")
	for _, w := range waiting {
		data := []rune(string(w.Data))
		if len(data) > dataRunes {
			data = append(data[:dataRunes], '…')
		}
		until := instant(w.Until)
		if !clock.IsZero() && w.Until.After(clock) {
			until += " (in " + timeLeft(w.Until.Sub(clock)) + ")"
		}
		t.row(orDash(w.Key), w.State, w.For, instant(w.Since), until, orDash(string(data)))
	}
	t.Flush()
	if len(waiting) >= maxWaiting {
		fmt.Printf("Only the first %d are shown.\n", len(waiting))
	}
}

func timeLeft(d time.Duration) string {
	const day = 24 * time.Hour
	if d >= 2*day {
		return plural(int64(d/day), "day")
	}
	return span(d)
}

func instant(at time.Time) string {
	if at.IsZero() {
		return "-"
	}
	return at.UTC().Format(time.RFC3339)
}
