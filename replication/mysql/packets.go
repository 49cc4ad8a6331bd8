package mysql

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"ecad/replication/mysql/internal/cell"
)

const (
	packetHeaderSize = 4
	readBufferSize   = 256 << 10
)

var errLogEnded = errors.New("the server stopped sending its binlog")

// packetReader splits a dump into events without copying them. Each is a packet that starts with a status byte.
type packetReader struct {
	buffer *bufio.Reader
	// Of an event too long for the buffer:
	left      int  // bytes still to come in this packet
	continued bool // another packet follows
	failure   error
}

func newPacketReader(r io.Reader) *packetReader {
	return &packetReader{buffer: bufio.NewReaderSize(r, readBufferSize)}
}

// wouldWait reports whether next has to go to the network.
func (r *packetReader) wouldWait() bool {
	if r.buffer.Buffered() < packetHeaderSize {
		return true
	}
	header, _ := r.buffer.Peek(packetHeaderSize)
	return r.buffer.Buffered() < packetHeaderSize+int(cell.LittleEndian(header[:3]))
}

// awaitEvent returns the error that the server sent in place of the next event.
func (r *packetReader) awaitEvent() error {
	start, err := r.buffer.Peek(packetHeaderSize + 1)
	switch {
	case err != nil:
		return fmt.Errorf("read the binlog: %w", err)
	case start[packetHeaderSize] == gomysql.OK_HEADER:
		return nil
	case start[packetHeaderSize] != gomysql.ERR_HEADER:
		return errLogEnded
	}
	const messageAt = packetHeaderSize + 9 // after the status, the code, # and the SQLSTATE
	packet, err := r.buffer.Peek(packetHeaderSize + int(cell.LittleEndian(start[:3])))
	if err != nil || len(packet) < messageAt {
		return errLogEnded
	}
	return &gomysql.MyError{Code: binary.LittleEndian.Uint16(packet[packetHeaderSize+1:]),
		State: string(packet[messageAt-5 : messageAt]), Message: string(packet[messageAt:])}
}

// next returns an event that is valid until the next call. One that is too long for the buffer comes as nil, and
// must then be Read to its end.
func (r *packetReader) next() ([]byte, error) {
	if err := r.awaitEvent(); err != nil {
		return nil, err
	}
	header, _ := r.buffer.Peek(packetHeaderSize)
	size := int(cell.LittleEndian(header[:3]))
	if size == 0 {
		return nil, errLogEnded
	}
	if packetHeaderSize+size > readBufferSize {
		r.left, r.continued = size-1, size == gomysql.MaxPayloadLen
		_, err := r.buffer.Discard(packetHeaderSize + 1)
		return nil, err
	}
	packet, err := r.buffer.Peek(packetHeaderSize + size)
	if err != nil {
		return nil, fmt.Errorf("read the binlog: %w", err)
	}
	_, err = r.buffer.Discard(len(packet))
	return packet[packetHeaderSize+1:], err
}

// Read gives a long event, then io.EOF. A connection error is also kept in failure, so that it is not mistaken for a
// damaged event.
func (r *packetReader) Read(p []byte) (n int, err error) {
	for r.left == 0 && r.continued && err == nil {
		var header [packetHeaderSize]byte
		_, err = io.ReadFull(r.buffer, header[:])
		r.left = int(cell.LittleEndian(header[:3]))
		r.continued = r.left == gomysql.MaxPayloadLen
	}
	if err == nil {
		if r.left == 0 {
			return 0, io.EOF
		}
		n, err = r.buffer.Read(p[:min(len(p), r.left)])
		r.left -= n
	}
	if err != nil {
		r.failure = fmt.Errorf("read the binlog: %w", err)
	}
	return n, r.failure
}
