// Package sourcetest drives a replication.Source against a real server, and writes what it gives as lines of text.
package sourcetest

import (
	"context"
	"database/sql"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"ecad/change"
	"ecad/internal/testing/testserver"
	"ecad/replication"
)

// Timeout bounds every wait for something that must happen.
const Timeout = time.Minute

// Constructor is a source's New.
type Constructor func(url, name string, log *slog.Logger) (replication.Source, error)

// Fixture is a new database, and a source that has the same name.
type Fixture struct {
	T      testing.TB
	Server testserver.Database
	Name   string
	DB     *sql.DB
	Source replication.Source

	construct Constructor
	log       lockedText
}

// New runs the schema in a new database.
func New(t testing.TB, server testserver.Database, construct Constructor, schema string) *Fixture {
	t.Helper()
	f := &Fixture{T: t, Server: server, construct: construct}
	var err error
	f.Name, err = server.Create()
	f.Must(err)
	f.DB, err = server.Open(f.Name)
	f.Must(err)
	t.Cleanup(func() { f.DB.Close() })
	if schema != "" {
		f.Exec(schema)
	}
	f.Source = f.Connect(server.URL(f.Name), f.Name)
	return f
}

// Connect returns another source, which is closed with the test.
func (f *Fixture) Connect(url, name string) replication.Source {
	f.T.Helper()
	source, err := f.construct(url, name, slog.New(slog.NewTextHandler(&f.log, nil)))
	f.Must(err)
	f.T.Cleanup(source.Close)
	return source
}

// Proxied puts a proxy between the source and the server.
func (f *Fixture) Proxied() *testserver.Proxy {
	f.T.Helper()
	proxy, url, err := testserver.ProxyURL(f.Server.URL(f.Name))
	f.Must(err)
	f.Source = f.Connect(url, f.Name)
	f.T.Cleanup(proxy.Close)
	return proxy
}

// Log returns what the sources have logged.
func (f *Fixture) Log() string { return f.log.String() }

// Context ends with the test, or after Timeout.
func (f *Fixture) Context() context.Context {
	ctx, cancel := context.WithTimeout(f.T.Context(), Timeout)
	f.T.Cleanup(cancel)
	return ctx
}

// Must ends the test at an error.
func (f *Fixture) Must(err error) {
	f.T.Helper()
	if err != nil {
		f.T.Fatal(err)
	}
}

// Exec runs each text as an administrator. Postgres makes one transaction of a text's statements; MySQL does not.
func (f *Fixture) Exec(texts ...string) {
	f.T.Helper()
	for _, text := range texts {
		if _, err := f.DB.ExecContext(f.Context(), text); err != nil {
			f.T.Fatalf("%.200s: %v", text, err)
		}
	}
}

// Begin opens a transaction, and runs a statement in it.
func (f *Fixture) Begin(statement string) *sql.Tx {
	f.T.Helper()
	tx, err := f.DB.BeginTx(f.Context(), nil)
	f.Must(err)
	_, err = tx.Exec(statement)
	f.Must(err)
	return tx
}

// Query returns a query's one value.
func (f *Fixture) Query(query string) string {
	f.T.Helper()
	var value sql.NullString
	f.Must(f.DB.QueryRowContext(f.Context(), query).Scan(&value))
	return value.String
}

// Tables names tables of the default schema.
func (f *Fixture) Tables(names ...string) (tables []change.TableName) {
	for _, name := range names {
		tables = append(tables, change.TableName{Schema: f.Source.DefaultSchema(), Name: name})
	}
	return tables
}

// Prepare prepares the tables as ecad setup would.
func (f *Fixture) Prepare(tables ...string) []string {
	f.T.Helper()
	statements, err := f.Source.Prepare(f.Context(), f.Tables(tables...), replication.PrepareOptions{AlterTables: true})
	f.Must(err)
	return statements
}

// Setup prepares the tables and starts a history.
func (f *Fixture) Setup(tables ...string) change.Position {
	f.T.Helper()
	f.Prepare(tables...)
	start, err := f.Source.Start(f.Context())
	f.Must(err)
	return start
}

// Head returns the end of the log.
func (f *Fixture) Head() change.Position {
	f.T.Helper()
	head, err := f.Source.Head(f.Context())
	f.Must(err)
	return head.Position
}

// Snapshot returns a snapshot's position and rows.
func (f *Fixture) Snapshot(request replication.SnapshotRequest) (change.Position, []change.Row) {
	f.T.Helper()
	at, rows, _ := f.Slice(request)
	return at, rows
}

// Slice also returns the snapshot's cursor, if it has one.
func (f *Fixture) Slice(request replication.SnapshotRequest) (at change.Position, rows []change.Row, cursor []byte) {
	f.T.Helper()
	ctx := f.Context()
	snapshot, err := f.Source.Snapshot(ctx, request)
	f.Must(err)
	defer snapshot.Close()
	for {
		row, err := snapshot.Next(ctx)
		f.Must(err)
		if !row.Exists() {
			break
		}
		rows = append(rows, row)
	}
	if resumable, ok := snapshot.(replication.Resumable); ok {
		cursor = resumable.Cursor()
	}
	return snapshot.Position(), rows, cursor
}

// Slices reads on from cursor to cursor, as a backfill does, and returns all the rows.
func (f *Fixture) Slices(request replication.SnapshotRequest) (all []change.Row) {
	f.T.Helper()
	for seen := map[string]bool{}; !seen[string(request.Cursor)]; {
		seen[string(request.Cursor)] = true
		_, rows, cursor := f.Slice(request)
		all = append(all, rows...)
		if cursor == nil {
			return all
		}
		request.Cursor, request.After = cursor, nil
	}
	f.T.Fatalf("the slices of %s came back to the cursor %s", request.Table, request.Cursor)
	return nil
}

// Eventually waits for a condition.
func (f *Fixture) Eventually(what string, holds func() bool) {
	f.T.Helper()
	for deadline := time.Now().Add(Timeout); !holds(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			f.T.Fatalf("waited in vain until %s", what)
		}
	}
}

type lockedText struct {
	mutex sync.Mutex
	text  strings.Builder
}

func (l *lockedText) Write(data []byte) (int, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.text.Write(data)
}

func (l *lockedText) String() string {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return l.text.String()
}
