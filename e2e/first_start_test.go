package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"ecad/internal/testing/testdaemon"
)

// lookupRules reads a copy of u, whose snapshot a late first start takes after commits that it must still see.
const (
	lookupTables = oneTable + "; create table u (id int primary key, name varchar(9))"
	lookupRules  = "rules:\n  - {name: t, on: {table: t}, with: {u: {row: u, where: it.id == new.v}}, do: {sink: out, data: 'u == null ? 0 : new.id'}}\n"
)

// reader returns an ecad with an empty data_dir and a Postgres role that may only read and replicate.
func (f *fixture) reader() *fixture {
	f.t.Helper()
	if f.number("select count(*) from pg_roles where rolname = '"+f.name+"'") == 0 {
		f.exec(fmt.Sprintf("create role %s login replication; grant select on all tables in schema public to %[1]s", f.name))
	}
	other := f.member()
	config := f.Config
	config.URL = strings.Replace(config.URL, "postgres@", f.name+"@", 1)
	must(f.t, other.Configure(config))
	return other
}

func TestASlotThatAnAdministratorMadeNeedsNoFlag(t *testing.T) {
	t.Parallel()
	administrator := prepared(t, postgres.shared(t), lookupTables+"; insert into u values (7, 'a')", outSink+lookupRules)
	administrator.exec("insert into t values (1, 7)")
	administrator.reader().call("setup") // looks at the slot, and leaves it unused
	f := administrator.reader()
	f.call("check")
	f.catchUp()
	f.expect("t:1")
	administrator.reader().refused("run", 1, "has been used", "--accept-gap store")
}

func TestAnAdministratorRepeatsSetupWhileTheDaemonIsStopped(t *testing.T) {
	t.Parallel()
	administrator := prepared(t, postgres.shared(t), oneTable, outSink+"rules:\n  - {name: all, on: {table: '*'}, do: {sink: out, data: new.id}}\n")
	administrator.exec("insert into t values (1, 1)")
	f := administrator.reader()
	f.catchUp()
	administrator.exec("create table u (id int primary key); insert into u values (2); grant select on u to " + administrator.name)
	administrator.call("setup")
	f.catchUp()
	f.expect("all:1 all:2")
}

// A paused sink keeps the daemon from confirming anything, so only the mark can show that the slot was used.
func TestTheFirstRunMarksTheSlotBeforeItConfirmsAnything(t *testing.T) {
	for _, sameFolder := range []bool{true, false} {
		t.Run(fmt.Sprint("setup in the daemon's folder: ", sameFolder), func(t *testing.T) {
			t.Parallel()
			body := outSink + "rules:\n  - {name: tick, on: {table: t}, do: {sink: out}}\n"
			f := prepared(t, postgres.shared(t), oneTable, body)
			f.exec("insert into t values (1, 1)")
			if !sameFolder {
				f = f.reader()
			}
			f.call("pause sink out")
			f.start().Kill()
			must(t, os.RemoveAll(f.DataDir()))
			f.refused("run", 1, "has been used")
		})
	}
}

// The first start is held up in its copy, takes an event, and is killed before it has stored a position.
func TestACrashAfterTheMarkLeavesAStartThatWorks(t *testing.T) {
	t.Parallel()
	body := outSink + lookupRules + "  - {name: ping, on: {event: ping}, do: {sink: out, data: '9'}}\n"
	administrator := prepared(t, postgres.own(t), lookupTables+"; insert into u values (7, 'a')", body)
	administrator.exec("insert into t values (1, 7)")
	f := administrator.reader()
	lock, err := f.db.Begin()
	must(t, err)
	_, err = lock.Exec("lock table u")
	must(t, err)
	daemon := f.spawn("run")
	must(t, daemon.AwaitLog("taking a copy"))
	f.post("/v1/events/ping", "{}", "once")
	daemon.Kill()
	must(t, lock.Rollback())

	must(t, testdaemon.Await("the lock to be freed", time.Minute, func() (bool, error) {
		return f.number("select count(*) from pg_locks where locktype = 'advisory'") == 0, nil
	}))
	administrator.reader().refused("run", 1, "has been used")
	f.catchUp()
	f.expect("t:1 ping:9")
}

func TestASlotWithoutANoteCountsAsUsed(t *testing.T) {
	t.Parallel()
	f := prepared(t, postgres.shared(t), oneTable, outSink+oneRule)
	f.exec(fmt.Sprintf(`do $$ begin execute format('comment on publication %s is %%L',
		(select obj_description(oid, 'pg_publication')::jsonb - 'ecad_unused' from pg_publication)); end $$`, f.name)) // as an earlier release leaves it
	f.member().refused("run", 1, "earlier release, ecad run --accept-gap store loses nothing")
}

func TestRepeatingTheAdministratorsStatementsDoesNotMakeASlotUnused(t *testing.T) {
	t.Parallel()
	f := newFixture(t, postgres.shared(t), oneTable, outSink+oneRule)
	script := f.call("setup --dry-run")
	for statement := range strings.Lines(script) {
		f.exec(statement)
	}
	f.catchUp()
	for statement := range strings.Lines(script) {
		_, _ = f.db.Exec(statement) // psql goes on after an error
	}
	f.member().refused("run", 1, "has been used")
}

func TestASlotThatVanishedBeforeTheFirstRunIsAGap(t *testing.T) {
	t.Parallel()
	administrator := prepared(t, postgres.shared(t), oneTable, outSink+oneRule)
	administrator.loseLog()
	f := administrator.reader()
	f.refused("run", 1, "lost in a failover", "--accept-gap log")
	f.catchUp("--accept-gap", "log")
	f.exec("insert into t values (1, 1)")
	f.catchUp()
	f.expect("t:1")
}

func TestAClusterBeginsOnASlotThatAnAdministratorMade(t *testing.T) {
	t.Parallel()
	f := newFixture(t, postgres.shared(t), oneTable, clusterKey(sharedKafka(t).Brokers())+outSink+oneRule)
	for statement := range strings.Lines(f.call("setup --dry-run")) {
		f.exec(statement)
	}
	f.exec("insert into t values (1, 1)")
	first := f.reader()
	first.catchUp()
	first.expect("t:1")
}

func TestAnotherReadersSlotIsLeftAlone(t *testing.T) {
	t.Parallel()
	f := newFixture(t, postgres.shared(t), oneTable, outSink+"rules:\n  - {name: t, on: {table: t}, do: {sink: out}}\n")
	f.exec("create publication dbz_publication for all tables")
	f.exec("select pg_create_logical_replication_slot('" + f.name + "', 'pgoutput')")
	for _, command := range []string{"setup", "run", "check"} {
		f.refused(command, 1, "belongs to another reader", "choose another source.name")
	}
	f.refused("setup --dry-run", 0, "belongs to another reader")
	if made := f.number("select count(*) - 1 from pg_publication"); made != 0 {
		t.Errorf("ecad has made %d publications", made)
	}
}
