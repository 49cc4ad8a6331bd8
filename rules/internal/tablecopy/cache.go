package tablecopy

import (
	"bytes"
	"encoding/binary"
	"hash/maphash"
	"slices"

	"ecad/rules/internal/hashindex"
)

const (
	chunkBytes = 64 << 10
	// maxChunks keeps the numbers of a cache's chunks, which wrap around, distinct.
	maxChunks = 1<<16 - 2
	// A full cache takes in one of so many older rows. If it took all, then reading a larger table over and over would
	// push each row out before its next use.
	admitOneIn = 7
)

// cache holds a copy's rows without pointers, so that a million cost the garbage collector nothing. Entries are
// appended to chunks and never changed, so a row that was handed out stays valid. A nil cache is valid, and always
// misses.
type cache struct {
	budget     *budget
	seed       maphash.Seed
	places     hashindex.Index // a position is the number of a chunk in its upper half, and an offset in its lower
	chunks     [][]byte
	first      uint16 // the number of chunks[0]
	chunkBytes int    // their capacity
	live       int    // the bytes in the chunks that places lead to
	offered    uint

	// If bounded, every row with an id above lastMissing is here, so that a miss there needs no read of the store. That
	// is all ids if the table fits, and else still the new rows of a table with ascending keys.
	bounded     bool
	lastMissing []byte
}

func (b *budget) newCache() *cache {
	c := &cache{budget: b, seed: maphash.MakeSeed()}
	b.caches = append(b.caches, c)
	return c
}

func (c *cache) size() int { return c.chunkBytes + c.places.Bytes() }

func splitEntry(data []byte) (id, value []byte, size int) {
	middle := 4 + int(binary.LittleEndian.Uint16(data))
	size = middle + int(binary.LittleEndian.Uint16(data[2:]))
	return data[4:middle], data[middle:size:size], size
}

func placeOf(hash uint32, chunk uint16, offset int) hashindex.Entry {
	return hashindex.Entry{Hash: hash, Position: uint32(chunk)<<16 | uint32(offset)}
}

// chunkAt returns the index in chunks of a slot's entry.
func (c *cache) chunkAt(slot int) int { return int(uint16(c.places.Position(slot)>>16) - c.first) }

func (c *cache) at(slot int) (id, value []byte, size int) {
	return splitEntry(c.chunks[c.chunkAt(slot)][uint16(c.places.Position(slot)):])
}

func (c *cache) hash(id []byte) uint32 { return uint32(maphash.Bytes(c.seed, id)) | 1 }

// find returns an id's slot, or -1.
func (c *cache) find(hash uint32, id []byte) int {
	for slot := range c.places.Matches(hash) {
		if stored, _, _ := c.at(slot); bytes.Equal(stored, id) {
			return slot
		}
	}
	return -1
}

// covers reports whether a row with that id would be here.
func (c *cache) covers(id []byte) bool { return c.bounded && bytes.Compare(id, c.lastMissing) > 0 }

// noteMissing is for a row that exists, but is not here.
func (c *cache) noteMissing(id []byte) {
	if c.covers(id) {
		c.lastMissing = append(c.lastMissing[:0], id...)
	}
}

func (c *cache) get(id []byte) (value []byte, known bool) {
	if c == nil {
		return nil, false
	}
	at := c.find(c.hash(id), id)
	if at < 0 {
		return nil, c.covers(id)
	}
	_, value, _ = c.at(at)
	if len(c.lastMissing) > 0 && c.chunkAt(at) < len(c.chunks)/8 && c.budget.full() {
		c.put(id, value) // move it out of the oldest chunks, which are freed first
	}
	return value, true
}

func (c *cache) remove(id []byte) {
	if c != nil {
		c.forget(c.find(c.hash(id), id))
	}
}

// forget drops the entry of a slot, if at is one.
func (c *cache) forget(at int) (found bool) {
	if at < 0 {
		return false
	}
	_, _, size := c.at(at)
	c.removePlace(at, size)
	return true
}

func (c *cache) removePlace(slot, entryBytes int) {
	before := c.places.Bytes()
	c.places.Remove(slot)
	c.live, c.budget.used = c.live-entryBytes, c.budget.used+c.places.Bytes()-before
}

func (c *cache) put(id, value []byte) {
	if c == nil {
		return
	}
	hash := c.hash(id)
	admitted := c.forget(c.find(hash, id)) || !c.budget.full() || c.covers(id)
	if !admitted {
		c.offered++
		admitted = c.offered%admitOneIn == 0
	}
	if !admitted || len(id)+len(value) > chunkBytes/8 || c.budget.limit < 2*chunkBytes {
		c.noteMissing(id)
		return
	}
	c.append(hash, id, value)
	if wasteful := c.chunkBytes > 2*c.live+4*chunkBytes; wasteful || len(c.chunks) >= maxChunks {
		c.recycle(len(c.chunks) < maxChunks)
	}
	c.budget.trim()
}

func (c *cache) append(hash uint32, id, value []byte) {
	size := 4 + len(id) + len(value)
	if len(c.chunks) == 0 || len(c.chunks[len(c.chunks)-1])+size > chunkBytes {
		c.chunks = append(c.chunks, nil)
	}
	last := len(c.chunks) - 1
	chunk := c.chunks[last]
	if len(chunk)+size > cap(chunk) {
		room := chunkBytes
		if last == 0 { // many tables are small
			room = min(2*(len(chunk)+size), chunkBytes)
		}
		chunk = append(slices.Grow([]byte(nil), room), chunk...)
		c.charge(cap(chunk) - cap(c.chunks[last]))
	}
	before := c.places.Bytes()
	c.places.Add(placeOf(hash, c.first+uint16(last), len(chunk)))
	c.budget.used += c.places.Bytes() - before
	chunk = binary.LittleEndian.AppendUint16(binary.LittleEndian.AppendUint16(chunk, uint16(len(id))), uint16(len(value)))
	c.chunks[last] = append(append(chunk, id...), value...)
	c.live += size
}

func (c *cache) charge(bytes int) {
	c.chunkBytes, c.budget.used = c.chunkBytes+bytes, c.budget.used+bytes
}

// recycle frees the oldest chunk. With keep, its live entries move to the newest.
func (c *cache) recycle(keep bool) {
	chunk, number := c.chunks[0], c.first
	c.chunks[0] = nil
	c.chunks, c.first = c.chunks[1:], c.first+1
	c.charge(-cap(chunk))
	for offset := 0; offset < len(chunk); {
		id, value, size := splitEntry(chunk[offset:])
		own := placeOf(c.hash(id), number, offset)
		if at := c.places.Find(own); at >= 0 {
			c.removePlace(at, size)
			if keep {
				c.append(own.Hash, id, value)
			} else {
				c.noteMissing(id)
			}
		}
		offset += size
	}
}

// clear empties the cache, and takes the table to be empty too.
func (c *cache) clear() {
	if c != nil {
		c.budget.used -= c.size()
		*c = cache{budget: c.budget, seed: c.seed, bounded: true}
	}
}
