package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

func TestShardsDeliverExactlyOnceThroughKillsAndRaises(t *testing.T) {
	kinds := bothKinds
	if testing.Short() {
		kinds = []*kind{postgres}
	}
	on(t, kinds, func(t *testing.T, k *kind) {
		kafka := sharedKafka(t)
		topic, err := kafka.NewTopic(3)
		must(t, err)
		c := sharded(t, k, 1, 0, oneTable+"; create table log (id int, rule varchar(9))", fmt.Sprintf(`%s  db: {sql: {}}
  topic: {kafka: {brokers: %q, topic: %s, exactly_once: true}}
rules:
  - {name: now, on: {table: t}, do: [{sink: topic, data: row.id}, {sink: db, table: log, data: {id: row.id, rule: '"now"'}}]}
  - {name: later, on: {table: t}, for: 20ms, do: [{sink: topic, data: row.id}, {sink: db, table: log, data: {id: row.id, rule: '"later"'}}]}
`, outSink, strings.Join(kafka.Brokers(), ","), topic))
		rows := 0
		write := func(transactions int) {
			for range transactions {
				c.insert(rows+1, rows+6)
				rows += 6
			}
		}
		write(1)
		c.catchUp()

		random := rand.New(rand.NewPCG(uint64(setting(t, "ECAD_TEST_SEED", 1)), 7))
		for _, shards := range []int{2, 4} {
			c.configure(shards)
			if shards == 2 { // it sees that raise through, which the next one needs
				c.catchUp()
			}
			last := fmt.Sprintf("select coalesce(max(version), 0) from ecad_applied where sink = 'db#%d'", shards-1)
			for range setting(t, "ECAD_TEST_KILLS", 1) {
				before, daemon := c.number(last), c.start()
				must(t, daemon.Await("the last shard to deliver", func() bool {
					if int64(2*rows)-c.number("select count(*) from log") < 50 { // so that a slow machine gets no endless backlog
						write(1)
					}
					return c.number(last) > before+1
				}))
				before = c.number(last)
				write(20)
				more := int64(random.IntN(8))
				must(t, daemon.Await("it to be amid those", func() bool { return c.number(last) > before+more }))
				daemon.Kill()
			}
		}
		time.Sleep(20 * time.Millisecond) // the last timers fall due
		c.catchUp()

		all, distinct := c.number("select count(*) from log"), c.number("select count(*) from (select distinct id, rule from log) d")
		if all != int64(2*rows) || distinct != all || c.number("select count(*) from ecad_applied") != 4 {
			t.Errorf("want %d rows from 4 shards, got %d, of which %d differ", 2*rows, all, distinct)
		}
		sent := (&onceFixture{fixture: c.fixture, kafka: kafka}).committed(topic)
		firings, sequences := map[string]bool{}, map[string]bool{}
		for _, action := range sent {
			firings[action.Type+string(action.Data)], sequences[action.Sequence] = true, true
		}
		if len(sent) != 2*rows || len(firings) != len(sent) || len(sequences) != len(sent) {
			t.Errorf("want %d records, got %d, with %d firings and %d sequences", 2*rows, len(sent), len(firings), len(sequences))
		}
	})
}

func TestNewShardsPassOverWhatARestoredStoresOriginalApplied(t *testing.T) {
	t.Parallel()
	kafka := sharedKafka(t)
	topic, err := kafka.NewTopic(3)
	must(t, err)
	c := sharded(t, postgres, 1, 0, oneTable+"; create table log (id int)", fmt.Sprintf(`%s  db: {sql: {}}
  topic: {kafka: {brokers: %q, topic: %s, exactly_once: true}}
rules:
  - {name: t, on: {table: t}, do: [{sink: out, data: row.id}, {sink: topic, data: row.id}, {sink: db, table: log, data: {id: row.id}}]}
`, outSink, strings.Join(kafka.Brokers(), ","), topic))
	c.call("pause sink out") // it keeps the slot before all the transactions
	backup := c.Path("backup")
	must(t, os.CopyFS(backup, os.DirFS(c.DataDir())))
	c.insert(1, 20)
	c.catchUp()

	must(t, os.RemoveAll(c.DataDir()))
	must(t, os.CopyFS(c.DataDir(), os.DirFS(backup)))
	c.call("resume sink out")
	c.configure(2)
	c.insert(21, 30)
	c.catchUp()
	all := each("t:%d", " ", 1, 30)
	c.expect(all)
	(&onceFixture{fixture: c.fixture, kafka: kafka, topic: topic}).wantCommitted(strings.Join(slices.Sorted(strings.FieldsSeq(all)), " "))
	if rows, distinct := c.number("select count(*) from log"), c.number("select count(distinct id) from log"); rows != 30 || distinct != 30 {
		t.Errorf("want 30 rows, got %d, of which %d differ", rows, distinct)
	}
}

// awaitLogs returns once a daemon has said something so many times.
func awaitLogs(t *testing.T, daemon *testdaemon.Process, text string, times int) {
	t.Helper()
	must(t, daemon.Await(text, func() bool { return strings.Count(daemon.Log(), text) >= times }))
}

func TestStuckShardsHeedWhatCannotWaitForTheLog(t *testing.T) {
	t.Parallel()
	broken, hook, service := startWebhook(t), startWebhook(t), startWebhook(t)
	broken.Always(unavailable)
	service.Always(testserver.WebhookReply{Hang: true})
	body := func(receiver *testserver.Webhook) string {
		return fmt.Sprintf(`max_outbox: 256KiB
%s  hook: {webhook: {url: %q}}
rules:
  - {name: t, on: {table: t}, do: {sink: out, data: row.id}}
  - {name: large, on: {table: large}, do: {sink: hook, data: row.v}}
  - {name: ask, on: {table: asks}, with: {reply: {get: %q, timeout: 1h}}, do: {sink: out, data: reply}}
`, outSink, receiver.URL(), service.URL())
	}
	c := sharded(t, postgres, 1, 2, oneTable+"; create table large (id int primary key, v text); create table asks (id int primary key)", body(broken))
	daemon := c.start()
	const fillOutboxes = "insert into large select n, repeat('x', 100000) from generate_series(%d, %[1]d + 19) n"

	c.exec(fmt.Sprintf(fillOutboxes, 1))
	c.insert(1, 10)
	awaitLogs(t, daemon, "have reached max_outbox", 2)
	c.body = body(hook)
	c.configure(2)
	c.call("reload")
	c.await(daemon, each("t:%d", " ", 1, 10))
	must(t, daemon.Await("the mended sink", func() bool { return hook.Count() == 20 }))

	c.call("pause sink hook")
	c.exec(fmt.Sprintf(fillOutboxes, 21))
	c.exec("insert into asks select generate_series(1, 10)")
	c.call("resume sink hook")
	must(t, daemon.Await("the resumed sink", func() bool { return hook.Count() == 40 }))

	must(t, daemon.Await("both shards to hang", func() bool { return len(service.Requests()) >= 2 }))
	c.insert(11, 20)
	c.call("pause rule ask --now")
	c.await(daemon, each("t:%d", " ", 11, 20))
	service.Always(testserver.WebhookReply{Body: "7"})
	c.call("resume rule ask")
	c.exec("insert into asks values (11)")
	c.await(daemon, "ask:7")
}

func TestShardsShareARateAndHoldASinkThatTheirMemberLacks(t *testing.T) {
	t.Parallel()
	hook := startWebhook(t)
	c := sharded(t, postgres, 2, 4, oneTable, outSink+oneRule)
	first, second := c.start(), c.members[1].start()
	c.awaitDealt(first, 2, 2)
	c.body = fmt.Sprintf("%s  hook: {webhook: {url: %q, rate: 20/s}}\nrules:\n  - {name: t, on: {table: t}, do: {sink: hook, data: row.id}}\n", outSink, hook.URL())
	must(t, c.SetBody(shardsKey(c.brokers, 4)+c.body))
	c.call("reload")
	c.insert(1, 12)
	awaitLogs(t, second, "the webhook sink hook, which the config file of a member that runs shards lacks", 2)
	c.configure(4)
	c.call("reload")
	must(t, first.Await("the held actions", func() bool { return hook.Count() >= 12 }))

	began := time.Now()
	c.insert(13, 36)
	must(t, first.Await("every action", func() bool { return hook.Count() >= 36 }))
	if took := time.Since(began); took < time.Second { // some shard has six, and waits 210 ms between two
		t.Errorf("24 requests at 20/s took %s", took)
	}
	if got := slices.Compact(slices.Sorted(strings.FieldsSeq(summary(accepted(t, hook))))); len(got) != 36 {
		t.Errorf("the webhook got %s", got)
	}
}
