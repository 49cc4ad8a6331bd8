package replication

import (
	"context"

	"ecad/change"
)

// Querier is a Source that can also run a user's statements.
type Querier interface {
	OpenSession(ctx context.Context) (Session, error)
}

// Session is one connection, for one goroutine.
type Session interface {
	// Query runs one statement in a read-only transaction that sees the given commit, if that has an ID. The arguments
	// are bound, and the rows' cells are encoded as in a stream. An error that holds a *Problem is the statement's
	// fault. After any error the Session must be closed.
	Query(ctx context.Context, statement Statement, after change.Commit) ([]change.Row, error)
	Close()
}

// Statement is SQL with the database's own placeholders.
type Statement struct {
	SQL  string
	Args []change.Value
	// MaxBytes bounds the memory that the result takes.
	MaxBytes int
}
