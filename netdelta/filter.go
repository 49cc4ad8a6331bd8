package netdelta

import (
	"hash/maphash"
	"math/bits"
)

const (
	maxKeptBloomWords = 1 << 17 // a larger filter is not kept for the next transaction
	hashBatch         = 256
)

// repeatFilter finds the keys that were added more than once. It misses none, but has false positives, more as it fills.
type repeatFilter struct {
	seed        maphash.Seed
	maxWords    int
	once        bloom
	again       bloom    // small, so that it stays in the processor's cache
	pending     []uint64 // hashes are added in batches, so that their cache misses overlap
	anyRepeated bool
}

func newRepeatFilter(limit int) repeatFilter {
	return repeatFilter{seed: maphash.MakeSeed(), maxWords: limit / 8}
}

func (f *repeatFilter) start(writes int) {
	f.once.empty(min(4*writes, f.maxWords))
	f.again.empty(min(writes, f.maxWords/16))
	f.pending, f.anyRepeated = f.pending[:0], false
}

func (f *repeatFilter) release() {
	if cap(f.once) > maxKeptBloomWords {
		f.once, f.again = nil, nil
	}
}

func (f *repeatFilter) hash(table uint32, key []byte) uint64 {
	const goldenRatio = 0x9e3779b97f4a7c15
	return maphash.Bytes(f.seed, key) + uint64(table)*goldenRatio
}

func (f *repeatFilter) add(hash uint64) {
	f.pending = append(f.pending, hash)
	if len(f.pending) == hashBatch {
		f.flush()
	}
}

// flush must follow the last add.
func (f *repeatFilter) flush() {
	for _, hash := range f.pending {
		if f.once.has(hash) {
			f.again.add(hash)
			f.anyRepeated = true
		}
		f.once.add(hash)
	}
	f.pending = f.pending[:0]
}

func (f *repeatFilter) repeated(hash uint64) bool { return f.again.has(hash) }

// bloom is a Bloom filter that keeps all of a key's bits in one word.
type bloom []uint64

func (b *bloom) empty(words int) {
	words = max(1, words)
	if words > cap(*b) {
		*b = make(bloom, words)
	} else {
		*b = (*b)[:words]
		clear(*b)
	}
}

// locate picks a word by the hash's high bits, and five of its bits by the low ones.
func (b bloom) locate(hash uint64) (index, mask uint64) {
	index, _ = bits.Mul64(hash, uint64(len(b)))
	return index, 1<<(hash&63) | 1<<(hash>>6&63) | 1<<(hash>>12&63) | 1<<(hash>>18&63) | 1<<(hash>>24&63)
}

func (b bloom) add(hash uint64) {
	index, mask := b.locate(hash)
	b[index] |= mask
}

func (b bloom) has(hash uint64) bool {
	index, mask := b.locate(hash)
	return b[index]&mask == mask
}
