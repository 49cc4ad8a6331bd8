package sinks

import (
	"cmp"
	"fmt"
	"sync"
	"sync/atomic"
	"time"
)

const defaultMaxRefusals = 100

// refusalStore is a Queue that stores each topic's count of refusals in a row. Without it, a broken sink could make
// max_refusals more dead letters after every restart.
type refusalStore interface {
	Refusals() (map[string]int, error)
	SetRefusals(map[string]int) error
}

// streak is a topic's refusals since it last accepted an action. A sink without topics has one.
type streak struct {
	deadLetters    int
	nextDeadLetter time.Time   // when a streak at its limit may make another dead letter; zero until it has held a lane
	ended          atomic.Bool // by an accepted action
}

// refusals distinguishes bad actions from a receiver that refuses everything. One refusal looks the same either way.
//
// A streak makes dead letters up to a limit. After that, a refused action holds its lane instead. Other lanes are still
// tried, and the first action that is accepted shows that the receiver works.
type refusals struct {
	limit int
	pace  time.Duration // between the dead letters of a streak at its limit
	store refusalStore  // may be nil

	mu      sync.Mutex
	streaks map[string]*streak
}

func loadRefusals(queue Queue, limit int, pace time.Duration) (*refusals, error) {
	r := &refusals{limit: cmp.Or(limit, defaultMaxRefusals), pace: pace, streaks: map[string]*streak{}}
	store, ok := queue.(refusalStore)
	if !ok {
		return r, nil
	}
	counts, err := store.Refusals()
	if err != nil {
		return nil, fmt.Errorf("reading the count of refusals: %w", err)
	}
	r.store = store
	for topic, count := range counts {
		r.streaks[topic] = &streak{deadLetters: count}
	}
	return r, nil
}

func (r *refusals) save() error {
	if r.store == nil {
		return nil
	}
	counts := make(map[string]int, len(r.streaks))
	for topic, s := range r.streaks {
		counts[topic] = s.deadLetters
	}
	if err := r.store.SetRefusals(counts); err != nil {
		return fmt.Errorf("recording the count of refusals: %w", err)
	}
	return nil
}

// accepted ends a topic's streak.
func (r *refusals) accepted(topic []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.streaks[string(topic)]
	if s == nil {
		return nil
	}
	s.ended.Store(true)
	delete(r.streaks, string(topic))
	return r.save()
}

// isHolding reports whether a topic's streak is at its limit.
func (r *refusals) isHolding(topic []byte) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.streaks[string(topic)]
	return s != nil && s.deadLetters >= r.limit
}

// refused says whether a refused action becomes a dead letter, and which streak, if any, holds its lane.
func (r *refusals) refused(topic []byte, try attempt, now time.Time) (deadLetter bool, heldBy *streak, err error) {
	if try.sinkWorks {
		return true, nil, nil // refused both before and after another action was accepted
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	s := cmp.Or(try.heldBy, r.streaks[string(topic)])
	if s == nil {
		s = &streak{}
		r.streaks[string(topic)] = s
	}
	switch {
	case s.deadLetters < r.limit:
		s.deadLetters++
		return true, nil, r.save()
	case s.nextDeadLetter.IsZero():
		s.nextDeadLetter = now.Add(r.pace)
	case try.blocksOthers && !now.Before(s.nextDeadLetter):
		// An action that the receiver would accept may be waiting behind this one.
		s.nextDeadLetter = now.Add(r.pace)
		return true, s, nil
	}
	return false, s, nil
}

// hold turns a refusal into the failure of the sink as a whole.
func (r *refusals) hold(refusal *Failure) *Failure {
	return &Failure{Fault: BadSink, Err: fmt.Errorf(
		"%w; %d actions in a row were refused, so the rest are held: put the receiver or the rule right or, to make them dead letters too, raise max_refusals",
		refusal.Err, r.limit)}
}
