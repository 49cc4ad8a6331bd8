package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"ecad/internal/monitor"
)

const (
	othersSchema = "; create table others (timers int, events int); insert into others values (0, 0)"
	askedRule    = `  - {name: asked, on: {event: ask}, do: {sink: db, sql: "update others set events = events + 1"}}` + "\n"
)

// standby returns an ecad with the same config and database, and an empty data_dir of its own.
func (f *fixture) standby() *fixture {
	f.t.Helper()
	standby := *f
	standby.Ecad = newFixture(f.t, f.server, "", "").Ecad
	must(f.t, standby.Configure(f.Config))
	return &standby
}

func (f *fixture) pay(id, amount int) {
	f.t.Helper()
	f.exec(fmt.Sprintf("insert into payments values (%d, %d)", id, amount))
}

// backUp returns what puts the present data_dir back.
func (f *fixture) backUp() (restore func()) {
	f.t.Helper()
	must(f.t, os.CopyFS(f.Path("backup"), os.DirFS(f.DataDir())))
	return func() {
		must(f.t, os.RemoveAll(f.DataDir()))
		must(f.t, os.CopyFS(f.DataDir(), os.DirFS(f.Path("backup"))))
	}
}

func TestSQLThatAStandbyNeverReadBecomesDeadLetters(t *testing.T) {
	on(t, binlogKinds, func(t *testing.T, k *kind) {
		f := prepared(t, k.shared(t), counterSchema, counterRules(k, dbSink))
		f.pay(1, 1)
		f.pay(2, 10)
		standby := f.standby()
		standby.catchUp("--accept-gap", "store")
		// MariaDB gives a transaction the time of its last write. Earlier commits then look as new as a restored source's.
		f.exec("set timestamp = unix_timestamp() - 60; insert into payments values (3, 100); set timestamp = default")
		standby.catchUp()
		f.pay(4, 1000)
		f.catchUp()
		if k == mySQL {
			f.wantRows("select * from counter", "1100,2")
			f.wantLetters(4, "does not show that any has applied this one")
			f.call("dlq retry --all")
			f.catchUp()
		}
		f.wantRows("select * from counter", "1111,4")
		standby.catchUp()
		standby.wantLetters(0, "")
		f.wantRows("select * from counter", "1111,4")
	})
}

// The slot has moved past actions that only the first ecad's queue holds.
func TestSQLThatATakeoverLeftInAQueueBecomesDeadLetters(t *testing.T) {
	t.Parallel()
	f := prepared(t, postgres.shared(t), counterSchema, counterRules(postgres, dbSink))
	f.pay(1, 1)
	f.catchUp()
	f.call("pause sink db")
	f.pay(2, 10)
	f.catchUp()
	f.exec("select pg_replication_slot_advance('" + f.name + "', pg_current_wal_flush_lsn())") // as hold_log does
	f.pay(3, 100)
	f.standby().catchUp("--accept-gap", "store")
	f.call("resume sink db")
	f.pay(4, 1000)
	f.catchUp("--accept-gap", "log")
	f.wantRows("select * from counter", "1101,3")
	f.wantLetters(2, "does not show that any has applied this one")
	f.call("dlq retry --all")
	f.catchUp()
	f.wantRows("select * from counter", "1111,4")
}

func TestSQLFromStateThatAStandbyLackedBecomesDeadLetters(t *testing.T) {
	t.Parallel()
	f := prepared(t, mariaDB.shared(t), counterSchema+othersSchema+"; create table refunds (id int primary key)", counterRules(mariaDB, dbSink)+`
  - name: refunded
    on: {sequence: [{as: paid, table: payments, by: new.id}, {as: back, table: refunds, by: new.id}], within: 1h}
    do: {sink: db, sql: "update others set events = events + 1"}
`)
	f.pay(1, 1)
	f.catchUp()
	standby := f.standby()
	standby.catchUp("--accept-gap", "store")
	f.pay(2, 10)
	f.exec("insert into refunds values (1)")
	f.pay(3, 100)
	standby.catchUp()
	f.catchUp()
	f.wantRows("select * from counter, others", "111,3,0,0")
	f.wantLetters(1, "its rules had less state")
}

// The restored store numbers its actions otherwise, and is past the later copy's numbers before its sink first connects.
func TestSQLIsNotRepeatedByABackupThatHasOvertakenItsLaterCopy(t *testing.T) {
	on(t, []*kind{postgres, mariaDB}, func(t *testing.T, k *kind) {
		rules := counterRules(k, dbSink) + askedRule + "  - {name: tell, on: {table: payments}, do: {sink: out}}\n"
		f := prepared(t, k.shared(t), counterSchema+othersSchema, rules)
		f.call("pause sink db")
		daemon := f.start()
		_, err := f.HTTP("POST", "/v1/events/ask", "{}", nil)
		must(t, err)
		f.awaitStatus(daemon, "the event's action", func(s monitor.Status) bool { return dbStatus(s).Queued == 1 })
		must(t, daemon.Stop())
		restore := f.backUp()
		f.call("resume sink db")
		f.call("pause sink out") // which keeps Postgres's slot before the payments
		f.pay(1, 1)
		f.pay(2, 10)
		f.catchUp()
		f.wantRows("select * from counter, others", "11,2,0,1")

		restore()
		must(t, f.SetBody(rules+"  - {name: more, priority: 1, on: {table: payments}, do: ["+strings.Repeat("{sink: out}, ", 20)+"]}\n"))
		f.catchUp("--accept-gap", "log")
		f.call("resume sink db")
		f.pay(3, 100)
		f.catchUp()
		f.wantRows("select * from counter, others", "111,3,0,1")
		f.wantLetters(1, "restored from a backup")
	})
}

// A crash can leave an applied action in the queue, and a standby then overwrites the row's last action.
func TestSQLFromAnEventIsNotRepeatedAfterACrashAndATakeover(t *testing.T) {
	t.Parallel()
	f := prepared(t, mariaDB.shared(t), counterSchema+othersSchema, counterRules(mariaDB, dbSink)+askedRule)
	f.call("pause sink db")
	daemon := f.start()
	_, err := f.HTTP("POST", "/v1/events/ask", "{}", nil)
	must(t, err)
	f.awaitStatus(daemon, "the event's action", func(s monitor.Status) bool { return dbStatus(s).Queued == 1 })
	must(t, daemon.Stop())
	f.call("resume sink db")
	asAfterTheCrash := f.backUp()
	f.catchUp()
	asAfterTheCrash()

	standby := f.standby()
	standby.catchUp("--accept-gap", "store")
	f.pay(1, 1)
	standby.catchUp()
	f.pay(2, 10)
	f.catchUp()
	f.wantRows("select * from counter, others", "11,2,0,1")
	f.wantLetters(0, "")
}
