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
	// upperBound is the first position among the commands after applied, and upperBoundSerial that command's serial. If bound
	// is nil, none through upperBoundSerial has one.
	upperBound       change.Position
	upperBoundSerial uint64
	dueThrough       uint64 // commands up to this one are due at once: their positions were lost in a gap
	halts            []Halt
}

// Halt is a waiting pause --now. Its rule makes dead letters until the log reaches the pause, or it is resumed.
type Halt struct {
	Serial uint64
	Rule   string
}

var errHalted = errors.New("the rule was paused with --now before it had evaluated this; resume it, and run: ecad dlq retry")

// NoteCommands tells the evaluator of the stored commands. Call it after taking events from the source, and before
// adding them, so that no command is passed by a transaction that committed after the command was acknowledged.
func (e *Evaluator) NoteCommands(last uint64, halts []Halt) {
	if e.engine != nil {
		for _, ended := range e.commands.halts {
			e.engine.SetFailing(ended.Rule, nil)
		}
	}
	e.commands.last, e.commands.halts = last, halts
	e.applyHalts()
}

func (e *Evaluator) applyHalts() {
	if len(e.commands.halts) == 0 || e.engine == nil {
		return
	}
	e.readCommand() // after a start, only this finds out which are applied
	for _, halt := range e.commands.halts {
		if halt.Serial > e.commands.applied {
			e.engine.SetFailing(halt.Rule, errHalted)
		}
	}
}

// readCommand fills in the cursor's next and upperBound, as far as there are commands.
func (e *Evaluator) readCommand() {
	q := &e.commands
	if q.next == nil && q.applied < q.last {
		// Applied commands are deleted, so after a start the first that is stored shows how many are applied.
		EachCommand(e.writer, q.applied+1, q.last, func(serial uint64, c *Command) bool {
			q.applied, q.next = serial-1, c
			return false
		})
		if q.next == nil {
			q.applied = q.last
		}
	}
	if q.upperBoundSerial <= q.applied {
		q.upperBound, q.upperBoundSerial = nil, q.applied
		if q.next != nil {
			e.noteUpperBound(q.applied+1, q.next)
		}
	}
	if q.upperBound == nil && q.upperBoundSerial < q.last {
		EachCommand(e.writer, q.upperBoundSerial+1, q.last, e.noteUpperBound)
	}
}

// noteUpperBound reports whether the search must go on.
func (e *Evaluator) noteUpperBound(serial uint64, c *Command) bool {
	e.commands.upperBoundSerial = serial
	if c.Position == "" {
		return true
	}
	position, err := e.options.ParsePosition(c.Position)
	e.commands.upperBound = position
	e.fail(err)
	return false
}

// commandIsDue reports whether the log has reached the next command. One without a position goes before all that is
// known to be later: a later command's position, or a transaction or tick with a later time.
func (e *Evaluator) commandIsDue() bool {
	q := &e.commands
	serial := q.applied + 1
	precedes := func(later time.Time) bool { return q.next.Position == "" && later.After(q.next.Time) }
	positionIsLost := serial <= q.dueThrough
	positionIsReached := q.upperBound != nil && e.reached(q.upperBound)
	precedesTransaction := e.next != nil && precedes(e.next.Clock)
	precedesBarrier := func(b *Barrier) bool { return e.reached(b.Position) && (serial <= b.Commands || precedes(b.Time)) }
	return positionIsLost || positionIsReached || precedesTransaction || slices.ContainsFunc(e.barriers, precedesBarrier)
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
