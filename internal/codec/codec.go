// Package codec writes and reads the fields of stored records. data_dir keeps these forms for ever: add new
// ones, and never change one.
package codec

import (
	"encoding/binary"
	"errors"
)

// ErrCorrupt means that a record is cut short or holds what no release ever wrote.
var ErrCorrupt = errors.New("a stored record is corrupt")

// AppendBytes adds a uvarint length and the bytes. Nil and empty are the same.
func AppendBytes(dst, field []byte) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(field))), field...)
}

// AppendString adds a string in the form of AppendBytes.
func AppendString(dst []byte, field string) []byte {
	return append(binary.AppendUvarint(dst, uint64(len(field))), field...)
}

// Reader takes fields off the front of a record. After a failure every read returns a zero value, so one look
// at Err after the last read is enough. Slices that it returns, rows included, share the record's memory.
type Reader struct {
	data []byte
	err  error
}

// NewReader reads the record.
func NewReader(record []byte) *Reader { return &Reader{data: record} }

// Err returns ErrCorrupt if any read has failed.
func (r *Reader) Err() error { return r.err }

// Len returns the number of unread bytes.
func (r *Reader) Len() int { return len(r.data) }

// Fail marks the record corrupt, for a caller that has read an impossible value.
func (r *Reader) Fail() { r.data, r.err = nil, ErrCorrupt }

// Uvarint reads what binary.AppendUvarint wrote.
func (r *Reader) Uvarint() uint64 {
	value, width := binary.Uvarint(r.data)
	if width <= 0 {
		r.Fail()
		return 0
	}
	r.data = r.data[width:]
	return value
}

// Varint reads what binary.AppendVarint wrote.
func (r *Reader) Varint() int64 {
	value, width := binary.Varint(r.data)
	if width <= 0 {
		r.Fail()
		return 0
	}
	r.data = r.data[width:]
	return value
}

// Count reads a uvarint that counts items of at least one byte each, so it is safe to allocate by.
func (r *Reader) Count() int {
	count := r.Uvarint()
	if count > uint64(len(r.data)) {
		r.Fail()
		return 0
	}
	return int(count)
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if len(r.data) == 0 {
		r.Fail()
		return 0
	}
	value := r.data[0]
	r.data = r.data[1:]
	return value
}

// Bytes reads what AppendBytes wrote.
func (r *Reader) Bytes() []byte {
	size := r.Count()
	field := r.data[:size:size]
	r.data = r.data[size:]
	return field
}

// String reads what AppendString wrote.
func (r *Reader) String() string { return string(r.Bytes()) }

// Rest reads all that is left.
func (r *Reader) Rest() []byte {
	rest := r.data
	r.data = nil
	return rest
}
