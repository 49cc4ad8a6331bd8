// Package eval is what compiled expressions are evaluated on.
//
// Names and Selectors come from the compiler, and do not change afterwards. All that an evaluation changes is in a
// Context, so goroutines can share one rule's Names if each has its own Context.
package eval

import (
	"fmt"

	"ecad/change"
	"ecad/rules/internal/expr"
)

// Reader computes a name's value. One that uses more than its argument, as a row lookup does, ties its Names to the
// runtime's goroutine.
type Reader func(*Context) (change.Value, error)

// Names is what is left of a scope once it is compiled.
type Names struct {
	Readers []Reader // by slot; a slot without one is null
	// Programs lists all that was compiled against the names, which tells which columns are read.
	Programs []*expr.Program
	// Images has the slots that hold one of a change's rows, and Keys those that hold its key.
	Images map[expr.Slot]Image
	Keys   map[expr.Slot]bool
	// BySlot holds by, in a rule's own scope. ByProgram is nil where the rule leaves by to its trigger.
	BySlot    expr.Slot
	ByProgram *expr.Program
}

// ByColumn tells what by is for a row event: the row's key, or else perhaps just one of its columns.
func (n *Names) ByColumn() (column string, isKey bool) {
	if n.ByProgram == nil {
		return "", true
	}
	use, isField := n.ByProgram.Field()
	_, isImage := n.Images[use.Slot]
	isKey = n.Keys[use.Slot]
	if isField && len(use.Path) == 1 && (isImage || isKey) {
		return use.Path[0], false
	}
	return "", isField && isKey && len(use.Path) == 0
}

// Context gives Names their values for one occurrence at a time: Bind it, then evaluate on its Frame. A name is
// computed when an expression first reads it. A Context belongs to one goroutine.
type Context struct {
	*Names
	Frame      *expr.Frame
	Cycle      *Cycle
	Occurrence *Occurrence
	// Asker answers query and get lookups. Without one, they fail.
	Asker Asker
	// Failing, if set, is the outcome of every condition, key, lookup and action, none of which is then evaluated.
	Failing error
}

// NewContext returns a context that is bound to nothing. It only reads the cycle, which contexts may share.
func NewContext(names *Names, cycle *Cycle) *Context {
	c := &Context{Names: names, Cycle: cycle}
	c.Frame = expr.NewFrame(func(_ *expr.Frame, slot expr.Slot) (change.Value, error) {
		if int(slot) >= len(names.Readers) || names.Readers[slot] == nil {
			return change.Value{}, nil
		}
		return names.Readers[slot](c)
	})
	return c
}

// Bind makes the names stand for an occurrence.
func (c *Context) Bind(o *Occurrence) {
	c.Occurrence = o
	c.Frame.Reset()
}

// By returns the key under which the bound occurrence is correlated. It is null where all share one.
func (c *Context) By() (change.Value, error) { return c.Frame.Get(c.BySlot) }

// Holds tests a condition, whose config key begins the error. A nil condition is true.
func (c *Context) Holds(key string, condition *expr.Program) (bool, error) {
	if condition == nil {
		return true, nil
	}
	if c.Failing != nil {
		return false, c.Failing
	}
	holds, err := condition.Test(c.Frame)
	if err != nil {
		return false, fmt.Errorf("%s: %w", key, err)
	}
	return holds, nil
}

// Image picks one of a change's rows.
type Image uint8

// The rows that expressions call old, new and row.
const (
	OldImage Image = iota
	NewImage
	EitherImage
)

// Of returns that row, which may not exist.
func (i Image) Of(c *change.Change) change.Row {
	switch i {
	case OldImage:
		return c.Old
	case NewImage:
		return c.New
	}
	return c.Row()
}
