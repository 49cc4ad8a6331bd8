package logtopic

import (
	"context"
	"errors"

	"ecad/internal/kafkaclient"
	"ecad/sinks"
)

// batchBytes keeps a batch within a broker's default limit of 1 MiB.
const batchBytes = 900 << 10

// Send appends the first of some queued chunks, as many as fit in one request, and returns how many that was. It makes
// the topic if that is missing: a shard that needed what it held reports the gap.
func (t *Topic) Send(ctx context.Context, batch *kafkaclient.Batch, chunks []sinks.Action) (sent int, err error) {
	batch.Reset()
	for sent < len(chunks) && batch.AddWithin(batchBytes, nil, chunks[sent].Body, new(kafkaclient.Headers)) {
		sent++
	}
	sending, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err = t.client.Append(sending, t.partition, batch); errors.Is(err, kafkaclient.ErrNoTopic) {
		return 0, t.Create(ctx)
	} else if err != nil {
		return 0, err
	}
	return sent, nil
}
