package replication

import (
	"errors"

	"ecad/change"
)

// ErrLocked means that another ecad of the same name is active.
var ErrLocked = errors.New("another ecad with this source.name holds the lock in the database")

// ErrStaleCursor means that a table's key has been altered to sort in another way, so that a snapshot cannot go on
// from the request's Cursor or After.
var ErrStaleCursor = errors.New("the table's key no longer sorts as it did")

// Severity says what a Problem stops.
type Severity uint8

// The severities.
const (
	Blocking   Severity = iota // ecad cannot work until a person acts
	NeedsSetup                 // `ecad setup` will fix it
	Warning                    // ecad works, with a risk
)

// Problem is something about the server that a person should change.
type Problem struct {
	Severity Severity
	Cause    string
	Remedy   string // the statement, setting or command
	// Table is set if the problem is with one of the tables that were asked about, and goes away without that table.
	Table change.TableName
	// NeedsOwner means that it is Blocking only for this role: ecad setup would fix it, if the owner ran that.
	NeedsOwner bool
	// Withdrawn means that ecad has stopped the logging of this Matched table, so its rows must be read anew in any case.
	Withdrawn bool
}

func (p *Problem) Error() string { return p.Cause + "\n  fix: " + p.Remedy }

// Gap means that committed changes cannot be read. Going on would lose them, so that is a person's decision.
type Gap struct {
	Cause  string // names the slot or the setting
	Remedy string // how to get the changes back, or to keep it from happening again
}

func (g *Gap) Error() string {
	return "gap in the log: " + g.Cause + "\n  fix: " + g.Remedy +
		"\n  or go on without the missing changes: ecad run --accept-gap log"
}
