package window

import (
	"encoding/binary"

	"ecad/internal/codec"
)

// An index holds back between so many bytes of keys before it stores them, as the budget allows.
const (
	minIndexBytes = 512
	maxIndexBytes = 64 << 10
	chunkOverhead = 64
)

// sliceIndex lists, by slice, the keys of the records that have events there. It finds a slice's groups, the next
// slice that has any, and what has expired, without a scan of all records. A key may be listed twice.
type sliceIndex struct {
	shared *sharedAggregate
	prefix byte
	// lowest is a slice below which nothing is listed. Scans begin there, so that they do not pass over deleted keys.
	lowest  int64
	pending []*indexChunk
	bytes   int
	// marked has some of the marks that are stored, to save writing them again.
	marked map[sliceMark]bool
}

// sliceMark is a chunk without keys. It says that a slice has events of other shards' groups.
type sliceMark struct {
	slice   int64
	ruleSet ruleSet
}

type indexChunk struct {
	slice   int64
	ruleSet ruleSet
	count   uint64
	keys    []byte
}

// maxPendingChunks keeps the linear search in add short.
const maxPendingChunks = 64

// add lists a key, and reports whether it may be the first of its slice and rule set.
func (r *sliceIndex) add(slice int64, set ruleSet, key string) (first bool) {
	if r.bytes >= r.shared.budget.indexBytes || len(r.pending) > maxPendingChunks {
		r.flush()
	}
	at := len(r.pending) - 1
	for at >= 0 && (r.pending[at].slice != slice || r.pending[at].ruleSet != set) {
		at--
	}
	first = at < 0
	if first {
		at, r.pending = len(r.pending), append(r.pending, &indexChunk{slice: slice, ruleSet: set})
		r.lowest, r.bytes = min(r.lowest, slice), r.bytes+chunkOverhead
	}
	chunk := r.pending[at]
	chunk.keys = codec.AppendString(chunk.keys, key)
	chunk.count++
	r.bytes += len(key) + 1
	return first
}

const (
	maxCachedMarks = 256
	// firstMark is beyond the numbers of chunks. A mark's number adds its rule set, so it is stored once however often it is written.
	firstMark = 1 << 63
)

// mark is add for a group that is not kept here.
func (r *sliceIndex) mark(slice int64, set ruleSet) (first bool) {
	if r.marked[sliceMark{slice, set}] {
		return false
	}
	if r.marked == nil || len(r.marked) == maxCachedMarks {
		r.marked = map[sliceMark]bool{}
	}
	r.marked[sliceMark{slice, set}], r.lowest = true, min(r.lowest, slice)
	r.shared.space.Set(binary.BigEndian.AppendUint64(r.key(slice), firstMark+uint64(set)), (&indexChunk{ruleSet: set}).encode())
	return true
}

func (c *indexChunk) encode() []byte {
	value := binary.AppendUvarint(make([]byte, 0, len(c.keys)+10), uint64(c.ruleSet))
	return append(binary.AppendUvarint(value, c.count), c.keys...)
}

func (r *sliceIndex) decode(key, value []byte) (_ indexChunk, ok bool) {
	reader := codec.NewReader(value)
	chunk := indexChunk{ruleSet: ruleSet(reader.Uvarint()), count: reader.Uvarint(), keys: reader.Rest()}
	if len(key) != 17 || int(chunk.ruleSet) >= len(r.shared.ruleSets.sets) {
		reader.Fail()
	}
	if r.shared.runtime.Damaged("a window's slices", reader.Err()) {
		return indexChunk{}, false
	}
	chunk.slice = readTimestamp(key[1:])
	return chunk, true
}

func (r *sliceIndex) key(slice int64) []byte {
	return appendTimestamp(append(make([]byte, 0, 17), r.prefix), slice)
}

func (r *sliceIndex) flush() {
	s := r.shared
	for _, chunk := range r.pending {
		s.lastChunk++
		s.space.Set(binary.BigEndian.AppendUint64(r.key(chunk.slice), s.lastChunk), chunk.encode())
	}
	clear(r.pending)
	r.pending, r.bytes = r.pending[:0], 0
}

// scan visits the chunks of the slices in [from, to) in order. A chunk is valid during the visit.
func (r *sliceIndex) scan(from, to int64, visit func(storedKey []byte, chunk indexChunk) bool) {
	from = max(from, r.lowest)
	if from >= to {
		return
	}
	r.flush()
	s := r.shared
	s.space.Scan(r.key(from), r.key(to), func(key, value []byte) bool {
		chunk, ok := r.decode(key, value)
		return ok && visit(key, chunk) && s.runtime.State.Err() == nil
	})
}

func (r *sliceIndex) eachKey(chunk indexChunk, visit func(key []byte)) {
	reader := codec.NewReader(chunk.keys)
	for reader.Len() > 0 {
		visit(reader.Bytes())
	}
	r.shared.runtime.Damaged("a window's slices", reader.Err())
}

// listsMoreThan reports whether the slices in [from, to) list more keys than the limit.
func (r *sliceIndex) listsMoreThan(from, to, limit int64) bool {
	r.scan(from, to, func(_ []byte, chunk indexChunk) bool {
		limit -= int64(chunk.count)
		return limit >= 0
	})
	return limit < 0
}

// expire removes the slices before a timestamp, and visits their keys. It may sort them first.
func (r *sliceIndex) expire(before int64, sorted bool, visit func(key []byte)) {
	if before <= r.lowest {
		return
	}
	keys, take := sorter{runtime: r.shared.runtime, space: r.shared.space, budget: r.shared.budget}, visit
	if sorted {
		take = func(key []byte) { keys.addKey(string(key)) }
	}
	r.scan(r.lowest, before, func(key []byte, chunk indexChunk) bool {
		r.eachKey(chunk, take)
		r.shared.space.Delete(key)
		return true
	})
	keys.drain(func(next *item) bool {
		visit([]byte(next.key))
		return r.shared.runtime.State.Err() == nil
	})
	r.lowest = before
	clear(r.marked)
}
