package e2e

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"ecad/internal/monitor"
	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

var unavailable = testserver.WebhookReply{Status: http.StatusServiceUnavailable}

// hookConfig sends each change to the file and to a webhook.
func hookConfig(webhook *testserver.Webhook) string {
	return outSink + fmt.Sprintf("  hook: {webhook: {url: %q}}\n", webhook.URL()) +
		"rules:\n  - {name: t, on: {table: t}, do: [{sink: out, data: row.id}, {sink: hook, key: row.v, data: row.id}]}\n"
}

func accepted(t *testing.T, webhook *testserver.Webhook) []testdaemon.Action {
	t.Helper()
	var actions []testdaemon.Action
	for _, request := range webhook.Accepted() {
		action, err := testdaemon.ParseAction(request.Body)
		must(t, err)
		actions = append(actions, action)
	}
	return actions
}

func wantAccepted(t *testing.T, webhook *testserver.Webhook, want string) {
	t.Helper()
	if got := summary(accepted(t, webhook)); got != want {
		t.Fatalf("want the webhook to have taken %q, got %q", want, got)
	}
}

func (f *fixture) awaitAccepted(daemon *testdaemon.Process, webhook *testserver.Webhook, want string) {
	f.t.Helper()
	must(f.t, daemon.Await(want, func() bool { return webhook.Count() >= len(strings.Fields(want)) }))
	wantAccepted(f.t, webhook, want)
}

func sink(status monitor.Status, name string) monitor.SinkStatus {
	return status.Sinks[slices.IndexFunc(status.Sinks, func(s monitor.SinkStatus) bool { return s.Name == name })]
}

// slotPassed reports whether a column of the slot has reached a place in the log.
func (f *fixture) slotPassed(column, lsn string) bool {
	return f.number(fmt.Sprintf("select count(*) from pg_replication_slots where slot_name = '%s' and %s >= '%s'", f.name, column, lsn)) == 1
}

func (f *fixture) logEnd() string { return f.rows("select pg_current_wal_lsn()")[0] }

func TestDeadSinkOrKeyHoldsBackNoOther(t *testing.T) {
	on(t, unlessShort(bothKinds, postgres), func(t *testing.T, k *kind) {
		webhook := startWebhook(t)
		webhook.Always(unavailable)
		f := prepared(t, k.shared(t), oneTable, hookConfig(webhook))
		daemon := f.start()
		f.exec("insert into t values (1, 7), (2, 7), (3, 8)")
		f.await(daemon, "t:1 t:2 t:3")
		f.awaitStatus(daemon, "the trouble to show", func(s monitor.Status) bool {
			return sink(s, "hook").Queued == 3 && strings.Contains(sink(s, "hook").LastError, "503")
		})
		webhook.Respond(func(request testserver.WebhookRequest) (reply testserver.WebhookReply) {
			if strings.Contains(string(request.Body), `"partitionkey":"7"`) {
				return unavailable
			}
			return reply
		})
		f.awaitAccepted(daemon, webhook, "t:3")
		must(t, daemon.Stop())
		f.refused("run --until-caught-up --timeout 3s", 1, "timed out")
		webhook.Respond(nil)
		f.catchUp()
		wantAccepted(t, webhook, "t:3 t:1 t:2")
	})
}

func TestLostDataDirLosesNoUndeliveredAction(t *testing.T) {
	t.Parallel()
	webhook := startWebhook(t)
	webhook.Always(unavailable)
	f := prepared(t, postgres.shared(t), oneTable, hookConfig(webhook))
	daemon := f.start()
	f.exec("insert into t values (1, 7)")
	f.exec("insert into t values (2, 7)")
	f.await(daemon, "t:1 t:2")
	must(t, daemon.Stop()) // as it stops, it confirms all that it may
	before := f.actions()
	must(t, os.RemoveAll(f.DataDir()))
	must(t, os.Remove(f.Path(outFile)))
	f.exec("insert into t values (3, 7)")

	webhook.Respond(nil)
	f.refused("run --until-caught-up", 1, "slot", "--accept-gap store")
	f.refused("run --until-caught-up --accept-gap log", 1, "--accept-gap store")
	f.catchUp("--accept-gap", "store")
	wantAccepted(t, webhook, "t:1 t:2 t:3")
	after := f.actions()
	if !slices.EqualFunc(before, after[:2], sameButForSequence) || after[0].Sequence <= before[1].Sequence {
		t.Errorf("want the same actions with higher sequences:\n%s\n%s", before[0].Body, after[0].Body)
	}
}

func TestEmptyDataDirOnMySQLIsNotPaperedOver(t *testing.T) {
	on(t, binlogKinds, func(t *testing.T, k *kind) {
		f := prepared(t, k.shared(t), oneTable, outSink+oneRule)
		must(t, os.RemoveAll(f.DataDir()))
		f.exec("insert into t values (1, 1)")
		f.refused("run", 1, "data_dir", "--accept-gap store")
		f.catchUp("--accept-gap", "store")
		f.exec("insert into t values (2, 2)")
		f.catchUp()
		f.expect("t:2")
	})
}

func TestPastHoldLogBeingStoredIsEnough(t *testing.T) {
	t.Parallel()
	webhook := startWebhook(t)
	webhook.Always(unavailable)
	f := prepared(t, postgres.shared(t), oneTable+"; create table noise (text text)", hookConfig(webhook))
	daemon := f.start()
	f.exec("insert into t values (1, 7)")
	undelivered := f.logEnd()
	f.exec("insert into noise select repeat('x', 1000) from generate_series(1, 3000)")
	f.exec("insert into t values (2, 7)")
	f.await(daemon, "t:1 t:2")
	must(t, daemon.Stop())
	if f.slotPassed("confirmed_flush_lsn", undelivered) {
		t.Fatal("the slot passed an undelivered action, well within hold_log")
	}

	f.Config.HoldLog = "1MiB"
	must(t, f.Configure(f.Config))
	daemon = f.start()
	must(t, daemon.Await("the slot to move", func() bool { return f.slotPassed("confirmed_flush_lsn", undelivered) }))
	daemon.Kill()
	webhook.Respond(nil)
	f.catchUp()
	wantAccepted(t, webhook, "t:1 t:2")
}

func TestIdleTableRetainsNoLog(t *testing.T) {
	t.Parallel()
	f := prepared(t, postgres.shared(t), oneTable+"; create table noise (text text)", outSink+oneRule)
	daemon := f.start()
	f.exec("insert into noise select repeat('x', 1000) from generate_series(1, 3000)")
	end := f.logEnd()
	must(t, daemon.Await("the server to let go of the log", func() bool {
		f.exec("checkpoint") // only at such a record can a slot restart
		return f.slotPassed("restart_lsn", end)
	}))
}

func TestFullOutboxStopsReadingAndDropsNothing(t *testing.T) {
	on(t, bothKinds, func(t *testing.T, k *kind) {
		webhook := startWebhook(t)
		webhook.Always(unavailable)
		f := prepared(t, k.shared(t), oneTable, "max_outbox: 2KiB\n"+hookConfig(webhook))
		daemon := f.start()
		var all []string
		insert := func(count int) {
			var rows []string
			for range count {
				rows, all = append(rows, fmt.Sprintf("(%d, 7)", len(all))), append(all, fmt.Sprint("t:", len(all)))
			}
			f.exec("insert into t values " + strings.Join(rows, ","))
		}
		insert(20)
		f.awaitStatus(daemon, "reading to stop", func(s monitor.Status) bool {
			return s.Source.State == monitor.Blocked && strings.Contains(s.Source.Cause, "max_outbox")
		})
		must(t, daemon.AwaitLog("max_outbox"))
		for range 10 {
			insert(10)
		}
		if queued := sink(f.status(), "hook").Queued; queued != 20 || f.Ready() {
			t.Errorf("with a full outbox, %d actions are queued, and ready is %v", queued, f.Ready())
		}
		webhook.Respond(nil)
		f.awaitAccepted(daemon, webhook, strings.Join(all, " "))
		f.await(daemon, strings.Join(all, " "))
	})
}

func TestSIGTERMLetsARequestFinish(t *testing.T) {
	t.Parallel()
	webhook := startWebhook(t)
	webhook.Always(testserver.WebhookReply{Delay: 300 * time.Millisecond})
	f := prepared(t, postgres.shared(t), oneTable, hookConfig(webhook))
	daemon := f.start()
	f.exec("insert into t values (1, 7)")
	f.awaitAccepted(daemon, webhook, "t:1")
	must(t, daemon.Stop())
	f.catchUp()
	wantAccepted(t, webhook, "t:1")
	if log := daemon.Log(); strings.Contains(log, "WARN") || strings.Contains(log, "ERROR") {
		t.Errorf("all was well, but the log says:\n%s", log)
	}
}

func TestNothingThatHangsKeepsEcadFromEnding(t *testing.T) {
	on(t, bothKinds, func(t *testing.T, k *kind) {
		webhook := startWebhook(t)
		webhook.Always(testserver.WebhookReply{Hang: true})
		f := prepared(t, k.shared(t), oneTable, strings.Replace(hookConfig(webhook), "url:", "timeout: 1h, url:", 1))
		proxy := f.throughProxy()
		f.exec("insert into t values (1, 7)")
		daemon := f.start()
		must(t, daemon.Await("a request", func() bool { return len(webhook.Requests()) > 0 }))
		proxy.Stall()
		must(t, daemon.Stop())
		f.refused("run --until-caught-up --timeout 1s", 1, "timed out after 1s")

		proxy.Resume()
		job := f.spawn("run --until-caught-up")
		must(t, job.Await("another request", func() bool { return len(webhook.Requests()) > 1 }))
		must(t, job.Signal(syscall.SIGTERM))
		f.ended(job, 1, "not caught up", "hook")
		webhook.Respond(nil)
		f.catchUp()
		wantAccepted(t, webhook, "t:1")
	})
}

func TestServerShutsDownWhileEcadIsBlocked(t *testing.T) {
	on(t, bothKinds, func(t *testing.T, k *kind) {
		const rows = 30_000 // more than ecad and the sockets take in
		webhook := startWebhook(t)
		webhook.Always(unavailable)
		config := strings.Replace(hookConfig(webhook), "{sink: hook, key: row.v, data: row.id}]}", "]}\n"+
			"  - {name: first, on: {table: t}, when: new.id < 0, do: {sink: hook, data: new}}", 1)
		f := prepared(t, k.own(t), "create table t (id int primary key, v int, filler text)", "max_outbox: 2KiB\n"+config)
		daemon := f.start()
		f.exec("insert into t values (-1, 0, repeat('x', 3000))")
		f.awaitStatus(daemon, "reading to stop", func(s monitor.Status) bool { return s.Source.State == monitor.Blocked })
		f.exec(fill(k, rows))
		must(t, f.server.Stop())
		must(t, f.server.Start())
		webhook.Respond(nil)
		f.awaitStatus(daemon, "the rest", func(s monitor.Status) bool { return sink(s, "out").Settled > rows })
		if got := len(f.actions()); got != rows+1 {
			t.Errorf("want %d actions, got %d", rows+1, got)
		}
	})
}
