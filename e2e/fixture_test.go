package e2e

import (
	"database/sql"
	"encoding/json"
	"regexp"
	"strings"
	"testing"
	"time"

	"ecad/internal/deadletter"
	"ecad/internal/monitor"
	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

const (
	outFile = "out.jsonl"
	// outSink opens a config's sinks. More may follow it.
	outSink = "sinks:\n  out: {file: {path: " + outFile + "}}\n"

	oneTable = "create table t (id int primary key, v int)"
	oneRule  = "rules:\n  - {name: t, on: {table: t}, do: {sink: out, data: row.id}}\n"
)

// fixture is a database of its own and an ecad on it. Its methods end the test on any error.
type fixture struct {
	*testdaemon.Ecad
	t       *testing.T
	server  testserver.Database
	name    string // of the database, and of the source
	db      *sql.DB
	checked int // actions in the file that expect has seen
}

// newFixture creates the schema and writes the config. It does not run setup.
func newFixture(t *testing.T, server testserver.Database, schema, body string) *fixture {
	t.Helper()
	name, err := server.Create()
	must(t, err)
	f := &fixture{t: t, server: server, name: name}
	f.db, err = server.Open(name)
	must(t, err)
	t.Cleanup(f.close)
	if schema != "" {
		f.exec(schema)
	}
	f.Ecad, err = testdaemon.New(t.TempDir(), testdaemon.Config{URL: server.URL(name), Name: name, Body: body})
	must(t, err)
	return f
}

// prepared is newFixture and ecad setup.
func prepared(t *testing.T, server testserver.Database, schema, body string) *fixture {
	t.Helper()
	f := newFixture(t, server, schema, body)
	f.call("setup")
	return f
}

func (f *fixture) close() {
	if f.server.Dialect() == testserver.PostgresDialect { // the server has room for only so many
		_, _ = f.db.Exec("select pg_drop_replication_slot(slot_name) from pg_replication_slots where database = current_database() and not active")
	}
	f.db.Close()
}

func (f *fixture) exec(statements string) {
	f.t.Helper()
	_, err := f.db.Exec(statements)
	must(f.t, err)
}

func (f *fixture) number(query string) (number int64) {
	f.t.Helper()
	must(f.t, f.db.QueryRow(query).Scan(&number))
	return number
}

// call runs a command that must succeed, and returns its standard output.
func (f *fixture) call(words string) string {
	f.t.Helper()
	output, err := f.Call(strings.Fields(words)...)
	must(f.t, err)
	return output
}

// refused runs a command that must exit with a status, and say what the patterns match.
func (f *fixture) refused(words string, status int, patterns ...string) {
	f.t.Helper()
	p, err := f.Try(strings.Fields(words)...)
	must(f.t, err)
	f.ended(p, status, patterns...)
}

func (f *fixture) ended(p *testdaemon.Process, want int, patterns ...string) {
	f.t.Helper()
	status, err := p.Wait()
	must(f.t, err)
	said, fits := p.Output()+p.Log(), status == want
	for _, pattern := range patterns {
		fits = fits && regexp.MustCompile("(?i)"+pattern).MatchString(said)
	}
	if !fits {
		f.t.Fatalf("want exit %d and a message with %q; got exit %d: %s", want, patterns, status, said)
	}
}

func (f *fixture) catchUp(flags ...string) {
	f.t.Helper()
	must(f.t, f.CatchUp(flags...))
}

// spawn starts a command that is killed when the test ends.
func (f *fixture) spawn(words string) *testdaemon.Process {
	f.t.Helper()
	p, err := f.Spawn(strings.Fields(words)...)
	must(f.t, err)
	f.t.Cleanup(p.Kill)
	return p
}

// start returns a daemon that is streaming.
func (f *fixture) start(flags ...string) *testdaemon.Process {
	f.t.Helper()
	p := f.spawn("run " + strings.Join(flags, " "))
	must(f.t, p.AwaitReady())
	return p
}

func (f *fixture) status() monitor.Status {
	f.t.Helper()
	status, err := f.Status()
	must(f.t, err)
	return status
}

func (f *fixture) awaitStatus(daemon *testdaemon.Process, what string, holds func(monitor.Status) bool) {
	f.t.Helper()
	must(f.t, daemon.Await(what, func() bool {
		status, err := f.LiveStatus()
		return err == nil && holds(status)
	}))
}

func (f *fixture) letters() (letters []deadletter.Letter) {
	f.t.Helper()
	for line := range strings.Lines(f.call("dlq list --json")) {
		var letter deadletter.Letter
		must(f.t, json.Unmarshal([]byte(line), &letter))
		letters = append(letters, letter)
	}
	return letters
}

func (f *fixture) actions() []testdaemon.Action {
	f.t.Helper()
	actions, err := f.Actions(outFile)
	must(f.t, err)
	return actions
}

// fresh returns the file's actions since the last call.
func (f *fixture) fresh() []testdaemon.Action {
	f.t.Helper()
	actions := f.actions()
	news := actions[f.checked:]
	f.checked = len(actions)
	return news
}

// expect compares the fresh actions with a list such as "rule:1 rule:2".
func (f *fixture) expect(want string) {
	f.t.Helper()
	if got := summary(f.fresh()); got != want {
		f.t.Fatalf("want the actions %q, got %q", want, got)
	}
}

// await is expect for a running daemon.
func (f *fixture) await(daemon *testdaemon.Process, want string) {
	f.t.Helper()
	must(f.t, daemon.Await(want, func() bool { return len(f.actions())-f.checked >= len(strings.Fields(want)) }))
	f.expect(want)
}

func summary(actions []testdaemon.Action) string {
	words := make([]string, len(actions))
	for i, action := range actions {
		words[i] = action.Type + ":" + string(action.Data)
	}
	return strings.Join(words, " ")
}

// awaitClock returns once the daemon has read the log up to a time.
func (f *fixture) awaitClock(daemon *testdaemon.Process, moment time.Time) {
	f.t.Helper()
	f.awaitStatus(daemon, "ecad to catch up", func(s monitor.Status) bool { return s.Source.Clock.After(moment) })
}
