package cell

import (
	"math"
	"strconv"
)

// A DECIMAL is stored in groups of nine digits on each side of the point; groupSize is the bytes that n digits take.
const groupDigits = 9

var (
	groupSize  = [groupDigits + 1]int{0, 1, 1, 2, 2, 3, 3, 4, 4, 4}
	powerOfTen = [groupDigits + 1]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9}
)

// DecimalSize returns the bytes of a DECIMAL(precision, scale), or 0 if there is no such type.
func DecimalSize(precision, scale int) int {
	if scale > precision {
		return 0
	}
	whole := precision - scale
	return (whole/groupDigits+scale/groupDigits)*4 + groupSize[whole%groupDigits] + groupSize[scale%groupDigits]
}

func appendDecimal(dst, raw []byte, precision, scale int) ([]byte, error) {
	if len(raw) == 0 || len(raw) != DecimalSize(precision, scale) {
		return nil, ErrMalformed
	}
	// The first bit is set unless the number is negative, in which case all bits are inverted.
	var invert byte
	start := len(dst)
	if raw[0]&0x80 == 0 {
		invert = 0xff
		dst = append(dst, '-')
	}
	flip, nonZero := invert^0x80, false
	next := func(digits int) (group uint64) {
		for _, b := range raw[:groupSize[digits]] {
			group, flip = group<<8|uint64(b^flip), invert
		}
		raw = raw[groupSize[digits]:]
		nonZero = nonZero || group != 0
		return group
	}
	for left := precision - scale; left > 0; {
		digits, leading := (left-1)%groupDigits+1, !nonZero
		group := next(digits)
		if !leading {
			dst = appendPadded(dst, group, digits)
		} else if group != 0 {
			dst = strconv.AppendUint(dst, group, 10)
		}
		left -= digits
	}
	if !nonZero {
		dst = append(dst, '0')
	}
	if scale > 0 {
		dst = append(dst, '.')
	}
	for left := scale; left > 0; left -= groupDigits {
		digits := min(left, groupDigits)
		dst = appendPadded(dst, next(digits), digits)
	}
	if invert != 0 && !nonZero {
		return append(dst[:start], dst[start+1:]...), nil
	}
	return dst, nil
}

func appendPadded(dst []byte, n uint64, digits int) []byte {
	dst = append(dst, "000000000"[:digits]...)
	for i := len(dst) - 1; n > 0 && i >= len(dst)-digits; i, n = i-1, n/10 {
		dst[i] = byte('0' + n%10)
	}
	return dst
}

func appendFloat(dst []byte, f float64, bits int) []byte {
	switch size := math.Abs(f); {
	case f == 0: // SELECT loses the sign of -0
		return append(dst, '0')
	case math.IsInf(f, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(f, -1):
		return append(dst, "-Infinity"...)
	case size < 1e-6 || size >= 1e21:
		return strconv.AppendFloat(dst, f, 'e', -1, bits)
	}
	return strconv.AppendFloat(dst, f, 'f', -1, bits)
}

func appendVector(dst, raw []byte) []byte {
	dst = append(dst, '[')
	for i := 0; i+4 <= len(raw); i += 4 {
		if i > 0 {
			dst = append(dst, ',')
		}
		if f := float64(math.Float32frombits(uint32(LittleEndian(raw[i : i+4])))); math.IsNaN(f) || math.IsInf(f, 0) {
			dst = append(appendFloat(append(dst, '"'), f, 32), '"')
		} else {
			dst = appendFloat(dst, f, 32)
		}
	}
	return append(dst, ']')
}
