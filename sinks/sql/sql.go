// Package sql applies actions to Postgres, MySQL or MariaDB: each group in one transaction, exactly once.
//
// It does not use sinks.Dispatcher, whose batches end anywhere and may be repeated. docs/sql.md explains the row in
// ecad_applied that makes a group count once.
package sql

import (
	"cmp"
	"context"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/sqlaction"
	"ecad/internal/sqlconn"
)

const defaultTimeout = time.Minute

// Sink is one sql sink of one ecad. Each of its methods opens a connection of its own.
type Sink struct {
	source, name string
	dialect      dialect
	schema       string // of a table that is written without one
	timeout      time.Duration
	address      sqlconn.PasswordFollower
	open         func(context.Context) (connection, error)
}

// New makes the sink of that name, for the ecad of that source.name. It does not connect.
func New(source, name string, settings config.SQL) (*Sink, error) {
	s := &Sink{source: source, name: name, timeout: cmp.Or(time.Duration(settings.Timeout), defaultTimeout)}
	url := settings.URL
	if url.Value.IsPostgres() {
		address, err := sqlconn.ParsePostgres(string(url.Value))
		if err != nil {
			return nil, config.Error{At: url.At, Message: err.Error()}
		}
		s.dialect, s.schema, s.address = postgresDialect, "public", address
		s.open = func(ctx context.Context) (connection, error) { return openPostgres(ctx, address, s.timeout) }
		return s, nil
	}
	address, err := sqlconn.ParseMySQL(string(url.Value))
	if err != nil {
		return nil, config.Error{At: url.At, Message: err.Error()}
	}
	s.dialect, s.schema, s.address = mysqlDialect, address.Database, address
	s.open = func(ctx context.Context) (connection, error) { return openMySQL(ctx, address, s.timeout) }
	return s, nil
}

// FollowPassword has each later connection log in with what current returns, if that finds a password.
func (s *Sink) FollowPassword(current func() (string, bool)) { s.address.FollowPassword(current) }

// Probe connects, and changes nothing.
func (s *Sink) Probe(ctx context.Context) error {
	return s.with(ctx, func(connection) error { return nil })
}

// Close has nothing to release.
func (s *Sink) Close() error { return nil }

// AppliedTable names the sink's ecad_applied.
func (s *Sink) AppliedTable() change.TableName {
	return change.TableName{Schema: s.schema, Name: sqlaction.AppliedTable}
}

func (s *Sink) connect(ctx context.Context) (connection, error) {
	c, err := s.open(ctx)
	return c, held(err, "correct the sink's url, or the user's privileges")
}

func (s *Sink) with(ctx context.Context, use func(connection) error) error {
	c, err := s.connect(ctx)
	if err != nil {
		return err
	}
	defer c.close()
	return use(c)
}
