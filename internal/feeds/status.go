package feeds

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ecad/internal/config"
	"ecad/internal/monitor"
	"ecad/internal/state"
)

// progress is what a feed's readers know beyond the store. It lasts as long as the process.
type progress struct {
	records atomic.Uint64

	mu     sync.Mutex
	ends   []int64 // the stable offsets
	heldBy error
}

func (f *Feeds) progressOf(id config.FeedID) *progress {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.progress[id] == nil {
		f.progress[id] = new(progress)
	}
	return f.progress[id]
}

func (p *progress) trouble() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.heldBy
}

func (p *progress) setTrouble(trouble error) (before error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	before, p.heldBy = p.heldBy, trouble
	return before
}

func (p *progress) setEnds(topic survey) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ends = bookmarkAtEdge(topic, true).offsets
}

func (p *progress) setEnd(partition int, end int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.ends[partition] = end
}

func (p *progress) lag(offsets []int64) (lag int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for partition, offset := range offsets[:min(len(offsets), len(p.ends))] {
		lag += max(p.ends[partition]-offset, 0)
	}
	return lag
}

// committedBookmark does not wait for the loop.
func (f *Feeds) committedBookmark(id config.FeedID) (b bookmark, err error) {
	err = f.Store.Update(func(stored state.Store) error {
		b, _ = loadBookmark(stored, id)
		return nil
	})
	return b, err
}

// glanceTimeout is how long a status without a daemon waits for Kafka.
const glanceTimeout = 2 * time.Second

// Describe adds the feeds to a status, with a warning for each that is held. It asks Kafka only if no daemon runs.
func (f *Feeds) Describe(ctx context.Context, status *monitor.Status) error {
	settings := f.Loop.View().Plan.Config
	if len(settings.Feeds) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, glanceTimeout)
	defer cancel()
	f.mu.Lock()
	isRunning := f.isRunning
	f.mu.Unlock()
	heard := settings.HeardEvents()
	for _, feed := range settings.Feeds {
		id := feed.ID()
		b, err := f.committedBookmark(id)
		if err != nil {
			return err
		}
		known := f.progressOf(id)
		if status.Source.State == monitor.Stopped {
			known = glance(ctx, &feed, &b)
		}
		shown := monitor.FeedStatus{
			Event: id.Event, Topic: id.Topic, State: monitor.FeedStopped, Offsets: append([]int64{}, b.offsets...), Lag: known.lag(b.offsets),
			Records: known.records.Load(),
		}
		switch trouble := known.trouble(); {
		case !slices.Contains(heard, id.Event):
			shown.State, shown.Cause, shown.Remedy = monitor.FeedUnheard, "no enabled rule listens to its event", "enable one, or remove the feed"
		case trouble != nil:
			if shown.State = monitor.FeedHeld; isGap(trouble) {
				shown.State = monitor.FeedGap
			}
			shown.Cause, shown.Remedy = explain(trouble)
			status.Source.Warnings = append(status.Source.Warnings, monitor.Warning{Cause: aboutFeed(id, trouble).Cause.Error(), Remedy: shown.Remedy})
		case isRunning:
			shown.State = monitor.FeedReading
		}
		status.Feeds = append(status.Feeds, shown)
	}
	return nil
}

// glance finds out what a reader would.
func glance(ctx context.Context, feed *config.Feed, b *bookmark) *progress {
	known := new(progress)
	known.heldBy = useTopic(feed, func(t *topic) error {
		found, err := t.survey(ctx)
		if err != nil || len(b.offsets) == 0 {
			return err
		}
		known.setEnds(found)
		return b.follow(feed.ID(), found)
	})
	return known
}
