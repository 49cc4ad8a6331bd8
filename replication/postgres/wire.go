package postgres

import (
	"bytes"
	"encoding/binary"
	"time"

	"github.com/jackc/pglogrepl"
)

// wireReader reads the fields of a message. Past the end it returns zeros and sets short, so that callers check once.
// pglogrepl's parsers allocate for every column, and panic on a short message.
type wireReader struct {
	rest  []byte
	short bool
}

var zeros [8]byte

func (c *wireReader) take(size int) []byte {
	if size < 0 || size > len(c.rest) {
		c.rest, c.short = nil, true
		return zeros[:]
	}
	field := c.rest[:size]
	c.rest = c.rest[size:]
	return field
}

func (c *wireReader) byte() byte         { return c.take(1)[0] }
func (c *wireReader) uint16() uint16     { return binary.BigEndian.Uint16(c.take(2)) }
func (c *wireReader) uint32() uint32     { return binary.BigEndian.Uint32(c.take(4)) }
func (c *wireReader) lsn() pglogrepl.LSN { return pglogrepl.LSN(binary.BigEndian.Uint64(c.take(8))) }
func (c *wireReader) counted() []byte    { return c.take(int(c.uint32())) }

func (c *wireReader) time() pgTime { return pgTime(binary.BigEndian.Uint64(c.take(8))) }

func (c *wireReader) text() string {
	field := c.take(bytes.IndexByte(c.rest, 0))
	c.byte()
	return string(field)
}

// pgTime is a time as Postgres sends it: microseconds since 2000.
type pgTime int64

func (m pgTime) time() time.Time {
	const year2000 = 946_684_800_000_000
	return time.UnixMicro(int64(m) + year2000).UTC()
}
