package cache

import (
	"bytes"
	"slices"
	"unsafe"

	"ecad/internal/codec"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/runtime"
)

// placeBytes is what a record's place in a table's map and lists takes. A map is from 44% to 88% full.
const placeBytes = 72

// Format says how to encode, decode and size a T.
type Format[T any] struct {
	Append func(dst []byte, value *T) []byte
	// Read may keep the reader's memory.
	Read func(r *codec.Reader, value *T)
	// AppendPatch, if set, adds what has changed since the value was last appended or read, or nothing to have it
	// written whole.
	AppendPatch func(dst []byte, value *T) []byte
	ReadPatch   func(r *codec.Reader, value *T)
	// Size estimates the memory that the value points to. It is 0 only for an empty value, such as the zero T, which is
	// not stored.
	Size func(value *T) int
}

// Record is a value and its key.
type Record[T any] struct {
	Value T
	Key   string

	whole        location // of its current whole version in the journal, if it has one
	bytes        int
	place        int32 // in the table's ring
	nonEmpty     bool
	dirty        bool // changed since the last flush
	patched      bool // the whole version is outdated without the patches that follow it
	retired      bool // its current stored version is under its own key
	recentlyUsed bool
}

// Bytes returns the memory that the record takes.
func (r *Record[T]) Bytes() int { return r.bytes }

// Table is the records of one kind. Read one with Peek. To write one, call Edit, change its Value, and call Changed.
type Table[T any] struct {
	journal
	format Format[T]
	count  *keyspace.Gauge

	// The decoded records. A map keeps its memory, so the pool is charged for the most that it has held.
	records map[string]*Record[T]
	places  int
	ring    []*Record[T]
	next    int // the place in ring that eviction looks at next
	decoded int // bytes, without places
	dirty   []*Record[T]

	// retiredCount is how many records are stored only under their own keys. Outdated versions stay under theirs, so
	// hasOwnKeys may be true without any.
	retiredCount int64
	hasOwnKeys   bool
	opening      bool // no batch may be removed yet
}

// NewTable uses the space's keys that begin with prefix. It keeps the gauge count, which may be nil, at the number of records.
func NewTable[T any](pool *Pool, rt *runtime.Runtime, space *keyspace.Space, prefix byte, count *keyspace.Gauge, format Format[T]) *Table[T] {
	t := &Table[T]{journal: journal{pool: pool, runtime: rt, space: space, prefix: prefix}, format: format, count: count}
	pool.tables = append(pool.tables, t)
	return t
}

// keyBytes is Key without a copy, for reading.
func (r *Record[T]) keyBytes() []byte { return unsafe.Slice(unsafe.StringData(r.Key), len(r.Key)) }

func (t *Table[T]) ownKey(key []byte) []byte {
	t.pool.key = append(append(t.pool.key[:0], t.prefix, ownKeys), key...)
	return t.pool.key
}

// HasRetired reports whether some records are under their own keys. Those are read faster in the order of their keys.
func (t *Table[T]) HasRetired() bool { return t.retiredCount > 0 }

// decode takes a record's version from the journal or, with no location, from its own key.
func (t *Table[T]) decode(key, stored []byte, whole location) *Record[T] {
	record := &Record[T]{Key: string(key), whole: whole, retired: whole.position == 0}
	r := codec.NewReader(bytes.Clone(stored))
	t.format.Read(r, &record.Value)
	if t.runtime.Damaged("a window", r.Err()) {
		record.Value = *new(T)
	}
	record.measure(&t.format)
	return record
}

func (t *Table[T]) read(key []byte) *Record[T] {
	if e := t.find(key); e.position != 0 {
		return t.decode(key, e.value, e.location)
	}
	if !t.HasRetired() {
		return nil
	}
	if stored := t.space.Get(t.ownKey(key)); stored != nil {
		return t.decode(key, stored, location{})
	}
	return nil
}

// measure adds an eighth for the allocator's rounding.
func (r *Record[T]) measure(format *Format[T]) {
	size := format.Size(&r.Value)
	r.nonEmpty, r.bytes = size > 0, (int(unsafe.Sizeof(*r))+len(r.Key)+size)*9/8
}

func (t *Table[T]) charge(bytes int) {
	t.decoded += bytes
	t.pool.used.records += bytes
}

func (t *Table[T]) admit(record *Record[T]) *Record[T] {
	if t.records == nil {
		t.records = map[string]*Record[T]{}
	}
	record.place = int32(len(t.ring))
	t.records[record.Key], t.ring = record, append(t.ring, record)
	t.charge(record.bytes)
	if len(t.ring) > t.places {
		t.places++
		t.pool.used.records += placeBytes
	}
	return record
}

// Peek returns a record to read, or nil. The record is valid until its key is next edited.
func (t *Table[T]) Peek(key []byte) *Record[T] {
	record := t.records[string(key)]
	if record != nil {
		record.recentlyUsed = true
	} else if record = t.read(key); record != nil && t.pool.hasRoom() {
		t.admit(record)
	}
	if record == nil || !record.nonEmpty {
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
	if record := t.read(key); record != nil {
		return t.admit(record)
	}
	return t.Create(key)
}

// Create is Edit for a key that was never used.
func (t *Table[T]) Create(key []byte) *Record[T] {
	record := &Record[T]{Key: string(key)}
	record.measure(&t.format)
	return t.admit(record)
}

// Changed ends an edit. To delete a record, empty it.
func (t *Table[T]) Changed(record *Record[T]) {
	if !record.dirty {
		if len(t.dirty) == 0 {
			t.pool.dirty = append(t.pool.dirty, t)
		}
		record.dirty, t.dirty = true, append(t.dirty, record)
	}
	existed := record.nonEmpty
	t.remeasure(record)
	switch {
	case t.count == nil || existed == record.nonEmpty:
	case existed:
		t.count.Add(-1)
	default:
		t.count.Add(1)
	}
}

func (t *Table[T]) remeasure(record *Record[T]) {
	before := record.bytes
	record.measure(&t.format)
	t.charge(record.bytes - before)
}

// Each visits every record, in no order. Meanwhile this table must not be used, nor its pool trimmed.
func (t *Table[T]) Each(visit func(*Record[T])) {
	inJournal, retired := t.index.Len(), t.retiredCount
	for _, record := range t.ring {
		if record.whole.position != 0 {
			inJournal--
		} else if record.retired {
			retired--
		}
		if record.nonEmpty {
			visit(record)
		}
	}
	visitStored := func(key, stored []byte, whole location) {
		record := t.decode(key, stored, whole)
		if t.pool.hasRoom() {
			t.admit(record)
		}
		if record.nonEmpty {
			visit(record)
		}
	}
	if inJournal > 0 {
		t.each(func(e entry) {
			if t.isCurrent(&e) && t.records[string(e.key)] == nil {
				visitStored(e.key, e.value, e.location)
			}
		})
	}
	if retired > 0 {
		t.space.ScanPrefix([]byte{t.prefix, ownKeys}, func(key, stored []byte) bool {
			if key = key[2:]; t.records[string(key)] == nil && t.find(key).position == 0 {
				visitStored(key, stored, location{})
			}
			return t.runtime.State.Err() == nil
		})
	}
}

// evict forgets a record that is stored as it is.
func (t *Table[T]) evict(record *Record[T]) {
	last := len(t.ring) - 1
	t.ring[last].place = record.place
	t.ring[record.place], t.ring[last] = t.ring[last], nil
	t.ring = t.ring[:last]
	delete(t.records, record.Key)
	t.charge(-record.bytes)
}

// evictRecords goes by the second-chance algorithm. No record may be dirty.
func (t *Table[T]) evictRecords(keep float64) {
	for wanted := int(float64(t.decoded) * keep); t.decoded > wanted; t.next++ {
		if t.next >= len(t.ring) {
			t.next = 0
		}
		record := t.ring[t.next]
		if record.recentlyUsed {
			record.recentlyUsed = false
			continue
		}
		if record.patched {
			t.writeWhole(record)
		}
		t.evict(record)
	}
	t.seal()
	t.releasePlaces()
}

// releasePlaces makes the map and the lists anew if they are half empty. No record may be dirty.
func (t *Table[T]) releasePlaces() {
	if len(t.ring) >= (t.places+1)/2 {
		return
	}
	t.pool.used.records -= (t.places - len(t.ring)) * placeBytes
	t.records, t.places = make(map[string]*Record[T], len(t.ring)), len(t.ring)
	t.ring, t.dirty = slices.Concat(t.ring), nil
	for _, record := range t.ring {
		t.records[record.Key] = record
	}
}
