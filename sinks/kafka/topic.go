package kafka

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	kafkago "github.com/segmentio/kafka-go"

	"ecad/internal/backoff"
)

// layout is what the cluster said of a topic at one time. It is never changed.
type layout struct {
	description
	sizeLimit int // 0 if unknown
	refused   int // the size, before compression, of a batch that the broker found too large nonetheless, or 0
	readAt    time.Time
}

// limits returns the size past which a batch is not worth sending, and the size to fill one to.
//
// A refusal only makes batches smaller. It says nothing sure of other records, since a topic with a codec of its
// own judges them by their size in that.
func (l *layout) limits() (most, room int) {
	most = min(cmp.Or(l.sizeLimit, largestBatch), largestBatch)
	if l.refused > 0 {
		return most, min(most, l.refused/2)
	}
	return most, most
}

type topic struct {
	name    string
	users   int // under the sink's lock
	layout  atomic.Pointer[layout]
	reading turn
	// refusal is why the last reading failed. It spares the lanes that waited for that reading one each.
	refusal   error
	refusedAt time.Time
	nextLook  atomic.Int64 // in Unix nanoseconds

	mu         sync.Mutex
	partitions map[int]*partition
}

func (s *sink) acquire(name string) *topic {
	s.mu.Lock()
	defer s.mu.Unlock()
	t := s.topics[name]
	if t == nil {
		t = &topic{name: name, reading: newTurn(), partitions: map[int]*partition{}}
		s.topics[name] = t
	}
	t.users++
	return t
}

// release forgets a topic that was never found, since an expression may name any number of those. One that
// was written to must be remembered for its sequence numbers.
func (s *sink) release(t *topic) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t.users--
	if t.users == 0 && t.layout.Load() == nil {
		delete(s.topics, t.name)
	}
}

func (t *topic) partition(index int) *partition {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.partitions[index] == nil {
		t.partitions[index] = &partition{}
	}
	return t.partitions[index]
}

// learnLimit remembers a refusal until the layout is renewed, since each one costs a producer id.
func (t *topic) learnLimit(known *layout, refused int) {
	learnt := *known
	learnt.refused = min(refused, cmp.Or(known.refused, refused))
	t.layout.CompareAndSwap(known, &learnt)
}

// layoutOf waits for the cluster only if no layout is known, or the known one has failed this partition. One
// that is merely old is renewed in the background, so that no action is delayed for it.
func (s *sink) layoutOf(ctx context.Context, t *topic, index int) (*layout, error) {
	known, now := t.layout.Load(), time.Now()
	if known == nil {
		return s.renew(ctx, t, nil, "")
	}
	if known == t.partition(index).distrusted {
		return s.renew(ctx, t, known, known.source)
	}
	due := t.nextLook.Load()
	if now.Sub(known.readAt) > s.layoutLife && now.UnixNano() > due && t.nextLook.CompareAndSwap(due, now.Add(s.layoutLife).UnixNano()) {
		s.background.Go(func() { _, _ = s.renew(s.open, t, known, "") }) // if it fails, so will a request, which reports it
	}
	return known, nil
}

// renew returns a layout other than old, and if it can from a broker other than the suspect.
func (s *sink) renew(ctx context.Context, t *topic, old *layout, suspect address) (*layout, error) {
	asked := time.Now()
	if err := t.reading.take(ctx); err != nil {
		return nil, err
	}
	defer t.reading.give()
	if known := t.layout.Load(); known != old {
		return known, nil
	}
	if t.refusedAt.After(asked) {
		return nil, t.refusal
	}
	var earlier description
	if old != nil {
		earlier = old.description
	}
	found, err := s.find(ctx, t.name, earlier, suspect)
	if err != nil {
		if ctx.Err() == nil {
			t.refusal, t.refusedAt = err, time.Now()
		}
		return nil, err
	}
	fresh := &layout{description: found, sizeLimit: s.cluster.sizeLimit(ctx, found.source, t.name), readAt: time.Now()}
	t.layout.Store(fresh)
	return fresh, nil
}

// find describes a topic, after creating it if it is missing and the settings allow that.
func (s *sink) find(ctx context.Context, name string, earlier description, suspect address) (description, error) {
	found, err := s.cluster.describe(ctx, name, earlier, suspect)
	if !errors.Is(err, kafkago.UnknownTopicOrPartition) || s.create == nil {
		return found, err
	}
	if err := s.cluster.createTopic(ctx, found.controller, name, *s.create, false); err != nil {
		return found, err
	}
	// Brokers hear of a new topic a moment after the controller.
	const maxTries = 9
	delay := backoff.Policy{First: 10 * time.Millisecond, Max: time.Second}
	for tries := 1; tries <= maxTries; tries++ {
		found, err = s.cluster.describe(ctx, name, description{}, suspect)
		if !errors.Is(err, kafkago.UnknownTopicOrPartition) && !errors.Is(err, kafkago.LeaderNotAvailable) {
			return found, err
		}
		if !backoff.Sleep(ctx, delay.After(tries)) {
			return found, ctx.Err()
		}
	}
	return found, kafkago.LeaderNotAvailable
}
