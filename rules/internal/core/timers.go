package core

import (
	"bytes"
	"container/heap"
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/internal/state"
)

// The soonest timers are also in memory, so that finding the next never wades through cancelled ones.
const (
	timersRead = 4096
	timersHeld = 8 * timersRead
)

// Timer names a pending timer, and sorts as timers fire: by due time, then by rule, then as they were set.
// Operators store its bytes in order to cancel it.
type Timer [20]byte

// Due returns when the timer fires.
func (t Timer) Due() time.Time {
	return time.UnixMicro(int64(binary.BigEndian.Uint64(t[:]) ^ 1<<63)).UTC()
}

func (t Timer) key() []byte {
	return append(append(make([]byte, 0, 1+len(t)), byte(state.Timers)), t[:]...)
}

func compareTimers(a, b Timer) int { return bytes.Compare(a[:], b[:]) }

type timers struct {
	runtime *Runtime
	// near holds the record of every timer before horizon; or of all, if complete.
	near     map[Timer][]byte
	order    timerHeap // near's keys, and some that were cancelled
	horizon  Timer
	complete bool
}

// SetTimer has OnTimer called with the key once the clock reaches due, to the microsecond.
func (s *Space) SetTimer(due time.Time, key []byte) Timer {
	timer := s.PlanTimer(due)
	s.StartTimer(timer, key)
	return timer
}

// PlanTimer takes a place among the timers without storing anything. StartTimer may follow, until it is due.
func (s *Space) PlanTimer(due time.Time) Timer {
	rt, rank := s.runtime, 0
	if len(s.rules) > 0 {
		rank = s.rules[0].rank
	}
	rt.record.lastTimer++
	var timer Timer
	binary.BigEndian.PutUint64(timer[:], uint64(due.UnixMicro())^1<<63)
	binary.BigEndian.PutUint32(timer[8:], uint32(rank))
	binary.BigEndian.PutUint64(timer[12:], rt.record.lastTimer)
	return timer
}

// StartTimer sets a planned timer.
func (s *Space) StartTimer(timer Timer, key []byte) {
	rt := s.runtime
	record := append(binary.AppendUvarint(make([]byte, 0, len(key)+2), s.number), key...)
	rt.State.Set(timer.key(), record)
	rt.timers.add(timer, record)
	s.timers.Add(1)
}

// CancelTimer removes a timer, which must be the space's and still pending.
func (s *Space) CancelTimer(timer Timer) {
	s.runtime.State.Delete(timer.key())
	delete(s.runtime.timers.near, timer)
	s.timers.Add(-1)
}

func (t *timers) add(timer Timer, record []byte) {
	if !t.complete && compareTimers(timer, t.horizon) >= 0 {
		return
	}
	t.near[timer] = record
	heap.Push(&t.order, timer)
	if len(t.order) < timersHeld {
		return
	}
	t.order = slices.SortedFunc(maps.Keys(t.near), compareTimers)
	if len(t.order) > timersHeld/2 {
		t.horizon, t.complete = t.order[timersHeld/2], false
		for _, far := range t.order[timersHeld/2:] {
			delete(t.near, far)
		}
		t.order = t.order[:timersHeld/2]
	}
}

func (t *timers) next() (timer Timer, found bool) {
	for {
		for ; len(t.order) > 0; heap.Pop(&t.order) {
			if t.near[t.order[0]] != nil {
				return t.order[0], true
			}
		}
		if t.complete {
			return timer, false
		}
		t.read()
	}
}

func (t *timers) read() {
	t.near, t.complete = map[Timer][]byte{}, true
	t.runtime.State.Scan(t.horizon.key(), state.PrefixEnd(state.Timers.Key()), func(key, value []byte) bool {
		if len(key) != 1+len(Timer{}) || len(value) == 0 {
			return !t.runtime.Damaged("a timer", codec.ErrCorrupt)
		}
		if timer := Timer(key[1:]); len(t.order) < timersRead {
			t.near[timer], t.order = bytes.Clone(value), append(t.order, timer)
		} else {
			t.horizon, t.complete = timer, false
		}
		return t.complete
	})
}

// NextDue returns when the next timer fires, if there is one.
func (rt *Runtime) NextDue() (time.Time, bool) {
	timer, found := rt.timers.next()
	return timer.Due(), found
}

// FireTimer fires the next timer if it is due by the later of the clock and that time, and reports whether it did.
func (rt *Runtime) FireTimer(until time.Time) bool {
	timer, found := rt.timers.next()
	if !found || timer.Due().After(until) && timer.Due().After(rt.Clock) {
		return false
	}
	record := codec.NewReader(rt.timers.near[timer])
	space, key := rt.spaces.byNumber[record.Uvarint()], record.Rest()
	delete(rt.timers.near, timer)
	rt.State.Delete(timer.key())
	if space != nil {
		space.timers.Add(-1)
		rt.Advance(timer.Due())
		rt.begin(change.Commit{Position: rt.record.position, Time: timer.Due()}, timerToken)
		rt.Moment.cause = byTimer
		space.OnTimer(timer.Due(), key)
		rt.end()
	}
	return rt.State.Err() == nil
}

var timerToken = []byte("timer")

type timerHeap []Timer

func (h timerHeap) Len() int           { return len(h) }
func (h timerHeap) Less(i, j int) bool { return compareTimers(h[i], h[j]) < 0 }
func (h timerHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *timerHeap) Push(timer any)    { *h = append(*h, timer.(Timer)) }

func (h *timerHeap) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}
