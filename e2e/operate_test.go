package e2e

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"strings"
	"testing"

	"ecad/internal/monitor"
	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

// operated is an ecad that runs either as a daemon, or as a job now and then.
type operated struct {
	*fixture
	webhook *testserver.Webhook
	daemon  *testdaemon.Process // nil for a job
}

// eitherWay runs a test with the daemon running and not. The config is made for the test's webhook.
func eitherWay(t *testing.T, schema string, config func(*testserver.Webhook) string, test func(*testing.T, *operated)) {
	on(t, bothKinds, func(t *testing.T, k *kind) {
		for _, way := range []string{"running", "stopped"} {
			t.Run(way, func(t *testing.T) {
				o := &operated{webhook: startWebhook(t)}
				o.fixture = prepared(t, k.shared(t), schema, config(o.webhook))
				if way == "running" {
					o.daemon = o.start()
				}
				test(t, o)
			})
		}
	})
}

func fileOnly(body string) func(*testserver.Webhook) string {
	return func(*testserver.Webhook) string { return body }
}

// gets wants these actions next in the file.
func (o *operated) gets(want string) {
	o.t.Helper()
	if o.daemon != nil {
		o.await(o.daemon, want)
		return
	}
	o.catchUp()
	o.expect(want)
}

// posts wants the webhook to have taken these actions in all.
func (o *operated) posts(want string) {
	o.t.Helper()
	if o.daemon != nil {
		o.awaitAccepted(o.daemon, o.webhook, want)
		return
	}
	o.catchUp()
	wantAccepted(o.t, o.webhook, want)
}

func (o *operated) reaches(what string, holds func(monitor.Status) bool) {
	o.t.Helper()
	if o.daemon != nil {
		o.awaitStatus(o.daemon, what, holds)
	} else if o.catchUp(); !holds(o.status()) {
		o.t.Fatalf("want %s, got %+v", what, o.status())
	}
}

func (o *operated) hasLetters(count int64) {
	o.t.Helper()
	o.reaches(fmt.Sprint(count, " dead letters"), func(s monitor.Status) bool { return s.DeadLetters == count })
}

func (o *operated) restart() {
	if o.daemon != nil {
		o.daemon.Kill()
		o.daemon = o.start()
	}
}

func TestPausedRuleMissesExactlyWhatHappensMeanwhile(t *testing.T) {
	eitherWay(t, oneTable, fileOnly(outSink+oneRule), func(t *testing.T, o *operated) {
		o.exec("insert into t values (1, 1)")
		o.call("pause rule t")
		o.exec("insert into t values (2, 2)")
		o.restart()
		if !o.status().Rules[0].Paused {
			t.Error("status does not show the pause")
		}
		o.exec("insert into t values (3, 3)")
		o.call("resume rule t")
		o.exec("insert into t values (4, 4)")
		o.gets("t:1 t:4")
		o.refused("pause rule tt", 2, `"t"`)
	})
}

func TestPausedSinkQueues(t *testing.T) {
	eitherWay(t, oneTable, hookConfig, func(t *testing.T, o *operated) {
		o.exec("insert into t values (1, 7)")
		o.call("pause sink hook")
		o.exec("insert into t values (2, 7)")
		o.gets("t:1 t:2")
		o.reaches("one queued action", func(s monitor.Status) bool { return sink(s, "hook").Queued == 1 && sink(s, "hook").Paused })
		if o.daemon != nil {
			must(t, o.daemon.Stop())
			o.daemon = o.start()
		}
		o.exec("insert into t values (3, 7)")
		o.gets("t:3")
		wantAccepted(t, o.webhook, "t:1")
		o.call("resume sink hook")
		o.posts("t:1 t:2 t:3")
	})
}

func TestFailedFiringsAreShownRetriedAndDropped(t *testing.T) {
	rule := func(data string) string {
		return outSink + "rules:\n  - {name: ratio, on: {table: t}, do: {sink: out, data: " + data + "}}\n"
	}
	eitherWay(t, oneTable, fileOnly(rule("new.id / new.v")), func(t *testing.T, o *operated) {
		o.exec("insert into t values (10, 0), (20, 0), (30, 0), (40, 8)")
		o.gets("ratio:5")
		o.hasLetters(3)
		letters := o.letters()
		o.refused(fmt.Sprint("dlq show ", letters[0].ID), 0, "ratio", "zero", `"id": 10`)
		o.call(fmt.Sprint("dlq drop ", letters[0].ID))
		o.refused(fmt.Sprint("dlq show ", letters[0].ID), 2, "no dead letter")
		o.refused("dlq retry --all", 0, "2 failed again")
		o.restart()
		o.hasLetters(2)

		must(t, o.SetBody(rule("new.id / (new.v + 1)")))
		o.call("reload")
		o.call("dlq retry --rule ratio")
		o.gets("ratio:20 ratio:30")
		o.hasLetters(0)
	})
}

func TestRefusedActionIsRetriedUnchanged(t *testing.T) {
	eitherWay(t, oneTable, hookConfig, func(t *testing.T, o *operated) {
		o.webhook.Next(testserver.WebhookReply{Status: http.StatusBadRequest})
		o.exec("insert into t values (1, 7), (2, 7)")
		o.posts("t:2")
		o.hasLetters(1)
		o.refused("dlq list --sink hook", 0, "400", `ID +TIME +RULE +SINK +CAUSE +KEY`)
		o.call("dlq retry --sink hook")
		o.posts("t:2 t:1")
		if requests := o.webhook.Requests(); string(requests[0].Body) != string(requests[2].Body) {
			t.Errorf("the retry differs:\n%s\n%s", requests[0].Body, requests[2].Body)
		}
		o.hasLetters(0)
	})
}

func TestReplayDeliversTheSameBytes(t *testing.T) {
	config := func(webhook *testserver.Webhook) string {
		return strings.Replace(hookConfig(webhook), "url:", "retain: 1h, url:", 1) +
			"  - {name: other, on: {table: t}, when: new.id == 2, do: {sink: hook, key: row.v, data: row.id}}\n"
	}
	eitherWay(t, oneTable, config, func(t *testing.T, o *operated) {
		o.exec("insert into t values (1, 7)")
		o.exec("insert into t values (2, 7)")
		o.posts("t:1 t:2 other:2")
		o.call("replay hook --since 1h --rule t")
		o.posts("t:1 t:2 other:2 t:1 t:2")
		o.call("replay hook --since " + accepted(t, o.webhook)[1].Time.Format("2006-01-02T15:04:05.999999Z"))
		o.posts("t:1 t:2 other:2 t:1 t:2 t:2 other:2")
		var bodies [][]byte
		for _, request := range o.webhook.Accepted() {
			bodies = append(bodies, request.Body)
		}
		if distinct, err := testdaemon.Distinct(bodies); err != nil || len(distinct) != 3 {
			t.Errorf("want 3 distinct actions, got %d: %v", len(distinct), err)
		}
		o.refused("replay out --since 1h", 2, "retain")
	})
}

func TestSinkWithAQueueIsRemovedOnlyAfterAReset(t *testing.T) {
	eitherWay(t, oneTable, hookConfig, func(t *testing.T, o *operated) {
		o.call("pause sink hook")
		o.exec("insert into t values (1, 7), (2, 7)")
		o.gets("t:1 t:2")
		must(t, o.SetBody(outSink+oneRule))
		o.refused("reload", 2, "2 queued actions", "ecad reset sink hook")
		if o.daemon == nil {
			o.refused("run", 2, "ecad reset sink hook")
		}
		o.refused("reset sink hook", 0, "discarded 2")
		o.call("reload")
		o.exec("insert into t values (3, 7)")
		o.gets("t:3")

		must(t, o.SetBody(hookConfig(o.webhook))) // a new sink of that name starts empty, and not paused
		o.call("reload")
		o.exec("insert into t values (4, 7)")
		o.posts("t:4")
	})
}

func TestEditThatDiscardsStateNeedsAReset(t *testing.T) {
	pairs := func(by string) string {
		return outSink + oneRule + fmt.Sprintf(`  - name: pair
    on: {sequence: [{as: a, table: t, by: %q}, {as: b, table: t, by: %[1]q}], within: 1h}
    do: {sink: out, data: "[a.new.id, b.new.id]"}
`, by)
	}
	eitherWay(t, oneTable, fileOnly(pairs("new.v")), func(t *testing.T, o *operated) {
		o.exec("insert into t values (1, 7)")
		o.gets("t:1")
		must(t, o.SetBody(pairs("abs(new.v)")))
		o.refused("reload", 2, "ecad reset pair")
		o.call("reset pair")
		o.exec("insert into t values (2, 7)")
		o.exec("insert into t values (3, -7)")
		o.gets("t:2 t:3 pair:[2,3]")
	})
}

func TestSetupThenReloadAddsATable(t *testing.T) {
	eitherWay(t, oneTable+"; create table u (id int primary key, v int); insert into u values (1, 1)", fileOnly(outSink+oneRule), func(t *testing.T, o *operated) {
		o.exec("update u set v = 2")
		o.exec("insert into t values (1, 1)")
		o.gets("t:1")
		must(t, o.SetBody(outSink+oneRule+"  - {name: u, on: {table: u}, do: {sink: out, data: '[old.v, new.v]'}}\n"))
		if o.daemon != nil && o.server.Dialect() == testserver.PostgresDialect {
			o.refused("reload", 1, "ecad setup")
		}
		o.exec("insert into t values (2, 2)")
		o.call("setup")
		o.call("reload")
		o.exec("update u set v = 3")
		o.exec("insert into t values (3, 3)")
		o.gets("t:2 u:[2,3] t:3")
	})
}

func TestTeardownUndoesSetup(t *testing.T) {
	eitherWay(t, oneTable, fileOnly(outSink+oneRule), func(t *testing.T, o *operated) {
		if o.daemon != nil {
			o.refused("teardown --yes", 1, "stop it first")
			if o.server.Dialect() == testserver.PostgresDialect { // from another machine, only the lock can tell
				o.twin().refused("teardown --yes", 1, "stop it first")
			}
			must(t, o.daemon.Stop())
		}
		o.refused("teardown", 1, "nothing was removed")
		o.call("teardown --dry-run")
		o.exec("insert into t values (1, 1)")
		o.catchUp()
		o.expect("t:1")

		o.call("teardown --yes")
		if _, err := os.Stat(o.DataDir()); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("data_dir is still there: %v", err)
		}
		if o.server.Dialect() == testserver.PostgresDialect && o.number(`select (select count(*) from pg_publication)
			+ (select count(*) from pg_replication_slots where database = current_database())
			+ (select count(*) from pg_class where relname = 't' and relreplident <> 'd')`) != 0 {
			t.Error("the slot, the publication or the replica identity is still there")
		}
		o.exec("insert into t values (2, 2)")
		o.call("setup")
		o.exec("insert into t values (3, 3)")
		o.catchUp()
		o.expect("t:3")
	})
}
