package core

import (
	"fmt"
	"slices"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/expr"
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

	changed []int
}

// Selector compiles what a rule or a step listens to.
func (rt *Runtime) Selector(source *config.Selector, defaultOps Ops) *Selector {
	s := &Selector{Ops: defaultOps, Columns: config.Values(source.Columns), Event: source.Event.Value}
	s.Logged = source.Net != nil && !*source.Net
	s.Tables, s.Shapes = rt.Tables(source.Table)
	for _, column := range source.Columns {
		rt.CheckColumn(column, s.Shapes...)
	}
	if len(source.Op) > 0 {
		s.Ops = 0
	}
	for op := change.Insert; op <= change.Truncate; op++ {
		if slices.Contains(source.Op, op.String()) {
			s.Ops |= 1 << op
		}
	}
	return s
}

// Tables resolves a list of names, each once. There are no shapes unless every table has one.
func (rt *Runtime) Tables(written []config.Located[string]) (names []change.TableName, shapes []*change.Table) {
	for _, table := range written {
		if name, shape := rt.Table(table); !slices.Contains(names, name) {
			names, shapes = append(names, name), append(shapes, shape)
		}
	}
	if slices.Contains(shapes, nil) {
		shapes = nil
	}
	return names, shapes
}

// Declare adds the names that the selected events give: op, table, key, old, new, row and changed, or event.
func (s *Selector) Declare(c *Context) {
	if s.Event != "" {
		c.DeclareField("event", expr.Dynamic)
	} else {
		c.declareChange(s.Shapes)
	}
}

// Selects applies op and columns.
func (s *Selector) Selects(c *change.Change) bool {
	if !s.Ops.Has(c.Op) {
		return false
	}
	if c.Op != change.Update || len(s.Columns) == 0 {
		return true
	}
	s.changed = c.AppendChanged(s.changed[:0])
	return slices.ContainsFunc(s.changed, func(index int) bool {
		return slices.Contains(s.Columns, c.New.Table.Columns[index].Name)
	})
}

// Fingerprint changes whenever the selected events do.
func (s *Selector) Fingerprint() string {
	return fmt.Sprintf("%q %d %q %t %q", s.Tables, s.Ops, s.Columns, s.Logged, s.Event)
}

// Listening says how a rule takes a selector's events.
type Listening struct {
	Handle func(*Occurrence)
	// Unfiltered passes every change of the tables, whatever op and columns say.
	Unfiltered bool
	// EvenPaused is for state that must stay true while the rule is paused or disabled.
	EvenPaused bool
	// Guard, if set, is called at the start. It returns a condition, compiled in the context, without which Handle
	// does nothing, or nil. Many such conditions on one column are tested as one.
	Guard func() (*Context, *expr.Program)
}

// Listen subscribes a rule. A rule's listeners hear of an event in the order in which they subscribed.
func (s *Selector) Listen(rule *Rule, how Listening) {
	rt := rule.Runtime
	if s.Event != "" {
		rt.events.listen(s.Event, eventListener{rule, how})
		return
	}
	if !rule.Enabled && !how.EvenPaused {
		return
	}
	for _, table := range s.Tables {
		rt.Watch(table)
		rt.listeners = append(rt.listeners, &RowListener{rule: rule, table: table, selector: s, how: how})
	}
}
