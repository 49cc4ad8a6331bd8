package pipeline

import (
	"slices"

	"ecad/change"
	"ecad/internal/binding"
	"ecad/internal/codec"
	"ecad/internal/state"
)

// remembered is what the last config was bound to. Each table's record is a byte, 1 if it was watched, and its shape.
type remembered struct {
	shapes  []*change.Table
	watched []change.TableName
}

func (p *Pipeline) recall() (r remembered) {
	state.ScanPrefix(p.writer, state.Shapes.Key(), func(_, value []byte) bool {
		record := codec.NewReader(slices.Clone(value))
		watched, shape := record.Byte() == 1, record.Table()
		if p.writer.Fail(record.Err()); record.Err() != nil {
			return false
		}
		if r.shapes = append(r.shapes, shape); watched {
			r.watched = append(r.watched, shape.TableName)
		}
		return true
	})
	return r
}

func (p *Pipeline) remember(bound *binding.Bound) {
	state.ScanPrefix(p.writer, state.Shapes.Key(), func(key, _ []byte) bool {
		p.writer.Delete(key)
		return true
	})
	watched := bound.Engine.Watched()
	for _, shape := range bound.Shapes {
		record := []byte{0}
		if slices.Contains(watched, shape.TableName) {
			record[0] = 1
		}
		p.writer.Set(state.Shapes.Key(shape.Schema, "\x00", shape.Name), codec.AppendTable(record, shape))
	}
}
