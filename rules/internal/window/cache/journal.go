package cache

import (
	"bytes"
	"encoding/binary"
	"sort"

	"ecad/internal/codec"
	"ecad/rules/internal/hashindex"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/runtime"
)

const (
	// batchBytes is one of the store's blocks, since reading a record reads its whole batch.
	batchBytes = 4 << 10
	// batchOverhead is what a batch costs beyond its entries, in the store and in memory.
	batchOverhead = 80
)

// The second byte of a key.
const (
	ownKeys     = 'r'
	journalKeys = 'j'
)

// How a batch holds a record. A whole one without a value is a deletion.
const (
	asWhole = iota
	asPatch
)

// journal is a table's batches, and the index of the entries that hold a record's current whole version. A position
// counts the bytes of all batches, from 1 at each start.
type journal struct {
	pool    *Pool
	runtime *runtime.Runtime
	space   *keyspace.Space
	prefix  byte

	batches []batch // oldest first
	first   uint64  // the number of the oldest; the others follow without a gap
	end     uint64  // the position of the next batch
	index   hashindex.Index
	current int // bytes of the entries in the index
	// cached is the bytes of the batches in memory, and hand the number of the next to be evicted.
	cached     int
	hand       uint64
	indexBytes int // as the pool knows them
}

type batch struct {
	position uint64
	data     []byte // nil unless it is in memory
}

// entry is one record's version, or one patch, in a batch.
type entry struct {
	location
	form       byte
	key, value []byte
}

// location is where an entry is. The zero location is none.
type location struct {
	position uint64
	size     int
}

func (j *journal) damaged(err error) bool { return j.runtime.Damaged("a window's journal", err) }

func (j *journal) batchKey(number uint64) []byte {
	j.pool.key = binary.BigEndian.AppendUint64(append(j.pool.key[:0], j.prefix, journalKeys), number)
	return j.pool.key
}

func (j *journal) bytes() int {
	if len(j.batches) == 0 {
		return 0
	}
	return int(j.end-j.batches[0].position) + len(j.batches)*batchOverhead
}

// append adds an entry to the pool's batch. Call seal before reading it, and before another table's turn.
func (j *journal) append(form byte, key, value []byte) location {
	p := j.pool
	if len(p.batch) >= batchBytes {
		j.seal()
	}
	offset := len(p.batch)
	p.batch = codec.AppendBytes(codec.AppendBytes(append(p.batch, form), key), value)
	return location{j.end + uint64(offset), len(p.batch) - offset}
}

// seal stores the pool's batch, and reports the index's size to the pool.
func (j *journal) seal() {
	p := j.pool
	if len(p.batch) > 0 {
		j.space.Set(j.batchKey(j.first+uint64(len(j.batches))), p.batch)
		j.batches, j.end = append(j.batches, batch{position: j.end}), j.end+uint64(len(p.batch))
		p.batch = p.batch[:0]
	}
	size := j.index.Bytes() + len(j.batches)*batchOverhead
	p.used.indexes, j.indexBytes = p.used.indexes+size-j.indexBytes, size
}

// move notes that a key's current version is elsewhere. Either location may be none.
func (j *journal) move(key []byte, from, to location) {
	j.current += to.size - from.size
	hash := j.pool.hash(key)
	if from.position == 0 {
		if to.position != 0 {
			j.index.Add(hashindex.Entry{Hash: hash, Position: uint32(to.position)})
		}
		return
	}
	switch i := j.index.Find(hashindex.Entry{Hash: hash, Position: uint32(from.position)}); {
	case i < 0:
		j.damaged(codec.ErrCorrupt)
	case to.position == 0:
		j.index.Remove(i)
	default:
		j.index.Move(i, uint32(to.position))
	}
}

func (j *journal) isCurrent(e *entry) bool {
	return e.form == asWhole && j.index.Find(hashindex.Entry{Hash: j.pool.hash(e.key), Position: uint32(e.position)}) >= 0
}

// find returns a key's current version, or an entry with no location.
func (j *journal) find(key []byte) entry {
	for i := range j.index.Matches(j.pool.hash(key)) {
		position := j.end - uint64(uint32(j.end)-j.index.Position(i))
		if e := j.entryIn(j.batchAt(position), position); bytes.Equal(e.key, key) {
			return e
		}
	}
	return entry{}
}

// batchAt reads the batch that holds a position, and keeps it in memory if there is room.
func (j *journal) batchAt(position uint64) batch {
	p := j.pool
	if p.lastReader == j && position-p.lastRead.position < uint64(len(p.lastRead.data)) {
		return p.lastRead
	}
	i := sort.Search(len(j.batches), func(i int) bool { return j.batches[i].position > position }) - 1
	if i < 0 {
		return batch{}
	}
	b := j.batches[i]
	if b.data == nil {
		b.data = j.space.Get(j.batchKey(j.first + uint64(i)))
		if p.hasRoom() {
			j.setData(i, b.data)
		}
	}
	p.lastReader, p.lastRead = j, b
	return b
}

func (j *journal) setData(i int, data []byte) {
	more := cap(data) - cap(j.batches[i].data)
	j.batches[i].data, j.cached = data, j.cached+more
	j.pool.used.batches += more
}

// entryIn returns an entry with no location if the batch is damaged.
func (j *journal) entryIn(b batch, position uint64) entry {
	data := b.data[min(position-b.position, uint64(len(b.data))):]
	r := codec.NewReader(data)
	e := entry{form: r.Byte(), key: r.Bytes(), value: r.Bytes()}
	if e.form > asPatch {
		r.Fail()
	}
	if j.damaged(r.Err()) {
		return entry{}
	}
	e.location = location{position, len(data) - r.Len()}
	return e
}

func (j *journal) eachIn(b batch, visit func(entry)) {
	for position := b.position; position < b.position+uint64(len(b.data)); {
		e := j.entryIn(b, position)
		if e.position == 0 {
			return
		}
		visit(e)
		position += uint64(e.size)
	}
}

// each visits the entries that the journal has now, in order. No batch may be removed meanwhile.
func (j *journal) each(visit func(entry)) {
	from, i := bytes.Clone(j.batchKey(j.first)), 0
	j.space.Scan(from, j.batchKey(j.first+uint64(len(j.batches))), func(_, data []byte) bool {
		j.eachIn(batch{j.batches[i].position, data}, visit)
		i++
		return j.runtime.State.Err() == nil
	})
}

// removeOldest removes a batch, and visits the current versions in it, each of which must be moved.
func (j *journal) removeOldest(visit func(entry)) {
	oldest := j.batches[0]
	if oldest.data == nil && j.index.Len() > 0 {
		if oldest.data = j.space.Get(j.batchKey(j.first)); oldest.data == nil {
			j.damaged(codec.ErrCorrupt)
		}
	}
	j.space.Delete(j.batchKey(j.first))
	j.setData(0, nil)
	j.batches, j.first = j.batches[1:], j.first+1
	j.eachIn(oldest, func(e entry) {
		if j.isCurrent(&e) {
			visit(e)
		}
	})
	if len(j.batches) == 0 {
		j.batches = nil
	}
}

func (j *journal) evictBatches(keep float64) {
	for wanted := int(float64(j.cached) * keep); j.cached > wanted; j.hand++ {
		if j.hand-j.first >= uint64(len(j.batches)) {
			j.hand = j.first
		}
		j.setData(int(j.hand-j.first), nil)
	}
}

// load lists the stored batches and indexes their whole versions. It visits each entry afterwards.
func (j *journal) load(visit func(entry)) {
	prefix := []byte{j.prefix, journalKeys}
	j.first, j.end = 1, 1
	j.space.ScanPrefix(prefix, func(key, data []byte) bool {
		if len(j.batches) == 0 && len(key) == len(prefix)+8 {
			j.first = binary.BigEndian.Uint64(key[len(prefix):])
		}
		if !bytes.Equal(key, j.batchKey(j.first+uint64(len(j.batches)))) {
			return !j.damaged(codec.ErrCorrupt)
		}
		b := batch{j.end, data}
		j.batches, j.end = append(j.batches, batch{position: j.end}), j.end+uint64(len(data))
		j.eachIn(b, func(e entry) {
			if e.form == asWhole && len(e.value) > 0 {
				j.move(e.key, j.find(e.key).location, e.location)
			} else if e.form == asWhole {
				j.move(e.key, j.find(e.key).location, location{})
			}
			visit(e)
		})
		j.seal()
		j.pool.Trim()
		return j.runtime.State.Err() == nil
	})
}
