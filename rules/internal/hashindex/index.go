// Package hashindex finds records in a cache by the hashes of their keys. It is a hash table with linear probing: a Go
// map would take twice the memory, and never give it back.
package hashindex

import "iter"

// Entry says where a record is. Its Hash must not be 0, which marks a free slot.
type Entry struct{ Hash, Position uint32 }

const slotBytes = 8

// Index is empty as its zero value. The number of an entry's slot is valid until the next Add, Remove or Fit.
type Index struct {
	slots []Entry
	count int
}

// Len counts the entries.
func (x *Index) Len() int { return x.count }

// Bytes returns the memory that the index takes.
func (x *Index) Bytes() int { return slotBytes * len(x.slots) }

// Position returns that of the entry in a slot.
func (x *Index) Position(slot int) uint32 { return x.slots[slot].Position }

// Move changes it.
func (x *Index) Move(slot int, to uint32) { x.slots[slot].Position = to }

// home is where the search for a hash begins.
func (x *Index) home(hash uint32) int { return int(uint64(hash) * uint64(len(x.slots)) >> 32) }

func (x *Index) next(slot int) int {
	if slot+1 == len(x.slots) {
		return 0
	}
	return slot + 1
}

// Matches yields the slots that have a hash. Keys may share one, so compare the key that is at each position.
func (x *Index) Matches(hash uint32) iter.Seq[int] {
	return func(yield func(int) bool) {
		for slot := x.home(hash); x.count > 0 && x.slots[slot].Hash != 0; slot = x.next(slot) {
			if x.slots[slot].Hash == hash && !yield(slot) {
				return
			}
		}
	}
}

// Find returns an entry's slot, or -1.
func (x *Index) Find(wanted Entry) int {
	for slot := range x.Matches(wanted.Hash) {
		if x.slots[slot] == wanted {
			return slot
		}
	}
	return -1
}

// Add takes an entry that is not there yet.
func (x *Index) Add(entry Entry) {
	x.count++
	if x.count*100 > len(x.slots)*85 {
		x.Fit()
	}
	x.place(entry)
}

func (x *Index) place(entry Entry) {
	slot := x.home(entry.Hash)
	for x.slots[slot].Hash != 0 {
		slot = x.next(slot)
	}
	x.slots[slot] = entry
}

// Remove frees a slot, and moves back the later entries that a search would otherwise no longer reach.
func (x *Index) Remove(gap int) {
	distance := func(from, to int) int {
		if to < from {
			return to + len(x.slots) - from
		}
		return to - from
	}
	for slot := x.next(gap); x.slots[slot].Hash != 0; slot = x.next(slot) {
		if distance(x.home(x.slots[slot].Hash), slot) >= distance(gap, slot) {
			x.slots[gap], gap = x.slots[slot], slot
		}
	}
	x.slots[gap] = Entry{}
	x.count--
	if x.count*4 < len(x.slots) {
		x.Fit()
	}
}

// Fit resizes the index so that a third of its slots are free.
func (x *Index) Fit() {
	old := x.slots
	x.slots = make([]Entry, (x.count*3+1)/2)
	for _, entry := range old {
		if entry.Hash != 0 {
			x.place(entry)
		}
	}
}
