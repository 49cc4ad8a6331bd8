package evaluator

import (
	"errors"
	"slices"
	"time"

	"ecad/change"
)

// commandCursor is the evaluator's place among the stored commands. Only the next one is in memory.
type commandCursor struct {
	applied, last uint64   // serials
	next          *Command // the one after applied, once it is read
	// A command stored while the source was unreachable has no position, so a later command's is its upper bound.
	// bound is the first position among the commands after applied, and boundSerial that command's serial. If bound
	// is nil, none through boundSerial has one.
	bound       change.Position
	boundSerial uint64
	dueThrough  uint64 // commands up to this one are due at once: their positions were lost in a gap
	halts       []Halt
}

// Halt is a waiting pause --now. Its rule makes dead letters until the log reaches the pause.
type Halt struct {
	Serial uint64
	Rule   string
}

var errHalted = errors.New("the rule was paused with --now before it had evaluated this; resume it, and run: ecad dlq retry")

// NoteCommands tells the evaluator of the stored commands. Call it after taking events from the source, and before
// adding them, so that no command is passed by a transaction that committed after the command was acknowledged.
func (e *Evaluator) NoteCommands(last uint64, halts []Halt) {
	e.commands.last, e.commands.halts = last, halts
	e.applyHalts()
}

func (e *Evaluator) applyHalts() {
	if len(e.commands.halts) == 0 || e.engine == nil {
		return
	}
	e.readCommand() // brings applied up to date
	for _, halt := range e.commands.halts {
		if halt.Serial > e.commands.applied {
			e.engine.SetFailing(halt.Rule, errHalted)
		}
	}
}

// readCommand fills in the cursor's next and bound, as far as there are commands.
func (e *Evaluator) readCommand() {
	q := &e.commands
	if q.next == nil && q.applied < q.last {
		first := q.applied + 1
		q.applied = q.last // applied commands are deleted, so the first one still stored corrects this
		EachCommand(e.writer, first, q.last, func(serial uint64, c *Command) bool {
			q.applied, q.next = serial-1, c
			return false
		})
	}
	if q.boundSerial <= q.applied {
		q.bound, q.boundSerial = nil, q.applied
		if q.next != nil {
			e.noteBound(q.applied+1, q.next)
		}
	}
	if q.bound == nil && q.boundSerial < q.last {
		EachCommand(e.writer, q.boundSerial+1, q.last, e.noteBound)
	}
}

// noteBound reports whether the search must go on.
func (e *Evaluator) noteBound(serial uint64, c *Command) bool {
	e.commands.boundSerial = serial
	if c.Position == "" {
		return true
	}
	position, err := e.options.ParsePosition(c.Position)
	e.commands.bound = position
	e.fail(err)
	return false
}

// commandIsDue reports whether the log has reached the next command. One without a position goes before all that is
// known to be later: a later command's position, or a transaction or tick with a later time.
func (e *Evaluator) commandIsDue() bool {
	q := &e.commands
	serial, byTime := q.applied+1, q.next.Position == ""
	if serial <= q.dueThrough || q.bound != nil && e.reached(q.bound) || byTime && e.next != nil && e.next.Clock.After(q.next.Time) {
		return true
	}
	return slices.ContainsFunc(e.barriers, func(b *Barrier) bool {
		return (serial <= b.Commands || byTime && b.Time.After(q.next.Time)) && e.reached(b.Position)
	})
}

// stepCommand applies the next command if it is due, or fires a timer that precedes it. A nonzero until excludes
// commands with a later time.
func (e *Evaluator) stepCommand(until time.Time) bool {
	q := &e.commands
	if q.applied == q.last {
		return false
	}
	e.readCommand()
	if q.next == nil || e.Err() != nil || !until.IsZero() && q.next.Time.After(until) || !e.commandIsDue() {
		return false
	}
	if e.approach(q.next.Time) {
		e.Apply(q.next)
		e.removeCommand()
	}
	return true
}

func (e *Evaluator) removeCommand() {
	q := &e.commands
	if q.next.Now && e.engine != nil {
		e.engine.SetFailing(q.next.Name, nil)
	}
	q.applied++
	q.next = nil
	e.writer.Delete(CommandKey(q.applied))
	e.applyHalts()
}

// ApplyEarly carries out a stored pause or resume without waiting for the log. If earlier commands wait, it stays
// stored too, so that it still has the last word after them.
func (e *Evaluator) ApplyEarly(serial uint64, c *Command) {
	q := &e.commands
	q.last = max(q.last, serial)
	e.readCommand()
	if serial <= q.applied {
		return
	}
	e.Apply(c)
	if serial == q.applied+1 {
		e.removeCommand()
	}
}
