package window

import (
	"container/heap"
	"encoding/binary"
	"slices"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/runtime"
)

// sortKeys is the first byte of the keys, in any space, that hold sorted runs. They never outlast a cycle.
const sortKeys = 's'

const (
	itemOverhead   = 96
	sortChunkBytes = 16 << 10
)

// item is a group that may fire.
type item struct {
	key        string
	values     []change.Value // the group's, then any results of the aggregate calls
	rank       change.Value
	rankFailed bool // it then sorts first, so that its dead letter is not cut off by top.n
}

// sorter puts items in firing order, each group once. It keeps only the first few, or else spills to the store.
type sorter struct {
	runtime *runtime.Runtime
	space   *keyspace.Space
	groups  int // how many of an item's values are the group's
	// timed means that a timestamp follows those values, and that of a group's items only the latest is kept.
	timed bool
	// keep, unless 0, is how many of the first items are wanted. Once others were dropped, cutoff is the last that was not.
	keep   int
	cutoff *item
	items  []item
	bytes  int
	runs   []*sortedRun
}

type sortedRun struct {
	number, next, chunks uint32
	reader               *codec.Reader
	head                 item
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
	s.items = append(s.items, it)
	if s.keep > 0 {
		if len(s.items) >= 2*s.keep {
			s.sort()
		}
		return
	}
	s.bytes += itemOverhead + len(it.key)
	for _, value := range it.values {
		s.bytes += value.Size(limits.sortBytes)
	}
	if s.bytes >= limits.sortBytes {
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
	if s.keep > 0 && len(s.items) > s.keep {
		cutoff := s.items[s.keep-1]
		s.items, s.cutoff = s.items[:s.keep], &cutoff
	}
}

func (r *sortedRun) key(chunk uint32) []byte {
	return binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte{sortKeys}, r.number), chunk)
}

func (s *sorter) spill() {
	s.sort()
	run, chunk := &sortedRun{number: uint32(len(s.runs)), reader: codec.NewReader(nil)}, []byte(nil)
	for i, it := range s.items {
		chunk = s.runtime.AppendValue(s.runtime.AppendValue(codec.AppendString(chunk, it.key), it.rank), change.BoolValue(it.rankFailed))
		chunk = s.runtime.AppendValue(chunk, change.ListValue(it.values))
		if len(chunk) >= sortChunkBytes || i == len(s.items)-1 {
			s.space.Set(run.key(run.chunks), chunk)
			run.chunks, chunk = run.chunks+1, chunk[:0]
		}
	}
	s.runs, s.items, s.bytes = append(s.runs, run), s.items[:0], 0
}

// read moves a run's head on, and reports whether there is one.
func (s *sorter) read(run *sortedRun) bool {
	if run.reader.Len() == 0 {
		if run.next == run.chunks {
			return false
		}
		run.reader = codec.NewReader(s.space.Get(run.key(run.next)))
		run.next++
	}
	rt, r := s.runtime, run.reader
	run.head = item{key: r.String(), rank: rt.ReadValue(r), rankFailed: rt.ReadValue(r).Bool(), values: rt.ReadValue(r).Items()}
	return !rt.Damaged("a window's sorted groups", r.Err())
}

// drain visits the items in order until visit returns false, and empties the sorter.
func (s *sorter) drain(visit func(*item) bool) {
	if len(s.runs) > 0 {
		s.spill()
		s.merge(visit)
	}
	s.sort()
	for i := range s.items {
		if !visit(&s.items[i]) {
			break
		}
	}
	clear(s.items)
	s.items, s.bytes = s.items[:0], 0
	if cap(s.items) > 1024 {
		s.items = nil
	}
}

func (s *sorter) merge(visit func(*item) bool) {
	heads := &runHeap{sorter: s}
	for _, run := range s.runs {
		if s.read(run) {
			heads.runs = append(heads.runs, run)
		}
	}
	heap.Init(heads)
	for last, begun := "", false; len(heads.runs) > 0; {
		run := heads.runs[0]
		if (!begun || run.head.key != last) && !visit(&run.head) {
			break
		}
		last, begun = run.head.key, true
		if s.read(run) {
			heap.Fix(heads, 0)
		} else {
			heap.Pop(heads)
		}
	}
	for _, run := range s.runs {
		for chunk := range run.chunks {
			s.space.Delete(run.key(chunk))
		}
	}
	s.runs = nil
}

type runHeap struct {
	sorter *sorter
	runs   []*sortedRun
}

func (h *runHeap) Len() int           { return len(h.runs) }
func (h *runHeap) Less(i, j int) bool { return h.sorter.compare(&h.runs[i].head, &h.runs[j].head) < 0 }
func (h *runHeap) Swap(i, j int)      { h.runs[i], h.runs[j] = h.runs[j], h.runs[i] }
func (h *runHeap) Push(run any)       { h.runs = append(h.runs, run.(*sortedRun)) }

func (h *runHeap) Pop() any {
	h.runs = h.runs[:len(h.runs)-1]
	return nil
}
