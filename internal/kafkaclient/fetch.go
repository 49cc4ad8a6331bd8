package kafkaclient

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/listoffsets"
)

const readACLs = "Read and Describe"

// The timestamps by which ListOffsets names the ends of a partition.
const latest, earliest = -1, -2

// Offsets are the bounds of a partition.
type Offsets struct {
	Start  int64 // the log's start
	Stable int64 // the last stable offset: no transaction before it is open
	End    int64 // the high watermark
}

// Fetched is the outcome of a Fetch.
//
// A leader that was elected a moment ago may report lower offsets here than its predecessor did. A caller that must not
// miss a committed record reads up to what Client.Offsets returns, or to a record that it has just written.
type Fetched struct {
	Next int64 // where to fetch next. It is past aborted, control and compacted batches too. At Stable, the reader has caught up.
	Offsets
}

// Offsets looks the leader up anew and asks it. A new leader answers only once it knows what was committed.
func (c *Client) Offsets(ctx context.Context, p Partition) (offsets Offsets, err error) {
	err = retry(ctx, func() error {
		if _, err := c.freshRoute(ctx, routeKey{topic: p.Topic}); err != nil {
			return err
		}
		return c.attempt(ctx, leaderOf(p), 0, func(ctx context.Context, leader Address) (err error) {
			if offsets.Start, err = c.listOffset(ctx, leader, p, earliest, readUncommitted); err != nil {
				return err
			}
			if offsets.Stable, err = c.listOffset(ctx, leader, p, latest, readCommitted); err != nil {
				return err
			}
			offsets.End, err = c.listOffset(ctx, leader, p, latest, readUncommitted)
			return err
		})
	})
	return offsets, operation{topic: p.Topic, needs: readACLs}.explain(err)
}

// FirstSince returns the offset of the first committed record with a timestamp at or after a time, or -1.
func (c *Client) FirstSince(ctx context.Context, p Partition, since time.Time) (offset int64, err error) {
	err = c.call(ctx, leaderOf(p), 0, func(ctx context.Context, leader Address) (err error) {
		offset, err = c.listOffset(ctx, leader, p, since.UnixMilli(), readCommitted)
		return err
	})
	return offset, operation{topic: p.Topic, needs: readACLs}.explain(err)
}

func (c *Client) listOffset(ctx context.Context, leader Address, p Partition, which int64, level isolation) (int64, error) {
	const none = -1
	message, err := c.roundTrip(ctx, leader, &listoffsets.Request{ReplicaID: none, IsolationLevel: int8(level), Topics: []listoffsets.RequestTopic{
		{Topic: p.Topic, Partitions: []listoffsets.RequestPartition{{Partition: p.Index, CurrentLeaderEpoch: none, Timestamp: which}}},
	}})
	if err != nil {
		return 0, err
	}
	topics := message.(*listoffsets.Response).Topics
	if len(topics) != 1 || len(topics[0].Partitions) != 1 {
		return 0, &brokerError{broker: leader, err: protocol.ErrNoPartition}
	}
	return topics[0].Partitions[0].Offset, codeError(topics[0].Partitions[0].ErrorCode, "")
}

// Fetch reads about 1 MiB, and waits up to wait if there is nothing new. It visits the committed records at or after from,
// in order. A record and its bytes are valid during its visit. If a visit fails, Fetch returns that error as it is, and
// Next is that record's offset.
func (c *Client) Fetch(ctx context.Context, p Partition, from int64, wait time.Duration, visit func(*Record) error) (Fetched, error) {
	return c.FetchAtMost(ctx, p, from, wait, fetchBytes, visit)
}

// FetchAtMost is Fetch for a smaller size. The broker sends a producer's batch whole even if that is larger.
func (c *Client) FetchAtMost(ctx context.Context, p Partition, from int64, wait time.Duration, maxBytes int, visit func(*Record) error) (Fetched, error) {
	f := fetchers.Get().(*fetcher)
	defer f.release()
	if err := c.fetch(ctx, &fetchRequest{partition: p, from: from, wait: wait, isolation: readCommitted, maxBytes: maxBytes, reply: &f.reply}); err != nil {
		return Fetched{Next: from}, err
	}
	fetched := Fetched{Next: from, Offsets: f.reply.offsets}
	var visitErr error
	end, err := f.eachCommitted(func(record *Record) error {
		if record.Offset >= from {
			fetched.Next, visitErr = record.Offset, visit(record)
		}
		return visitErr
	})
	if visitErr != nil {
		return fetched, visitErr
	}
	fetched.Next = max(fetched.Next, end)
	return fetched, operation{topic: p.Topic}.explain(err)
}

// fetch fills the request's reply.
func (c *Client) fetch(ctx context.Context, request *fetchRequest) error {
	p := request.partition
	err := c.call(ctx, leaderOf(p), request.wait, func(ctx context.Context, leader Address) error {
		if _, err := c.roundTrip(ctx, leader, request); err != nil {
			return err
		}
		if request.reply.code == 0 && !request.reply.answered {
			return kafkago.ThrottlingQuotaExceeded
		}
		if kafkago.Error(request.reply.code) != kafkago.OffsetOutOfRange {
			return codeError(request.reply.code, "")
		}
		// A former leader says this too, of offsets that its successor wrote.
		offsets, err := c.Offsets(ctx, p)
		switch {
		case err != nil:
			return err
		case request.from >= offsets.Start && request.from <= offsets.End:
			return kafkago.NotLeaderForPartition
		}
		return fmt.Errorf("%w: %d is not between %d and %d", ErrOutOfRange, request.from, offsets.Start, offsets.End)
	})
	return operation{topic: p.Topic, needs: readACLs}.explain(err)
}

// fetcher holds the buffers of one fetch.
type fetcher struct {
	reply fetchReply
	recordReader
}

var fetchers = sync.Pool{New: func() any { return new(fetcher) }}

func (f *fetcher) release() {
	if cap(f.reply.buffer)+f.decompressed.Cap() <= 8*fetchBytes {
		fetchers.Put(f)
	}
}

// eachBatch visits the reply's whole batches that begin before limit, and returns the end of the last that it finished.
func (f *fetcher) eachBatch(limit int64, visit func(storedBatch) error) (end int64, err error) {
	for rest := f.reply.batches; len(rest) > 0; {
		var batch storedBatch
		if batch, rest, err = cutBatch(rest); err != nil {
			return end, err
		}
		if batch == nil && end == 0 {
			return 0, errors.New("the broker sent only a part of a batch")
		}
		if batch == nil || batch.firstOffset() >= limit {
			break
		}
		if err := visit(batch); err != nil {
			return end, err
		}
		end = batch.end()
	}
	return end, nil
}

// eachCommitted leaves out the records of aborted transactions. The broker sends those too, with a list of where each
// such transaction begins. It lasts until its producer's next abort marker.
func (f *fetcher) eachCommitted(visit func(*Record) error) (end int64, err error) {
	upcoming, aborting := f.reply.aborted, map[int64]bool{}
	slices.SortFunc(upcoming, func(a, b abortedTransaction) int { return cmp.Compare(a.firstOffset, b.firstOffset) })
	return f.eachBatch(f.reply.offsets.Stable, func(batch storedBatch) error {
		for ; len(upcoming) > 0 && upcoming[0].firstOffset < batch.end(); upcoming = upcoming[1:] {
			aborting[upcoming[0].producer] = true
		}
		if batch.has(controlBit) {
			found, err := f.marker(batch)
			if found == abortMarker {
				delete(aborting, batch.producer())
			}
			return err
		}
		if batch.has(transactionalBit) && aborting[batch.producer()] {
			return nil
		}
		return f.each(batch, visit)
	})
}

// CheckAccess returns an error with a remedy if this user may not both read and write a partition. It writes nothing.
func (c *Client) CheckAccess(ctx context.Context, p Partition) error {
	offsets, err := c.Offsets(ctx, p)
	if err == nil { // which takes only Describe
		_, err = c.Fetch(ctx, p, offsets.Stable, 0, func(*Record) error { return nil })
	}
	if err != nil {
		return err
	}
	found, err := c.describeAnew(ctx, p.Topic)
	if found.ReadOnly {
		err = kafkago.TopicAuthorizationFailed
	}
	return operation{topic: p.Topic, needs: writeACLs}.explain(err)
}
