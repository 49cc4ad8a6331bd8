package netdelta

import (
	"hash/maphash"
	"math/bits"
)

const (
	filterCellSize  = 16
	keptFilterCells = 1 << 16 // a larger filter is not kept for the next transaction
)

// repeatFilter knows every key that was added more than once, and mistakes a few others for such keys: about
// one in 500 at five keys a cell. It is two Bloom filters that share their cache lines.
type repeatFilter struct {
	seed        maphash.Seed
	maxCells    int
	cells       []filterCell
	anyRepeated bool
}

type filterCell struct{ once, again uint64 }

func newRepeatFilter(limit int) repeatFilter {
	return repeatFilter{seed: maphash.MakeSeed(), maxCells: max(1, limit/filterCellSize)}
}

func (f *repeatFilter) start(writes int) {
	size := min(4*writes, f.maxCells)
	if size > cap(f.cells) {
		f.cells = make([]filterCell, size)
	} else {
		f.cells = f.cells[:size]
		clear(f.cells)
	}
	f.anyRepeated = false
}

func (f *repeatFilter) release() {
	if cap(f.cells) > keptFilterCells {
		f.cells = nil
	}
}

func (f *repeatFilter) hash(table uint32, key []byte) uint64 {
	const goldenRatio = 0x9e3779b97f4a7c15
	return maphash.Bytes(f.seed, key) + uint64(table)*goldenRatio
}

// locate picks a cell by the hash's high bits, and five of its bits by the low ones.
func (f *repeatFilter) locate(hash uint64) (*filterCell, uint64) {
	index, _ := bits.Mul64(hash, uint64(len(f.cells)))
	return &f.cells[index], 1<<(hash&63) | 1<<(hash>>6&63) | 1<<(hash>>12&63) | 1<<(hash>>18&63) | 1<<(hash>>24&63)
}

func (f *repeatFilter) add(hash uint64) {
	cell, mask := f.locate(hash)
	if cell.once&mask == mask {
		cell.again |= mask
		f.anyRepeated = true
	}
	cell.once |= mask
}

func (f *repeatFilter) repeated(hash uint64) bool {
	cell, mask := f.locate(hash)
	return cell.again&mask == mask
}
