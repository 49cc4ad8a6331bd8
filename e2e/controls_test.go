package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"ecad/internal/monitor"
	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

// These tests hold a rule up for an hour, so a control that waited for it would run into the test's timeout. The
// simulator checks, on simulated time, that they answer within two seconds.

func getRules(url, timeout string) string {
	return outSink + fmt.Sprintf(`rules:
  - name: ask
    on: {table: t}
    with: {risk: {get: %q, params: {id: new.id}, headers: {Authorization: Bearer secret}, timeout: %s}}
    do: {sink: out, data: risk.score}
  - {name: t, on: {table: t}, do: {sink: out, data: row.id}}
  - {name: event, on: {event: ping}, do: {sink: out, data: "0"}}
`, url, timeout)
}

// scores answers ten times the id.
func scores(request testserver.WebhookRequest) testserver.WebhookReply {
	id, found := strings.CutPrefix(request.Target, "/?id=")
	if !found || request.Method != http.MethodGet || request.Header.Get("Authorization") != "Bearer secret" {
		return testserver.WebhookReply{Status: http.StatusBadRequest}
	}
	return testserver.WebhookReply{Body: `{"score": ` + id + `0}`}
}

func TestGetLookup(t *testing.T) {
	t.Parallel()
	service := startWebhook(t)
	service.Respond(scores)
	f := prepared(t, postgres.shared(t), oneTable, getRules(service.URL()+"/", "500ms"))
	daemon := f.start()
	service.Next(testserver.WebhookReply{Status: http.StatusServiceUnavailable})
	f.exec("insert into t values (1)")
	f.await(daemon, "ask:10 t:1")

	service.Always(testserver.WebhookReply{Hang: true})
	f.exec("insert into t select generate_series(2, 1001)")
	f.awaitStatus(daemon, "the dead letters", func(s monitor.Status) bool { return s.DeadLetters == 1000 })
	if down := f.status().LookupsDown; len(down) != 1 || down[0].Rule != "ask" || down[0].Lookup != "risk" {
		t.Errorf("the lookups that are down: %+v", down)
	}
	metrics, err := f.HTTP(http.MethodGet, "/metrics", "", nil)
	must(t, err)
	if !bytes.Contains(metrics, []byte(`ecad_lookup_down{lookup="risk",rule="ask"} 1`)) || !strings.Contains(f.call("status"), "lookup risk of ask is down") {
		t.Error("the metrics or the status do not say that the service is down")
	}

	service.Respond(scores)
	f.call("dlq retry --rule ask")
	must(t, daemon.Await("the retried firings", func() bool { return len(f.actions()) == 2+2000 }))
	if status := f.status(); status.DeadLetters != 0 || len(status.LookupsDown) != 0 {
		t.Errorf("after the retry: %+v", status)
	}
}

// stuck returns a daemon whose rule ask has evaluated row 1 of a transaction, and hangs on row 2.
func stuck(t *testing.T) (*fixture, *testdaemon.Process, *testserver.Webhook) {
	t.Parallel()
	service := startWebhook(t)
	service.Respond(func(request testserver.WebhookRequest) testserver.WebhookReply {
		reply := scores(request)
		reply.Hang = request.Target == "/?id=2"
		return reply
	})
	f := prepared(t, postgres.shared(t), oneTable, getRules(service.URL()+"/", "1h"))
	daemon := f.start()
	f.exec("insert into t values (1), (2)")
	f.awaitStatus(daemon, "a long step", func(s monitor.Status) bool { return s.Source.BusySeconds > 0 })
	return f, daemon, service
}

func TestAStuckRuleHoldsUpNoCommandAndNoStop(t *testing.T) {
	f, daemon, service := stuck(t)
	_, err := f.HTTP(http.MethodPost, "/v1/events/ping", "{}", nil)
	must(t, err)
	if said := f.call("pause rule t"); !strings.Contains(said, "has yet to read") {
		t.Errorf("the pause says: %s", said)
	}
	f.awaitStatus(daemon, "a warning", func(s monitor.Status) bool {
		return len(s.Source.Warnings) == 1 && strings.Contains(s.Source.Warnings[0].Remedy, "pause rule ask --now") && !f.Ready()
	})
	must(t, daemon.Stop())
	f.expect("")

	service.Respond(scores)
	f.exec("insert into t values (3)")
	f.catchUp()
	f.expect("ask:10 t:1 ask:20 t:2 event:0 ask:30")
}

func TestAReloadMendsAStuckRule(t *testing.T) {
	f, daemon, _ := stuck(t)
	mended := startWebhook(t)
	mended.Respond(scores)
	must(t, f.SetBody(getRules(mended.URL()+"/", "1h")))
	f.call("reload")
	f.await(daemon, "ask:10 t:1 ask:20 t:2")
}

func TestPauseNowGetsPastAStuckRule(t *testing.T) {
	f, daemon, service := stuck(t)
	f.call("pause rule ask --now")
	f.exec("insert into t values (3)")
	f.await(daemon, "t:1 t:2 t:3")
	service.Respond(scores)
	f.call("resume rule ask")
	f.awaitStatus(daemon, "the resume", func(s monitor.Status) bool { return s.WaitingCommands == 0 })
	f.call("dlq retry --rule ask")
	f.await(daemon, "ask:10 ask:20")
}

const copyingRule = "  - {name: copy, on: {table: t}, with: {u: {row: u, where: it.id == 1}}, do: {sink: out, data: u.id}}\n"

func TestWaitingForASnapshotHoldsUpNoRule(t *testing.T) {
	t.Parallel()
	const rules = outSink + oneRule + "  - {name: u, on: {table: u}, do: {sink: out, data: row.id}}\n"
	f := prepared(t, postgres.own(t), oneTable+"; create table u (id int primary key); insert into u values (1)", rules)
	daemon := f.start()
	open, err := f.db.Begin()
	must(t, err)
	_, err = open.Exec("select txid_current()")
	must(t, err)

	_, err = f.HTTP(http.MethodPost, "/v1/rules/u/backfill", "", nil)
	must(t, err)
	f.exec("insert into t values (1)")
	f.await(daemon, "t:1")
	must(t, f.SetBody(rules+copyingRule))
	reload := f.spawn("reload")
	must(t, reload.AwaitLog("reloading: opening a snapshot"))
	f.exec("insert into t values (2)")
	f.await(daemon, "t:2")

	must(t, open.Rollback())
	f.ended(reload, 0, "reloaded: 3 rules")
	f.await(daemon, "u:1")
	f.exec("insert into t values (3)")
	f.await(daemon, "t:3 copy:1")
}

func TestAReloadThatNeedsACopyClearsAFullOutbox(t *testing.T) {
	t.Parallel()
	receiver := startWebhook(t)
	receiver.Always(testserver.WebhookReply{Status: http.StatusServiceUnavailable})
	config := func(maxOutbox, rules string) string {
		return fmt.Sprintf("max_outbox: %s\n%s  web: {webhook: {url: %q}}\nrules:\n  - {name: web, on: {table: [t, u]}, do: {sink: web}}\n%s", maxOutbox, outSink, receiver.URL(), rules)
	}
	f := prepared(t, postgres.shared(t), oneTable+"; create table u (id int primary key); insert into u values (1)", config("10KiB", ""))
	daemon := f.start()
	f.exec("insert into t select generate_series(1, 100)")
	f.awaitStatus(daemon, "blocked", func(s monitor.Status) bool { return s.Source.State == monitor.Blocked })
	f.exec("insert into t values (101)")
	must(t, f.SetBody(config("1GiB", copyingRule)))
	f.call("reload")
	f.awaitStatus(daemon, "the new rules", func(s monitor.Status) bool { return len(s.Rules) == 2 })
	f.exec("insert into t values (102)")
	f.await(daemon, "copy:1")
}

func TestMissedTicksAndReplaysHeedMaxOutbox(t *testing.T) {
	t.Parallel()
	const limit = 20 << 10
	f := prepared(t, postgres.shared(t), "", fmt.Sprintf(`max_outbox: %d
sinks: {out: {file: {path: %s, retain: 1h}}}
rules: [{name: tick, on: {every: 5ms}, do: {sink: out}}]`, limit, outFile))
	f.call("pause sink out")
	time.Sleep(2 * time.Second) // five times the limit
	daemon := f.spawn("run")
	f.awaitStatus(daemon, "blocked", func(s monitor.Status) bool { return s.Source.State == monitor.Blocked })
	if got := f.status().OutboxBytes; got > limit+1024 {
		t.Errorf("the outbox has %d bytes", got)
	}
	f.call("resume sink out")
	must(t, daemon.Await("the missed ticks", func() bool { return len(f.actions()) > 400 }))
	f.refused("replay out --since 1h", 1, "max_outbox has room for")
}

func TestACommitFromTheFutureDoesNotMoveTheClock(t *testing.T) {
	on(t, binlogKinds, func(t *testing.T, k *kind) {
		f := prepared(t, k.shared(t), oneTable, outSink+"rules: [{name: late, on: {table: t}, debounce: 200ms, do: {sink: out, data: row.id}}]")
		daemon := f.start()
		f.exec("set timestamp = unix_timestamp() + 365 * 86400; insert into t (id) values (1); set timestamp = default")
		f.await(daemon, "late:1")
		f.exec("insert into t (id) values (2)")
		f.await(daemon, "late:2")
		// MySQL logs the true time of a commit too, so it has nothing to warn of.
		if source := f.status().Source; time.Until(source.Clock) > time.Hour || k == mariaDB && len(source.Warnings) != 1 {
			t.Errorf("the source is %+v", source)
		}
	})
}

func TestCtrlCStopsAStuckTailAndKeepsItsRecording(t *testing.T) {
	t.Parallel()
	service := startWebhook(t)
	service.Next(testserver.WebhookReply{Body: `{"score": 1}`}, testserver.WebhookReply{Hang: true})
	f := prepared(t, postgres.shared(t), oneTable, getRules(service.URL()+"/", "1h"))
	tail := f.spawn("tail --record recorded.yaml")
	must(t, tail.AwaitLog("watching"))
	f.exec("insert into t values (1)")
	f.exec("insert into t values (2)")
	must(t, tail.Await("the second lookup", func() bool { return len(service.Requests()) == 2 }))
	must(t, tail.Stop())
	f.refused("test recorded.yaml", 0, "1 step")
}
