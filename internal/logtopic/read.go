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

// fetchWait is how long a fetch waits for news. It ends with the first.
const fetchWait = 500 * time.Millisecond

// ReadRequest says which frames to read.
type ReadRequest struct {
	Log  string
	From shard.Place
	// Emit owns the frame.
	Emit func(shardlog.Frame) error
	// Fetched is called after each answer from Kafka, with the number of chunks that the topic has beyond it.
	Fetched func(unread int64)
}

// Read passes on each frame once, beginning with the one that holds a place. It always returns an error, which is a
// *replication.Gap if the topic has lost a chunk.
func (t *Topic) Read(ctx context.Context, request ReadRequest) error {
	r := &reading{Topic: t, ReadRequest: request}
	r.frame.From = shard.Place{Frame: request.From.Frame, Offset: request.From.Offset}
	r.expected = request.From.Frame
	// The offset is only a hint, since the topic may have been made anew, or have lost records that were sent again.
	for offset, isHint := request.From.Offset, true; ; {
		fetching, cancel := context.WithTimeout(ctx, patience)
		fetched, err := t.client.Fetch(fetching, t.partition, offset, fetchWait, r.add)
		_, isGap := errors.AsType[*replication.Gap](err)
		if isGap && isHint || errors.Is(err, kafkaclient.ErrOutOfRange) {
			fetched.Offsets, err = t.client.Offsets(fetching, t.partition)
			fetched.Next, isHint = fetched.Start, false
		}
		cancel()
		if err != nil {
			return err
		}
		offset = fetched.Next
		request.Fetched(max(fetched.Stable-offset, 0))
		for _, frame := range r.whole { // not during the fetch, whose time is bounded
			if err := request.Emit(frame); err != nil {
				return err
			}
		}
		r.whole = nil
	}
}

// reading puts chunks together.
type reading struct {
	*Topic
	ReadRequest
	expected shard.Link
	frame    shardlog.Frame
	whole    []shardlog.Frame
}

func (r *reading) add(record *kafkaclient.Record) error {
	chunk, err := shardlog.ParseChunk(record.Value)
	switch {
	case errors.Is(err, shardlog.ErrNewer):
		return &replication.Problem{Cause: fmt.Sprintf("the log topic %s cannot be read: %v", r.Name(), err), Remedy: "upgrade ecad on this member"}
	case err != nil, chunk.Log != r.Log, chunk.Before.Chunks < r.expected.Chunks: // had it been ours and new, the next would show a gap
		return nil
	case chunk.Before.Chunks > r.expected.Chunks:
		return &replication.Gap{
			Cause:  fmt.Sprintf("the log topic %s lacks chunks %d to %d", r.Name(), r.expected.Chunks, chunk.Before.Chunks-1),
			Remedy: "Kafka has deleted or lost them; to keep that from happening again, give the topic retention.ms=-1 and three replicas",
		}
	case chunk.Before != r.expected:
		return &replication.Gap{
			Cause:  fmt.Sprintf("before its chunk %d, the log topic %s holds another log than the one that was read", r.expected.Chunks, r.Name()),
			Remedy: "the state topic was filled from an older data_dir; fill it from the one that was active last",
		}
	}
	if chunk.BeginsFrame {
		r.frame.From.Offset = record.Offset
	}
	r.expected, r.frame.Data = chunk.After(), append(r.frame.Data, chunk.Data...)
	if chunk.EndsFrame {
		r.frame.To, r.frame.ContinuesStep = shard.Place{Frame: r.expected, Offset: record.Offset + 1}, chunk.ContinuesStep
		r.whole, r.frame = append(r.whole, r.frame), shardlog.Frame{From: r.frame.To}
	}
	return nil
}
