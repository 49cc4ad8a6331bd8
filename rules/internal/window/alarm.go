package window

import (
	"time"

	"ecad/internal/codec"
	"ecad/rules/internal/keyspace"
)

// alarm is a rule's one timer, for its next close.
type alarm struct {
	hasTimer bool
	timer    keyspace.Timer
}

// wakeAt makes sure that a timer fires by due. It leaves an earlier one alone, so that a busy rule rarely sets one.
func (a *alarm) wakeAt(space *keyspace.Space, due int64) {
	if a.hasTimer && (due == distantFuture || due < a.timer.Due().UnixMicro()) {
		space.CancelTimer(a.timer)
		a.hasTimer = false
	}
	if !a.hasTimer && due != distantFuture {
		a.timer, a.hasTimer = space.SetTimer(time.UnixMicro(due), nil), true
	}
}

func (a *alarm) appendAlarm(dst []byte) []byte {
	if !a.hasTimer {
		return codec.AppendBytes(dst, nil)
	}
	return codec.AppendBytes(dst, a.timer[:])
}

func readAlarm(r *codec.Reader) (a alarm) {
	a.hasTimer = copy(a.timer[:], r.Bytes()) > 0
	return a
}
