package keyspace

import (
	"container/heap"
	"encoding/binary"
	"iter"
	"slices"

	"ecad/internal/codec"
)

// RunChunkBytes is about how much of each run a merge holds.
const RunChunkBytes = 8 << 10

// Run is records in order, which a sort has spilled to a space. It must not outlast the cycle.
type Run struct {
	space  *Space
	prefix []byte
	chunks uint32
}

// WriteRun stores records, which must be in order, under a prefix that nothing else has.
func WriteRun[T any](space *Space, prefix []byte, records iter.Seq[*T], encode func(dst []byte, record *T) []byte) Run {
	run, chunk := Run{space: space, prefix: slices.Clip(prefix)}, []byte(nil)
	store := func() {
		space.Set(run.key(run.chunks), chunk)
		run.chunks, chunk = run.chunks+1, chunk[:0]
	}
	for record := range records {
		if chunk = encode(chunk, record); len(chunk) >= RunChunkBytes {
			store()
		}
	}
	if len(chunk) > 0 {
		store()
	}
	return run
}

func (r *Run) key(chunk uint32) []byte { return binary.BigEndian.AppendUint32(r.prefix, chunk) }

// Delete removes the run's records.
func (r *Run) Delete() {
	for chunk := range r.chunks {
		r.space.Delete(r.key(chunk))
	}
}

// MergeRuns yields the records of all runs in order, and equal ones in the order of their runs. A pointer is valid
// until the next, but what its record points to stays so. It ends early if the state fails.
func MergeRuns[T any](runs []Run, decode func(*codec.Reader) T, compare func(a, b *T) int) iter.Seq[*T] {
	return func(yield func(*T) bool) {
		open := &runHeap[T]{compare: compare}
		for i, run := range runs {
			if reader := (&runReader[T]{Run: run, order: i}); reader.advance(decode) {
				open.readers = append(open.readers, reader)
			}
		}
		heap.Init(open)
		for len(open.readers) > 0 {
			least := open.readers[0]
			if least.space.store.state.Err() != nil || !yield(&least.head) {
				return
			}
			if least.advance(decode) {
				heap.Fix(open, 0)
			} else {
				heap.Pop(open)
			}
		}
	}
}

// runReader is a place in a run.
type runReader[T any] struct {
	Run
	order  int
	read   uint32 // chunks
	unread codec.Reader
	head   T
}

// advance moves the head on, and reports whether there is one.
func (r *runReader[T]) advance(decode func(*codec.Reader) T) bool {
	if r.unread.Len() == 0 {
		if r.read == r.chunks {
			return false
		}
		r.unread = *codec.NewReader(r.space.Get(r.key(r.read)))
		r.read++
	}
	r.head = decode(&r.unread)
	return !r.space.store.Damaged("the records of a sort", r.unread.Err())
}

// runHeap implements heap.Interface.
type runHeap[T any] struct {
	compare func(a, b *T) int
	readers []*runReader[T]
}

func (h *runHeap[T]) Len() int      { return len(h.readers) }
func (h *runHeap[T]) Swap(i, j int) { h.readers[i], h.readers[j] = h.readers[j], h.readers[i] }
func (h *runHeap[T]) Push(any)      {} // all runs are there from the start

func (h *runHeap[T]) Less(i, j int) bool {
	a, b := h.readers[i], h.readers[j]
	order := h.compare(&a.head, &b.head)
	return order < 0 || order == 0 && a.order < b.order
}

func (h *runHeap[T]) Pop() any {
	h.readers = h.readers[:len(h.readers)-1]
	return nil
}
