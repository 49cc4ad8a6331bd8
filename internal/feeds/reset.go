package feeds

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"ecad/internal/config"
	"ecad/internal/evaluator"
	"ecad/internal/refusal"
)

// ResetResult says what a reset of an event's feeds has done.
type ResetResult struct {
	Event string `json:"event"`
	// Accepted describes each gap that a feed has gone past.
	Accepted []string `json:"accepted"`
	// Forgotten has the topics whose offsets were discarded, since the config no longer has their feeds.
	Forgotten []string `json:"forgotten"`
}

func hasFeed(feeds []config.Feed, id config.FeedID) bool {
	return slices.ContainsFunc(feeds, func(feed config.Feed) bool { return feed.ID() == id })
}

// Reset lets an event's feeds go on past their gaps, and forgets the offsets of those that were removed. A feed
// without a gap keeps its place.
func (f *Feeds) Reset(ctx context.Context, event string) (ResetResult, error) {
	result, planned := ResetResult{Event: event, Accepted: []string{}, Forgotten: []string{}}, f.Loop.View().Settings.Feeds
	var events []string
	for _, feed := range planned {
		if events = append(events, feed.Event.Value); feed.Event.Value != event {
			continue
		}
		accepted, err := f.acceptGap(ctx, &feed)
		if err != nil {
			return result, refusal.New(refusal.ErrConflict, "%v", aboutFeed(feed.ID(), err))
		}
		if accepted != "" {
			f.Log.Warn("going on past a gap in a feed, as ecad reset allows", "event", event, "gap", accepted)
			result.Accepted = append(result.Accepted, accepted)
		}
	}
	err := f.Loop.Write(ctx, func(e *evaluator.Evaluator) error {
		for _, id := range storedFeeds(e.Writer()) {
			isPending := e.Pending() != nil && hasFeed(e.Pending().Plan.Config.Feeds, id)
			if id.Event == event && !isPending && !hasFeed(e.View().Settings.Feeds, id) {
				forget(e.Writer(), id)
				result.Forgotten = append(result.Forgotten, id.Topic)
			}
		}
		return nil
	})
	if err == nil && len(result.Forgotten) == 0 {
		err = refusal.UnlessAmong("feed of the event", event, events)
	}
	return result, err
}

// acceptGap describes the gap, if there was one.
func (f *Feeds) acceptGap(ctx context.Context, feed *config.Feed) (accepted string, err error) {
	for err = errReopen; errors.Is(err, errReopen); { // its reader has come between
		accepted = ""
		err = useTopic(feed, func(t *topic) error {
			_, _, err := f.locate(ctx, t, feed, func(gap error) {
				cause, _ := explain(gap)
				accepted = fmt.Sprintf("topic %s: %s", t.name, cause)
			})
			return err
		})
	}
	if err == nil && accepted != "" {
		_ = f.progressOf(feed.ID()).setTrouble(nil)
	}
	return accepted, err
}
