package feeds

import (
	"context"
	"errors"
	"time"

	"ecad/internal/backoff"
	"ecad/internal/evaluator"
	"ecad/internal/kafkaclient"
)

const (
	// batchesAhead is how many batches of a partition the evaluator may have. Beyond that, records wait in Kafka.
	batchesAhead = 2
	// pollWait is how long a broker holds a fetch for which it has no records.
	pollWait = 500 * time.Millisecond
	// linger lets a trickle of records gather, since each batch costs some requests.
	linger = 5 * time.Millisecond
	// liveSlack is how much longer than a fetch's wait its answer may take, and still show when the records came.
	liveSlack = 250 * time.Millisecond
)

var errBatchFull = errors.New("the batch is full")

// partition is the state of one partition's goroutine.
type partition struct {
	*reading
	index int
	next  int64
	// room has a token for each further batch that the evaluator may have.
	room chan struct{}
	// isAwaited means that the evaluator holds its clock for the next batch, so a fetch must not wait for records.
	isAwaited bool
	// caughtUpAt is when the last fetch was answered, if it reached the end.
	caughtUpAt time.Time
	// happened is the last record's place in time.
	happened time.Time
	// The size of the last batch, as a guess of the next one's.
	lastRecords, lastBytes int
}

func (r *reading) readPartition(ctx context.Context, index int, from int64) error {
	p := &partition{reading: r, index: index, next: from, room: make(chan struct{}, batchesAhead), isAwaited: true}
	for range batchesAhead {
		p.room <- struct{}{}
	}
	for isFirst := true; ; isFirst = false {
		if err := p.awaitRoom(ctx); err != nil {
			return err
		}
		batch, err := p.fetch(ctx)
		if errors.Is(err, kafkaclient.ErrOutOfRange) {
			return errReopen // which finds the gap
		}
		if err == nil {
			err = p.handOver(ctx, batch)
		}
		if err != nil {
			return err
		}
		if isFirst {
			r.noteAnswer()
		}
		if !p.isAwaited {
			backoff.Sleep(ctx, linger)
		}
	}
}

// awaitRoom keeps the lag up to date while it waits.
func (p *partition) awaitRoom(ctx context.Context) error {
	for {
		select {
		case <-p.room:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(watchInterval):
			if bounds, err := p.topic.offsets(ctx, p.index); err == nil { // else the next fetch says what is wrong
				p.progress.setEnd(p.index, bounds.Stable)
			}
		}
	}
}

func (p *partition) fetch(ctx context.Context) (*evaluator.FeedBatch, error) {
	wait := pollWait
	if p.isAwaited {
		wait = 0
		select {
		case p.fetching <- struct{}{}:
			defer func() { <-p.fetching }()
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, wait+p.topic.patience)
	defer cancel()
	batch, limit := &evaluator.FeedBatch{Partition: int32(p.index)}, p.batchBytes()
	var now time.Time // on the database's clock
	fetched, err := p.topic.client.FetchAtMost(ctx, p.topic.partition(p.index), p.next, wait, limit, func(record *kafkaclient.Record) error {
		if _, bytes := batch.Size(); bytes >= limit {
			return errBatchFull
		}
		if now.IsZero() {
			now = p.Loop.Clock.Now()
			batch.Grow(p.lastRecords, p.lastBytes)
			if time.Since(p.caughtUpAt) <= wait+liveSlack { // they have only just come, whatever their timestamps say
				p.happened = later(p.happened, now)
			}
		}
		p.add(batch, record, now)
		return nil
	})
	if err != nil && !errors.Is(err, errBatchFull) {
		return nil, err
	}
	p.lastRecords, p.lastBytes = batch.Size()
	p.progress.setEnd(p.index, fetched.Stable)
	batch.Next, p.caughtUpAt = fetched.Next, time.Time{}
	if fetched.Next >= fetched.Stable {
		p.caughtUpAt = time.Now()
	}
	return batch, nil
}

// add takes a timestamp that is missing, or in the future, for the present.
func (p *partition) add(batch *evaluator.FeedBatch, record *kafkaclient.Record, now time.Time) {
	if record.Value == nil && p.feed.SkipsTombstones() {
		return
	}
	stamped := record.Time
	if stamped.UnixMilli() <= 0 || stamped.After(now) {
		stamped = now
	}
	p.happened = later(p.happened, stamped)
	batch.Add(record.Offset, stamped, p.happened, record.Value)
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func (p *partition) handOver(ctx context.Context, batch *evaluator.FeedBatch) error {
	records, _ := batch.Size()
	isAtEnd := !p.caughtUpAt.IsZero()
	if batch.Next == p.next && !p.isAwaited && isAtEnd {
		p.room <- struct{}{}
		return nil
	}
	if batch.Next != p.next {
		if err := p.verify(ctx); err != nil {
			return err
		}
	}
	batch.Taken = func() {
		p.progress.records.Add(uint64(records))
		p.room <- struct{}{}
	}
	// Without room for another batch nobody is listening, and records may come unseen.
	batch.More = !isAtEnd || len(p.room) == 0
	p.next, p.isAwaited = batch.Next, batch.More
	return p.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
		if serial := e.AddFeedBatch(p.open, batch); serial > 0 && records > 0 {
			p.unreleased.Store(serial)
			p.noteArrival()
		}
		return nil
	})
}
