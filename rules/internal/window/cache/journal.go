package cache

import (
	"bytes"
	"encoding/binary"
	"slices"

	"ecad/internal/codec"
	"ecad/internal/state"
)

const (
	batchBytes    = 64 << 10
	batchOverhead = 64
	// The journal may be as long as its table's memory, within these bounds.
	shortestJournal = 16 << 10
	longestJournal  = 32 << 20
)

type journal[T any] struct {
	batches []batch[T] // oldest first
	last    uint64
	bytes   int
	buffer  []byte
}

type batch[T any] struct {
	number  uint64
	bytes   int
	records []*Record[T]
}

func (t *Table[T]) batchKey(number uint64) []byte {
	t.key = binary.BigEndian.AppendUint64(append(t.key[:0], t.prefix, journalKeys), number)
	return t.key
}

// encode returns nothing for an empty record.
func (t *Table[T]) encode(record *Record[T]) []byte {
	if t.encoded = t.encoded[:0]; record.filled {
		t.encoded = t.format.Append(t.encoded, &record.Value)
	}
	return t.encoded
}

func (t *Table[T]) flush() {
	j := &t.journal
	for rest := t.dirty; len(rest) > 0; {
		j.last++
		j.buffer = j.buffer[:0]
		count := 0
		for ; count < len(rest) && len(j.buffer) < batchBytes; count++ {
			record := rest[count]
			record.dirty, record.batch = false, j.last
			j.buffer = codec.AppendBytes(codec.AppendString(j.buffer, record.Key), t.encode(record))
		}
		t.space.Set(t.batchKey(j.last), j.buffer)
		j.batches = append(j.batches, batch[T]{j.last, len(j.buffer) + batchOverhead, slices.Clone(rest[:count])})
		j.bytes += len(j.buffer) + batchOverhead
		rest = rest[count:]
	}
	clear(t.dirty)
	t.dirty = t.dirty[:0]
	for j.bytes > min(max(t.bytes, shortestJournal), longestJournal) {
		t.retire()
	}
}

// retire removes the oldest batch, and returns the memory of the records that can now be evicted. None may be dirty.
func (t *Table[T]) retire() (saved int) {
	j := &t.journal
	oldest := j.batches[0]
	for _, record := range oldest.records {
		if record.batch != oldest.number {
			continue
		}
		record.batch = 0
		if record.filled {
			t.space.Set(t.ownKey(record.Key), t.encode(record))
			record.stored, record.used, saved = true, false, saved+record.bytes
			continue
		}
		if record.stored {
			t.space.Delete(t.ownKey(record.Key))
		}
		t.evict(record)
	}
	t.space.Delete(t.batchKey(oldest.number))
	j.batches[0] = batch[T]{}
	j.batches, j.bytes = j.batches[1:], j.bytes-oldest.bytes
	return saved
}

// open reads the journal from its end, so that each record is decoded once.
func (t *Table[T]) open() {
	j, prefix := &t.journal, []byte{t.prefix, journalKeys}
	t.space.ScanBack(prefix, state.PrefixEnd(prefix), func(key, value []byte) bool {
		if len(key) != len(prefix)+8 {
			return !t.runtime.Damaged("a window's journal", codec.ErrCorrupt)
		}
		read := batch[T]{number: binary.BigEndian.Uint64(key[len(prefix):]), bytes: len(value) + batchOverhead}
		r := codec.NewReader(value)
		for r.Len() > 0 {
			if name, stored := r.Bytes(), r.Bytes(); t.records[string(name)] == nil {
				record := t.admit(t.decode(string(name), bytes.Clone(stored)))
				record.batch, read.records = read.number, append(read.records, record)
			}
		}
		j.batches, j.last, j.bytes = append(j.batches, read), max(j.last, read.number), j.bytes+read.bytes
		return !t.runtime.Damaged("a window's journal", r.Err())
	})
	slices.Reverse(j.batches)
}
