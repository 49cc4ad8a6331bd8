package shardlog

import (
	"ecad/change"
	"ecad/internal/codec"
	"ecad/internal/shard"
)

// maxKnownShapes bounds a Reader's memory of them.
const maxKnownShapes = 8192

// Reader takes the records out of one frame after another. Its zero value has none.
type Reader struct {
	frame  Frame
	rest   codec.Reader
	read   int // records of the frame
	shapes []*change.Table
	// known gives equal shapes of all frames one address, by which the rules cache what they have worked out.
	known map[string]*change.Table
}

// Begin goes to a frame, past so many of its records. The records will share the frame's memory.
func (r *Reader) Begin(frame Frame, skip int) error {
	r.frame, r.rest, r.read, r.shapes = frame, *codec.NewReader(frame.Data), 0, r.shapes[:0]
	for skipped := new(Record); r.read < skip; {
		if err := r.Next(skipped); err != nil {
			return err
		}
	}
	return nil
}

// HasMore reports whether Next may be called.
func (r *Reader) HasMore() bool { return r.rest.Len() > 0 }

// Next reads a record.
func (r *Reader) Next(record *Record) error {
	for {
		kind, body := Kind(r.rest.Byte()), r.rest.Bytes()
		if err := r.rest.Err(); err != nil {
			return err
		}
		if kind != shape {
			r.read++
			*record = Record{Kind: kind}
			return record.parseBody(codec.NewReader(body), r.shapes)
		}
		if err := r.addShape(body); err != nil {
			return err
		}
	}
}

func (r *Reader) addShape(body []byte) error {
	table := r.known[string(body)]
	if table == nil {
		if table = codec.NewReader(body).WholeTable(); table == nil {
			return codec.ErrCorrupt
		}
		if r.known == nil || len(r.known) >= maxKnownShapes {
			r.known = map[string]*change.Table{}
		}
		r.known[string(body)] = table
	}
	r.shapes = append(r.shapes, table)
	return nil
}

// Place is after the last record that was read.
func (r *Reader) Place() shard.Place {
	if !r.HasMore() {
		return r.frame.To
	}
	place := r.frame.From
	place.Records = r.read
	return place
}
