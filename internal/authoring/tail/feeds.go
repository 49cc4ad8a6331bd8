package tail

import (
	"context"
	"fmt"
	"time"

	"ecad/internal/feeds"
)

// feedPoll is how often tail looks for new records.
const feedPoll = 200 * time.Millisecond

// openFeeds leaves out, by name, those that cannot be read. With a zero time it begins at their ends.
func (w *watcher) openFeeds(ctx context.Context, since time.Time) error {
	for _, feed := range w.Config.HeardFeeds() {
		isCut, err := w.feeds.Add(ctx, feed, since)
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			w.Note(fmt.Sprintf("leaving out the feed of %s: %v", feed.ID(), err))
		} else if isCut {
			w.Note(fmt.Sprintf("the feed of %s may not reach back to %s, since Kafka has deleted its oldest records", feed.ID(), stamp(since)))
		}
	}
	return nil
}

func (w *watcher) raiseRecord(record *feeds.Record) error {
	if err := w.box.RaiseRecord(record); err != nil {
		return err
	}
	if w.recorder != nil {
		w.recorder.Raised(record)
	}
	m := &w.entry
	m.Kind, m.Time, m.Position = eventKind, record.Time, fmt.Sprintf("%s/%d/%d", record.Feed.Topic, record.Partition, record.Offset)
	m.Messages = []Message{{record.Feed.Event, string(record.Value)}}
	return w.showCounted()
}
