package window

import (
	"math"
	"slices"
	"unsafe"

	"ecad/change"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/runtime"
)

// maxIdleItems is the room that an empty sorter keeps. Each rule may have one.
const maxIdleItems = 8

// item is a group that may fire.
type item struct {
	key        string
	values     []change.Value // the group's, then any results of the aggregate calls
	rank       change.Value
	rankFailed bool // it then sorts first, so that its dead letter is not cut off by top.n
}

// bytes includes the spare room of the list that the item is in.
func (it *item) bytes() int {
	size := int(unsafe.Sizeof(*it))*3/2 + len(it.key) + it.rank.Size(math.MaxInt32) - valueBytes
	for _, value := range it.values {
		size += value.Size(math.MaxInt32)
	}
	return size
}

// sorter puts items in firing order, each group once. It keeps only the first few, or else spills to the store.
type sorter struct {
	runtime *runtime.Runtime
	space   *keyspace.Space
	budget  *budget // without one, keep alone bounds the memory
	groups  int     // how many of an item's values are the group's
	// timed means that a timestamp follows those values, and that of a group's items only the latest is kept.
	timed bool
	// keep, unless 0, is how many of the first items are wanted; fewer are kept if they are large. Once others were
	// dropped, cutoff is the last that was not.
	keep    int
	cutoff  *item
	items   []item
	bytes   int
	runs    []sortedRun
	largest int // the bytes of the largest item in the runs
}

func (s *sorter) compare(a, b *item) int {
	switch {
	case a.rankFailed && !b.rankFailed:
		return -1
	case b.rankFailed && !a.rankFailed:
		return 1
	}
	if order := change.Compare(b.rank, a.rank); order != 0 {
		return order
	}
	order := slices.CompareFunc(a.values[:s.groups], b.values[:s.groups], change.Compare)
	if order == 0 && s.timed {
		return change.Compare(b.values[s.groups], a.values[s.groups])
	}
	return order
}

// add keeps the item's values.
func (s *sorter) add(it item) {
	b, size := s.budget, it.bytes()
	s.items, s.bytes = append(s.items, it), s.bytes+size
	if s.keep > 0 {
		if len(s.items)/2 >= s.keep || b != nil && s.bytes > b.sorting.limit {
			s.sort()
		}
		return
	}
	if len(s.items) == 1 {
		b.sorters++
	}
	b.sorting.used, s.largest = b.sorting.used+size, max(s.largest, size)
	// One that holds little leaves it to the others to make room, or it would write many tiny runs.
	if b.sorting.exceeded() && s.bytes >= b.sorting.limit/(2*b.sorters) {
		s.spill()
	}
}

// addKey is for a sorter of bare keys.
func (s *sorter) addKey(key string) { s.add(item{key: key, rank: change.TextValue(key)}) }

func (s *sorter) sort() {
	if len(s.items) < 2 {
		return
	}
	slices.SortFunc(s.items, func(a, b item) int { return s.compare(&a, &b) })
	s.items = slices.CompactFunc(s.items, func(a, b item) bool { return a.key == b.key })
	if s.keep == 0 {
		return
	}
	kept, room := min(s.keep, len(s.items)), math.MaxInt
	if s.budget != nil {
		room = s.budget.sorting.limit / 2
	}
	if s.bytes > room {
		s.bytes = 0
		for i := 0; i < kept; i++ {
			if s.bytes += s.items[i].bytes(); s.bytes > room {
				kept = i + 1
			}
		}
	}
	if kept < len(s.items) {
		cutoff := s.items[kept-1]
		s.items, s.cutoff = slices.Delete(s.items, kept, len(s.items)), &cutoff
	}
}

// drain visits the items in order until visit returns false, and empties the sorter. An item is valid during its visit.
func (s *sorter) drain(visit func(*item) bool) {
	if len(s.runs) > 0 {
		s.spill()
		s.merge(s.runs, visit)
		s.runs, s.largest = nil, 0
	}
	s.sort()
	s.inMemory(visit)
	s.release()
}

func (s *sorter) inMemory(visit func(*item) bool) {
	for i := range s.items {
		if !visit(&s.items[i]) {
			return
		}
	}
}

func (s *sorter) release() {
	if s.keep == 0 && len(s.items) > 0 {
		s.budget.sorters--
		s.budget.sorting.used -= s.bytes
	}
	clear(s.items)
	s.items, s.bytes = s.items[:0], 0
	if cap(s.items) > maxIdleItems {
		s.items = nil
	}
}
