package feeds

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	"ecad/internal/backoff"
	"ecad/internal/config"
	"ecad/internal/evaluator"
	"ecad/internal/kafkaclient"
)

var retry = backoff.Policy{First: 100 * time.Millisecond, Max: 2 * time.Second}

// errReopen means that the feed must be read anew from its stored offsets. Nothing is wrong.
var errReopen = errors.New("the feed must be opened anew")

// reader reads one feed, through any trouble, until it is stopped.
type reader struct {
	*Feeds
	feed     config.Feed
	progress *progress
	stop     func()
	loggedAt time.Time // its trouble
}

func (f *Feeds) startReader(ctx context.Context, feed config.Feed) *reader {
	ctx, cancel := context.WithCancel(ctx)
	var running sync.WaitGroup
	r := &reader{Feeds: f, feed: feed, progress: f.progressOf(feed.ID()), stop: func() {
		cancel()
		running.Wait()
	}}
	_ = r.progress.setTrouble(nil)
	running.Go(func() { r.run(ctx) })
	return r
}

func (r *reader) run(ctx context.Context) {
	for failures := 0; ; {
		err := useTopic(&r.feed, func(t *topic) error { return r.read(ctx, t) })
		if ctx.Err() != nil {
			return
		}
		if r.progress.trouble() == nil {
			failures = 0
		}
		if failures++; !errors.Is(err, errReopen) {
			r.hold(ctx, err)
		}
		backoff.Sleep(ctx, retry.After(failures))
	}
}

// hold lets the rules go on without the feed. It logs the first failure, each gap, and then one a minute.
func (r *reader) hold(ctx context.Context, trouble error) {
	_ = r.Loop.Do(ctx, func(e *evaluator.Evaluator) error { // a failure of the loop ends the session
		e.CloseFeed(r.feed.ID())
		return nil
	})
	before := r.progress.setTrouble(trouble)
	if before == nil || isGap(trouble) != isGap(before) || time.Since(r.loggedAt) >= time.Minute {
		r.loggedAt = time.Now()
		about := aboutFeed(r.feed.ID(), trouble)
		r.Log.Warn(about.Cause.Error(), "fix", about.Remedy)
	}
}

// read returns why it can read no further.
func (r *reader) read(outer context.Context, t *topic) error {
	ctx, end := context.WithCancelCause(outer)
	defer end(nil)
	b, found, err := r.locate(ctx, t, &r.feed, nil)
	if len(found.partitions) > 0 {
		r.progress.setEnds(found)
	}
	if err != nil {
		return err
	}
	reading := &reading{
		reader: r, topic: t, identity: kafkaclient.Identity{ID: found.id, Partitions: len(found.partitions)},
		fetching: make(chan struct{}, maxLargeFetches),
		open: &evaluator.Feed{
			ID: r.feed.ID(), Incarnation: b.Incarnation, Partitions: len(b.offsets), Dropped: func() { end(errReopen) },
			// A feed that keeps failing must not hold the clock at each try.
			HoldsAtOnce: r.progress.trouble() == nil,
		},
	}
	err = r.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
		if now, _ := loadBookmark(e.Writer(), r.feed.ID()); !reflect.DeepEqual(now, b) {
			return errReopen // a reset, or a step that was taken back, has come between
		}
		e.OpenFeed(reading.open)
		return nil
	})
	if err != nil {
		return err
	}
	reading.unanswered.Store(int64(len(b.offsets)))
	var running sync.WaitGroup
	for index, offset := range b.offsets {
		running.Go(func() { end(reading.readPartition(ctx, index, offset)) })
	}
	end(reading.watchTopic(ctx))
	running.Wait()
	return context.Cause(ctx)
}

// locate compares a feed's bookmark with its topic, and stores what it learns. A gap is an error, unless there is a
// function to accept it. It ends any reading of the feed, so that the offsets stand still meanwhile.
func (f *Feeds) locate(ctx context.Context, t *topic, feed *config.Feed, accept func(gap error)) (b bookmark, found survey, err error) {
	id := feed.ID()
	var stored bookmark
	var isStored bool
	err = f.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
		e.RewindFeed(id)
		stored, _ = loadBookmark(e.Writer(), id)
		b, isStored = loadBookmark(e.Writer(), id)
		return nil
	})
	if !isStored {
		b = undecidedBookmark(feed)
	}
	if err == nil {
		found, err = t.survey(ctx)
	}
	if err == nil && b.Undecided {
		b, err = t.decide(ctx, found, b.Since)
	}
	if err != nil {
		return b, survey{}, err
	}
	obstacle := b.follow(id, found)
	if isGap(obstacle) && accept != nil {
		accept(obstacle)
		b.acceptGap(found)
		obstacle = nil
	}
	if reflect.DeepEqual(b, stored) {
		return b, found, obstacle
	}
	err = f.Loop.Write(ctx, func(e *evaluator.Evaluator) error {
		if now, _ := loadBookmark(e.Writer(), id); !reflect.DeepEqual(now, stored) {
			return errReopen
		}
		e.RewindFeed(id)
		b.save(e.Writer(), id)
		return nil
	})
	if err != nil {
		return b, found, err
	}
	return b, found, obstacle
}
