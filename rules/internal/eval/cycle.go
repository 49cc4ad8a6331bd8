package eval

import (
	"crypto/sha256"

	"ecad/change"
)

// Cycle is one round of rule evaluation: for a transaction, a timer, a request or a part of a backfill. The rules
// finish it, its derived events included, before the next begins. Only the runtime writes it.
type Cycle struct {
	// Commit is what expressions see as txn.
	Commit change.Commit
	Meta   Meta
	Cause  Cause
	// Token goes into action ids in place of a position, to distinguish cycles that are not transactions.
	Token []byte
	// End is the position after the last transaction. It is nil where there is no log.
	End change.Position
	// Depth is the length of the chain of sql sink writes that led to the last transaction. It bounds write loops.
	Depth int
	// Serial numbers the cycles, so that a trigger can tell whether it has seen this one. It is not stored.
	Serial uint64
	// LastEvent is the last event that the cycle delivered, or else the first row of a backfill's part. A trigger that
	// fires once for a whole cycle must put it in the Identity, because some cycles differ in nothing else: timers with
	// the same due time, a retry and its transaction, and the parts of a backfill.
	LastEvent ID
}

// Meta is txn.meta. Only a rule that reads it fails with Err.
type Meta struct {
	Value change.Value
	Err   error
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
