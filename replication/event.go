package replication

import (
	"time"

	"ecad/change"
)

// EventKind says what an Event is.
type EventKind uint8

// A transaction is its Write, Message, Altered, Missed, Savepoint and RollbackTo events, ended by Commit, Rollback or Prepare.
// Transactions never interleave, and one that wrote to no watched table may be reported as Progress alone.
const (
	Write            EventKind = iota + 1 // Change
	Message                               // Name, Payload: a transactional message "ecad.NAME", or without a Name, "ecad"
	Savepoint                             // Name
	RollbackTo                            // Name: spelt as in its Savepoint, however the statement spelt it
	Commit                                // Commit, End
	Rollback                              // End
	Prepare                               // Name, End: the writes wait for their outcome
	CommitPrepared                        // Name, Commit, End
	RollbackPrepared                      // Name, End
	Progress                              // End: between transactions, the log was read this far
	Altered                               // Change.Table (only its name), Alteration: its rows or columns may have changed unlogged
	Created                               // Change.Table (only its name): it begins empty here; see StreamRequest.Matches
	Dropped                               // Change.Table (only its name): the table has lost that name
	Missed                                // Change.Table (only its name): the log lacks earlier writes to a Matched table
)

// Event is one entry of the log. The receiver owns every byte that it points to.
type Event struct {
	Kind    EventKind
	Change  change.Change
	Name    string
	Payload []byte
	Commit  change.Commit
	End     change.Position // a stream opened here continues with the next transaction
	// Logged is when this server logged the commit. Only a source whose Commit.Time may be much earlier sets it, as MariaDB does.
	Logged time.Time
	// Alteration is nil if the source knows only that the table was altered.
	Alteration *Alteration
}
