package main

import (
	"database/sql"
	"os"
	"strings"
	"testing"
	"time"

	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

// site is a database of its own, and a folder in which to run ecad.
type site struct {
	*testdaemon.Ecad
	t       *testing.T
	db      *sql.DB
	dialect testserver.Dialect
}

// TestWithServers starts each server once.
func TestWithServers(t *testing.T) {
	for _, dialect := range []testserver.Dialect{testserver.PostgresDialect, testserver.MySQLDialect, testserver.MariaDBDialect} {
		t.Run(string(dialect), func(t *testing.T) {
			t.Parallel()
			server, err := testserver.Start(dialect)
			must(t, err)
			t.Cleanup(server.Close)
			for name, test := range map[string]func(*site){
				"init": testInit, "tail without logged old rows": testTailOldRows, "tail": testTail, "tail of a huge transaction": testTailAbridges, "tail with lookups": testTailLookups,
				"tail beside writes": testTailCopiesExactly, "tail of every type": testTailRecordsEveryType,
				"tail of a cascade": testTailCascades, "backfill options": testBackfillOptions,
				"init --all": testInitAll, "tail of a wildcard": testTailWildcard, "tail of many copies": testTailManyCopies,
				"tail of the past": testTailSince, "tail of past rows": testTailSinceLookups, "tail of past columns": testTailSinceMigrations,
				"backfill of a table that is left out": testBackfillOfATableLeftOut, "dry run into a closed pipe": testDryRunIntoAClosedPipe,
			} {
				t.Run(name, func(t *testing.T) { test(newSite(t, server)) })
			}
		})
	}
}

func newSite(t *testing.T, server testserver.Database) *site {
	name, err := server.Create()
	must(t, err)
	s := &site{t: t, dialect: server.Dialect()}
	s.db, err = server.Open(name)
	must(t, err)
	t.Cleanup(func() { s.db.Close() })
	s.Ecad, err = testdaemon.New(t.TempDir(), testdaemon.Config{URL: server.URL(name), Name: name})
	must(t, err)
	s.Timeout = time.Minute
	return s
}

func (s *site) isPostgres() bool { return s.dialect == testserver.PostgresDialect }

// exec takes names in Postgres's quotes.
func (s *site) exec(statements string) {
	s.t.Helper()
	if !s.isPostgres() {
		statements = "set sql_mode = 'ANSI_QUOTES,NO_BACKSLASH_ESCAPES'; " + statements
	}
	_, err := s.db.Exec(statements)
	must(s.t, err)
}

// run returns all that a command prints.
func (s *site) run(status int, args ...string) string {
	s.t.Helper()
	process, err := s.Try(args...)
	must(s.t, err)
	if process.ExitStatus() != status {
		s.t.Fatalf("%v: exit status %d, want %d\n%s%s", args, process.ExitStatus(), status, process.Output(), process.Log())
	}
	return process.Output() + process.Log()
}

func (s *site) read(file string) string {
	s.t.Helper()
	content, err := os.ReadFile(s.Path(file))
	must(s.t, err)
	return string(content)
}

// has checks for each text, or with a ! before it, for its absence.
func (s *site) has(text string, wanted ...string) {
	s.t.Helper()
	for _, want := range wanted {
		if part, absent := strings.CutPrefix(want, "!"); strings.Contains(text, part) == absent {
			s.t.Errorf("want %q in:\n%.4000s", want, text)
		}
	}
}
