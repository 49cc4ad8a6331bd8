package feeds

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"ecad/internal/backoff"
	"ecad/internal/config"
	"ecad/internal/evaluator"
	"ecad/internal/kafkaclient"
)

const (
	awaitPoll = 50 * time.Millisecond
	// markerWait is how long Await lets open transactions end. A producer hears of its commit before readers can.
	markerWait = 2 * time.Second
)

// Await returns once each feed is evaluated up to its present end, or cannot be. It gives up on a Kafka that has been
// away for longer than patience, unless that is 0.
func (f *Feeds) Await(ctx context.Context, patience time.Duration) error {
	planned := f.Loop.View().Settings.HeardFeeds()
	failures := make([]error, len(planned))
	var waiting sync.WaitGroup
	for i, feed := range planned {
		waiting.Go(func() {
			w := &waiter{Feeds: f, id: feed.ID(), patience: patience}
			if err := useTopic(&feed, func(t *topic) error { return w.await(ctx, t) }); err != nil {
				failures[i] = fmt.Errorf("not caught up: %w", aboutFeed(w.id, err))
			}
		})
	}
	waiting.Wait()
	return errors.Join(failures...)
}

// waiter waits for one feed.
type waiter struct {
	*Feeds
	id       config.FeedID
	patience time.Duration
	failedAt time.Time // zero while all is well
}

func (w *waiter) await(ctx context.Context, t *topic) error {
	target, err := t.settledSurvey(ctx)
	for ; err != nil; target, err = t.settledSurvey(ctx) {
		if w.givesUp(err) || !backoff.Sleep(ctx, retry.First) {
			return err
		}
	}
	for {
		if done, err := w.hasReached(ctx, target); done || err != nil {
			return err
		}
		if trouble := w.progressOf(w.id).trouble(); w.givesUp(trouble) {
			return trouble
		}
		backoff.Sleep(ctx, awaitPoll)
	}
}

func (w *waiter) givesUp(trouble error) bool {
	if trouble == nil {
		w.failedAt = time.Time{}
		return false
	}
	if w.failedAt.IsZero() {
		w.failedAt = time.Now()
	}
	isLasting := isGap(trouble) || errors.Is(trouble, kafkaclient.ErrNoTopic) || kafkaclient.NeedsPerson(trouble)
	return isLasting || w.patience > 0 && time.Since(w.failedAt) > w.patience
}

// hasReached is also true of a feed that a reload has removed.
func (w *waiter) hasReached(ctx context.Context, target survey) (reached bool, err error) {
	err = w.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
		b, _ := loadBookmark(e.Writer(), w.id)
		reached = len(b.offsets) >= len(target.partitions) && b.Shrunk == nil && (b.TopicID == "" || target.id == "" || b.TopicID == target.id)
		for partition, bounds := range target.partitions {
			reached = reached && b.offsets[partition] >= bounds.Stable
		}
		// Offsets beyond the end are either newer records, or a gap. Only a reader that has opened the feed knows.
		reached = reached && e.IsReadingFeed(w.id) || !hasFeed(e.View().Settings.HeardFeeds(), w.id)
		return nil
	})
	return reached, err
}

// settledSurvey gives the transactions that are open at the call a moment to end.
func (t *topic) settledSurvey(ctx context.Context) (survey, error) {
	found, err := t.survey(ctx)
	deadline := time.Now().Add(markerWait)
	for partition := 0; err == nil && partition < len(found.partitions); partition++ {
		for bounds := &found.partitions[partition]; err == nil && bounds.Stable < bounds.End && time.Now().Before(deadline); {
			backoff.Sleep(ctx, awaitPoll)
			var now kafkaclient.Offsets
			now, err = t.offsets(ctx, partition)
			bounds.Stable = min(now.Stable, bounds.End)
		}
	}
	return found, err
}

// Unfinished names a feed that is held or behind, and is empty if there is none.
func (f *Feeds) Unfinished() string {
	for _, feed := range f.Loop.View().Settings.HeardFeeds() {
		known := f.progressOf(feed.ID())
		if trouble := known.trouble(); trouble != nil {
			return aboutFeed(feed.ID(), trouble).Error()
		}
		if b, err := f.committedBookmark(feed.ID()); err == nil && known.lag(b.offsets) > 0 {
			return fmt.Sprintf("the feed of %s has %d more offsets to read", feed.ID(), known.lag(b.offsets))
		}
	}
	return ""
}
