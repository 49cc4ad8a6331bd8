package expr

import (
	"errors"

	"ecad/change"
)

var (
	errUnset = errors.New("it has no value here")
	errCycle = errors.New("its value depends on itself")
)

// Frame holds the values of slots. It is used by one goroutine at a time.
type Frame struct {
	// RowsAreOld means that a row may be from before a migration. If it lacks a column that its table has now, ?. then
	// fails, since the column's value need not be null.
	RowsAreOld bool

	resolve    func(*Frame, Slot) (change.Value, error)
	slots      []slotState
	generation uint64
	longLists  map[Slot]LongList

	// locals and arguments are stacks addressed from the top, so one evaluation can start inside another.
	locals    []change.Value // let, # and #index
	arguments []change.Value
	hashKey   []byte
	matcher   *matcher // made when first needed, since each of thousands of rules has frames
	spent     cost
}

type slotState struct {
	generation uint64 // value and err are valid only while this equals the frame's
	value      change.Value
	err        error
	memo       *Memo // of value; may be nil
}

// NewFrame returns a frame with no slot set. Such a slot is resolved when first read, and its value or error is
// remembered until Reset or Unset. resolve may evaluate other programs on the frame, and may be nil.
func NewFrame(resolve func(*Frame, Slot) (change.Value, error)) *Frame {
	return &Frame{resolve: resolve, generation: 1}
}

// Set gives a slot its value.
func (f *Frame) Set(slot Slot, value change.Value) { f.store(slot, value, nil) }

func (f *Frame) store(slot Slot, value change.Value, err error) {
	if missing := int(slot) + 1 - len(f.slots); missing > 0 {
		f.slots = append(f.slots, make([]slotState, missing)...)
	}
	state := &f.slots[slot]
	state.generation, state.value, state.err, state.memo = f.generation, value, err, nil
}

// Get returns a slot's value, resolving it if need be.
func (f *Frame) Get(slot Slot) (change.Value, error) {
	if int(slot) < len(f.slots) {
		if state := &f.slots[slot]; state.generation == f.generation {
			return state.value, state.err
		}
	}
	if f.resolve == nil {
		return change.Value{}, errUnset
	}
	f.store(slot, change.Value{}, errCycle)
	value, err := f.resolve(f, slot)
	memo := f.slots[slot].memo // resolve may have shared one
	f.store(slot, value, err)
	f.Share(slot, memo)
	return value, err
}

// Unset forgets one slot.
func (f *Frame) Unset(slot Slot) {
	if int(slot) < len(f.slots) {
		f.slots[slot] = slotState{}
	}
}

// Reset forgets all slots, in constant time.
func (f *Frame) Reset() { f.generation++ }

// Release is Reset that also drops the frame's references to values, so that their memory can be freed.
func (f *Frame) Release() {
	clear(f.slots)
	clear(f.locals[:cap(f.locals)])
	clear(f.arguments[:cap(f.arguments)])
}
