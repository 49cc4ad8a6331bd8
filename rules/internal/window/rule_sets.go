package window

import (
	"encoding/binary"
	"slices"

	"ecad/internal/codec"
)

// ruleSet is the number of a set of rules: those that took an event. Partials are kept by slice and ruleSet, and a
// rule merges only those whose set it is in. So sharing never makes it count an event that came before it was added
// or while it was paused, or that it found late or could not evaluate.
type ruleSet uint32

const noRules ruleSet = 0

// ruleSets numbers the sets, and stores each when it is first used. A set lists rule ids, which are never reused, in rising order.
type ruleSets struct {
	shared        *sharedAggregate
	sets          [][]uint64
	numbers       map[string]ruleSet
	intersections map[[2]ruleSet]ruleSet
	encoded       []byte
}

func (a *ruleSets) open(s *sharedAggregate) {
	a.shared, a.numbers, a.intersections = s, map[string]ruleSet{}, map[[2]ruleSet]ruleSet{}
	_ = a.add(nil) // noRules
	s.space.ScanPrefix([]byte{ruleSetKeys}, func(_, value []byte) bool {
		return !s.runtime.Damaged("a window's rules", a.add(value))
	})
}

func (a *ruleSets) add(encoded []byte) error {
	var ids []uint64
	r := codec.NewReader(encoded)
	for r.Len() > 0 {
		ids = append(ids, r.Uvarint())
	}
	a.numbers[string(encoded)], a.sets = ruleSet(len(a.sets)), append(a.sets, ids)
	for _, w := range a.shared.rules {
		_, isIn := slices.BinarySearch(ids, w.id)
		w.inSet = append(w.inSet, isIn)
	}
	return r.Err()
}

// of returns the set of the rules that pass a test.
func (a *ruleSets) of(takes func(*windowRule) bool) ruleSet {
	a.encoded = a.encoded[:0]
	for _, w := range a.shared.rules { // in the order of their ids
		if takes(w) {
			a.encoded = binary.AppendUvarint(a.encoded, w.id)
		}
	}
	number, known := a.numbers[string(a.encoded)]
	if !known {
		number = ruleSet(len(a.sets))
		a.shared.space.Set(binary.BigEndian.AppendUint32([]byte{ruleSetKeys}, uint32(number)), a.encoded)
		_ = a.add(a.encoded) // just written
	}
	return number
}

func (a *ruleSets) intersect(x, y ruleSet) ruleSet {
	if x == y {
		return x
	}
	both, known := a.intersections[[2]ruleSet{x, y}]
	if !known {
		both = a.of(func(w *windowRule) bool { return w.inSet[x] && w.inSet[y] })
		a.intersections[[2]ruleSet{x, y}] = both
	}
	return both
}
