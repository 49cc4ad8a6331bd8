package channel

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sort"
)

const leafItems = 128

// sortedSet holds byte strings in order. It packs about a hundred into each leaf, so that millions give the garbage
// collector few pointers to follow. An item that was returned stays valid. The zero value is empty.
//
// At that size, cache misses dominate a search. So it compares short prefixes in contiguous arrays (fences for leaves,
// hints for items), and follows a pointer only on a tie.
type sortedSet struct {
	leaves []leaf
	fences []head // of each leaf's lowest
	len    int
}

// head is the first 16 bytes of a string, padded with zeros. Heads that differ sort as their strings do.
type head struct{ high, low uint64 }

func headOf(text []byte) head {
	var padded [16]byte
	copy(padded[:], text)
	return head{binary.BigEndian.Uint64(padded[:]), binary.BigEndian.Uint64(padded[8:])}
}

type leaf struct {
	lowest []byte // no item here is below it, unless this is the first leaf
	shared int    // the length of the prefix that all items in its range share
	data   []byte // items, each after its length; only appended to
	slots  []slot // in the items' order
	unused int    // bytes of data that removed items take
}

type slot struct {
	hint   uint32 // the first bytes that are not shared
	offset uint32
}

func (l *leaf) hint(item []byte) uint32 {
	var padded [4]byte
	copy(padded[:], item[l.shared:])
	return binary.BigEndian.Uint32(padded[:])
}

func (l *leaf) item(i int) []byte {
	data := l.data[l.slots[i].offset:]
	size, width := binary.Uvarint(data)
	return slices.Clip(data[width : width+int(size)])
}

func (l *leaf) insert(at int, item []byte) {
	l.slots = slices.Insert(l.slots, at, slot{l.hint(item), uint32(len(l.data))})
	l.data = append(binary.AppendUvarint(l.data, uint64(len(item))), item...)
}

// refill rebuilds a leaf from the items [from, to) of source, with 50% spare room, and recomputes its shared prefix.
func (s *sortedSet) refill(at int, source leaf, from, to int) {
	size := 0
	for i := from; i < to; i++ {
		size += 1 + len(source.item(i))
	}
	l := &s.leaves[at]
	*l = leaf{lowest: l.lowest, data: make([]byte, 0, size+size/2), slots: make([]slot, 0, leafItems)}
	if at > 0 && at+1 < len(s.leaves) {
		next := s.leaves[at+1].lowest
		for l.shared < len(l.lowest) && l.lowest[l.shared] == next[l.shared] {
			l.shared++
		}
	}
	for i := from; i < to; i++ {
		l.insert(i-from, source.item(i))
	}
}

// search returns where an item is, or belongs. The set must have a leaf.
func (s *sortedSet) search(item []byte) (leafAt, at int, found bool) {
	own := headOf(item)
	leafAt = sort.Search(len(s.leaves)-1, func(i int) bool {
		if fence := s.fences[i+1]; fence != own {
			return fence.high > own.high || fence.high == own.high && fence.low > own.low
		}
		return bytes.Compare(s.leaves[i+1].lowest, item) > 0
	})
	l := &s.leaves[leafAt]
	hint := l.hint(item)
	at = sort.Search(len(l.slots), func(i int) bool {
		if other := l.slots[i].hint; other != hint {
			return other > hint
		}
		order := bytes.Compare(l.item(i), item)
		found = found || order == 0
		return order >= 0
	})
	return leafAt, at, found
}

func (s *sortedSet) add(item []byte) {
	if len(s.leaves) == 0 {
		s.leaves, s.fences = []leaf{{}}, []head{{}}
	}
	leafAt, at, found := s.search(item)
	if found {
		return
	}
	s.len++
	s.leaves[leafAt].insert(at, item)
	if full := s.leaves[leafAt]; len(full.slots) == leafItems {
		lowest := bytes.Clone(full.item(leafItems / 2))
		s.leaves, s.fences = slices.Insert(s.leaves, leafAt+1, leaf{lowest: lowest}), slices.Insert(s.fences, leafAt+1, headOf(lowest))
		s.refill(leafAt, full, 0, leafItems/2)
		s.refill(leafAt+1, full, leafItems/2, leafItems)
	}
}

func (s *sortedSet) remove(item []byte) (found bool) {
	if s.len == 0 {
		return false
	}
	leafAt, at, found := s.search(item)
	if !found {
		return false
	}
	l := &s.leaves[leafAt]
	l.slots, l.unused = slices.Delete(l.slots, at, at+1), l.unused+1+len(item)
	s.len--
	if len(l.slots) == 0 && s.len > 0 { // a neighbour takes over its range
		s.leaves, s.fences = slices.Delete(s.leaves, leafAt, leafAt+1), slices.Delete(s.fences, leafAt, leafAt+1)
		leafAt = max(leafAt-1, 0)
	} else if l.unused <= len(l.data)/2 {
		return true
	}
	s.refill(leafAt, s.leaves[leafAt], 0, len(s.leaves[leafAt].slots))
	return true
}

// from visits the items that are not below first, until visit returns false. The visit must not change the set.
func (s *sortedSet) from(first []byte, visit func(item []byte) bool) {
	if s.len == 0 {
		return
	}
	for leafAt, at, _ := s.search(first); leafAt < len(s.leaves); leafAt, at = leafAt+1, 0 {
		for l := &s.leaves[leafAt]; at < len(l.slots); at++ {
			if !visit(l.item(at)) {
				return
			}
		}
	}
}
