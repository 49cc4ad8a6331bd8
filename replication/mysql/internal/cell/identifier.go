package cell

import (
	"encoding/hex"
	"net/netip"
	"strconv"
)

// appendIdentifier prints MariaDB's UUID, INET4 and INET6, which are logged as BINARY is.
func appendIdentifier(dst []byte, t Type, raw []byte) []byte {
	var value [16]byte
	copy(value[:], raw)
	switch t {
	case Inet4:
		return netip.AddrFrom4([4]byte(value[:4])).AppendTo(dst)
	case Inet6:
		return appendInet6(dst, value)
	}
	dst = hex.AppendEncode(dst, value[:4])
	for i := 4; i < 10; i += 2 {
		dst = hex.AppendEncode(append(dst, '-'), value[i:i+2])
	}
	return hex.AppendEncode(append(dst, '-'), value[10:])
}

// appendInet6 differs from netip as MariaDB does: a lone zero group is shortened too, and ::a.b.c.d is dotted.
func appendInet6(dst []byte, address [16]byte) []byte {
	group := func(i int) uint64 { return bigEndian(address[2*i : 2*i+2]) }
	gapStart, gapSize := -1, 0
	for i, run := 0, 0; i < 8; i++ {
		run++
		if group(i) != 0 {
			run = 0
		} else if run > gapSize {
			gapStart, gapSize = i+1-run, run
		}
	}
	for i := 0; i < 8; i++ {
		if i == gapStart {
			dst = append(dst, "::"...)
			i += gapSize - 1
			continue
		}
		if i > 0 && i != gapStart+gapSize {
			dst = append(dst, ':')
		}
		if i == 6 && gapStart == 0 && (gapSize == 6 || gapSize == 5 && group(5) == 0xffff) {
			return netip.AddrFrom4([4]byte(address[12:])).AppendTo(dst)
		}
		dst = strconv.AppendUint(dst, group(i), 16)
	}
	return dst
}
