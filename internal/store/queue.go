package store

import (
	"bytes"
	"errors"
	"math"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"ecad/internal/memory"
	"ecad/sinks"
)

// Queue is one sink's backlog. It implements sinks.Queue.
type Queue struct {
	store        *Store
	sink         string
	arrived      chan struct{}
	retain       atomic.Int64 // a time.Duration
	backlogBytes atomic.Int64
	// memory bounds the newest actions that stay cached, so that a sink that keeps up never reads the disk.
	memory *memory.Share

	mu              sync.Mutex
	last            uint64 // the newest readable action
	holdAfter       uint64 // later actions are not read
	floor           uint64 // no unsettled action is below it
	oldestSegment   uint64 // as Backlog last found it
	cached          []segment
	cachedFrom      uint64 // every stored segment with this id or above is in cached
	cachedSize      int
	progress        map[uint64]*progress // by segment, for those being delivered
	enqueued        tally
	settled         tally // as stored
	settledInMemory tally // settled, but still in a stored segment
	expiredAt       time.Time

	lastSettled uint64
}

func newQueue(store *Store, sink string) *Queue {
	return &Queue{
		store: store, sink: sink, arrived: make(chan struct{}, 1), holdAfter: math.MaxUint64,
		progress: map[uint64]*progress{}, memory: store.queueMemory.Join(),
	}
}

func (s *Store) loadQueues() error {
	var failure error
	err := scanPrefix(s.db, []byte{enqueuedKeys}, func(key, value []byte) bool {
		q := s.Queue(string(key[1 : len(key)-1]))
		settled, settledErr := get(s.db, sinkKey(settledKeys, q.sink))
		last, lastErr := get(s.db, sinkKey(lastKeys, q.sink))
		failure = errors.Join(settledErr, lastErr)
		q.enqueued, q.settled = decodeTally(value), decodeTally(settled)
		q.last = s.published.Load()
		q.cachedFrom, q.lastSettled = q.last+1, lastNumber(last)
		// An earlier release writes only the tally. If the two differ, it may have settled any published action.
		if !bytes.HasPrefix(last, settled) {
			q.lastSettled = q.last
		}
		q.measure()
		return failure == nil
	})
	return errors.Join(err, failure)
}

// Sink returns the name of the queue's sink.
func (q *Queue) Sink() string { return q.sink }

// LastSettled returns the highest sequence that has left the queue, or 0.
func (q *Queue) LastSettled() uint64 {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.lastSettled
}

// Arrived implements sinks.Queue.
func (q *Queue) Arrived() <-chan struct{} { return q.arrived }

// HoldAfter hides the actions after a sequence number from Read. Release undoes it.
func (q *Queue) HoldAfter(sequence uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.holdAfter = sequence
	q.signal()
}

// Release makes every action readable.
func (q *Queue) Release() { q.HoldAfter(math.MaxUint64) }

func (q *Queue) signal() {
	select {
	case q.arrived <- struct{}{}:
	default:
	}
}

func (q *Queue) everEnqueued() tally {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.enqueued
}

func (q *Queue) measure() {
	q.backlogBytes.Store(q.enqueued.bytes - q.settled.bytes - q.settledInMemory.bytes)
	q.memory.SetBusy(len(q.cached) > 0)
}

func (q *Queue) publish(news arrival) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.last, q.enqueued = news.last, news.enqueued
	if news.segments == nil {
		q.cached, q.cachedSize, q.cachedFrom = nil, 0, news.last+1
	}
	for _, s := range news.segments {
		q.cached, q.cachedSize = append(q.cached, s), q.cachedSize+len(s.data)
	}
	q.trimCache()
	q.signal()
}

// trimCache drops the oldest segments that are past the queue's share of memory.
func (q *Queue) trimCache() {
	for limit := q.memory.Bytes(); q.cachedSize > limit; {
		q.cachedFrom = q.cached[0].id + 1
		q.replaceCached(q.cached[0].id, nil)
	}
	q.measure()
}

// cachedAt returns the index of the first segment in memory whose id is at least that.
func (q *Queue) cachedAt(id uint64) int {
	return sort.Search(len(q.cached), func(i int) bool { return q.cached[i].id >= id })
}

// replaceCached changes a segment's copy in memory, if it has one. Nil data removes it.
func (q *Queue) replaceCached(id uint64, data []byte) {
	at := q.cachedAt(id)
	if at == len(q.cached) || q.cached[at].id != id {
		return
	}
	q.cachedSize += len(data) - len(q.cached[at].data)
	q.cached[at].data = data
	if data == nil {
		copy(q.cached[1:at+1], q.cached[:at])
		q.cached[0], q.cached = segment{}, q.cached[1:]
	}
}

// eachSegment visits the published segments from an id on. Their data may be kept.
func (q *Queue) eachSegment(from uint64, visit func(segment) bool) error {
	from, more := max(from, q.floor), true
	if from < q.cachedFrom {
		lower, upper := sinkKey(segmentKeys, q.sink, from), sinkKey(segmentKeys, q.sink, q.cachedFrom)
		var damage error
		err := scanRecords(q.store.db, lower, upper, func(key, stored []byte) bool {
			var s segment
			s, damage = q.decode(key, stored)
			more = damage == nil && visit(s)
			return more
		})
		if err = errors.Join(err, damage); err != nil {
			return err
		}
	}
	for at := q.cachedAt(from); more && at < len(q.cached); at++ {
		more = visit(q.cached[at])
	}
	return nil
}

// decode does not read a segment's parts, since most callers need only its sequence and its time.
func (q *Queue) decode(key, stored []byte) (s segment, err error) {
	s.id = lastNumber(key)
	if isInParts(stored) {
		s.partsSize, s.data = recordSize(stored), bytes.Clone(stored[partsHeader:min(len(stored), partsHeader+segmentHeader)])
	} else {
		s.data, err = unpack(q.store.db, key, stored)
	}
	return s, err
}

// eachUnsettled visits a segment's actions that are not settled.
func (q *Queue) eachUnsettled(s segment, visit func(*sinks.Action)) error {
	known, err := q.progressOf(s)
	if err == nil && s.partsSize > 0 {
		s.data, err = q.loadParts(s.id)
	}
	if err != nil {
		return err
	}
	index := 0
	return eachAction(s.id, s.data, func(action *sinks.Action) {
		if !known.done[index] {
			visit(action)
		}
		index++
	})
}

func (q *Queue) loadParts(id uint64) ([]byte, error) {
	key := sinkKey(segmentKeys, q.sink, id)
	stored, err := get(q.store.db, key)
	if err != nil {
		return nil, err
	}
	return wholeRecord(q.store.db, key, stored)
}

// Read implements sinks.Queue.
func (q *Queue) Read(from uint64, maxBytes int) ([]sinks.Action, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	var actions []sinks.Action
	var failure error
	size := 0
	err := q.eachSegment(from, func(s segment) bool {
		if s.partsSize > 0 && (s.id > q.holdAfter || len(actions) > 0) {
			return false // it would be loaded in vain, or long before it is sent
		}
		if actions == nil {
			actions = make([]sinks.Action, 0, q.expectedActions(from, uint64(maxBytes)+uint64(len(s.data))))
		}
		failure = q.eachUnsettled(s, func(action *sinks.Action) {
			if from <= action.Sequence && action.Sequence <= q.holdAfter {
				actions, size = append(actions, *action), size+action.Size()
			}
		})
		return failure == nil && (size < maxBytes || len(actions) == 0) && s.id < q.holdAfter
	})
	return actions, errors.Join(err, failure)
}

// expectedActions is about how many a Read returns. It only sizes a slice.
func (q *Queue) expectedActions(from, bytes uint64) uint64 {
	const most = 4096
	unsettled := q.enqueued.actions - q.settled.actions - q.settledInMemory.actions
	return min(q.last+1-min(from, q.last), uint64(unsettled), bytes/uint64(q.usualActionBytes())+1, most)
}

func (q *Queue) usualActionBytes() int {
	const least = 100
	return max(int(q.enqueued.bytes/max(q.enqueued.actions, 1)), least)
}

// First returns the oldest action that is not settled, held or not; or nil.
func (q *Queue) First() (*sinks.Action, error) { return q.FirstFrom(0) }

// FirstFrom is First among the actions from a sequence number on.
func (q *Queue) FirstFrom(sequence uint64) (first *sinks.Action, _ error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	var failure error
	err := q.eachSegment(sequence, func(s segment) bool {
		failure = q.eachUnsettled(s, func(action *sinks.Action) {
			if first == nil && action.Sequence >= sequence {
				first = new(*action)
			}
		})
		return failure == nil && first == nil
	})
	return first, errors.Join(err, failure)
}

// Backlog describes what a queue holds.
type Backlog struct {
	Actions, Bytes int64
	Settled        int64     // actions that ever left the queue
	Oldest         uint64    // the sequence of the first action; 0 if there is none
	OldestAt       time.Time // when it was queued
	Held           bool      // all that it holds is hidden by HoldAfter
}

// Backlog measures the queue.
func (q *Queue) Backlog() (Backlog, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	settled := q.settled.actions + q.settledInMemory.actions
	backlog := Backlog{Actions: q.enqueued.actions - settled, Bytes: q.backlogBytes.Load(), Settled: settled}
	if backlog.Actions == 0 {
		q.floor = q.last + 1
		return backlog, nil
	}
	// It is asked for often, so the oldest segment is read only when it is new.
	oldest := q.progress[q.oldestSegment]
	if oldest == nil {
		var failure error
		err := q.eachSegment(0, func(s segment) bool {
			oldest, failure = q.progressOf(s)
			q.oldestSegment = s.id
			return false
		})
		if oldest == nil {
			return backlog, errors.Join(err, failure)
		}
	}
	backlog.Oldest, backlog.OldestAt = oldest.firstUnsettled(), oldest.queuedAt
	q.floor, backlog.Held = backlog.Oldest, backlog.Oldest > q.holdAfter
	return backlog, nil
}
