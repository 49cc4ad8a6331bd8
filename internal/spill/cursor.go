package spill

// Cursor reads a Sorter's records in order. A failure ends it early, so look at Err once it is not Valid.
type Cursor[T any] struct {
	records []T // of a sorter that did not spill

	sorter *Sorter[T]
	heap   []*runReader[T]
	err    error
}

type runReader[T any] struct {
	record T
	unread []byte
	buffer []byte
	rest   run
}

func (s *Sorter[T]) merge(runs []run) Cursor[T] {
	c := Cursor[T]{sorter: s}
	bufferSize := max(1, s.capacity/len(runs)) * s.format.Size
	for _, run := range runs {
		if reader := (&runReader[T]{rest: run, buffer: make([]byte, bufferSize)}); c.advance(reader) {
			c.heap = append(c.heap, reader)
		}
	}
	for i := len(c.heap)/2 - 1; i >= 0; i-- {
		c.siftDown(i)
	}
	return c
}

// Valid reports whether the cursor is at a record.
func (c *Cursor[T]) Valid() bool { return len(c.records) > 0 || len(c.heap) > 0 && c.err == nil }

// Err returns what ended the cursor early.
func (c *Cursor[T]) Err() error { return c.err }

// Record returns the record of a Valid cursor, good until Next.
func (c *Cursor[T]) Record() *T {
	if len(c.records) > 0 {
		return &c.records[0]
	}
	return &c.heap[0].record
}

// Next moves a Valid cursor on.
func (c *Cursor[T]) Next() {
	if len(c.records) > 0 {
		c.records = c.records[1:]
		return
	}
	if !c.advance(c.heap[0]) {
		last := len(c.heap) - 1
		c.heap[0], c.heap = c.heap[last], c.heap[:last]
	}
	c.siftDown(0)
}

// Take returns the record of a Valid cursor and moves on.
func (c *Cursor[T]) Take() T {
	record := *c.Record()
	c.Next()
	return record
}

func (c *Cursor[T]) advance(r *runReader[T]) bool {
	if len(r.unread) == 0 {
		r.unread = r.buffer[:min(int64(len(r.buffer)), r.rest.end-r.rest.start)]
		if len(r.unread) == 0 {
			return false
		}
		if err := c.sorter.file.read(r.unread, r.rest.start); err != nil {
			c.err = err
			return false
		}
		r.rest.start += int64(len(r.unread))
	}
	format := c.sorter.format
	r.record, r.unread = format.Read(r.unread), r.unread[format.Size:]
	return true
}

func (c *Cursor[T]) siftDown(parent int) {
	heap, compare := c.heap, c.sorter.format.Compare
	for child := 2*parent + 1; child < len(heap); parent, child = child, 2*child+1 {
		if child+1 < len(heap) && compare(heap[child+1].record, heap[child].record) < 0 {
			child++
		}
		if compare(heap[parent].record, heap[child].record) <= 0 {
			return
		}
		heap[parent], heap[child] = heap[child], heap[parent]
	}
}
