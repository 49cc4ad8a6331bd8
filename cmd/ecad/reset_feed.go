package main

import (
	"context"
	"net/http"
	"strings"

	"ecad/internal/api/control"
	"ecad/internal/commands"
	"ecad/internal/feeds"
)

const feedTarget commands.Target = "feed"

func (a *app) resetFeeds(ctx context.Context, event string) error {
	return a.withClient(ctx, reads, func(client *control.Client) error {
		result, err := control.Call[feeds.ResetResult](ctx, client, http.MethodPost, route(feedTarget, event, "reset"))
		if err != nil {
			return err
		}
		var lines []string
		for _, gap := range result.Accepted {
			lines = append(lines, "going on past the gap in "+gap)
		}
		for _, topic := range result.Forgotten {
			lines = append(lines, "discarded the offsets of the removed feed from "+topic)
		}
		if lines == nil {
			return tell(a, result, "no feed of %s has a gap, so nothing was changed", event)
		}
		return tell(a, result, "%s", strings.Join(lines, "\n"))
	})
}
