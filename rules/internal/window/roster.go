package window

import (
	"encoding/binary"

	"ecad/internal/codec"
)

const rosterChunkBytes = 64 << 10

// roster lists the keys of the records that each slice has touched, so that finding a slice's groups, the next slice
// that has any, or what has expired takes no search. A key may be listed twice.
type roster struct {
	share  *share
	prefix byte
	// floor is a slice below which nothing is listed. It keeps scans clear of deleted keys.
	floor   int64
	pending []*rosterChunk
	bytes   int
}

type rosterChunk struct {
	slice    int64
	audience audience
	count    uint64
	keys     []byte
}

// mostPendingChunks keeps the search among them short.
const mostPendingChunks = 64

// add lists a key, and reports whether it may be the first of its slice and audience.
func (r *roster) add(slice int64, heard audience, key string) (first bool) {
	if r.bytes >= rosterChunkBytes || len(r.pending) > mostPendingChunks {
		r.flush()
	}
	at := len(r.pending) - 1
	for at >= 0 && (r.pending[at].slice != slice || r.pending[at].audience != heard) {
		at--
	}
	first = at < 0
	if first {
		at, r.pending = len(r.pending), append(r.pending, &rosterChunk{slice: slice, audience: heard})
		r.floor = min(r.floor, slice)
	}
	chunk := r.pending[at]
	chunk.keys = codec.AppendString(chunk.keys, key)
	chunk.count++
	r.bytes += len(key) + 1
	return first
}

func (r *roster) key(slice int64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, 17), r.prefix), uint64(slice)^1<<63)
}

func (r *roster) flush() {
	s := r.share
	for _, chunk := range r.pending {
		s.lastChunk++
		value := binary.AppendUvarint(make([]byte, 0, len(chunk.keys)+10), uint64(chunk.audience))
		value = append(binary.AppendUvarint(value, chunk.count), chunk.keys...)
		s.space.Set(binary.BigEndian.AppendUint64(r.key(chunk.slice), s.lastChunk), value)
	}
	clear(r.pending)
	r.pending, r.bytes = r.pending[:0], 0
}

// scan visits the chunks of the slices in [from, to) in order. A chunk is valid during the visit.
func (r *roster) scan(from, to int64, visit func(storedKey []byte, chunk rosterChunk) bool) {
	from = max(from, r.floor)
	if from >= to {
		return
	}
	r.flush()
	s := r.share
	s.space.Scan(r.key(from), r.key(to), func(key, value []byte) bool {
		reader := codec.NewReader(value)
		chunk := rosterChunk{audience: audience(reader.Uvarint()), count: reader.Uvarint(), keys: reader.Rest()}
		if len(key) != 17 || int(chunk.audience) >= len(s.audiences.sets) {
			reader.Fail()
		}
		if s.runtime.Damaged("a window's slices", reader.Err()) {
			return false
		}
		chunk.slice = int64(binary.BigEndian.Uint64(key[1:]) ^ 1<<63)
		return visit(key, chunk) && s.runtime.State.Err() == nil
	})
}

func (r *roster) eachKey(chunk rosterChunk, visit func(key []byte)) {
	reader := codec.NewReader(chunk.keys)
	for reader.Len() > 0 {
		visit(reader.Bytes())
	}
	r.share.runtime.Damaged("a window's slices", reader.Err())
}

// listsOver reports whether the slices in [from, to) list more than so many keys.
func (r *roster) listsOver(from, to, most int64) bool {
	r.scan(from, to, func(_ []byte, chunk rosterChunk) bool {
		most -= int64(chunk.count)
		return most >= 0
	})
	return most < 0
}

// expire removes the slices before a position, and visits their keys: in order, if they are to be read from the store.
func (r *roster) expire(before int64, inMemory bool, visit func(key []byte)) {
	if before <= r.floor {
		return
	}
	keys, take := sorter{runtime: r.share.runtime, space: r.share.space}, visit
	if !inMemory {
		take = func(key []byte) { keys.addKey(string(key)) }
	}
	r.scan(r.floor, before, func(key []byte, chunk rosterChunk) bool {
		r.eachKey(chunk, take)
		r.share.space.Delete(key)
		return true
	})
	keys.drain(func(next *item) bool {
		visit([]byte(next.key))
		return true
	})
	r.floor = before
}
