// Package postgres reads the commits of a Postgres 15 to 18 database through logical replication.
package postgres

import (
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"ecad/change"
	"ecad/internal/remedy"
	"ecad/internal/sqlconn"
	"ecad/replication"
	"ecad/replication/internal/candidate"
)

var slotName = regexp.MustCompile(`^[a-z0-9_]{1,63}$`)

// timing holds the intervals that tests shorten.
type timing struct {
	query    time.Duration // for a query of the catalog
	silence  time.Duration // on a stream, before it counts as stalled
	ping     time.Duration // between signs of life, on a stream
	sender   time.Duration // before the server gives up on a silent stream
	audit    time.Duration // between checks of the publication
	lockWait time.Duration // for the lock on a user's table

	lockPing  time.Duration // between signs of life, on ecad's own lock
	lockReply time.Duration // for the answer to one
	lockFreed time.Duration // before the server frees a silent holder's lock
}

// The server must wait longer than we do: we stop using a slot or a lock before it can go to another.
var defaultTiming = timing{
	query:    10 * time.Second,
	silence:  15 * time.Second,
	ping:     3 * time.Second,
	sender:   20 * time.Second,
	audit:    2 * time.Second,
	lockWait: 3 * time.Second,

	lockPing:  3 * time.Second,
	lockReply: 10 * time.Second,
	lockFreed: 20 * time.Second,
}

type source struct {
	name    string // of the slot and the publication
	log     *slog.Logger
	address *sqlconn.PostgresAddress
	pool    *pgxpool.Pool
	timing  timing

	candidate    *candidate.Candidate[*pgx.Conn]
	hasStandbys  bool          // other members of a cluster wait for the lock
	leaseHolder  atomic.Uint32 // the backend that holds our lock, or 0
	hasStreamed  atomic.Bool
	standbyWatch standbyWatch
	partitions   partitionLog
	quiet        atomic.Pointer[quietTables]

	mutex     sync.Mutex
	described map[change.TableName]*catalogTable // the last that was seen of each, for tables dropped since
	encoding  *encoding                          // nil until a database that is not UTF-8 is read
}

// New returns the source at a postgres:// URL, whose slot and publication have the given name. It does not connect.
func New(url, name string, log *slog.Logger) (replication.Source, error) {
	if !slotName.MatchString(name) {
		return nil, fmt.Errorf("source.name %q names a replication slot, so it must be 1 to 63 lower-case letters, digits and underscores", name)
	}
	address, err := sqlconn.ParsePostgres(url)
	if err != nil {
		return nil, fmt.Errorf("source.url is not a valid Postgres URL: %w", err)
	}
	pool, err := newPool(address)
	if err != nil {
		return nil, err
	}
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	address.Hosts.Log = log
	s := &source{
		name: name, log: log, address: address, pool: pool, timing: defaultTiming,
		described: map[change.TableName]*catalogTable{},
	}
	s.candidate = s.newCandidate()
	return s, nil
}

// FollowPassword implements sqlconn.PasswordFollower.
func (s *source) FollowPassword(current func() (string, bool)) { s.address.FollowPassword(current) }

func (s *source) DefaultSchema() string { return "public" }

func (s *source) KeepsPosition() bool { return true }

func (s *source) Close() {
	closed := make(chan struct{})
	go func() {
		s.candidate.Close()
		s.pool.Close()
		close(closed)
	}()
	select {
	case <-closed:
	case <-time.After(closeTimeout): // the driver takes long to give up on a server that does not answer
	}
}

func quoteName(name string) string { return pgx.Identifier{name}.Sanitize() }

func quoteTable(table change.TableName) string {
	return pgx.Identifier{table.Schema, table.Name}.Sanitize()
}

func quoteText(text string) string { return sqlconn.PostgresLiteral(text) }

func problem(severity replication.Severity, remedy, cause string, arguments ...any) *replication.Problem {
	return &replication.Problem{Severity: severity, Cause: fmt.Sprintf(cause, arguments...), Remedy: remedy}
}

// joinProblems returns those of a severity as one error, or nil.
func joinProblems(problems []*replication.Problem, severity replication.Severity) error {
	var found []error
	for _, p := range remedy.Abridge(problems) {
		if p.Severity == severity {
			found = append(found, p)
		}
	}
	return errors.Join(found...)
}
