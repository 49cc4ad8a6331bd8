package tablecopy

import (
	"slices"

	"ecad/rules/internal/sortedset"
)

// budget is the memory that all copies share. Indexes may take half of it, and remembered answers a quarter. The rows'
// caches get whatever those leave.
type budget struct {
	limit, used int
	caches      []*cache

	indexes    []*storedIndex // those that are in memory
	indexBytes int

	answering   []*answers // those that hold any
	answerBytes int
}

// full reports whether another row may push older ones out.
func (b *budget) full() bool { return b.used+2*chunkBytes > b.limit }

// trim frees rows of the largest caches until all fits.
func (b *budget) trim() {
	for b.used > b.limit && len(b.caches) > 0 {
		largest := slices.MaxFunc(b.caches, func(x, y *cache) int { return x.chunkBytes - y.chunkBytes })
		if len(largest.chunks) == 0 {
			return
		}
		largest.recycle(largest.live < (len(largest.chunks)-1)*chunkBytes/4*3)
	}
}

// resetIndex begins to keep an empty index in memory. A nil budget keeps none.
func (b *budget) resetIndex(x *storedIndex) {
	if b == nil {
		return
	}
	if x.inMemory != nil {
		b.dropIndex(x)
	}
	x.inMemory, b.indexes = &sortedset.Pairs{}, append(b.indexes, x)
}

// chargeIndex counts an index's growth. If the indexes then take too much, the largest stay only in the store.
func (b *budget) chargeIndex(bytes int) {
	b.used, b.indexBytes = b.used+bytes, b.indexBytes+bytes
	for b.indexBytes > b.limit/2 {
		b.dropIndex(slices.MaxFunc(b.indexes, func(x, y *storedIndex) int { return x.inMemory.Bytes() - y.inMemory.Bytes() }))
	}
	b.trim()
}

func (b *budget) dropIndex(x *storedIndex) {
	b.used, b.indexBytes = b.used-x.inMemory.Bytes(), b.indexBytes-x.inMemory.Bytes()
	x.inMemory, b.indexes = nil, slices.DeleteFunc(b.indexes, func(other *storedIndex) bool { return other == x })
}

// chargeAnswers counts the growth of remembered answers. If they then take too much, it drops some by chance: with any
// order, a transaction that cycles through too many questions would never find one.
func (b *budget) chargeAnswers(bytes int) {
	b.used, b.answerBytes = b.used+bytes, b.answerBytes+bytes
	for b.answerBytes > b.limit/4 {
		for _, a := range b.answering {
			a.drop((len(a.earlier) + 3) / 4)
		}
	}
	b.trim()
}

// release frees all that the copies keep in memory.
func (b *budget) release() {
	b.forgetAnswers()
	for len(b.indexes) > 0 {
		b.dropIndex(b.indexes[0])
	}
	for _, c := range b.caches {
		c.clear()
		c.bounded = false // unlike after a truncate, the rows are still in the store
	}
}

func (b *budget) forgetAnswers() {
	for _, a := range b.answering {
		a.forget()
		a.budget = nil
	}
	b.answering = b.answering[:0]
}
