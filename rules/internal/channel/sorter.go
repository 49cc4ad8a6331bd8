package channel

import (
	"encoding/binary"
	"slices"
	"strings"
	"sync"
	"unsafe"

	"ecad/internal/codec"
	"ecad/rules/internal/keyspace"
)

// maxReusedEntries is the largest buffer of entries or batches that is reused.
const maxReusedEntries = 4096

// format says how a sorter treats its values.
type format[V any] struct {
	// merge folds a later value of a key into the first.
	merge func(first, later *V)
	// size counts the memory that a value points to.
	size   func(*V) int
	append func(dst []byte, value *V) []byte
	read   func(*codec.Reader) V

	buffers sync.Pool // of *sortBuffer[V], so that an idle channel holds none
}

type keyed[V any] struct {
	key   string
	value V
}

type sortBuffer[V any] struct {
	entries []keyed[V]
	indexes map[string]int
	order   []*keyed[V]
}

// sorter collects one value for each key, and gives them back in the keys' order. When the workspace is full, it writes
// what it has to the scratch as a sorted run.
type sorter[V any] struct {
	format  *format[V]
	scratch *scratch

	buffer *sortBuffer[V] // nil while there is nothing in memory
	bytes  int
	runs   []keyspace.Run
	frozen bool // it is being read
}

func (s *sorter[V]) empty() bool { return s.buffer == nil && len(s.runs) == 0 }

func (s *sorter[V]) add(key []byte, value *V) {
	if s.buffer == nil {
		s.begin()
	}
	b, size := s.buffer, s.format.size(value)
	if at, known := b.indexes[string(key)]; known {
		s.format.merge(&b.entries[at].value, value)
	} else {
		b.entries = append(b.entries, keyed[V]{string(key), *value})
		b.indexes[b.entries[len(b.entries)-1].key] = len(b.entries) - 1
		// The list may be a third empty and the map half, and then come the order and the allocator's rounding.
		size += len(key) + int(unsafe.Sizeof(b.entries[0]))*3/2 + 56 + 8 + 24
	}
	s.bytes, s.scratch.sorted = s.bytes+size, s.scratch.sorted+size
	s.scratch.spillIfFull()
}

func (s *sorter[V]) begin() {
	s.buffer, _ = s.format.buffers.Get().(*sortBuffer[V])
	if s.buffer == nil {
		s.buffer = &sortBuffer[V]{indexes: map[string]int{}}
	}
	s.scratch.sorters = append(s.scratch.sorters, s)
}

func (b *sortBuffer[V]) sorted() []*keyed[V] {
	b.order = slices.Grow(b.order[:0], len(b.entries))
	for i := range b.entries {
		b.order = append(b.order, &b.entries[i])
	}
	slices.SortFunc(b.order, compareKeys)
	return b.order
}

func compareKeys[V any](a, b *keyed[V]) int { return strings.Compare(a.key, b.key) }

func (s *sorter[V]) spill() (emptied bool) {
	if s.buffer == nil || s.frozen {
		return !s.frozen
	}
	prefix := binary.BigEndian.AppendUint32(s.scratch.key(runKeys), s.scratch.runs)
	run := keyspace.WriteRun(s.scratch.space, prefix, slices.Values(s.buffer.sorted()), func(dst []byte, e *keyed[V]) []byte {
		return s.format.append(codec.AppendString(dst, e.key), &e.value)
	})
	s.runs, s.scratch.runs = append(s.runs, run), s.scratch.runs+1
	s.release()
	return true
}

func (s *sorter[V]) release() {
	if b := s.buffer; b != nil && len(b.entries) <= maxReusedEntries {
		for i := range b.entries {
			delete(b.indexes, b.entries[i].key) // clear would cost as much as the map has ever held
		}
		b.entries = slices.Delete(b.entries, 0, len(b.entries))
		s.format.buffers.Put(b)
	}
	s.scratch.sorted -= s.bytes
	s.buffer, s.bytes = nil, 0
}

func (s *sorter[V]) clear() {
	s.release()
	s.runs = nil
}

// each visits the keys in order. The visit may add to other sorters.
func (s *sorter[V]) each(visit func(key string, value *V)) {
	if len(s.runs) > 0 {
		s.spill()
		s.mergeRuns(visit)
		return
	}
	if s.buffer == nil {
		return
	}
	s.frozen, s.scratch.reading = true, s.scratch.reading+s.bytes
	for _, e := range s.buffer.sorted() {
		visit(e.key, &e.value)
	}
	s.frozen, s.scratch.reading = false, s.scratch.reading-s.bytes
}

func (s *sorter[V]) mergeRuns(visit func(key string, value *V)) {
	read := func(r *codec.Reader) keyed[V] { return keyed[V]{r.String(), s.format.read(r)} }
	var first keyed[V]
	begun := false
	for next := range keyspace.MergeRuns(s.runs, read, compareKeys) {
		if begun && next.key == first.key {
			s.format.merge(&first.value, &next.value)
			continue
		}
		if begun {
			visit(first.key, &first.value)
		}
		first, begun = *next, true
	}
	if begun && s.scratch.runtime.State.Err() == nil {
		visit(first.key, &first.value)
	}
}
