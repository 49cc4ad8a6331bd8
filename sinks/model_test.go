package sinks_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	_ "ecad/internal/testing/onethread"
	"ecad/sinks"
	. "ecad/sinks/internal/sinktest"
)

var seeds = flag.Uint64("seeds", 150, "how many seeds the dispatcher's model test tries")

// modelSink fails at random, in every way that a sink can, and checks what the dispatcher promises it.
type modelSink struct {
	t      *testing.T
	limits sinks.Limits
	route  func(*sinks.Action) []byte

	mu      sync.Mutex
	random  *rand.Rand
	faults  float64 // the share of requests that fail
	lanes   int     // of every stream
	blocked string  // the stream that takes nothing
	poison  map[uint64]bool
	busy    map[sinks.Lane]bool
	got     [][]byte
}

func (m *modelSink) Limits() sinks.Limits      { return m.limits }
func (*modelSink) Probe(context.Context) error { return nil }
func (*modelSink) Close() error                { return nil }

func (m *modelSink) Route(action *sinks.Action) ([]byte, uint32) {
	return m.route(action), crc32.ChecksumIEEE(action.Key)
}

func (m *modelSink) Send(ctx context.Context, lane sinks.Lane, batch []sinks.Action) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.limits.Gather > 0 {
		return m.sendGathered(ctx, batch)
	}
	for other := range m.busy {
		if other.Stream == lane.Stream && (other.Of != lane.Of || other.Index == lane.Index) {
			m.t.Errorf("%v and %v are in flight together", lane, other)
		}
	}
	m.busy[lane] = true
	if len(m.busy) > m.limits.InFlight || len(batch) == 0 || m.limits.BatchBytes == 0 && len(batch) > 1 {
		m.t.Errorf("%d requests in flight, one of %d actions", len(m.busy), len(batch))
	}
	defer delete(m.busy, lane)
	m.wait(ctx)
	if lane.Stream == m.blocked {
		return 0, errors.New("blocked")
	}
	if lane.Of != m.lanes {
		return 0, &sinks.Split{Lanes: m.lanes}
	}
	failAt := len(batch)
	if m.random.Float64() < m.faults || ctx.Err() != nil {
		failAt = m.random.IntN(len(batch))
	}
	for i := range batch {
		if stream, hash := m.Route(&batch[i]); string(stream) != lane.Stream || int(hash%uint32(lane.Of)) != lane.Index {
			m.t.Errorf("action %d does not belong in %v", batch[i].Sequence, lane)
		}
		if m.poison[batch[i].Sequence] {
			return i, &sinks.Failure{Fault: sinks.BadAction, Refused: true, Err: errors.New("poison")}
		}
		if i < failAt || m.random.IntN(2) == 0 { // a failed action may have arrived
			m.got = append(m.got, batch[i].Body)
		}
		if i == failAt {
			return i, m.failure()
		}
	}
	return len(batch), nil
}

// wait lets other requests run meanwhile.
func (m *modelSink) wait(ctx context.Context) {
	delay := time.Duration(m.random.ExpFloat64() * float64(10*time.Millisecond))
	m.mu.Unlock()
	defer m.mu.Lock()
	select {
	case <-time.After(delay):
	case <-ctx.Done():
	}
}

func (m *modelSink) failure() error {
	return pick[error](m.random,
		errors.New("network"), errors.New("network"),
		&sinks.Failure{Err: errors.New("slow down"), RetryAfter: time.Second, AllLanes: true},
		&sinks.Failure{Err: errors.New("missing"), Fault: sinks.BadSink, AllLanes: m.random.IntN(2) == 0, Mended: m.random.IntN(2) == 0})
}

// Joins keeps every eleventh action apart from the others.
func (*modelSink) Joins(first, next *sinks.Action) bool {
	return (first.Sequence%11 == 0) == (next.Sequence%11 == 0)
}

// sendGathered takes a batch whole or not at all.
func (m *modelSink) sendGathered(ctx context.Context, batch []sinks.Action) (int, error) {
	keys, bytes, isPoisoned := map[sinks.Lane]bool{}, 0, false
	for i := range batch {
		key := sinks.Lane{Stream: string(batch[i].Key)}
		keys[key], bytes, isPoisoned = true, bytes+batch[i].Size(), isPoisoned || m.poison[batch[i].Sequence]
		if m.busy[key] || !m.Joins(&batch[0], &batch[i]) {
			m.t.Errorf("action %d does not belong in this batch, or its key is in flight", batch[i].Sequence)
		}
	}
	if len(batch) > m.limits.Gather || len(batch) > 1 && bytes > m.limits.BatchBytes {
		m.t.Errorf("a batch has %d actions and %d bytes", len(batch), bytes)
	}
	maps.Copy(m.busy, keys)
	defer maps.DeleteFunc(m.busy, func(key sinks.Lane, _ bool) bool { return keys[key] })
	m.wait(ctx)
	if isPoisoned {
		return 0, &sinks.Failure{Fault: sinks.BadAction, Refused: true, Err: errors.New("poison")}
	}
	fails := m.random.Float64() < m.faults || ctx.Err() != nil
	if !fails || m.random.IntN(2) == 0 {
		for i := range batch {
			m.got = append(m.got, batch[i].Body)
		}
	}
	if fails {
		return 0, m.failure()
	}
	return len(batch), nil
}

func TestModel(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { runModel(t, seed) }) })
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func newModelSink(t *testing.T, random *rand.Rand) (m *modelSink, splits bool) {
	m = &modelSink{
		t: t, random: rand.New(rand.NewPCG(random.Uint64(), 2)), faults: pick(random, 0, 0.02, 0.3), lanes: 1,
		poison: map[uint64]bool{}, busy: map[sinks.Lane]bool{}, blocked: "none",
	}
	switch random.IntN(7) {
	case 0: // a file
		m.limits = sinks.Limits{InFlight: 1, BatchBytes: 3000, Patience: time.Hour}
		m.route = func(*sinks.Action) []byte { return nil }
	case 1, 2: // a webhook
		m.limits = sinks.Limits{InFlight: pick(random, 1, 2, 8, 64)}
		m.route = func(a *sinks.Action) []byte { return a.Key }
		m.blocked = pick(random, "none", "key-0")
	case 3, 4: // a webhook with batches
		m.limits = sinks.Limits{
			InFlight: pick(random, 1, 2, 64), Gather: pick(random, 1, 7, 100), BatchBytes: pick(random, 2000, 1<<20),
			Interval: pick(random, 0, 0, 20*time.Millisecond),
		}
		m.route = func(a *sinks.Action) []byte { return a.Key }
	default: // Kafka, with a topic for each last digit
		m.limits = sinks.Limits{InFlight: pick(random, 1, 3, 16), BatchBytes: pick(random, 1, 2000, 20000), Patience: 25 * time.Millisecond}
		m.route = func(a *sinks.Action) []byte { return []byte{'0' + a.Key[len(a.Key)-1]%3} }
		m.blocked, m.lanes, splits = pick(random, "none", "0"), pick(random, 1, 2, 5), true
	}
	m.limits.MaxRefusals = pick(random, 0, 1, 2)
	return m, splits
}

func runModel(t *testing.T, seed uint64) {
	const largest = 6000
	random := rand.New(rand.NewPCG(seed, 1))
	sink, splits := newModelSink(t, random)
	keys, maxAttempts := pick(random, 1, 3, 20, 400), pick(random, 0, 0, 1, 3)
	var actions []sinks.Action
	stuck := 0
	for sequence := 1; len(actions) < 500; sequence += pick(random, 1, 1, 7) {
		size := random.IntN(100)
		if random.IntN(50) == 0 {
			size = largest - 400
		}
		key := fmt.Sprintf("key-%d", pick(random, 0, random.IntN(keys), random.IntN(keys)))
		action := Action(sequence, key, `"`+strings.Repeat("x", size)+`"`)
		actions = append(actions, action)
		sink.poison[action.Sequence] = random.IntN(60) == 0
		if string(sink.route(&action)) == sink.blocked && maxAttempts == 0 {
			stuck++
		}
	}

	queue := NewQueue()
	dispatcher := sinks.NewDispatcher("model", sink, queue, sinks.Options{MaxAttempts: maxAttempts})
	var reported sync.Once
	dispatcher.Shrink(pick(random, 16<<10, 32<<10, 1<<20), pick(random, 1, 1000, 4000), pick(random, 1, 2000, 20000), largest,
		func(err error) { reported.Do(func() { t.Error(err) }) })
	start := func() (stop func(error)) {
		ctx, cancel := context.WithCancelCause(context.Background())
		done := make(chan error, 1)
		go func() { done <- dispatcher.Run(ctx) }()
		return func(cause error) {
			cancel(cause)
			if err := <-done; err != nil {
				t.Error(err)
			}
		}
	}
	stop := start()
	defer func() { stop(sinks.ErrAbort) }()
	for chunk := range slices.Chunk(actions, pick(random, 1, 20, 500)) {
		queue.Add(chunk...)
		time.Sleep(time.Duration(random.IntN(50)) * time.Millisecond)
		if chance := random.IntN(500 / len(chunk) * 2); chance < 2 {
			stop(pick(random, nil, sinks.ErrAbort))
			stop = start()
		} else if chance < 5 && splits {
			sink.mu.Lock()
			sink.lanes = 1 + random.IntN(5)
			sink.mu.Unlock()
		}
	}
	settle := func(left int) {
		for deadline := time.Now().Add(time.Hour); queue.Unsettled() != left; time.Sleep(200 * time.Millisecond) {
			if queue.Unsettled() > left && strings.Contains(dispatcher.Status().LastError, "max_refusals") {
				stop(nil) // the last actions may all be poison, and then only an operator can tell
				sink.limits.MaxRefusals++
				stop = start()
			}
			if time.Now().After(deadline) {
				t.Fatalf("%d actions are left, want %d; %+v", queue.Unsettled(), left, dispatcher.Status())
			}
		}
	}
	settle(stuck) // the blocked stream holds back no other
	sink.mu.Lock()
	sink.blocked = "none"
	sink.mu.Unlock()
	settle(0)
	synctest.Wait()
	if status := dispatcher.Status(); status.State != sinks.OK || status.InFlight != 0 || status.BlockedKeys != 0 {
		t.Errorf("with nothing left, the status is %+v", status)
	}

	isDead := map[string]bool{}
	for _, dead := range queue.Dead() {
		isDead[string(dead.Action.Body)] = true
		if gaveUp := maxAttempts > 0 && strings.Contains(dead.Cause, "max_attempts"); !gaveUp && !sink.poison[dead.Action.Sequence] {
			t.Errorf("action %d was given up for %s", dead.Action.Sequence, dead.Cause)
		}
	}
	repeats, err := Compare(
		slices.DeleteFunc(slices.Clone(actions), func(a sinks.Action) bool { return isDead[string(a.Body)] }),
		slices.DeleteFunc(sink.got, func(body []byte) bool { return isDead[string(body)] }))
	if err != nil {
		t.Fatalf("after %d repeats: %v", repeats, err)
	}
}

func TestJudgeNoticesPlantedFaults(t *testing.T) {
	actions := Actions(1, 4, 2)
	for want, order := range map[string][]int{"lost": {0, 1, 2}, "out of order": {2, 1, 0, 3}, "invented": {0, 1, 2, 3, 4}} {
		var got [][]byte
		for _, i := range order {
			got = append(got, Actions(1, 5, 2)[i].Body)
		}
		if _, err := Compare(actions, got); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%v: got %v, want %s", order, err, want)
		}
	}
}
