package keyspace

import (
	"bytes"
	"container/heap"
	"encoding/binary"
	"maps"
	"slices"
	"time"

	"ecad/internal/codec"
	"ecad/internal/state"
)

// The soonest timers are also in memory, so that finding the next need not scan the store's deleted keys.
const (
	timersPerRead     = 4096
	maxTimersInMemory = 8 * timersPerRead
)

// Timer identifies a pending timer. Its bytes sort in firing order: by due time, then by rule, then in the order in
// which they were set. An operator stores them to cancel the timer later.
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
	store *Store
	// near has the record of every timer before horizon. If complete is set, it has every timer.
	near     map[Timer][]byte
	order    timerHeap // near's keys, and some that were cancelled
	horizon  Timer
	complete bool
}

// SetTimer arranges for OnTimer to be called with the key once the clock reaches due, to the microsecond.
func (s *Space) SetTimer(due time.Time, key []byte) Timer {
	timer := s.ReserveTimer(due)
	s.StartTimer(timer, key)
	return timer
}

// ReserveTimer fixes a timer's place in the firing order without storing it. It fires only if StartTimer is called by
// the time that it is due.
func (s *Space) ReserveTimer(due time.Time) Timer {
	s.store.header.lastTimer++
	var timer Timer
	binary.BigEndian.PutUint64(timer[:], uint64(due.UnixMicro())^1<<63)
	binary.BigEndian.PutUint32(timer[8:], uint32(s.rank))
	binary.BigEndian.PutUint64(timer[12:], s.store.header.lastTimer)
	return timer
}

// StartTimer sets a reserved timer.
func (s *Space) StartTimer(timer Timer, key []byte) {
	record := append(binary.AppendUvarint(make([]byte, 0, len(key)+2), s.number), key...)
	s.store.state.Set(timer.key(), record)
	s.store.timers.add(timer, record)
	s.timers.Add(1)
}

// CancelTimer removes a timer, which must be the space's and still pending.
func (s *Space) CancelTimer(timer Timer) {
	s.store.state.Delete(timer.key())
	delete(s.store.timers.near, timer)
	s.timers.Add(-1)
}

func (t *timers) add(timer Timer, record []byte) {
	if !t.complete && compareTimers(timer, t.horizon) >= 0 {
		return
	}
	t.near[timer] = record
	heap.Push(&t.order, timer)
	if len(t.order) < maxTimersInMemory {
		return
	}
	t.order = slices.SortedFunc(maps.Keys(t.near), compareTimers)
	if len(t.order) > maxTimersInMemory/2 {
		t.horizon, t.complete = t.order[maxTimersInMemory/2], false
		for _, far := range t.order[maxTimersInMemory/2:] {
			delete(t.near, far)
		}
		t.order = t.order[:maxTimersInMemory/2]
	}
}

func (t *timers) next() (timer Timer, found bool) {
	for {
		for len(t.order) > 0 {
			if t.near[t.order[0]] != nil {
				return t.order[0], true
			}
			heap.Pop(&t.order) // it has fired, or was cancelled
		}
		if t.complete {
			return timer, false
		}
		t.read()
	}
}

func (t *timers) read() {
	t.near, t.complete = map[Timer][]byte{}, true
	t.store.state.Scan(t.horizon.key(), state.PrefixEnd(state.Timers.Key()), func(key, value []byte) bool {
		if len(key) != 1+len(Timer{}) || len(value) == 0 {
			return !t.store.Damaged("a timer", codec.ErrCorrupt)
		}
		if timer := Timer(key[1:]); len(t.order) < timersPerRead {
			t.near[timer] = bytes.Clone(value)
			t.order = append(t.order, timer)
		} else {
			t.horizon, t.complete = timer, false
		}
		return t.complete
	})
}

// NextDue returns when the next timer fires, if there is one.
func (s *Store) NextDue() (time.Time, bool) {
	timer, found := s.timers.next()
	return timer.Due(), found
}

// PopTimer removes the timer that NextDue has found, and returns its space and key. The space is nil if it has been
// dropped.
func (s *Store) PopTimer() (*Space, []byte) {
	timer, _ := s.timers.next()
	record := codec.NewReader(s.timers.near[timer])
	space := s.spaces.byNumber[record.Uvarint()]
	delete(s.timers.near, timer)
	s.state.Delete(timer.key())
	if space != nil {
		space.timers.Add(-1)
	}
	return space, record.Rest()
}

type timerHeap []Timer

func (h timerHeap) Len() int           { return len(h) }
func (h timerHeap) Less(i, j int) bool { return compareTimers(h[i], h[j]) < 0 }
func (h timerHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *timerHeap) Push(timer any)    { *h = append(*h, timer.(Timer)) }

func (h *timerHeap) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}
