// Package mysql reads the binlog of MySQL 8.0 and later, and of MariaDB 10.5 and later.
package mysql

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"ecad/change"
	"ecad/internal/sqlconn"
	"ecad/replication"
	"ecad/replication/internal/candidate"
	"ecad/replication/mysql/internal/cell"
)

const maxIdleConnections = 2

type source struct {
	address *sqlconn.MySQLAddress
	name    string
	log     *slog.Logger
	timeout time.Duration // how long a silent server is waited for

	candidate   *candidate.Candidate[*connection]
	hasStandbys bool // other members of a cluster wait for the lock

	readLockStarves atomic.Bool
	warned          sync.Map // of warning

	charsetMutex sync.Mutex
	charsets     map[string]*cell.Charset

	mutex  sync.Mutex
	idle   []*connection
	closed bool
}

// New returns the source at a mysql:// or mariadb:// URL, without connecting. The source also has the method
//
//	CascadingKeys(context.Context, []change.TableName) (map[change.TableName]string, error)
func New(url, name string, log *slog.Logger) (replication.Source, error) {
	address, err := sqlconn.ParseMySQL(url)
	if err != nil {
		return nil, err
	}
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	address.Hosts.Log = log
	s := &source{address: address, name: name, log: log, timeout: defaultTimeout, charsets: map[string]*cell.Charset{}}
	s.candidate = &candidate.Candidate[*connection]{Connect: s.connectForLock, Take: s.takeLock, Disconnect: (*connection).close}
	return s, nil
}

type warning struct {
	message string
	table   change.TableName
}

// warnOnce is for what every row of a table could repeat, or with no table, every statement.
func (s *source) warnOnce(message string, table change.TableName, details ...any) {
	if _, said := s.warned.LoadOrStore(warning{message, table}, true); said {
		return
	}
	log := s.log
	if table != (change.TableName{}) {
		log = log.With("table", table.String())
	}
	log.Warn(message, details...)
}

// FollowPassword implements sqlconn.PasswordFollower.
func (s *source) FollowPassword(current func() (string, bool)) { s.address.FollowPassword(current) }

func (s *source) DefaultSchema() string { return s.address.Database }

func (s *source) KeepsPosition() bool { return false }

func (s *source) Kept(context.Context) (change.Position, error) { return nil, nil }

// Prepare has nothing to run, since the server logs every table. It fails as Check would.
func (s *source) Prepare(ctx context.Context, tables []change.TableName, _ replication.PrepareOptions) ([]string, error) {
	return nil, blocking(s.Check(ctx, tables))
}

// blocking joins what a Check has found that stands in the way.
func blocking(problems []*replication.Problem, err error) error {
	failures := []error{err}
	for _, problem := range problems {
		if problem.Severity == replication.Blocking {
			failures = append(failures, problem)
		}
	}
	return errors.Join(failures...)
}

func (s *source) Teardown(context.Context, bool) ([]string, error) { return nil, nil }

func (s *source) Close() {
	s.candidate.Close()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.closed = true
	s.dropIdle()
}

func (s *source) dropIdle() {
	for _, c := range s.idle {
		c.close()
	}
	s.idle = nil
}

// withConn calls read with a pooled connection. If the server has closed that meanwhile, it calls read again with a new one.
func withConn[T any](ctx context.Context, s *source, read func(*connection) (T, error)) (answer T, err error) {
	if c := s.takeIdle(); c != nil {
		answer, err = read(c)
		if usable := s.putBack(c, err); usable || ctx.Err() != nil {
			return answer, err
		}
	}
	c, err := s.connect(ctx)
	if err != nil {
		return answer, err
	}
	answer, err = read(c)
	s.putBack(c, err)
	return answer, err
}

func (s *source) takeIdle() *connection {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if len(s.idle) == 0 {
		return nil
	}
	c := s.idle[len(s.idle)-1]
	s.idle = s.idle[:len(s.idle)-1]
	return c
}

// putBack returns a connection to the pool, and reports whether it survived the error. If not, the idle ones are closed too.
func (s *source) putBack(c *connection, err error) (usable bool) {
	usable = err == nil || needsPerson(err)
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if !usable {
		s.dropIdle()
	}
	if usable && !s.closed && len(s.idle) < maxIdleConnections {
		s.idle = append(s.idle, c)
	} else {
		c.close()
	}
	return usable
}

// forgetIdle closes the idle connections after another has failed, since the address may now lead to another server.
func (s *source) forgetIdle() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.dropIdle()
}

func needsPerson(err error) bool {
	var problem *replication.Problem
	var gap *replication.Gap
	return errors.As(err, &problem) || errors.As(err, &gap)
}
