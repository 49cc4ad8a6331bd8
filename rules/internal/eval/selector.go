package eval

import (
	"fmt"
	"slices"

	"ecad/change"
)

// Ops is a set of operations.
type Ops uint8

// The usual sets.
const (
	InsertOps = Ops(1 << change.Insert)
	RowOps    = InsertOps | 1<<change.Update | 1<<change.Delete
	AllOps    = RowOps | 1<<change.Truncate
)

// Has reports whether the set holds op.
func (set Ops) Has(op change.Op) bool { return set&(1<<op) != 0 }

// Selector picks row events, or the events of one name.
type Selector struct {
	Tables  []change.TableName
	Shapes  []*change.Table // empty offline, and after a mistake
	Ops     Ops
	Columns []string
	Logged  bool // writes as logged, not net changes
	Event   string
}

// Selects reports whether a change to one of the tables fits the selector's op and columns.
func (s *Selector) Selects(c *change.Change) bool {
	if !s.Ops.Has(c.Op) {
		return false
	}
	if c.Op != change.Update || len(s.Columns) == 0 {
		return true
	}
	var changed [32]int // on the stack, so that goroutines can share the selector
	return slices.ContainsFunc(c.AppendChanged(changed[:0]), func(index int) bool {
		return slices.Contains(s.Columns, c.New.Table.Columns[index].Name)
	})
}

// Fingerprint changes whenever the selected events do.
func (s *Selector) Fingerprint() string {
	return fmt.Sprintf("%q %d %q %t %q", s.Tables, s.Ops, s.Columns, s.Logged, s.Event)
}
