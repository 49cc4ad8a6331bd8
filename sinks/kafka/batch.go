package kafka

import (
	"context"
	"sync"

	"ecad/internal/kafkaclient"
	"ecad/sinks"
)

var batches = sync.Pool{New: func() any { return new(recordBatch) }}

// recordBatch encodes actions as records, in buffers that are used again.
type recordBatch struct {
	kafkaclient.Batch
	record record
}

func newRecordBatch() *recordBatch { return batches.Get().(*recordBatch) }

func (b *recordBatch) release() {
	b.record.key, b.record.value = nil, nil // they may share the memory of a whole read
	if b.Capacity()+cap(b.record.keyBuffer)+cap(b.record.valueBuffer) <= 8*batchBytes {
		batches.Put(b)
	}
}

// fill empties the batch, encodes as many actions as fit in limit bytes, and returns how many. It stops before one
// that cannot be encoded; that is an error only for the first.
func (b *recordBatch) fill(ctx context.Context, e *encoder, topic string, actions []sinks.Action, limit int) (int, error) {
	const usualOverhead = 80 // of a record, with its header
	size := 0
	for i := 0; i < len(actions) && size < limit; i++ {
		size += len(actions[i].Body) + usualOverhead
		prefetch(actions[i].Extras)
		prefetch(actions[i].Body)
	}
	b.Reset()
	b.Grow(size)
	for i := range actions {
		err := e.encode(ctx, &b.record, topic, &actions[i])
		if err != nil && i == 0 {
			return 0, err
		}
		if err != nil || !b.AddWithin(limit, b.record.key, b.record.value, &b.record.headers) {
			break
		}
	}
	return b.Len(), nil
}

// prefetch reads a byte of each cache line. Queued actions have left the processor's cache, and a parser would wait for
// one line after another, where these reads overlap. If it were inlined, the compiler would drop them as unused.
//
//go:noinline
func prefetch(data []byte) (sum byte) {
	const cacheLine = 64
	for i := 0; i < len(data); i += cacheLine {
		sum += data[i]
	}
	return sum
}
