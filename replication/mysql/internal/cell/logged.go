package cell

import (
	"bytes"
	"compress/flate"
	"compress/zlib"
	"io"
	"math"
	"strconv"

	"ecad/change"
)

// AppendImage adds the cells of the full row image at the start of logged, and returns what follows the image.
func AppendImage(row []byte, formats []Format, logged []byte) (longer, rest []byte, err error) {
	bitmapSize := (len(formats) + 7) / 8
	if len(logged) < bitmapSize {
		return nil, nil, ErrMalformed
	}
	nulls, logged := logged[:bitmapSize], logged[bitmapSize:]
	for i := range formats {
		f := &formats[i]
		if nulls[i>>3]&(1<<(i&7)) != 0 {
			if !f.Hidden {
				row = change.AppendNull(row)
			}
			continue
		}
		if len(logged) < f.Size {
			return nil, nil, ErrMalformed
		}
		raw := logged[:f.Size]
		logged = logged[f.Size:]
		if f.Type >= Text {
			size := LittleEndian(raw)
			if size > uint64(len(logged)) {
				return nil, nil, ErrMalformed
			}
			raw, logged = logged[:size], logged[size:]
		}
		if f.Compressed {
			if raw, err = inflateColumn(raw); err != nil {
				return nil, nil, err
			}
		}
		switch {
		case f.Hidden:
		case f.isVerbatim(raw):
			row = change.AppendCell(row, raw)
		default:
			start := len(row)
			if row, err = f.appendLogged(append(row, 0), raw); err != nil {
				return nil, nil, err
			}
			row = closeCell(row, start)
		}
	}
	return row, logged, nil
}

func (f *Format) isVerbatim(raw []byte) bool {
	switch f.Type {
	case Text, TextJSON:
		return f.Charset.isUTF8(raw)
	case Bytes:
		return len(raw) >= f.Width
	}
	return false
}

func (f *Format) appendLogged(dst, raw []byte) ([]byte, error) {
	switch f.Type {
	case Integer:
		if f.Unsigned {
			return strconv.AppendUint(dst, LittleEndian(raw), 10), nil
		}
		unused := 64 - 8*len(raw)
		return strconv.AppendInt(dst, int64(LittleEndian(raw)<<unused)>>unused, 10), nil
	case Year:
		if raw[0] == 0 {
			return append(dst, '0'), nil
		}
		return strconv.AppendUint(dst, 1900+uint64(raw[0]), 10), nil
	case Bit:
		return strconv.AppendUint(dst, bigEndian(raw), 10), nil
	case Decimal:
		return appendDecimal(dst, raw, f.Precision, f.Scale)
	case Float:
		return appendFloat(dst, float64(math.Float32frombits(uint32(LittleEndian(raw)))), 32), nil
	case Double:
		return appendFloat(dst, math.Float64frombits(LittleEndian(raw)), 64), nil
	case Date, Time, DateTime, Timestamp:
		m := f.loggedTemporal(raw)
		return m.append(dst, f.Type, f.Scale), nil
	case Enum:
		return f.appendEnum(dst, LittleEndian(raw))
	case Set:
		return f.appendSet(dst, LittleEndian(raw)), nil
	case Text, TextJSON:
		return f.AppendText(dst, raw), nil
	case BinaryJSON:
		return appendBinaryJSON(dst, raw)
	case Bytes:
		return append(append(dst, raw...), make([]byte, max(0, f.Width-len(raw)))...), nil
	case Geometry:
		return appendGeometry(dst, raw), nil
	case Vector:
		return appendVector(dst, raw), nil
	default:
		return appendIdentifier(dst, f.Type, raw), nil
	}
}

func (f *Format) appendEnum(dst []byte, index uint64) ([]byte, error) {
	switch {
	case index == 0: // what a lax sql_mode stores for a value that is not listed
		return dst, nil
	case index > uint64(len(f.Labels)):
		return nil, ErrMalformed
	}
	return append(dst, f.Labels[index-1]...), nil
}

func (f *Format) appendSet(dst []byte, members uint64) []byte {
	dst = append(dst, '[')
	for i, label := range f.Labels {
		if members&(1<<i) != 0 {
			dst = appendMember(dst, label)
		}
	}
	return append(dst, ']')
}

// appendMember leaves out the empty label, which SELECT cannot tell from no member.
func appendMember(list []byte, label string) []byte {
	if label == "" {
		return list
	}
	if list[len(list)-1] != '[' {
		list = append(list, ',')
	}
	return change.AppendJSONString(list, label)
}

func inflateColumn(raw []byte) ([]byte, error) {
	if len(raw) == 0 {
		return raw, nil
	}
	if raw[0] == 0 { // too short to be worth compressing
		return raw[1:], nil
	}
	return Inflate(raw)
}

// Inflate undoes MariaDB's compression of a column or an event: a byte of flags, the plain size, then the data.
func Inflate(raw []byte) ([]byte, error) {
	const widthMask, withoutWrapper, bestRatio = 0x07, 0x08, 1100
	if len(raw) == 0 || len(raw) <= int(raw[0]&widthMask) {
		return nil, ErrMalformed
	}
	start := 1 + int(raw[0]&widthMask)
	size := bigEndian(raw[1:start])
	if size > bestRatio*uint64(len(raw)) {
		return nil, ErrMalformed
	}
	var reader io.Reader
	var err error
	packed := bytes.NewReader(raw[start:])
	if raw[0]&withoutWrapper != 0 {
		reader = flate.NewReader(packed)
	} else if reader, err = zlib.NewReader(packed); err != nil {
		return nil, ErrMalformed
	}
	plain := make([]byte, size)
	if _, err := io.ReadFull(reader, plain); err != nil {
		return nil, ErrMalformed
	}
	return plain, nil
}
