package window

import (
	"encoding/binary"
	"math"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/window/cache"
)

// The first byte of the keys of sessions, beside progressKey, recountKey and sortKeys. They are stored in data_dir:
// never reuse one.
const (
	stretchKeys       = 'g'
	openStretchKeys   = 'o'
	closedStretchKeys = 'c'
	sessionValueKeys  = 'v'
)

// stretch is a group's events in one slice, and those of the same session that earlier stretches have passed on to it.
type stretch struct {
	first, last int64 // timestamps
	rows        int64
	group       []change.Value
	partial     []change.Value
	// closed marks where a session has fired, for as long as an event could fall into it without being late anyway.
	closed bool
}

func (s *sessions) sliceOf(timestamp int64) int64 { return floorTo(timestamp, s.gap) }

// chains reports whether the stretches of two neighbouring slices are of one session.
func (s *sessions) chains(earlier, later *stretch) bool { return later.first-earlier.last < s.gap }

func (s *sessions) merge(into, from *stretch) {
	into.first, into.last, into.rows = min(into.first, from.first), max(into.last, from.last), into.rows+from.rows
	for _, c := range s.columns {
		c.merge(into.partial, from.partial)
	}
}

// stretchKey is valid until the next call.
func (s *sessions) stretchKey(group []byte, slice int64) []byte {
	s.scratch = appendTimestamp(append(s.scratch[:0], group...), slice)
	return s.scratch
}

func groupOfStretch[Key string | []byte](key Key) Key { return key[:len(key)-timestampBytes] }

func (s *sessions) peek(group []byte, slice int64) *stretch {
	if record := s.stretches.Peek(s.stretchKey(group, slice)); record != nil {
		return &record.Value
	}
	return nil
}

// peekListed returns nil only for a damaged store.
func (s *sessions) peekListed(key []byte) *cache.Record[stretch] {
	record := s.stretches.Peek(key)
	if record == nil {
		s.runtime.Damaged("a window's sessions", codec.ErrCorrupt)
	}
	return record
}

// valuesKey begins the keys of the values that distinct has seen in a group's slice. Each goes on with its column and
// its hash. They stay where they are as stretches are passed on, and are counted when the session closes.
func valuesKey(group []byte, slice int64) []byte {
	hash := eval.Hash(group)
	return appendTimestamp(append([]byte{sessionValueKeys}, hash[:]...), slice)
}

// noteValues moves the bound event's values for distinct from its partial to the store.
func (s *sessions) noteValues(timestamp int64) {
	for _, c := range s.columns {
		if value := s.partial[c.at]; c.measure == runCounts && !value.IsNull() {
			s.scratch = value.AppendHashKey(s.scratch[:0])
			hash := eval.Hash(s.scratch)
			s.space.Set(append(binary.AppendUvarint(valuesKey(s.key, s.sliceOf(timestamp)), uint64(c.at)), hash[:]...), present)
			s.partial[c.at] = change.Value{}
		}
	}
}

// countValues puts the results of distinct into a whole session's partial, and may delete the values.
func (s *sessions) countValues(group []byte, session *stretch, remove bool) {
	if !s.hasDistinct {
		return
	}
	values := sorter{runtime: s.runtime, space: s.space, budget: s.budget}
	from := valuesKey(group, s.sliceOf(session.first))
	s.space.Scan(from, valuesKey(group, s.sliceOf(session.last)+s.gap), func(key, _ []byte) bool {
		values.addKey(string(key[len(from):]))
		if remove {
			s.space.Delete(key)
		}
		return s.runtime.State.Err() == nil
	})
	values.drain(func(value *item) bool {
		at, _ := binary.Uvarint([]byte(value.key))
		if at >= uint64(s.width) {
			return !s.runtime.Damaged("a session's values", codec.ErrCorrupt)
		}
		addTo(&session.partial[at], one)
		return true
	})
}

// closedStretchBytes stands for the memory of a stretch without values, since a cache.Table takes 0 for no record.
const closedStretchBytes = 1

func (s *sessions) stretchFormat() cache.Format[stretch] {
	return cache.Format[stretch]{Append: s.appendStretch, Read: s.readStretch, Size: func(st *stretch) int {
		switch {
		case st.closed:
			return closedStretchBytes
		case st.rows == 0:
			return 0
		}
		// Values that were read from the store keep the whole record in memory.
		return 2 * (change.ListValue(st.group).Size(math.MaxInt32) + change.ListValue(st.partial).Size(math.MaxInt32))
	}}
}

func (s *sessions) appendStretch(dst []byte, st *stretch) []byte {
	dst = binary.AppendUvarint(binary.AppendVarint(binary.AppendVarint(dst, st.last), st.last-st.first), uint64(st.rows))
	for _, values := range [][]change.Value{st.group, st.partial} {
		for _, value := range values {
			dst = s.runtime.AppendValue(dst, value)
		}
	}
	return dst
}

func (s *sessions) readStretch(r *codec.Reader, st *stretch) {
	st.last = r.Varint()
	st.first, st.rows = st.last-r.Varint(), int64(r.Uvarint())
	st.closed = st.rows == 0
	if st.closed {
		return
	}
	values := make([]change.Value, s.groups+s.width)
	for i := range values {
		values[i] = s.runtime.ReadValue(r)
	}
	st.group, st.partial = values[:s.groups:s.groups], values[s.groups:]
}

func (s *sessions) storedTimestamps() []*int64 {
	return []*int64{&s.horizon, &s.maxSeen, &s.lastEvent, &s.latest, &s.open.soonest, &s.closed.soonest}
}

func (s *sessions) loadProgress() {
	stored := s.space.Get([]byte{progressKey})
	if stored == nil {
		return
	}
	r := codec.NewReader(stored)
	for _, timestamp := range s.storedTimestamps() {
		*timestamp = r.Varint()
	}
	s.lastEventNumber, s.alarm = r.Uvarint(), readAlarm(r)
	s.runtime.Damaged("a window's progress", r.Err())
}

func (s *sessions) flush() {
	if !s.changed {
		return
	}
	s.changed, s.scratch = false, s.scratch[:0]
	for _, timestamp := range s.storedTimestamps() {
		s.scratch = binary.AppendVarint(s.scratch, *timestamp)
	}
	s.scratch = s.appendAlarm(binary.AppendUvarint(s.scratch, s.lastEventNumber))
	s.space.Set([]byte{progressKey}, s.scratch)
}
