package logtopic

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ecad/internal/kafkaclient"
	"ecad/internal/shard"
	"ecad/internal/shardlog"
	"ecad/replication"
)

// clockSlack is how far the reader's clock may be behind the database's. Kafka finds chunks by the time at which the
// reader sent them, and their steps have the database's.
const clockSlack = 5 * time.Minute

// errFound ends a search.
var errFound = errors.New("found")

// Past is the log from the beginning of a step on.
type Past struct {
	// Begins is the time that was asked for, or that of the first step if the topic does not reach back to it.
	Begins time.Time

	topic *Topic
	log   string
	from  shard.Place
}

// Since finds the first step at or after a time, in the log that was written last. It changes nothing in Kafka.
func (t *Topic) Since(ctx context.Context, since time.Time) (*Past, error) {
	p := &Past{Begins: since, topic: t}
	reachesBack, err := p.findFrame(ctx, since.Add(-clockSlack))
	if errors.Is(err, kafkaclient.ErrNoTopic) {
		err = t.errEmpty("does not exist")
	}
	if err != nil {
		return nil, err
	}
	err = p.each(ctx, time.Time{}, func(record *shardlog.Record, after shard.Place) error {
		switch {
		case !IsTimed(record):
		case record.Time.Before(since):
			p.from, reachesBack = after, true
		default:
			if !reachesBack {
				p.Begins = record.Time
			}
			return errFound
		}
		return nil
	})
	if err == nil && !reachesBack { // it has only what setup has written
		return nil, t.errEmpty("has no changes yet")
	} else if err != nil && !errors.Is(err, errFound) {
		return nil, err
	}
	return p, nil
}

// IsTimed reports whether a record is a step that has a Time.
func IsTimed(record *shardlog.Record) bool {
	return record.Kind.IsStep() && record.Kind != shardlog.Control
}

func (t *Topic) errEmpty(how string) error {
	return &replication.Problem{
		Cause:  fmt.Sprintf("the log topic %s %s", t.Name(), how),
		Remedy: "it holds the changes from the cluster's first start with more than one shard; start the cluster",
	}
}

// findFrame sets the place to a frame that begins a step, at or before the first chunk sent since a time. isInside means
// that the log has earlier chunks in the topic.
func (p *Past) findFrame(ctx context.Context, sent time.Time) (isInside bool, err error) {
	t := p.topic
	asking, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	bounds, err := t.client.Offsets(asking, t.partition)
	if err != nil {
		return false, err
	}
	offset, err := t.client.FirstSince(asking, t.partition, time.UnixMilli(max(sent.UnixMilli(), 0)))
	if err != nil {
		return false, err
	} else if offset < 0 || offset >= bounds.Stable {
		offset = bounds.Stable - 1
	}
	if bounds.Stable == bounds.Start {
		return false, t.errEmpty("is empty")
	}
	if _, err = t.findChunk(ctx, bounds.Stable-1, bounds.Stable, func(last shardlog.Chunk, _ int64) bool {
		p.log = last.Log
		return true
	}); err != nil {
		return false, err
	}
	beginsStep := func(chunk shardlog.Chunk, at int64) bool {
		p.from = shard.Place{Frame: chunk.Before, Offset: at}
		return chunk.Log == p.log && chunk.BeginsFrame && !chunk.ContinuesStep
	}
	// It looks back, since a frame that continues a step may also hold later ones. Only from the start can it look ahead.
	for end, back := offset+1, int64(1); ; back *= 2 {
		if offset == bounds.Start {
			end = bounds.Stable
		}
		found, err := t.findChunk(ctx, offset, end, beginsStep)
		if found || err != nil {
			return offset > bounds.Start && p.from.Frame.Chunks > 0, err
		} else if offset == bounds.Start {
			return false, t.errEmpty("has no whole step")
		}
		offset, end = max(offset-back, bounds.Start), offset
	}
}

// findChunk shows the chunks between two offsets to a test, until one passes.
func (t *Topic) findChunk(ctx context.Context, offset, end int64, fits func(chunk shardlog.Chunk, offset int64) bool) (found bool, err error) {
	for offset < end {
		fetching, cancel := context.WithTimeout(ctx, patience)
		fetched, err := t.client.Fetch(fetching, t.partition, offset, fetchWait, func(record *kafkaclient.Record) error {
			if record.Offset >= end {
				return nil
			}
			chunk, err := shardlog.ParseChunk(record.Value)
			if errors.Is(err, shardlog.ErrNewer) {
				return &replication.Problem{Cause: fmt.Sprintf("the log topic %s cannot be read: %v", t.Name(), err), Remedy: "upgrade ecad"}
			} else if err == nil && fits(chunk, record.Offset) {
				return errFound
			}
			return nil
		})
		cancel()
		if errors.Is(err, errFound) {
			return true, nil
		} else if err != nil {
			return false, err
		}
		offset = fetched.Next
	}
	return false, nil
}

// Read visits the records until a visit fails, or the topic's end is reached. Before a deadline it waits there for more.
func (p *Past) Read(ctx context.Context, deadline time.Time, visit func(*shardlog.Record) error) error {
	return p.each(ctx, deadline, func(record *shardlog.Record, _ shard.Place) error { return visit(record) })
}

func (p *Past) each(outer context.Context, deadline time.Time, visit func(record *shardlog.Record, after shard.Place) error) error {
	ctx, stop := context.WithCancelCause(outer)
	defer stop(nil)
	var reader shardlog.Reader
	var record shardlog.Record
	var failure error
	skip := p.from.Records
	err := p.topic.Read(ctx, ReadRequest{
		Log: p.log, From: p.from,
		// The frames of this fetch are still passed on, and only the next one fails.
		Fetched: func(unread int64) {
			if unread == 0 && time.Now().After(deadline) {
				stop(errFound)
			}
		},
		Emit: func(frame shardlog.Frame) error {
			failure, skip = reader.Begin(frame, skip), 0
			for failure == nil && reader.HasMore() {
				if failure = reader.Next(&record); failure == nil {
					failure = visit(&record, reader.Place())
				}
			}
			return failure
		},
	})
	if failure != nil || errors.Is(context.Cause(ctx), errFound) {
		return failure
	}
	return err
}
