// Package feeds reads Kafka topics for the evaluator, which raises their records as events and stores the offsets with
// the rules' state. It uses no consumer group, and parses no JSON.
package feeds

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ecad/internal/backoff"
	"ecad/internal/config"
	"ecad/internal/evaluator"
	"ecad/internal/evaluator/loop"
	"ecad/internal/store"
)

// Options say what Feeds works with.
type Options struct {
	Store *store.Store
	Loop  *loop.Loop
	Log   *slog.Logger
	// Memory is for the batches of all feeds.
	Memory int
}

// Feeds owns the readers of the plan's feeds. It is safe for concurrent use.
type Feeds struct {
	Options
	// unreleased is the serial of the newest batch with records, and arrived is signalled when it rises.
	unreleased atomic.Uint64
	arrived    chan struct{}

	mu        sync.Mutex
	isRunning bool
	progress  map[config.FeedID]*progress
}

// New returns one that reads nothing yet.
func New(options Options) *Feeds {
	return &Feeds{Options: options, arrived: make(chan struct{}, 1), progress: map[config.FeedID]*progress{}}
}

// Start has the clock wait for the feeds, so call it before the log is read. The function that it returns reads them,
// and follows reloads, until ctx ends.
func (f *Feeds) Start(ctx context.Context) (run func()) {
	if planned := f.Loop.View().Plan.Config.HeardFeeds(); len(planned) > 0 {
		_ = f.Loop.Do(ctx, func(e *evaluator.Evaluator) error { // a failure of the loop ends the session
			for _, feed := range planned {
				e.ExpectFeed(feed.ID())
			}
			return nil
		})
	}
	f.setRunning(true)
	return func() {
		defer f.setRunning(false)
		var releasing sync.WaitGroup
		defer releasing.Wait()
		releasing.Go(func() { f.release(ctx) })
		f.followPlans(ctx)
	}
}

func (f *Feeds) setRunning(isRunning bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.isRunning = isRunning
}

// followPlans keeps one reader for each feed of the plan in force.
func (f *Feeds) followPlans(ctx context.Context) {
	var readers []*reader
	for ctx.Err() == nil {
		settings := f.Loop.View().Plan.Config
		planned := settings.HeardFeeds()
		readers = slices.DeleteFunc(readers, func(r *reader) bool {
			stays := !r.feed.ReadsFiles() && slices.ContainsFunc(planned, func(feed config.Feed) bool { return config.Same(feed, r.feed) })
			if !stays {
				r.stop()
			}
			return !stays
		})
		for _, feed := range planned {
			if !slices.ContainsFunc(readers, func(r *reader) bool { return r.feed.ID() == feed.ID() }) {
				readers = append(readers, f.startReader(ctx, feed))
			}
		}
		f.Loop.AwaitView(ctx, func(v *evaluator.View) bool { return v.Plan.Config != settings })
	}
	for _, r := range readers {
		r.stop()
	}
}

// releaseGap bounds how often feeds make ecad ask the database for its position.
const releaseGap = 10 * time.Millisecond

// release lets batches go once the log has been read past their fetching. One look at the log's end serves all that
// came before it.
func (f *Feeds) release(ctx context.Context) {
	for {
		select {
		case <-f.arrived:
		case <-ctx.Done():
			return
		}
		began, serial := time.Now(), f.unreleased.Load()
		err := f.Loop.AtHead(ctx, func(e *evaluator.Evaluator) error {
			e.ReleaseFeedBatches(serial)
			return nil
		})
		wait := releaseGap - time.Since(began)
		if err != nil { // the stream reports the same trouble
			f.noteArrival()
			wait = time.Second / 2
		}
		backoff.Sleep(ctx, wait)
	}
}

func (f *Feeds) noteArrival() {
	select {
	case f.arrived <- struct{}{}:
	default:
	}
}
