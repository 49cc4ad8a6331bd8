package codec

import (
	"encoding/binary"

	"ecad/change"
)

// noCascadeFlag shares a byte with the change's op.
const noCascadeFlag = 0x80

// maxKnownPointers bounds a cache that a source could grow by making an equal shape for every statement.
const maxKnownPointers = 1024

// Shapes numbers the shapes of a series of changes from 1, so that each is kept once. The zero value is ready.
type Shapes struct {
	list      []*change.Table
	byContent map[string]uint64
	byPointer map[*change.Table]uint64
	last      *change.Table
	lastID    uint64
}

// List returns the shapes in the order of their numbers.
func (s *Shapes) List() []*change.Table { return s.list }

func (s *Shapes) number(table *change.Table) uint64 {
	if table == nil {
		return 0
	}
	if table == s.last {
		return s.lastID
	}
	id, known := s.byPointer[table]
	if !known {
		if s.byContent == nil {
			s.byContent, s.byPointer = map[string]uint64{}, map[*change.Table]uint64{}
		}
		content := string(AppendWholeTable(nil, table))
		id, known = s.byContent[content]
		if !known {
			s.list = append(s.list, table)
			id = uint64(len(s.list))
			s.byContent[content] = id
		}
		if len(s.byPointer) >= maxKnownPointers {
			clear(s.byPointer)
		}
		s.byPointer[table] = id
	}
	s.last, s.lastID = table, id
	return id
}

// AppendHead adds a change with its shapes as numbers, up to its images: c.Old.Data and then c.New.Data must
// follow. They are left to the caller, who may write large ones without copying them.
func (s *Shapes) AppendHead(dst []byte, c *change.Change) []byte {
	op := byte(c.Op)
	if c.NoCascade {
		op |= noCascadeFlag
	}
	dst = binary.AppendUvarint(append(dst, op), c.Place)
	dst = binary.AppendUvarint(dst, s.number(c.Table))
	dst = binary.AppendUvarint(dst, s.number(c.Old.Table))
	dst = binary.AppendUvarint(dst, s.number(c.New.Table))
	dst = binary.AppendUvarint(dst, uint64(len(c.Old.Data)))
	return binary.AppendUvarint(dst, uint64(len(c.New.Data)))
}

// NumberedChange reads what AppendHead wrote and the images after it, given the List of its Shapes.
func (r *Reader) NumberedChange(c *change.Change, shapes []*change.Table) {
	op := r.Byte()
	c.Op, c.NoCascade, c.Place = change.Op(op&^noCascadeFlag), op&noCascadeFlag != 0, r.Uvarint()
	c.Table, c.Old.Table, c.New.Table = r.shape(shapes), r.shape(shapes), r.shape(shapes)
	oldSize, newSize := r.Count(), r.Count()
	if r.err != nil || oldSize+newSize > len(r.data) || !WellFormed(c) {
		r.Fail()
		*c = change.Change{}
		return
	}
	c.Old.Data, c.New.Data = r.image(oldSize), r.image(newSize)
}

func (r *Reader) shape(shapes []*change.Table) *change.Table {
	id := r.Uvarint()
	if id == 0 {
		return nil
	}
	if id > uint64(len(shapes)) {
		r.Fail()
		return nil
	}
	return shapes[id-1]
}

func (r *Reader) image(size int) []byte {
	if size == 0 {
		return nil
	}
	data := r.data[:size:size]
	r.data = r.data[size:]
	return data
}
