package cache

import (
	"bytes"

	"ecad/internal/codec"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/runtime"
)

// recordOverhead is about what a record and its place in the map take.
const recordOverhead = 112

// Format says how to encode, decode and size a T.
type Format[T any] struct {
	Append func(dst []byte, value *T) []byte
	// Read may keep the reader's memory.
	Read func(r *codec.Reader, value *T)
	// AppendPatch, if set, adds what has changed since the value was last appended or read, or nothing to have it
	// written whole.
	AppendPatch func(dst []byte, value *T) []byte
	ReadPatch   func(r *codec.Reader, value *T)
	// Size estimates the value's memory. It is 0 for an empty value, such as the zero T, which is not stored.
	Size func(value *T) int
}

// Record is a value and its key.
type Record[T any] struct {
	Value T
	Key   string

	batch        uint64 // the last batch that holds it whole, or 0; while there is one, it cannot be evicted
	bytes        int
	nonEmpty     bool
	dirty        bool // changed since the last flush
	stored       bool // its own key may exist
	recentlyUsed bool
}

// Table is the records of one kind. Read one with Peek. To write one, call Edit, change its Value, and call Changed.
type Table[T any] struct {
	pool    *Pool
	runtime *runtime.Runtime
	space   *keyspace.Space
	prefix  byte
	format  Format[T]
	count   *keyspace.Gauge

	records  map[string]*Record[T]
	nonEmpty int64 // how many of the records in memory
	bytes    int
	dirty    []*Record[T]
	journal  journal[T]
	key      []byte
	encoded  []byte
}

// NewTable uses the space's keys that begin with prefix. It keeps the gauge count, which may be nil, at the number of records.
func NewTable[T any](pool *Pool, rt *runtime.Runtime, space *keyspace.Space, prefix byte, count *keyspace.Gauge, format Format[T]) *Table[T] {
	t := &Table[T]{pool: pool, runtime: rt, space: space, prefix: prefix, format: format, count: count, records: map[string]*Record[T]{}}
	pool.tables = append(pool.tables, t)
	return t
}

// The second byte of a key.
const (
	ownKeys     = 'r'
	journalKeys = 'j'
)

func (t *Table[T]) ownKey(key string) []byte {
	t.key = append(append(t.key[:0], t.prefix, ownKeys), key...)
	return t.key
}

// AllInMemory reports whether every record is in memory, so that a miss needs no read of the store.
func (t *Table[T]) AllInMemory() bool { return t.count != nil && t.count.Value() == t.nonEmpty }

func (t *Table[T]) decode(key string, stored []byte) *Record[T] {
	record := &Record[T]{Key: key, stored: true}
	if len(stored) > 0 {
		r := codec.NewReader(stored)
		t.format.Read(r, &record.Value)
		if t.runtime.Damaged("a window", r.Err()) {
			return &Record[T]{Key: key}
		}
	}
	return record
}

func (t *Table[T]) load(key []byte) *Record[T] {
	if t.AllInMemory() {
		return nil
	}
	name := string(key)
	if stored := t.space.Get(t.ownKey(name)); stored != nil {
		return t.decode(name, stored)
	}
	return nil
}

func (t *Table[T]) admit(record *Record[T]) *Record[T] {
	t.records[record.Key], record.recentlyUsed = record, true
	t.measure(record)
	return record
}

// measure accounts for a record's present size. It returns 1 if the record has ceased to be empty, and -1 if it has become so.
func (t *Table[T]) measure(record *Record[T]) (more int64) {
	size := t.format.Size(&record.Value)
	if nonEmpty := size > 0; nonEmpty != record.nonEmpty {
		record.nonEmpty, more = nonEmpty, -1
		if nonEmpty {
			more = 1
		}
		t.nonEmpty += more
	}
	size += recordOverhead + len(record.Key)
	t.bytes += size - record.bytes
	t.pool.bytes += size - record.bytes
	record.bytes = size
	return more
}

// Peek returns a record to read, or nil. The record is valid until its key is next edited.
func (t *Table[T]) Peek(key []byte) *Record[T] {
	record := t.records[string(key)]
	if record == nil {
		record = t.load(key)
		if record != nil && t.pool.hasRoom() {
			t.admit(record)
		}
		return record
	}
	record.recentlyUsed = true
	if !record.nonEmpty {
		return nil
	}
	return record
}

// Edit returns a record, empty if it is new. After changing it, call Changed.
func (t *Table[T]) Edit(key []byte) *Record[T] {
	if record := t.records[string(key)]; record != nil {
		record.recentlyUsed = true
		return record
	}
	if record := t.load(key); record != nil {
		return t.admit(record)
	}
	return t.Create(key)
}

// Create is Edit for a key that was never used.
func (t *Table[T]) Create(key []byte) *Record[T] { return t.admit(&Record[T]{Key: string(key)}) }

// Changed ends an edit. To delete a record, empty it.
func (t *Table[T]) Changed(record *Record[T]) {
	if !record.dirty {
		record.dirty = true
		t.dirty = append(t.dirty, record)
	}
	if more := t.measure(record); more != 0 && t.count != nil {
		t.count.Add(more)
	}
}

// Each visits every record, in no order. Meanwhile this table must not be used, nor its pool trimmed.
func (t *Table[T]) Each(visit func(*Record[T])) {
	for _, record := range t.records {
		if record.nonEmpty {
			visit(record)
		}
	}
	if t.AllInMemory() {
		return
	}
	t.space.ScanPrefix([]byte{t.prefix, ownKeys}, func(key, value []byte) bool {
		if t.records[string(key[2:])] == nil {
			record := t.decode(string(key[2:]), bytes.Clone(value))
			if t.pool.hasRoom() {
				t.admit(record)
			}
			visit(record)
		}
		return t.runtime.State.Err() == nil
	})
}

func (t *Table[T]) size() int { return t.bytes }

func (t *Table[T]) evict(record *Record[T]) {
	delete(t.records, record.Key)
	t.bytes -= record.bytes
	t.pool.bytes -= record.bytes
	if record.nonEmpty {
		t.nonEmpty--
	}
}

// shrink evicts by the second-chance algorithm. Records that the journal pins are freed by retiring its oldest batches.
func (t *Table[T]) shrink(to int) {
	t.flush()
	for t.bytes > to {
		spared := 0
		for _, record := range t.records {
			switch {
			case t.bytes <= to:
				return
			case record.batch != 0:
			case record.recentlyUsed:
				record.recentlyUsed, spared = false, spared+record.bytes
			default:
				t.evict(record)
			}
		}
		t.retire(func(freed int) bool { return t.bytes-spared-freed > to })
	}
}
