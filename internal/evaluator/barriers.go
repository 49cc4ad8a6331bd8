package evaluator

import (
	"errors"
	"slices"
	"time"

	"ecad/change"
)

// Barrier is work for an exact place in the log: after every transaction before its position, and before all others.
type Barrier struct {
	Position change.Position
	// Time, if set, makes it a tick: the server's clock had reached Time when its log ended at Position.
	Time time.Time
	// Commands is the serial of the last command that was stored before Position was read. Those up to it run first,
	// even if they have no position, or one that the database has lost.
	Commands uint64
	// Run is called once. After ErrPositionLost it must do nothing else but report that.
	Run func(lost error)
}

// ErrPositionLost means that the log has gone on with another history.
var ErrPositionLost = errors.New("the position is lost in a gap in the log")

// AddBarrier has it run when the log reaches it, or with the next steps if the log is past it.
func (e *Evaluator) AddBarrier(barrier *Barrier) { e.barriers = append(e.barriers, barrier) }

func (e *Evaluator) stepBarrier() bool {
	for i, barrier := range e.barriers {
		if !e.reached(barrier.Position) {
			continue
		}
		if barrier.Time.IsZero() || e.approach(barrier.Time) {
			e.barriers = slices.Delete(e.barriers, i, i+1)
			barrier.Run(nil)
		}
		return true
	}
	return false
}

func (e *Evaluator) dropBarriers() {
	for _, barrier := range e.barriers {
		barrier.Run(ErrPositionLost)
	}
	e.barriers = nil
}
