// Package eval holds the inputs of compiled expressions: the Cycle, the Occurrence, and the Context that binds names to
// them.
//
// Names and Selectors come from the compiler, and do not change afterwards. An evaluation changes only its Context, so
// goroutines can share one rule's Names if each has its own Context. See Reader for the exception.
package eval

import (
	"fmt"

	"ecad/change"
	"ecad/rules/internal/expr"
)

// Reader computes a name's value. The readers of row lookups, windows and pattern steps also use the runtime's state,
// so Names that have one can be evaluated only on the runtime's goroutine.
type Reader func(*Context) (change.Value, error)

// Names is the part of a compile.Scope that evaluation needs.
type Names struct {
	Readers []Reader // by slot; a slot without one is null
	// Programs lists the expressions that were compiled against the names. A copy stores the columns that they read.
	Programs []*expr.Program
	// Images has the slots that hold one of a change's rows, and Keys those that hold its key.
	Images map[expr.Slot]Image
	Keys   map[expr.Slot]bool
	// ShowsSchema is set for a rule with a wildcard; see Occurrence.ShowsSchema.
	ShowsSchema bool
	// TxnSlots are those of txn and of txn.meta.
	TxnSlots [2]expr.Slot
	// EventSlot, if set, is the slot of a named event's data.
	EventSlot *expr.Slot
	// BySlot is the slot of by, the correlation key; only a rule's own scope has one. ByProgram is nil if the rule has
	// no by, and so uses its trigger's default.
	BySlot    expr.Slot
	ByProgram *expr.Program
}

// ByColumn reports whether by is the row's key. If by is just one of the row's columns instead, it returns the name.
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

// Bind sets the occurrence that the names are computed from, and forgets their values.
func (c *Context) Bind(o *Occurrence) {
	if o != nil && c.ShowsSchema {
		o.ShowsSchema = true
	}
	c.Occurrence = o
	c.Frame.Reset()
}

// Release is Bind(nil) that also lets go of the values, for an occurrence that may be large.
func (c *Context) Release() {
	c.Occurrence = nil
	c.Frame.Release()
}

// By returns the bound occurrence's correlation key. It is null if all of the rule's occurrences share one key.
func (c *Context) By() (change.Value, error) { return c.Frame.Get(c.BySlot) }

// Holds tests a condition. A nil condition is true. key is its config key, for the error.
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
