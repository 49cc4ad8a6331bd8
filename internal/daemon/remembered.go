package daemon

import (
	"slices"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/internal/state"
)

// recall returns the shapes that the last config was bound to.
func (p *Daemon) recall() (shapes []*change.Table) {
	state.ScanPrefix(p.writer, state.Shapes.Key(), func(_, value []byte) bool {
		record := codec.NewReader(slices.Clone(value))
		if shape := record.Table(); shape != nil {
			shapes = append(shapes, shape)
		}
		p.writer.Fail(record.Err())
		return true
	})
	return shapes
}

func (p *Daemon) remember(shapes []*change.Table) {
	state.ScanPrefix(p.writer, state.Shapes.Key(), func(key, _ []byte) bool {
		p.writer.Delete(key)
		return true
	})
	for _, shape := range shapes {
		p.writer.Set(state.Shapes.Key(shape.Schema, "\x00", shape.Name), codec.AppendTable(nil, shape))
	}
}
