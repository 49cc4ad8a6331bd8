// Package shardlog is the format of the log that the reader writes and the shards replay. Later releases must read it.
//
// The log is a series of records, in frames. A frame has whole records and the shapes that they need, so it can be read
// by itself. It is cut into chunks, each of which is the value of one record in Kafka:
//
//	format (1 byte), flags (1 byte), the log's name, the Link of the chunks before it, a part of the frame
//
// Chunks are numbered, so a reader passes over one that was sent twice, and notices one that is missing.
package shardlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"ecad/internal/codec"
	"ecad/internal/shard"
	"ecad/replication"
)

// Queue is the reader's queue of chunks. No sink can have that name.
const Queue = "(log)"

const (
	format = 1
	// chunkBytes keeps a chunk within a broker's default limit of 1 MiB.
	chunkBytes = 512 << 10
)

// A chunk's flags.
const (
	beginsFrame = 1 << iota
	endsFrame
	continuesStep
)

// Chunk is a part of a frame.
type Chunk struct {
	Log    string
	Before shard.Link
	// BeginsFrame and EndsFrame are both set for most.
	BeginsFrame, EndsFrame bool
	// ContinuesStep means that the frame's first records belong to a step that began in an earlier frame.
	ContinuesStep bool
	Data          []byte
}

// overheadBytes is more than a chunk's header and Kafka's add, so that a Link's Bytes bound the topic's size.
const overheadBytes = 160

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// After returns the next chunk's Before.
func (c *Chunk) After() shard.Link {
	return shard.Link{Chunks: c.Before.Chunks + 1, Bytes: c.Before.Bytes + uint64(len(c.Data)) + overheadBytes, CRC: crc32.Update(c.Before.CRC, castagnoli, c.Data)}
}

func (c *Chunk) append(dst []byte) []byte {
	var flags byte
	for i, set := range [...]bool{c.BeginsFrame, c.EndsFrame, c.ContinuesStep} {
		if set {
			flags |= 1 << i
		}
	}
	return append(appendLink(codec.AppendString(append(dst, format, flags), c.Log), c.Before), c.Data...)
}

func appendLink(dst []byte, link shard.Link) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(binary.AppendUvarint(dst, link.Chunks), link.Bytes), uint64(link.CRC))
}

func readLink(r *codec.Reader) shard.Link {
	return shard.Link{Chunks: r.Uvarint(), Bytes: r.Uvarint(), CRC: uint32(r.Uvarint())}
}

// ErrNewer means that only a later release can read the log.
var ErrNewer = errors.New("a newer ecad has written it")

// ParseChunk's result shares the value's memory.
func ParseChunk(value []byte) (Chunk, error) {
	r := codec.NewReader(value)
	switch version := r.Byte(); {
	case version == 0, version >= ' ': // text
		return Chunk{}, codec.ErrCorrupt
	case version > format:
		return Chunk{}, fmt.Errorf("%w, in format %d", ErrNewer, version)
	}
	flags := r.Byte()
	c := Chunk{
		Log: r.String(), Before: readLink(r), Data: r.Rest(),
		BeginsFrame: flags&beginsFrame != 0, EndsFrame: flags&endsFrame != 0, ContinuesStep: flags&continuesStep != 0,
	}
	return c, r.Err()
}

// Frame is one that has been read whole.
type Frame struct {
	// From is the place before its first record, and To the place after its last.
	From, To      shard.Place
	ContinuesStep bool
	Data          []byte
}

// FrameEvent is a kind of event that no database sends. It carries a frame through a stream.
const FrameEvent replication.EventKind = 255

// Event undoes FrameOf.
func (f *Frame) Event() *replication.Event {
	var places []byte
	for _, place := range [...]shard.Place{f.From, f.To} {
		places = binary.AppendVarint(appendLink(places, place.Frame), place.Offset)
	}
	return &replication.Event{Kind: FrameEvent, Name: string(places), Payload: f.Data}
}

// FrameOf returns the places and the data of the frame in an event.
func FrameOf(event *replication.Event) Frame {
	r := codec.NewReader([]byte(event.Name))
	return Frame{From: shard.Place{Frame: readLink(r), Offset: r.Varint()}, To: shard.Place{Frame: readLink(r), Offset: r.Varint()}, Data: event.Payload}
}
