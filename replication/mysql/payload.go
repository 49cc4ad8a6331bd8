package mysql

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"

	binlog "github.com/go-mysql-org/go-mysql/replication"
	"github.com/klauspost/compress/zstd"

	"ecad/replication/mysql/internal/cell"
)

// maxEventSize is what max_allowed_packet lets a server send, and some room for the event's own fields.
const maxEventSize = 1<<30 + 1<<20

// longEvent reads an event that does not fit the buffer. A compressed transaction, which is one event however large,
// is decoded as it arrives; it ends only once its checksum has been seen.
func (d *decoder) longEvent(packets *packetReader) error {
	err := d.readLong(packets)
	if _, isBad := err.(badEvent); err == nil || isBad { //nolint:errorlint // badEvent is never wrapped
		_, _ = io.Copy(io.Discard, packets)
	}
	if packets.failure != nil {
		return packets.failure
	}
	return err
}

func (d *decoder) readLong(packets io.Reader) error {
	sum := crc32.NewIEEE()
	start := make([]byte, headerSize)
	if _, err := io.ReadFull(packets, start); err != nil {
		return errMalformed
	}
	header := parseHeader(start)
	if header.EventType != binlog.TRANSACTION_PAYLOAD_EVENT {
		event, err := readEvent(packets, start)
		if err != nil {
			return err
		}
		return d.verifyEvent(event)
	}
	d.advance(&header)
	if d.txn.damaged || d.alreadyRead() {
		return nil
	}
	sum.Write(start)
	body := io.TeeReader(io.LimitReader(packets, int64(header.EventSize)-int64(headerSize+d.trailerSize())), sum)
	failure := d.payload(body)
	if _, isBad := failure.(badEvent); failure != nil && !isBad { //nolint:errorlint // badEvent is never wrapped
		return failure
	}
	var trailer [checksumSize]byte
	_, _ = io.Copy(io.Discard, body)
	if _, err := io.ReadFull(packets, trailer[:d.trailerSize()]); err != nil || d.checksums && binary.LittleEndian.Uint32(trailer[:]) != sum.Sum32() {
		return errChecksum
	}
	if failure != nil {
		return failure
	}
	return d.finishIfComplete()
}

// readEvent adds to an event's header the rest of the event.
func readEvent(r io.Reader, header []byte) ([]byte, error) {
	size := int(binary.LittleEndian.Uint32(header[9:]))
	if size < headerSize || size > maxEventSize {
		return nil, errMalformed
	}
	event := header
	if size > cap(event) {
		event = append(make([]byte, 0, size), header...)
	}
	if _, err := io.ReadFull(r, event[headerSize:size]); err != nil {
		return nil, errMalformed
	}
	return event[:size], nil
}

func (d *decoder) shortPayload(body []byte) error { return d.payload(bytes.NewReader(body)) }

// payload reads a compressed transaction's events, which have no checksums or offsets of their own.
func (d *decoder) payload(body io.Reader) error {
	events, err := d.openPayload(body)
	if err != nil {
		return err
	}
	if d.inflated == nil {
		d.inflated = make([]byte, headerSize, readBufferSize)
	}
	for {
		if _, err := io.ReadFull(events, d.inflated); err == io.EOF {
			return nil
		} else if err != nil {
			return errMalformed
		}
		event, err := readEvent(events, d.inflated)
		if err != nil {
			return err
		}
		header := parseHeader(event)
		if err := d.content(&header, event[headerSize:]); err != nil {
			return err
		}
	}
}

// openPayload passes the fields before the data: each is a type, a length and a length-encoded number.
func (d *decoder) openPayload(body io.Reader) (io.Reader, error) {
	compressed := false
	for field := make([]byte, 256); ; {
		if _, err := io.ReadFull(body, field[:1]); err != nil {
			return nil, errMalformed
		}
		kind := field[0]
		if kind == binlog.OTW_PAYLOAD_HEADER_END_MARK {
			break
		}
		if _, err := io.ReadFull(body, field[:1]); err != nil {
			return nil, errMalformed
		}
		value := field[:field[0]]
		if _, err := io.ReadFull(body, value); err != nil {
			return nil, errMalformed
		}
		if kind == binlog.OTW_PAYLOAD_COMPRESSION_TYPE_FIELD {
			compressed = cell.LittleEndian(value) == binlog.ZSTD
		}
	}
	if !compressed {
		return body, nil
	}
	var err error
	if d.inflater == nil {
		d.inflater, err = zstd.NewReader(body, zstd.WithDecoderConcurrency(1))
	} else {
		err = d.inflater.Reset(body)
	}
	return d.inflater, err
}
