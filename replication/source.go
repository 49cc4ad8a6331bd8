// Package replication says what ecad needs from a database. Its subpackages provide it.
package replication

import (
	"context"
	"time"

	"ecad/change"
)

// Source is one database, read under one source name. It connects when needed and is safe for concurrent use.
// An error that holds a *Problem or a *Gap needs a person; any other may pass, and is worth a retry.
// No error holds a password or a row's data.
type Source interface {
	Catalog
	Provisioner
	Log
	Snapshotter
	Locker
	// Close frees the connections.
	Close()
}

// Catalog describes the database's tables.
type Catalog interface {
	// DefaultSchema is the schema of a table that the config names without one.
	DefaultSchema() string
	// Tables lists the user's tables.
	Tables(ctx context.Context) ([]change.TableName, error)
	// Describe returns the present shapes of the named tables, leaving out those that do not exist.
	Describe(ctx context.Context, tables []change.TableName) ([]*change.Table, error)
}

// Provisioner sets the server up to log tables, and undoes that.
type Provisioner interface {
	// Check lists all that stands in the way of streaming these tables. It changes nothing.
	Check(ctx context.Context, tables []change.TableName) ([]*Problem, error)
	// Prepare makes the server log these tables, and returns the statements that it ran. It is safe to repeat,
	// also beside a stream, and a write that commits after it returns is logged whole.
	Prepare(ctx context.Context, tables []change.TableName, options PrepareOptions) ([]string, error)
	// Teardown undoes Prepare and Start, and returns the statements that it ran, or with dryRun would run.
	Teardown(ctx context.Context, dryRun bool) ([]string, error)
}

// Log is the database's log of changes. A reader calls Start once ever, or else Verify on its stored position, and
// then Stream, again after each failure.
type Log interface {
	// KeepsPosition reports whether the server remembers how far this name has read, as a Postgres slot does.
	KeepsPosition() bool
	// Kept returns that position, or nil if the server has none.
	Kept(ctx context.Context) (change.Position, error)
	// Start begins a new history at the end of the log: every later commit is after the position returned.
	Start(ctx context.Context) (change.Position, error)
	// Verify returns a *Gap if the log cannot be read on from this position.
	Verify(ctx context.Context, from change.Position) error
	// ParsePosition reads a Position's Token.
	ParsePosition(token string) (change.Position, error)

	// Stream reads the log over one connection until that fails, stalls or ctx ends, and always returns an
	// error. It may end inside a transaction.
	Stream(ctx context.Context, request StreamRequest) error
	// Head reads the server's time, then the end of its log. All that committed before the call is before that
	// position, and a stream reaches it promptly even if nothing more is written.
	Head(ctx context.Context) (Head, error)
	// Backlog measures the log behind and ahead of a position.
	Backlog(ctx context.Context, at change.Position) (Backlog, error)
}

// Snapshotter reads whole tables.
type Snapshotter interface {
	// Snapshot opens a table as of an exact position.
	Snapshot(ctx context.Context, request SnapshotRequest) (Snapshot, error)
}

// Locker elects one among the ecads that share a source name.
type Locker interface {
	// Lock takes the lock that makes this the only active ecad of its name, or returns ErrLocked.
	Lock(ctx context.Context) (Lease, error)
}

// PrepareOptions limit what Prepare does.
type PrepareOptions struct {
	AlterTables bool // without it, a table that needs altering is a *Problem
	DryRun      bool // return the statements, with those of Start if it is still to come, and run none
}

// StreamRequest says what to read and where to put it.
type StreamRequest struct {
	// From is where to begin. With nil, the stream only watches: it begins at the end of the log, leaves
	// nothing on the server and disturbs no other reader.
	From   change.Position
	Tables []change.TableName
	// KeysOnly are those of the Tables for which a write without its old row is no gap.
	KeysOnly KeysOnly
	Matched  Matched
	// Matches, if set, asks for Created, Dropped and Missed events. It picks the tables of the first two, which need not be among Tables.
	Matches func(change.TableName) bool
	// Started is called once, when the server has accepted the request.
	Started func()
	// Emit gets each event in order, on one goroutine. It may block for ever without harm to the connection,
	// but returns once the context that Stream gave it ends. The Event itself is reused after it returns.
	Emit func(ctx context.Context, event *Event) error
	// Confirmed returns the position before which the server may discard its log, or nil for no news. It is
	// called from any goroutine, and one last time when ctx ends.
	Confirmed func() change.Position
	// AcceptGap is asked at each gap. On true the stream goes on from the nearest point that it can read,
	// and emits Progress there. On false it returns the gap.
	AcceptGap func(*Gap) bool
}

// Head is the end of the log, with the server's time just before it was read.
type Head struct {
	Time     time.Time
	Position change.Position
}

// Backlog is in bytes of log.
type Backlog struct {
	Unread   int64 // after the position
	Retained int64 // kept by the server for this name; where it keeps no position, all the log that it has
}

// SnapshotRequest selects rows in the database's order of the key.
type SnapshotRequest struct {
	Table change.TableName
	Key   []string // column names; with none, the order is arbitrary and After, Limit and Cursor are unset
	// After holds the cells of a key: only later rows are read. Where cells cannot say exactly which key that was,
	// some earlier rows are read too.
	After [][]byte
	Limit int // 0 for all
	// Cursor comes from a Resumable with the same Table and Key, and takes the place of After.
	Cursor []byte
}

// Resumable is a Snapshot that says where the next one goes on, in the server's own values: cells may have lost
// something in conversion. It may exceed its Limit by rows that the server sorts as equal to the last.
type Resumable interface {
	// Cursor is called after the last row. It is nil if no rows are left, as always without a Limit. It is stored,
	// so later versions must read it.
	Cursor() []byte
}

// Snapshot is a table's rows with exactly the transactions before Position applied. Their cells equal the
// stream's, byte for byte.
type Snapshot interface {
	Position() change.Position
	// EstimatedRows is the server's guess at the size of the whole table.
	EstimatedRows() int64
	// Next returns the zero Row after the last.
	Next(ctx context.Context) (change.Row, error)
	Close()
}

// Lease is a held lock.
type Lease interface {
	// Lost is closed once the lock may be someone else's.
	Lost() <-chan struct{}
	Release()
}
