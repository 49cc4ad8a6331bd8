package feeds

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"ecad/internal/backoff"
	"ecad/internal/evaluator"
	"ecad/internal/kafkaclient"
)

// watchInterval is how often an idle feed looks for new partitions, and for a new topic of its name.
const watchInterval = 2 * time.Second

const maxLargeFetches = 4

// reading is what the partitions' goroutines share, from one opening of a feed to the next.
type reading struct {
	*reader
	topic    *topic
	identity kafkaclient.Identity
	open     *evaluator.Feed
	// fetching has a token for each fetch of a backlog that is under way, since their replies are large.
	fetching chan struct{}
	// unanswered counts the partitions that have not been fetched from yet.
	unanswered atomic.Int64

	verifying  sync.Mutex
	verifiedAt time.Time // when the last request was sent that found the topic unchanged
}

// verify fails unless the topic is still the same. Kafka fetches by name, and a new topic may have the old one's
// offsets, so it comes between each fetch and the use of its records. Callers that wait together share one request.
func (r *reading) verify(ctx context.Context) error {
	called := time.Now()
	r.verifying.Lock()
	defer r.verifying.Unlock()
	if r.verifiedAt.After(called) {
		return nil
	}
	sent := time.Now()
	identity, err := r.topic.identify(ctx)
	switch {
	case err != nil:
		return err
	case identity != r.identity:
		return errReopen
	}
	r.verifiedAt = sent
	return nil
}

func (r *reading) watchTopic(ctx context.Context) error {
	for backoff.Sleep(ctx, watchInterval) {
		if err := r.verify(ctx); err != nil {
			return err
		}
	}
	return nil
}

// noteAnswer is called after each partition's first fetch. Only the last ends the feed's trouble.
func (r *reading) noteAnswer() {
	if r.unanswered.Add(-1) == 0 && r.progress.setTrouble(nil) != nil {
		r.Log.Info("the feed is being read again", "event", r.feed.Event.Value, "topic", r.topic.name)
	}
}

// batchBytes divides the feeds' memory.
func (r *reading) batchBytes() int {
	const least, most = 16 << 10, 1 << 20
	feeds := max(len(r.Loop.View().Plan.Config.Feeds), 1)
	return min(max(r.Memory/feeds/r.identity.Partitions/batchesAhead, least), most)
}
