package core

import (
	"encoding/binary"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/internal/state"
)

// mostShapes bounds the caches, since a source makes new shapes whenever it reconnects.
const mostShapes = 4096

// shapes keeps each shape of a stored row once, under its hash. It implements change.Shapes.
type shapes struct {
	runtime *Runtime
	numbers map[*change.Table]uint64
	tables  map[uint64]*change.Table
}

func shapeKey(number uint64) []byte {
	return binary.BigEndian.AppendUint64(state.RowShapes.Key(), number)
}

func (s *shapes) remember(table *change.Table, number uint64) {
	if s.numbers == nil || len(s.numbers) >= mostShapes {
		s.numbers, s.tables = map[*change.Table]uint64{}, map[uint64]*change.Table{}
	}
	s.numbers[table], s.tables[number] = number, table
}

func (s *shapes) Number(table *change.Table) uint64 {
	if number, known := s.numbers[table]; known {
		return number
	}
	stored := codec.AppendTable(nil, table)
	mark := markOf(stored)
	number := binary.BigEndian.Uint64(mark[:])
	s.runtime.State.Set(shapeKey(number), stored)
	s.remember(table, number)
	return number
}

func (s *shapes) Shape(number uint64) *change.Table {
	table := s.tables[number]
	if table == nil {
		table = codec.NewReader(s.runtime.State.Get(shapeKey(number))).Table()
		if table != nil {
			s.remember(table, number)
		}
	}
	return table
}

// Shapes numbers the shapes of stored rows.
func (rt *Runtime) Shapes() change.Shapes { return &rt.shapes }

// AppendValue adds a value to a stored record.
func (rt *Runtime) AppendValue(dst []byte, value change.Value) []byte {
	return value.AppendStored(dst, &rt.shapes)
}

// ReadValue reads what AppendValue wrote. The value shares the record's memory.
func (rt *Runtime) ReadValue(r *codec.Reader) change.Value {
	value, rest, ok := change.ReadStored(r.Rest(), &rt.shapes)
	if !ok {
		r.Fail()
		return change.Value{}
	}
	*r = *codec.NewReader(rest)
	return value
}

// AppendChange adds a change to a stored record.
func (rt *Runtime) AppendChange(dst []byte, c *change.Change) []byte {
	dst = binary.AppendUvarint(binary.AppendUvarint(append(dst, byte(c.Op)), c.Place), rt.shapes.Number(c.Table))
	return rt.AppendValue(rt.AppendValue(dst, change.RowValue(c.Old)), change.RowValue(c.New))
}

// ReadChange reads what AppendChange wrote. The rows share the record's memory.
func (rt *Runtime) ReadChange(r *codec.Reader) change.Change {
	c := change.Change{Op: change.Op(r.Byte()), Place: r.Uvarint(), Table: rt.shapes.Shape(r.Uvarint())}
	c.Old, c.New = rt.ReadValue(r).Row(), rt.ReadValue(r).Row()
	// A truncate that resolves a key carries that key's last image.
	if !codec.WellFormed(&c) && (c.Op != change.Truncate || c.Table == nil) {
		r.Fail()
	}
	return c
}

// The flags of a stored occurrence.
const (
	withChange = 1 << iota
	withChanges
	withBy
	withGroup
	withFixedBy
)

// AppendOccurrence adds an occurrence to a stored record.
func (rt *Runtime) AppendOccurrence(dst []byte, o *Occurrence) []byte {
	var flags byte
	for i, set := range [...]bool{o.Change != nil, o.Changes != nil, o.HasBy, o.ByIsGroup, o.ByIsFixed} {
		if set {
			flags |= 1 << i
		}
	}
	dst = codec.AppendBytes(append(dst, flags), o.Identity)
	dst = rt.AppendValue(rt.AppendValue(rt.AppendValue(dst, o.Fields), o.Data), o.By)
	if o.Change != nil {
		dst = rt.AppendChange(dst, o.Change)
	}
	if o.Changes != nil {
		dst = binary.AppendUvarint(dst, uint64(len(o.Changes)))
		for i := range o.Changes {
			dst = rt.AppendChange(dst, &o.Changes[i])
		}
	}
	return dst
}

// ReadOccurrence reads what AppendOccurrence wrote. It shares the record's memory.
func (rt *Runtime) ReadOccurrence(r *codec.Reader) *Occurrence {
	flags := r.Byte()
	o := &Occurrence{
		HasBy: flags&withBy != 0, ByIsGroup: flags&withGroup != 0, ByIsFixed: flags&withFixedBy != 0,
		Identity: r.Bytes(), Fields: rt.ReadValue(r), Data: rt.ReadValue(r), By: rt.ReadValue(r),
	}
	if flags&withChange != 0 {
		c := rt.ReadChange(r)
		o.Change = &c
	}
	if flags&withChanges != 0 {
		o.Changes = []change.Change{}
		for count := r.Count(); count > 0 && r.Err() == nil; count-- {
			o.Changes = append(o.Changes, rt.ReadChange(r))
		}
	}
	return o
}
