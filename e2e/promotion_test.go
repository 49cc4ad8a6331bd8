package e2e

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"ecad/internal/monitor"
	"ecad/internal/testing/testserver"
)

// pairFixture is an ecad whose URL lists a primary and its standby, each behind a proxy.
type pairFixture struct {
	*fixture
	pair    *testserver.Pair
	proxies map[testserver.Database]*testserver.Proxy
	rows    int
}

func newPairFixture(t *testing.T, dialect testserver.Dialect, schema, body string) *pairFixture {
	pair, err := testserver.StartPair(dialect)
	must(t, err)
	t.Cleanup(pair.Close)
	f := &pairFixture{fixture: newFixture(t, pair.Primary, schema, body), pair: pair, proxies: map[testserver.Database]*testserver.Proxy{}}
	var hosts []string
	for i, server := range []testserver.Database{pair.Primary, pair.Standby} {
		proxy, err := testserver.StartProxy(pair.Addresses()[i])
		must(t, err)
		t.Cleanup(proxy.Close)
		f.proxies[server], hosts = proxy, append(hosts, proxy.Address())
	}
	slices.Reverse(hosts) // the standby comes first
	if dialect == testserver.PostgresDialect {
		f.exec("create role ecad superuser login")
		f.Config.URL = "postgres://ecad:hunter2@" + strings.Join(hosts, ",") + "/" + f.name
	} else { // not root, whom MariaDB lets write to a read-only server
		f.exec("create user ecad identified by 'hunter2'; grant replication slave, replication client on *.* to ecad; grant all on " + f.name + ".* to ecad")
		if dialect == testserver.MariaDBDialect {
			f.exec("grant slave monitor on *.* to ecad")
		}
		f.Config.URL = "mysql://ecad:hunter2@" + strings.Join(hosts, ",") + "/" + f.name
	}
	must(t, errors.Join(f.Configure(f.Config), pair.AwaitReady()))
	return f
}

func (f *pairFixture) insert(count int) {
	f.t.Helper()
	for range count {
		f.rows++
		f.exec(fmt.Sprintf("insert into t values (%d, %[1]d)", f.rows))
	}
}

// promote leaves ecad to find the new primary by itself.
func (f *pairFixture) promote(how func() error) {
	f.t.Helper()
	f.db.Close()
	must(f.t, how())
	var err error
	f.db, err = f.pair.Primary.Open(f.name)
	must(f.t, err)
}

func (f *pairFixture) warnings() string {
	f.t.Helper()
	p, err := f.Try("check", "--restart") // a test may have changed source.url under its daemon
	must(f.t, errors.Join(err, p.Err()))
	return p.Output() + p.Log()
}

func (f *pairFixture) wantWarnings(phrases ...string) {
	f.t.Helper()
	said := f.warnings()
	for _, phrase := range phrases {
		if !strings.Contains(said, phrase) || strings.Contains(said, "hunter2") {
			f.t.Errorf("check does not say %q, or gives the password:\n%s", phrase, said)
		}
	}
}

func hasWarning(phrase string) func(monitor.Status) bool {
	return func(s monitor.Status) bool {
		return slices.ContainsFunc(s.Source.Warnings, func(w monitor.Warning) bool { return strings.Contains(w.Cause, phrase) })
	}
}

func TestPromotionsLoseAndRepeatNothing(t *testing.T) {
	on(t, allKinds, func(t *testing.T, k *kind) {
		placeholder, lock := "?", ""
		switch k {
		case postgres:
			placeholder = "$1"
		case mariaDB: // a plain read may come a moment before the commit is visible
			lock = " lock in share mode"
		}
		f := newPairFixture(t, k.dialect, oneTable+"; create table applied (id int)", outSink+`  db: {sql: {}}
rules:
  - name: t
    on: {table: t}
    with: {asked: {query: "select v from t where id = `+placeholder+lock+`", args: [new.id], timeout: 2m}}
    do:
      - {sink: out, data: "asked[0].v"}
      - {sink: db, sql: "insert into applied values (`+placeholder+`)", args: [new.id]}
  - {name: all, on: {table: t, op: insert}, when: new.id == 1, do: {sink: out, data: "0"}}
`)
		f.call("setup")
		daemon := f.start()
		awaitAll := func() {
			t.Helper()
			must(t, daemon.Await("every row's actions", func() bool {
				return len(f.actions()) > f.rows && f.number("select count(*) from applied") >= int64(f.rows)
			}))
		}
		f.insert(20)
		awaitAll()
		must(t, f.pair.AwaitReady())
		if said := f.warnings(); strings.Contains(said, "failover") || strings.Contains(said, "standby") {
			t.Errorf("check warns of a pair that is ready:\n%s", said)
		}

		// A crash, with actions under way.
		f.insert(200)
		f.promote(f.pair.Failover)
		f.insert(20)
		awaitAll()
		must(t, f.pair.Reattach())

		// A planned change, after which MySQL's former primary still answers.
		f.insert(200)
		f.promote(f.pair.Switchover)
		f.insert(20)
		awaitAll()
		must(t, f.pair.Reattach())

		// The primary hangs, and takes commits that ecad can get only from the standby.
		must(t, f.pair.AwaitReady())
		f.proxies[f.pair.Primary].Stall()
		f.insert(20)
		f.promote(f.pair.Failover)
		f.insert(20)
		awaitAll()

		actions := slices.DeleteFunc(f.actions(), hasData("0")) // distinct by id
		for i, action := range actions {
			if string(action.Data) != fmt.Sprint(i+1) {
				t.Fatalf("action %d is for the row %s", i+1, action.Data)
			}
		}
		if all, distinct := f.number("select count(*) from applied"), f.number("select count(distinct id) from applied"); all != distinct || len(actions) != f.rows {
			t.Errorf("%d rows gave %d actions, and %d statements for %d rows", f.rows, len(actions), all, distinct)
		}
		f.call("backfill all")
		must(t, daemon.Await("the backfill's action", func() bool { return len(f.actions()) == f.rows+2 }))
		must(t, daemon.Stop())
		if strings.Contains(daemon.Log(), "hunter2") {
			t.Error("the log has the password")
		}
	})
}

func TestPostgresSaysWhatAFailoverLacks(t *testing.T) {
	t.Parallel()
	f := newPairFixture(t, testserver.PostgresDialect, oneTable, outSink+oneRule)
	primary := f.pair.Primary.(*testserver.Postgres)
	isFailover := "select count(*) from pg_replication_slots where failover and slot_name = current_database()"

	// An administrator's statements make a failover slot.
	if said := f.call("setup --dry-run"); !strings.Contains(said, "failover => true") {
		t.Errorf("the dry run says:\n%s", said)
	}
	// So do setup and run of one that an earlier release made.
	for _, command := range []string{"setup", "run --until-caught-up"} {
		f.call("teardown --yes")
		must(t, os.RemoveAll(f.DataDir()))
		f.call("setup")
		f.exec("select pg_copy_logical_replication_slot(current_database(), 'plain'); select pg_drop_replication_slot(current_database())")
		f.exec("select pg_copy_logical_replication_slot('plain', current_database()); select pg_drop_replication_slot('plain')")
		f.wantWarnings("is not a failover slot yet")
		if said := f.call("setup --dry-run"); !strings.Contains(said, "ALTER_REPLICATION_SLOT") || f.number(isFailover) != 0 {
			t.Errorf("the dry run has altered the slot, or says:\n%s", said)
		}
		f.call(command)
		if f.number(isFailover) != 1 {
			t.Errorf("%s left the slot as it was", command)
		}
	}

	daemon := f.start()
	must(t, errors.Join(primary.Set("synchronous_standby_names = ''"), f.pair.Standby.Stop()))
	f.insert(1)
	f.awaitStatus(daemon, "a warning of the wait", hasWarning(`waits for the standby on the slot "standby"`))
	f.expect("")
	f.wantWarnings("waits for the standby", "cannot check it")
	must(t, primary.Set("synchronized_standby_slots = ''"))
	f.await(daemon, "t:1")

	standby := f.pair.Standby.(*testserver.Postgres)
	must(t, standby.WriteFile("postgresql.auto.conf", []byte("primary_conninfo = 'user=postgres host=127.0.0.1 port="+strings.Split(primary.Address(), ":")[1]+"'\n")))
	must(t, standby.Start())
	f.wantWarnings("synchronized_standby_slots is not set", "sync_replication_slots is off", "hot_standby_feedback is off", "primary_slot_name is not set", "has no dbname")
	if said := f.warnings(); strings.Contains(said, "SET synchronized_standby_slots = 'standby") {
		t.Errorf("no standby has a slot, so this fix would stall ecad: %s", said)
	}

	f.Config.URL = primary.URL(f.name)
	must(t, f.Configure(f.Config))
	must(t, daemon.Await("the standby to connect", func() bool { return strings.Contains(f.warnings(), "no standby copies the slot") }))
	must(t, standby.Stop())
	must(t, daemon.Await("silence about a single server", func() bool { return !strings.Contains(f.warnings(), "failover") }))
}

func TestMySQLSaysWhatAFailoverLacks(t *testing.T) {
	t.Parallel()
	f := newPairFixture(t, testserver.MariaDBDialect, oneTable, outSink+oneRule)
	primary, replica := f.pair.Primary.(*testserver.MySQL), f.pair.Standby.(*testserver.MySQL)
	must(t, replica.Exec("set global read_only = off, global binlog_row_metadata = 'MINIMAL'"))
	f.call("setup")
	listed := "for a failover to " + f.proxies[replica].Address() + ": "
	f.wantWarnings(listed+"it takes writes too", listed+"binlog_row_metadata is MINIMAL")
	must(t, replica.Exec("set global read_only = on; stop replica; reset replica all"))
	f.wantWarnings(listed + "it replicates from no server")
	must(t, primary.Demote())
	f.refused("check", 1, "there is no primary", "read_only = OFF")

	// One host is read whatever its role.
	f.Config.URL = primary.URL(f.name)
	must(t, f.Configure(f.Config))
	f.insert(1)
	f.catchUp()
	f.expect("t:1")
}
