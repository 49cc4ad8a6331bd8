package main

import (
	"fmt"

	"github.com/dustin/go-humanize"

	"ecad/internal/monitor"
)

// printFeeds leaves out why one is held, since the warnings say that.
func printFeeds(t table, feeds []monitor.FeedStatus) {
	printSome(t, "feed", feeds, func(feed monitor.FeedStatus) string {
		text := fmt.Sprintf("%s from %s: %s", feed.Event, feed.Topic, feed.State)
		switch feed.State {
		case monitor.FeedUnheard:
			return text + ", since " + feed.Cause
		case monitor.FeedHeld, monitor.FeedGap:
			return text
		}
		return fmt.Sprintf("%s, %s, %s behind", text, plural(len(feed.Offsets), "partition"), humanize.Comma(feed.Lag))
	})
}
