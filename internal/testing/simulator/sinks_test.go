package simulator

import (
	"bytes"
	"context"
	"errors"
	"hash/crc32"
	"sync"
	"sync/atomic"
	"time"

	"ecad/internal/backoff"
	"ecad/sinks"
)

type sinkFaultKind uint8

const (
	down      sinkFaultKind = iota
	slow                    // each request takes slowRequest
	replyLost               // the receiver takes the actions, and ecad hears of a failure
)

const slowRequest = 900 * time.Millisecond

type sinkFault struct {
	kind  sinkFaultKind
	until time.Time
}

// receiver is what a sink delivers to. It is safe for concurrent use.
type receiver struct {
	// keyed has it take each key's actions apart from the others', as a webhook does, and refuse some.
	keyed bool

	mu     sync.Mutex
	fault  sinkFault
	bodies [][]byte
}

func (r *receiver) fail(fault sinkFault) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.fault = fault
}

func (r *receiver) has(kind sinkFaultKind) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.fault.kind == kind && time.Now().Before(r.fault.until)
}

func (r *receiver) count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.bodies)
}

// refuses depends on the action alone, so the judge knows which become dead letters. It passes over a channel's
// subscriptions, which shards divide.
func (r *receiver) refuses(data []byte) bool {
	data, _, _ = bytes.Cut(data, []byte(subscriptionsField))
	return r.keyed && crc32.ChecksumIEEE(data)%50 == 0
}

// sink is one process's connection to a receiver.
type sink struct {
	*receiver
	cut *atomic.Bool
}

func (s sink) Limits() sinks.Limits        { return sinks.Limits{InFlight: 4, BatchBytes: 2 << 10} }
func (s sink) Probe(context.Context) error { return nil }
func (s sink) Close() error                { return nil }

func (s sink) Route(action *sinks.Action) (stream []byte, hash uint32) {
	if s.keyed {
		return action.Key, 0
	}
	return nil, 0
}

var errUnreachable = errors.New("the receiver cannot be reached")

func (s sink) Send(ctx context.Context, _ sinks.Lane, batch []sinks.Action) (delivered int, err error) {
	if s.has(slow) && !backoff.Sleep(ctx, slowRequest) || s.has(down) {
		return 0, errUnreachable
	}
	delivered, err = s.take(batch)
	if s.has(replyLost) {
		return 0, errUnreachable
	}
	return delivered, err
}

func (s sink) take(batch []sinks.Action) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.cut.Load() {
		return 0, errUnreachable
	}
	for i := range batch {
		if s.refuses(batch[i].Data()) {
			return i, &sinks.Failure{Fault: sinks.BadAction, Err: errors.New("refused")}
		}
		s.bodies = append(s.bodies, bytes.Clone(batch[i].Body))
	}
	return len(batch), nil
}
