package shardlog

import (
	"encoding/binary"

	"ecad/internal/codec"
	"ecad/internal/shard"
)

// frameBytes is the size at which a frame should be ended.
const frameBytes = 256 << 10

// Writer gathers records into frames.
type Writer struct {
	Log string
	// End sums up the chunks so far.
	End shard.Link

	frame, body, chunk []byte
	shapes             codec.Shapes
	inStep             bool // the last record has not ended one
	continuesStep      bool
}

// Add copies a record into the open frame.
func (w *Writer) Add(r *Record) (err error) {
	if len(w.frame) == 0 {
		w.continuesStep = w.inStep
	}
	w.inStep = !r.Kind.IsStep()
	if r.Kind != Write && r.Kind != Row {
		w.body, err = r.appendBody(w.body[:0])
		w.frame = codec.AppendBytes(append(w.frame, byte(r.Kind)), w.body)
		return err
	}
	c, known := &r.Change, len(w.shapes.List())
	w.body = w.shapes.AppendHead(w.body[:0], c)
	for _, table := range w.shapes.List()[known:] {
		w.frame = codec.AppendBytes(append(w.frame, byte(shape)), codec.AppendWholeTable(nil, table))
	}
	w.frame = binary.AppendUvarint(append(w.frame, byte(r.Kind)), uint64(len(w.body)+len(c.Old.Data)+len(c.New.Data)))
	w.frame = append(append(append(w.frame, w.body...), c.Old.Data...), c.New.Data...)
	return nil
}

// IsEmpty reports whether the open frame is.
func (w *Writer) IsEmpty() bool { return len(w.frame) == 0 }

// IsFull reports that it is time for EndFrame.
func (w *Writer) IsFull() bool { return len(w.frame) >= frameBytes }

// EndFrame passes the open frame's chunks to keep, which must copy them.
func (w *Writer) EndFrame(keep func(chunk []byte)) {
	for at := 0; at < len(w.frame); at += chunkBytes {
		end := min(at+chunkBytes, len(w.frame))
		c := Chunk{Log: w.Log, Before: w.End, BeginsFrame: at == 0, EndsFrame: end == len(w.frame), ContinuesStep: w.continuesStep, Data: w.frame[at:end]}
		w.chunk, w.End = c.append(w.chunk[:0]), c.After()
		keep(w.chunk)
	}
	w.frame, w.shapes = w.frame[:0], codec.Shapes{}
	if cap(w.frame) > 2*chunkBytes {
		w.frame, w.body = nil, nil
	}
}
