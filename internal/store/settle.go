package store

import (
	"encoding/binary"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"ecad/internal/state"
	"ecad/sinks"
)

// Past maxTracked segments, those with nothing settled are forgotten: a sink that is down reads its whole backlog.
const maxTracked = 4096

// progress says which of a stored segment's actions are settled. The segment is deleted when all are, and
// rewritten without them if that takes long.
type progress struct {
	sequences  []uint64
	done       []bool
	settled    tally
	queuedAt   time.Time
	partsSize  int  // the segment's
	seenByTidy bool // so the next tidy rewrites or forgets it
}

func (p *progress) firstUnsettled() uint64 { return p.sequences[max(slices.Index(p.done, false), 0)] }

func (q *Queue) progressOf(s segment) (*progress, error) {
	if known := q.progress[s.id]; known != nil {
		return known, nil
	}
	if len(q.progress) >= maxTracked {
		maps.DeleteFunc(q.progress, func(_ uint64, p *progress) bool { return p.settled.actions == 0 })
	}
	known := &progress{sequences: make([]uint64, 0, len(s.data)/q.usualActionBytes()+1), queuedAt: segmentTime(s.data), partsSize: s.partsSize}
	var err error
	if s.partsSize > 0 {
		known.sequences = append(known.sequences, s.id)
	} else {
		err = eachAction(s.id, s.data, func(a *sinks.Action) { known.sequences = append(known.sequences, a.Sequence) })
	}
	if err != nil || len(known.sequences) == 0 {
		return nil, errDamagedSegment
	}
	known.done = make([]bool, len(known.sequences))
	q.progress[s.id] = known
	return known, nil
}

// load returns a segment, whose data is nil if it is gone.
func (q *Queue) load(id uint64) (segment, error) {
	if at := q.cachedAt(id); at < len(q.cached) && q.cached[at].id == id {
		return q.cached[at], nil
	}
	key := sinkKey(segmentKeys, q.sink, id)
	stored, err := get(q.store.db, key)
	if err != nil {
		return segment{}, err
	}
	return q.decode(key, stored)
}

// Delivered implements sinks.Queue.
func (q *Queue) Delivered(actions []sinks.Action) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	batch := q.store.db.NewBatch()
	if err := q.settle(batch, actions); err != nil {
		return err
	}
	return q.write(batch)
}

// Bury implements sinks.Queue.
func (q *Queue) Bury(action sinks.Action, cause string) error {
	letter := undeliverable(q.sink, &action, cause)
	q.store.secrets.conceal(letter, &action)
	head, err := encodeLetterHead(letter)
	if err != nil {
		return err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	// An action that a crash left both dead and queued gets the same dead letter again, under the same key.
	size := len(head) + len(letter.Retry)
	key, batch := numberKey(letterKeys, letter.ID), q.store.db.NewBatchWithSize(size+size/100+1<<10)
	earlier, err := get(q.store.db, key)
	if isInParts(earlier) { // its cause may have been longer
		err = batch.DeleteRange(key, state.PrefixEnd(key), nil)
	}
	setRecord(func(key, value []byte) { err = errors.Join(err, batch.Set(key, value, nil)) }, key, head, letter.Retry)
	if err = errors.Join(err, q.settle(batch, []sinks.Action{action})); err != nil {
		return err
	}
	if earlier != nil {
		q.store.letters.apply(letterChange{letter.Rule, letter.Sink, -1, -int64(recordSize(earlier))})
	}
	q.store.letters.apply(letterChange{letter.Rule, letter.Sink, +1, int64(size)})
	return q.write(batch)
}

func (q *Queue) settle(batch *pebble.Batch, actions []sinks.Action) error {
	var known *progress
	for i := range actions {
		action := &actions[i]
		if known == nil || action.Segment != actions[i-1].Segment {
			known = q.progress[action.Segment]
		}
		if known == nil {
			s, err := q.load(action.Segment)
			if err == nil && s.data != nil {
				known, err = q.progressOf(s)
			}
			if err != nil {
				return err
			} else if known == nil {
				continue // the queue was cleared meanwhile
			}
		}
		at, found := slices.BinarySearch(known.sequences, action.Sequence)
		if !found || known.done[at] {
			continue
		}
		known.done[at], q.lastSettled = true, max(q.lastSettled, action.Sequence)
		known.settled.count(action)
		q.settledInMemory.count(action)
		if int(known.settled.actions) == len(known.sequences) {
			if err := q.replace(batch, action.Segment, nil); err != nil {
				return err
			}
		}
	}
	return nil
}

// replace stores what is left of a segment without its settled actions; nil if nothing is.
func (q *Queue) replace(batch *pebble.Batch, id uint64, data []byte) error {
	key, gone, partsSize := sinkKey(segmentKeys, q.sink, id), q.progress[id].settled, q.progress[id].partsSize
	q.settled.add(gone)
	q.settledInMemory.add(tally{-gone.actions, -gone.bytes})
	delete(q.progress, id)
	q.replaceCached(id, data)
	switch {
	case partsSize > 0: // it has one action, so nothing is left
		return batch.DeleteRange(key, state.PrefixEnd(key), nil)
	case data == nil:
		return batch.Delete(key, nil)
	}
	return batch.Set(key, pack(data, new([]byte)), nil)
}

func (q *Queue) write(batch *pebble.Batch) error {
	q.measure()
	if batch.Empty() {
		return batch.Close()
	}
	settled := q.settled.encode()
	last := binary.BigEndian.AppendUint64(settled, q.lastSettled) // repeats the tally, to detect an earlier release's writes
	if err := errors.Join(batch.Set(sinkKey(settledKeys, q.sink), settled, nil), batch.Set(sinkKey(lastKeys, q.sink), last, nil)); err != nil {
		return err
	}
	return q.store.apply(batch)
}

// tidy rewrites the partly settled segments, so that a restart does not repeat their settled actions. Without all, it
// spares those that are new since the last call, as most will soon be deleted whole.
func (q *Queue) tidy(all bool) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.trimCache() // other queues may have become busy
	for id, known := range q.progress {
		switch {
		case !known.seenByTidy && !all:
			known.seenByTidy = true
		case known.settled.actions == 0:
			delete(q.progress, id)
		default:
			if err := q.rewrite(id); err != nil {
				return err
			}
		}
	}
	return q.expire(time.Now())
}

// RemoveSettled takes every settled action out of the stored segments. That is durable with the next sync.
func (q *Queue) RemoveSettled() error { return q.tidy(true) }

func (q *Queue) rewrite(id uint64) error {
	s, err := q.load(id)
	if err != nil {
		return err
	}
	left := appendSegmentHeader(make([]byte, 0, len(s.data)-int(q.progress[id].settled.bytes)), segmentTime(s.data))
	err = q.eachUnsettled(s, func(action *sinks.Action) { left = appendAction(left, action) })
	batch := q.store.db.NewBatch()
	if err = errors.Join(err, q.replace(batch, id, left)); err != nil {
		return err
	}
	return q.write(batch)
}

// Clear discards every published action, and returns how many there were.
func (q *Queue) Clear() (int64, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	discarded := q.enqueued.actions - q.settled.actions - q.settledInMemory.actions
	batch, prefix := q.store.db.NewBatch(), sinkKey(segmentKeys, q.sink)
	if err := batch.DeleteRange(prefix, state.PrefixEnd(sinkKey(segmentKeys, q.sink, q.last)), nil); err != nil {
		return 0, err
	}
	q.settled, q.settledInMemory, q.lastSettled = q.enqueued, tally{}, q.last
	q.cached, q.cachedSize, q.cachedFrom, q.floor = nil, 0, q.last+1, q.last+1
	clear(q.progress)
	return discarded, q.write(batch)
}
