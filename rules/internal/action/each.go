package action

import (
	"encoding/binary"
	"fmt"

	"ecad/change"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
)

// ForEach repeats an action for the items of a list.
type ForEach struct {
	List *expr.Program
	Slot expr.Slot // of the name each
	// When is the action's condition, if that reads each. It is tested for every item, and Action.When is then nil.
	When *expr.Program
}

// renderEach renders an action for each item of its list. An item's id comes from the action's and from its place in the
// list, so equal items stay apart.
func (r *Renderer) renderEach(e *Envelope, a *Action, id eval.ID, c *eval.Context) error {
	list, err := a.ForEach.List.Eval(c.Frame)
	if err != nil {
		return fmt.Errorf("for_each: %w", err)
	}
	if !list.IsNull() && list.Kind() != change.ListKind {
		return fmt.Errorf("for_each: it needs a list, but this is %s; for one value, write [value]", list.Kind())
	}
	place := uint32(0)
	for item := range list.All() {
		c.Frame.Set(a.ForEach.Slot, item)
		holds, err := c.Holds("when", a.ForEach.When)
		if holds {
			err = r.renderOne(e, a, eval.Hash(binary.BigEndian.AppendUint32(id[:], place)), c)
		}
		if err != nil {
			return fmt.Errorf("for_each, item %d: %w", place, err)
		}
		if len(r.buffer)+len(r.rendered)*renderedBytes > MaxBytes {
			return fmt.Errorf("for_each: the actions of one firing take more than %d MiB; send less for each item, or emit an event for each and send from a second rule", MaxBytes>>20)
		}
		place++
	}
	return nil
}
