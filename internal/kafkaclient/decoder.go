package kafkaclient

import (
	"encoding/binary"
	"math"
)

// decoder reads Kafka's primitive types. Past the end of its input it returns zeros and sets failed, so a caller checks once.
type decoder struct {
	rest   []byte
	failed bool
}

func (d *decoder) take(size int) []byte {
	if size < 0 || size > len(d.rest) {
		d.rest, d.failed = nil, true
		return nil
	}
	taken := d.rest[:size:size]
	d.rest = d.rest[size:]
	return taken
}

func (d *decoder) fixed(size int) (value int64) {
	for _, b := range d.take(size) {
		value = value<<8 | int64(b)
	}
	return value
}

func (d *decoder) int16() int16 { return int16(d.fixed(2)) }
func (d *decoder) int32() int32 { return int32(d.fixed(4)) }
func (d *decoder) int64() int64 { return d.fixed(8) }

func (d *decoder) varint() int64 {
	value, size := binary.Varint(d.rest)
	if size <= 0 {
		d.rest, d.failed = nil, true
		return 0
	}
	d.rest = d.rest[size:]
	return value
}

// bytes reads bytes that follow their length as a varint. They are nil only if Kafka's are null.
func (d *decoder) bytes() []byte {
	size := d.varint()
	if size == -1 {
		return nil
	}
	return d.take(int(size))
}

func (d *decoder) uvarint() int {
	value, size := binary.Uvarint(d.rest)
	if size <= 0 || value > math.MaxInt32 {
		d.rest, d.failed = nil, true
		return 0
	}
	d.rest = d.rest[size:]
	return int(value)
}

// compactLength reads the length of a string or an array in a flexible version. A null one is empty.
func (d *decoder) compactLength() int { return max(d.uvarint()-1, 0) }

func (d *decoder) skipTags() {
	for tags := d.uvarint(); tags > 0 && !d.failed; tags-- {
		d.uvarint()
		d.take(d.uvarint())
	}
}
