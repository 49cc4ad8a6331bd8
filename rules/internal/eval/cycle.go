package eval

import (
	"crypto/sha256"

	"ecad/change"
)

// Cycle is one unit of work: a transaction, a timer, a request or a part of a backfill. The rules finish it, its
// derived events included, before the next begins. Only the runtime writes it.
type Cycle struct {
	// Commit is what expressions see as txn.
	Commit change.Commit
	Cause  Cause
	// Token tells a cycle that is no transaction from others of the same time.
	Token []byte
	// End is the position after the last transaction. It is nil where there is no log.
	End change.Position
	// Depth counts the writes of sql sinks that led to the last transaction, each set off by the one before.
	Depth int
	// Serial rises with each cycle, so that an operator can tell whether it has seen this one. It is not stored.
	Serial uint64
	// LastEvent is the last event that the cycle delivered, or else the first row of a backfill's part. A firing that
	// sums up a cycle needs it in its Identity, because some cycles differ in nothing else: timers of one due time,
	// a retry and its transaction, and the parts of a backfill.
	LastEvent ID
}

// Cause says what began a cycle.
type Cause uint8

// ByRequest covers events from outside, commands, backfills and the start.
const (
	ByRequest Cause = iota
	ByTransaction
	ByTimer
	ByRetry
)

// ID identifies an occurrence or an action. It is a hash, so that a replay of the log gives the same one.
type ID [16]byte

// Hash returns the ID of some bytes.
func Hash(identity []byte) ID {
	sum := sha256.Sum256(identity)
	return ID(sum[:len(ID{})])
}
