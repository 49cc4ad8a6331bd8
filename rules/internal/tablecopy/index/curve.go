package index

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
)

// cellSize is the side of the smallest square that the curve tells apart: a tenth of a metre, in degrees.
const cellSize = 1.0 / (1 << 20)

// cellOf maps a coordinate to its cell, keeping the order. All beyond about 4e12 share the outermost cell.
func cellOf(coordinate float64) uint64 {
	const far = 1 << 62
	return uint64(int64(min(max(math.Floor(coordinate/cellSize), -far), far))) + 1<<63
}

// curve interleaves the bits of a cell's coordinates.
func curve(x, y uint64) (position [16]byte) {
	binary.BigEndian.PutUint64(position[:], spread(x>>32)<<1|spread(y>>32))
	binary.BigEndian.PutUint64(position[8:], spread(x)<<1|spread(y))
	return position
}

func spread(n uint64) uint64 {
	n &= 0xffffffff
	n = (n | n<<16) & 0x0000ffff0000ffff
	n = (n | n<<8) & 0x00ff00ff00ff00ff
	n = (n | n<<4) & 0x0f0f0f0f0f0f0f0f
	n = (n | n<<2) & 0x3333333333333333
	return (n | n<<1) & 0x5555555555555555
}

func gather(n uint64) uint64 {
	n &= 0x5555555555555555
	n = (n | n>>1) & 0x3333333333333333
	n = (n | n>>2) & 0x0f0f0f0f0f0f0f0f
	n = (n | n>>4) & 0x00ff00ff00ff00ff
	n = (n | n>>8) & 0x0000ffff0000ffff
	return (n | n>>16) & 0xffffffff
}

// box is a rectangle of cells, its edges included.
type box struct{ west, south, east, north uint64 }

func (b *box) holds(position []byte) bool {
	high, low := binary.BigEndian.Uint64(position), binary.BigEndian.Uint64(position[8:])
	x, y := gather(high>>1)<<32|gather(low>>1), gather(high)<<32|gather(low)
	return b.west <= x && x <= b.east && b.south <= y && y <= b.north
}

// addBox covers a rectangle with at most three by three aligned squares, each of which is one stretch of the curve.
func (probe *Probe) addBox(prefix []byte, west, south, east, north float64) {
	b := box{cellOf(west) - 1, cellOf(south) - 1, cellOf(east) + 1, cellOf(north) + 1}
	if b.west > b.east || b.south > b.north {
		return
	}
	shift := bits.Len64(max(b.east-b.west, b.north-b.south)) - 1
	inside := uint64(1)<<shift - 1
	type stretch struct{ first, last [16]byte }
	stretches := make([]stretch, 0, 9)
	for x := b.west >> shift; x <= b.east>>shift; x++ {
		for y := b.south >> shift; y <= b.north>>shift; y++ {
			stretches = append(stretches, stretch{curve(x<<shift, y<<shift), curve(x<<shift|inside, y<<shift|inside)})
		}
	}
	slices.SortFunc(stretches, func(a, b stretch) int { return bytes.Compare(a.first[:], b.first[:]) })
	for i := range stretches {
		from, to := probe.join(prefix, stretches[i].first[:]), probe.after(prefix, stretches[i].last[:])
		// A range's end has no trailing zeros.
		if last := len(probe.Ranges) - 1; i > 0 && bytes.Equal(probe.Ranges[last].To, bytes.TrimRight(from, "\x00")) {
			probe.Ranges[last].To = to
		} else {
			probe.Ranges = append(probe.Ranges, Range{From: from, To: to, box: b, boxAt: len(prefix)})
		}
	}
}
