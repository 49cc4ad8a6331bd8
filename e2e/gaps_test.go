package e2e

import (
	"os"
	"strings"
	"testing"
	"time"

	"ecad/internal/monitor"
	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

// loseLog makes the server forget what ecad has not read.
func (f *fixture) loseLog() {
	must(f.t, testdaemon.Await("the log to go", time.Minute, func() (bool, error) {
		if f.server.Dialect() == testserver.PostgresDialect {
			_, err := f.db.Exec("select pg_drop_replication_slot('" + f.name + "')")
			return err == nil, nil
		}
		err := f.server.RotateLog()
		files := f.rows("show binary logs")
		f.exec("purge binary logs to '" + strings.Fields(files[len(files)-1])[0] + "'")
		time.Sleep(50 * time.Millisecond) // MariaDB keeps a file until its next checkpoint
		f.exec("purge binary logs to '" + strings.Fields(files[len(files)-1])[0] + "'")
		return len(f.rows("show binary logs")) == 1, err
	}))
}

func TestGapStopsEcadUntilItIsAccepted(t *testing.T) {
	on(t, allKinds, func(t *testing.T, k *kind) {
		webhook := startWebhook(t)
		webhook.Always(unavailable)
		f := prepared(t, k.own(t), oneTable, hookConfig(webhook))
		daemon := f.start()
		f.exec("insert into t values (1, 7)")
		f.await(daemon, "t:1")
		must(t, daemon.Stop())
		f.exec("insert into t values (2, 7)")
		f.loseLog()

		for _, command := range []string{"run", "run --until-caught-up --accept-gap store", "setup", "check"} {
			f.refused(command, 1, "slot|purged", "--accept-gap log")
		}
		f.refused("status", 0, "gap in the log", "--accept-gap log")
		webhook.Respond(nil)
		f.refused("run --until-caught-up --accept-gap log", 0, "going on past a gap")
		f.exec("insert into t values (3, 7)")
		f.catchUp()
		f.expect("t:3")
		wantAccepted(t, webhook, "t:1 t:3")
	})
}

func TestAcceptingOneGapDoesNotExcuseTheNext(t *testing.T) {
	on(t, unlessShort(allKinds, postgres, mariaDB), func(t *testing.T, k *kind) {
		f := prepared(t, k.shared(t), oneTable+"; insert into t values (0, 0)", outSink+oneRule)
		spoil := "set session binlog_row_image = 'MINIMAL'; update t set v = v + 1 where id = 0; set session binlog_row_image = 'FULL'"
		if k == postgres {
			spoil = "alter table t replica identity default; update t set v = v + 1 where id = 0; alter table t replica identity full"
		}
		f.exec(spoil)
		f.exec("insert into t values (1, 1)")
		f.refused("run", 1, "binlog_row_image|replica identity")
		daemon := f.start("--accept-gap log")
		f.await(daemon, "t:1")
		f.awaitClock(daemon, time.Now())
		f.exec("insert into t values (2, 2)")
		f.exec(spoil)
		f.ended(daemon, 1, "--accept-gap log")
		f.expect("t:2")
	})
}

func TestRestoredDataDirIsAGapOnPostgres(t *testing.T) {
	t.Parallel()
	f := prepared(t, postgres.shared(t), oneTable, outSink+oneRule)
	must(t, os.CopyFS(f.Path("backup"), os.DirFS(f.DataDir())))
	f.exec("insert into t values (1, 1)")
	f.catchUp()
	must(t, os.RemoveAll(f.DataDir()))
	must(t, os.Rename(f.Path("backup"), f.DataDir()))
	f.exec("insert into t values (2, 2)")
	f.refused("run", 1, "slot", "--accept-gap log")
	f.catchUp("--accept-gap", "log")
	f.expect("t:1 t:2") // and sequence still rises
}

func TestDroppedColumnStopsNothingAcrossRestarts(t *testing.T) {
	on(t, costlyKinds(), func(t *testing.T, k *kind) {
		f := prepared(t, k.shared(t), oneTable, outSink+oneRule+"  - {name: v, on: {table: t}, do: {sink: out, data: new.v}}\n")
		f.exec("insert into t values (1, 10)")
		f.exec("alter table t drop column v")
		f.exec("insert into t values (2)")
		f.refused("run --until-caught-up", 0, "schema has changed")
		f.expect("t:1 v:10 t:2")
		f.exec("insert into t values (3)")
		f.catchUp()
		f.expect("t:3")
		if letters := f.letters(); len(letters) != 2 || letters[0].Rule != "v" || !strings.Contains(letters[0].Cause, "column") {
			t.Errorf("want two dead letters about the column, got %+v", letters)
		}
		f.refused("check", 0, `ecad\.yaml:\d+:\d+: warning: unknown column`)
		f.exec("alter table t add column v int")
		f.exec("insert into t values (4, 40)")
		f.catchUp()
		f.expect("t:4 v:40")
	})
}

// MySQL purges by age, so counting its binlogs would keep the alert on retained log firing for ever.
func TestMySQLRetainsNoLogForEcad(t *testing.T) {
	on(t, []*kind{mySQL}, func(t *testing.T, k *kind) {
		f := prepared(t, k.shared(t), oneTable, outSink+oneRule)
		f.awaitStatus(f.start(), "the size of the binlogs", func(s monitor.Status) bool { return s.Source.RetainedBytes > 0 })
		metrics, err := f.HTTP("GET", "/metrics", "", nil)
		must(t, err)
		if !strings.Contains(string(metrics), "\necad_source_retained_log_bytes 0\n") {
			t.Errorf("want no retained log in\n%s", metrics)
		}
	})
}
