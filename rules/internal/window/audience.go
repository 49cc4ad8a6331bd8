package window

import (
	"encoding/binary"
	"slices"

	"ecad/internal/codec"
)

// audience numbers a set of members: those that took an event. A member that was added later, was paused, found the
// event late or could not evaluate it is not among them, so it never counts what it would not have counted alone.
type audience uint32

const nobody audience = 0

// audiences is stored as it grows. A set is its members' ids, which are never reused, in rising order.
type audiences struct {
	share    *share
	sets     [][]uint64
	numbers  map[string]audience
	overlaps map[[2]audience]audience
	encoded  []byte
}

func (a *audiences) open(s *share) {
	a.share, a.numbers, a.overlaps = s, map[string]audience{}, map[[2]audience]audience{}
	_ = a.learn(nil) // nobody
	s.space.ScanPrefix([]byte{audienceKeys}, func(_, value []byte) bool {
		return !s.runtime.Damaged("a window's rules", a.learn(value))
	})
}

func (a *audiences) learn(encoded []byte) error {
	var ids []uint64
	r := codec.NewReader(encoded)
	for r.Len() > 0 {
		ids = append(ids, r.Uvarint())
	}
	a.numbers[string(encoded)], a.sets = audience(len(a.sets)), append(a.sets, ids)
	for _, m := range a.share.members {
		_, among := slices.BinarySearch(ids, m.id)
		m.hears = append(m.hears, among)
	}
	return r.Err()
}

// of returns the audience of the members that pass a test.
func (a *audiences) of(takes func(*member) bool) audience {
	a.encoded = a.encoded[:0]
	for _, m := range a.share.members { // in the order of their ids
		if takes(m) {
			a.encoded = binary.AppendUvarint(a.encoded, m.id)
		}
	}
	number, known := a.numbers[string(a.encoded)]
	if !known {
		number = audience(len(a.sets))
		a.share.space.Set(binary.BigEndian.AppendUint32([]byte{audienceKeys}, uint32(number)), a.encoded)
		_ = a.learn(a.encoded) // just written
	}
	return number
}

// overlap returns those that are in both.
func (a *audiences) overlap(x, y audience) audience {
	if x == y {
		return x
	}
	both, known := a.overlaps[[2]audience{x, y}]
	if !known {
		both = a.of(func(m *member) bool { return m.hears[x] && m.hears[y] })
		a.overlaps[[2]audience{x, y}] = both
	}
	return both
}
