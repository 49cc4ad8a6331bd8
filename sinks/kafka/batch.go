package kafka

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"math"
	"math/bits"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/segmentio/kafka-go/compress"

	"ecad/sinks"
	"ecad/sinks/internal/envelope"
)

// Offsets in a record batch of format 2, counting the four bytes of size that precede it in a request.
const (
	batchAt      = 4
	checksumAt   = batchAt + 17
	attributesAt = batchAt + 21
	recordsAt    = batchAt + 61
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	batches    = sync.Pool{New: func() any { return new(recordBatch) }}
	// compressors is a semaphore that bounds memory: each compressor holds megabytes, and more than one a core gains nothing.
	compressors = make(chan struct{}, min(runtime.GOMAXPROCS(0), 4))

	structuredHeader = appendBytes(appendBytes(nil, []byte(contentType)), []byte(envelope.Structured))
)

const contentType = "content-type"

// recordBatch builds one batch in buffers that are used again.
type recordBatch struct {
	bytes []byte // room for the header, then the records
	count int
	codec int8

	spare   []byte
	headers []byte
	text    []byte
}

func newRecordBatch() *recordBatch { return batches.Get().(*recordBatch) }

func (b *recordBatch) release() {
	if cap(b.bytes)+cap(b.spare)+cap(b.headers) <= 8*batchBytes {
		batches.Put(b)
	}
}

func (b *recordBatch) size() int { return len(b.bytes) - batchAt }

// fill encodes as many actions as fit in limit bytes, but at least one, and returns how many.
func (b *recordBatch) fill(actions []sinks.Action, raw bool, limit int) int {
	const usualOverhead = 80 // of a record, with its header
	size := 0
	for i := 0; i < len(actions) && size < limit; i++ {
		size += len(actions[i].Body) + usualOverhead
	}
	out := slices.Grow(b.bytes[:0], recordsAt+size)[:recordsAt]
	b.count, b.codec = 0, 0
	for i := range actions {
		action := &actions[i]
		value, headers, headerCount := action.Body, structuredHeader, 1
		valueLength := len(value)
		if raw {
			headers, headerCount = b.binaryHeaders(action)
			value = action.Data()
			valueLength = len(value)
			if string(value) == "null" {
				value, valueLength = nil, -1 // a tombstone
			}
		}
		const attributesAndTime = 2
		length := attributesAndTime + varintSize(i) + varintSize(len(action.Key)) + len(action.Key) +
			varintSize(valueLength) + len(value) + varintSize(headerCount) + len(headers)
		if i > 0 && len(out)-batchAt+varintSize(length)+length > limit {
			break
		}
		out = append(binary.AppendVarint(out, int64(length)), 0, 0)
		out = appendBytes(binary.AppendVarint(out, int64(i)), action.Key)
		out = append(binary.AppendVarint(out, int64(valueLength)), value...)
		out = append(binary.AppendVarint(out, int64(headerCount)), headers...)
		b.count++
	}
	b.bytes = out
	return b.count
}

// binaryHeaders encodes an event's attributes as CloudEvents' binary mode has them.
func (b *recordBatch) binaryHeaders(action *sinks.Action) (headers []byte, count int) {
	headers = b.headers[:0]
	for name, escaped := range envelope.Attributes(action) {
		if string(name) == envelope.ContentType {
			headers = appendBytes(headers, []byte(contentType))
		} else {
			const prefix = "ce_"
			headers = append(append(binary.AppendVarint(headers, int64(len(prefix)+len(name))), prefix...), name...)
		}
		b.text = envelope.AppendText(b.text[:0], escaped)
		headers = appendBytes(headers, b.text)
		count++
	}
	b.headers = headers
	return headers, count
}

// compress leaves the records uncompressed if that is smaller, so a batch never grows past its limit.
func (b *recordBatch) compress(codec compress.Codec) error {
	if codec == nil {
		return nil
	}
	compressors <- struct{}{}
	defer func() { <-compressors }()
	out := bytes.NewBuffer(append(b.spare[:0], b.bytes[:recordsAt]...))
	writer := codec.NewWriter(out)
	_, err := writer.Write(b.bytes[recordsAt:])
	if err := errors.Join(err, writer.Close()); err != nil {
		return err
	}
	b.spare = out.Bytes()
	if len(b.spare) < len(b.bytes) {
		b.bytes, b.spare, b.codec = b.spare, b.bytes, codec.Code()
	}
	return nil
}

// seal writes the header, and returns the bytes to send.
func (b *recordBatch) seal(producer producerID, sequence int32, now time.Time) []byte {
	const magic, noLeaderEpoch, afterLength = 2, math.MaxUint32, 12
	order := binary.BigEndian
	header := order.AppendUint32(b.bytes[:0], uint32(b.size()))
	header = order.AppendUint64(header, 0) // the base offset
	header = order.AppendUint32(header, uint32(b.size()-afterLength))
	header = append(order.AppendUint32(header, noLeaderEpoch), magic)
	header = order.AppendUint32(header, 0) // the checksum
	header = order.AppendUint16(header, uint16(b.codec))
	header = order.AppendUint32(header, uint32(b.count-1))
	header = order.AppendUint64(header, uint64(now.UnixMilli())) // the first and the greatest timestamp
	header = order.AppendUint64(header, uint64(now.UnixMilli()))
	header = order.AppendUint64(header, uint64(producer.id))
	header = order.AppendUint16(header, uint16(producer.epoch))
	header = order.AppendUint32(header, uint32(sequence))
	order.AppendUint32(header, uint32(b.count))
	order.PutUint32(b.bytes[checksumAt:], crc32.Checksum(b.bytes[attributesAt:], castagnoli))
	return b.bytes
}

func appendBytes(out, text []byte) []byte {
	return append(binary.AppendVarint(out, int64(len(text))), text...)
}

func varintSize(n int) int {
	zigzag := uint64(int64(n)<<1 ^ int64(n)>>63)
	return (bits.Len64(zigzag|1) + 6) / 7
}
