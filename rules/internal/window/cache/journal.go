package cache

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	"ecad/internal/codec"
)

const (
	batchBytes    = 64 << 10
	batchOverhead = 64
	// The journal may be as long as its table's memory, within these bounds.
	minJournalBytes = 16 << 10
	maxJournalBytes = 32 << 20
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
	records []*Record[T] // those that it holds whole
}

// How a batch holds a record.
const (
	asWhole = iota
	asPatch
)

func (t *Table[T]) batchKey(number uint64) []byte {
	t.key = binary.BigEndian.AppendUint64(append(t.key[:0], t.prefix, journalKeys), number)
	return t.key
}

// encode returns nothing for an empty record.
func (t *Table[T]) encode(record *Record[T]) []byte {
	t.encoded = t.encoded[:0]
	if record.nonEmpty {
		t.encoded = t.format.Append(t.encoded, &record.Value)
	}
	return t.encoded
}

// patch encodes a record's changes, or returns nothing if it is to be written whole. That includes a record whose whole
// version is in the oldest quarter of a half-full journal, so that a busy record is never in a batch that is retired.
func (t *Table[T]) patch(record *Record[T]) []byte {
	j := &t.journal
	if t.format.AppendPatch == nil || record.batch == 0 || !record.nonEmpty || j.bytes > t.journalLimit()/2 && record.batch < j.last-uint64(len(j.batches))*3/4 {
		return nil
	}
	t.encoded = t.format.AppendPatch(t.encoded[:0], &record.Value)
	return t.encoded
}

func (t *Table[T]) journalLimit() int { return min(max(t.bytes, minJournalBytes), maxJournalBytes) }

func (t *Table[T]) flush() {
	j := &t.journal
	for rest := t.dirty; len(rest) > 0; {
		j.last++
		written := batch[T]{number: j.last}
		j.buffer = j.buffer[:0]
		for ; len(rest) > 0 && len(j.buffer) < batchBytes; rest = rest[1:] {
			record, form := rest[0], byte(asPatch)
			encoded := t.patch(record)
			record.dirty = false
			if len(encoded) == 0 {
				form, encoded = asWhole, t.encode(record)
				record.batch, written.records = j.last, append(written.records, record)
			}
			j.buffer = codec.AppendBytes(codec.AppendString(append(j.buffer, form), record.Key), encoded)
		}
		t.space.Set(t.batchKey(j.last), j.buffer)
		written.bytes = len(j.buffer) + batchOverhead
		j.batches, j.bytes = append(j.batches, written), j.bytes+written.bytes
	}
	clear(t.dirty)
	t.dirty = t.dirty[:0]
	t.retire(func(int) bool { return j.bytes > t.journalLimit() })
}

// retire removes the oldest batches, and writes their records to their own keys. It goes on while more returns true,
// given the bytes that have become evictable. No record may be dirty.
func (t *Table[T]) retire(more func(freed int) bool) {
	j, freed := &t.journal, 0
	var leaving []*Record[T]
	for len(j.batches) > 0 && more(freed) {
		oldest := j.batches[0]
		for _, record := range oldest.records {
			if record.batch == oldest.number {
				record.batch, record.recentlyUsed = 0, false
				leaving, freed = append(leaving, record), freed+record.bytes
			}
		}
		t.space.Delete(t.batchKey(oldest.number))
		j.batches[0] = batch[T]{}
		j.batches, j.bytes = j.batches[1:], j.bytes-oldest.bytes
	}
	// The store takes keys in order several times as fast.
	slices.SortFunc(leaving, func(a, b *Record[T]) int { return strings.Compare(a.Key, b.Key) })
	for _, record := range leaving {
		if record.nonEmpty {
			t.space.Set(t.ownKey(record.Key), t.encode(record))
			record.stored = true
			continue
		}
		if record.stored {
			t.space.Delete(t.ownKey(record.Key))
		}
		t.evict(record)
	}
}

// open replays the journal. It skips a patch with no whole record before it: the record's own key includes that patch.
func (t *Table[T]) open() {
	j, prefix := &t.journal, []byte{t.prefix, journalKeys}
	t.space.ScanPrefix(prefix, func(key, value []byte) bool {
		if len(key) != len(prefix)+8 {
			return !t.runtime.Damaged("a window's journal", codec.ErrCorrupt)
		}
		read := batch[T]{number: binary.BigEndian.Uint64(key[len(prefix):]), bytes: len(value) + batchOverhead}
		r := codec.NewReader(value)
		for r.Len() > 0 {
			form, name, stored := r.Byte(), r.Bytes(), bytes.Clone(r.Bytes())
			switch record := t.records[string(name)]; {
			case form == asWhole:
				if record == nil {
					record = t.admit(&Record[T]{Key: string(name), stored: true})
				}
				record.Value = t.decode(record.Key, stored).Value
				record.batch, read.records = read.number, append(read.records, record)
				t.measure(record)
			case form != asPatch || t.format.ReadPatch == nil:
				r.Fail()
			case record != nil:
				patch := codec.NewReader(stored)
				t.format.ReadPatch(patch, &record.Value)
				t.runtime.Damaged("a window's journal", patch.Err())
				t.measure(record)
			}
		}
		j.batches, j.last, j.bytes = append(j.batches, read), read.number, j.bytes+read.bytes
		return !t.runtime.Damaged("a window's journal", r.Err())
	})
}
