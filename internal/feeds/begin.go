package feeds

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"ecad/internal/config"
	"ecad/internal/evaluator"
	"ecad/internal/kafkaclient"
	"ecad/replication"
)

// Begin stores where each feed starts that was never loaded before. It warns of those whose topic cannot be seen.
func (f *Feeds) Begin(ctx context.Context, settings *config.Config) (warnings []*replication.Problem, err error) {
	if len(settings.Feeds) == 0 {
		return nil, nil
	}
	var fresh []config.Feed
	err = f.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
		known := storedFeeds(e.Writer())
		fresh = slices.DeleteFunc(slices.Clone(settings.Feeds), func(feed config.Feed) bool { return slices.Contains(known, feed.ID()) })
		return nil
	})
	if err != nil || len(fresh) == 0 {
		return nil, err
	}
	bookmarks, failures := make([]bookmark, len(fresh)), make([]error, len(fresh))
	var asking sync.WaitGroup
	for i := range fresh {
		asking.Go(func() { bookmarks[i], failures[i] = firstBookmark(ctx, &fresh[i]) })
	}
	asking.Wait()
	for i, failure := range failures {
		if failure == nil {
			continue
		}
		warning := warningOf(fresh[i].ID(), failure)
		if since := bookmarks[i].Since; !since.IsZero() {
			warning.Cause += "; its end is unknown, so it will start at the first record stamped " + since.Format(time.RFC3339) + " or later"
			f.Log.Warn(warning.Cause)
		}
		warnings = append(warnings, warning)
	}
	return warnings, f.Loop.Write(ctx, func(e *evaluator.Evaluator) error {
		for i := range fresh {
			bookmarks[i].save(e.Writer(), fresh[i].ID())
		}
		return nil
	})
}

// firstBookmark returns one to store even with an error.
func firstBookmark(ctx context.Context, feed *config.Feed) (bookmark, error) {
	undecided := undecidedBookmark(feed)
	var found survey
	err := useTopic(feed, func(t *topic) (err error) {
		found, err = t.survey(ctx)
		return err
	})
	switch {
	case errors.Is(err, kafkaclient.ErrNoTopic): // all its records are yet to come
		return bookmark{}, err
	case err != nil:
		return undecided, err
	}
	return bookmarkAtEdge(found, feed.StartsAtLatest()), nil
}

func undecidedBookmark(feed *config.Feed) bookmark {
	if feed.StartsAtLatest() {
		return bookmark{Undecided: true, Since: time.Now().UTC()}
	}
	return bookmark{Undecided: true}
}

// bookmarkAtEdge takes the stable offset for the end, so that a transaction which is open now is read if it commits.
func bookmarkAtEdge(topic survey, atEnd bool) bookmark {
	b := bookmark{TopicID: topic.id, Incarnation: topic.id}
	for _, bounds := range topic.partitions {
		if atEnd {
			bounds.Start = bounds.Stable
		}
		b.offsets = append(b.offsets, bounds.Start)
	}
	return b
}

// decide returns what an undecided bookmark stands for.
func (t *topic) decide(ctx context.Context, found survey, since time.Time) (bookmark, error) {
	b := bookmarkAtEdge(found, !since.IsZero())
	if since.IsZero() {
		return b, nil
	}
	return b, eachPartition(ctx, len(b.offsets), func(ctx context.Context, partition int) error {
		ctx, cancel := context.WithTimeout(ctx, t.patience)
		defer cancel()
		offset, err := t.client.FirstSince(ctx, t.partition(partition), since)
		if err == nil && offset >= 0 {
			b.offsets[partition] = min(b.offsets[partition], offset)
		}
		return err
	})
}
