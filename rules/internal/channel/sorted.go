package channel

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sort"
)

const leafItems = 128

// sortedSet holds byte strings in order, with a few pointers for each hundred, so that millions cost the garbage
// collector little. An item that was handed out stays valid. The zero value is empty.
type sortedSet struct {
	leaves []leaf
	len    int
}

type leaf struct {
	least   []byte   // no item here is below it, unless this is the first leaf
	data    []byte   // items, each after its length; only appended to
	offsets []uint32 // in the items' order
	unused  int      // bytes of data
}

func (l *leaf) item(i int) []byte {
	data := l.data[l.offsets[i]:]
	if size := int(data[0]); size < 0x80 {
		return data[1 : 1+size : 1+size]
	}
	size, width := binary.Uvarint(data)
	return slices.Clip(data[width : width+int(size)])
}

func (l *leaf) insert(at int, item []byte) {
	l.offsets = slices.Insert(l.offsets, at, uint32(len(l.data)))
	l.data = append(binary.AppendUvarint(l.data, uint64(len(item))), item...)
}

// part copies a run of items, with room for half as many again.
func (l *leaf) part(from, to int) leaf {
	size := 0
	for i := from; i < to; i++ {
		size += 1 + len(l.item(i))
	}
	part := leaf{data: make([]byte, 0, size+size/2), offsets: make([]uint32, 0, leafItems)}
	for i := from; i < to; i++ {
		part.insert(i-from, l.item(i))
	}
	part.least = part.item(0)
	return part
}

// search returns where an item is, or belongs. The set must have a leaf.
func (s *sortedSet) search(item []byte) (leafAt, at int, found bool) {
	leafAt = sort.Search(len(s.leaves)-1, func(i int) bool { return bytes.Compare(s.leaves[i+1].least, item) > 0 })
	l := &s.leaves[leafAt]
	at, found = sort.Find(len(l.offsets), func(i int) int { return bytes.Compare(item, l.item(i)) })
	return leafAt, at, found
}

func (s *sortedSet) add(item []byte) {
	if len(s.leaves) == 0 {
		s.leaves = []leaf{{}}
	}
	leafAt, at, found := s.search(item)
	if found {
		return
	}
	l := &s.leaves[leafAt]
	s.len++
	if l.insert(at, item); len(l.offsets) == leafItems {
		low, high := l.part(0, leafItems/2), l.part(leafItems/2, leafItems)
		low.least, high.least = l.least, bytes.Clone(high.least)
		*l = low
		s.leaves = slices.Insert(s.leaves, leafAt+1, high)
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
	l.offsets, l.unused = slices.Delete(l.offsets, at, at+1), l.unused+1+len(item)
	if s.len--; len(l.offsets) == 0 {
		s.leaves = slices.Delete(s.leaves, leafAt, leafAt+1)
	} else if least := l.least; l.unused > len(l.data)/2 {
		*l = l.part(0, len(l.offsets))
		l.least = least
	}
	return true
}

// from visits the items that are not below first, until visit returns false. The visit must not change the set.
func (s *sortedSet) from(first []byte, visit func(item []byte) bool) {
	if s.len == 0 {
		return
	}
	for leafAt, at, _ := s.search(first); leafAt < len(s.leaves); leafAt, at = leafAt+1, 0 {
		for l := &s.leaves[leafAt]; at < len(l.offsets); at++ {
			if !visit(l.item(at)) {
				return
			}
		}
	}
}
