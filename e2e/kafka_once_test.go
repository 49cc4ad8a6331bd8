package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"ecad/internal/monitor"
	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
	"ecad/sinks"
)

const toTopic = "rules:\n  - {name: t, on: {table: t}, do: [{sink: topic, data: row.id}, {sink: out, data: row.id}]}\n"

// onceFixture has the sinks out, a file, and topic, which has exactly_once.
type onceFixture struct {
	*fixture
	kafka *testserver.Kafka
	topic string
	// source is the source.name. It differs between the servers, whose databases have the same names.
	source string
}

func newOnceFixture(t *testing.T, k *kind, rules string, topicSettings ...string) *onceFixture {
	t.Helper()
	f := &onceFixture{fixture: newFixture(t, k.shared(t), oneTable, ""), kafka: sharedKafka(t)}
	var err error
	f.topic, err = f.kafka.NewTopic(3, topicSettings...)
	must(t, err)
	f.source = f.name + "_" + string(k.dialect)
	f.configure(true, rules)
	return f
}

func (f *onceFixture) body(exactlyOnce bool, rules string) string {
	return fmt.Sprintf("%s  topic: {kafka: {brokers: %q, topic: %s, exactly_once: %v}, retain: 1h}\n%s",
		outSink, strings.Join(f.kafka.Brokers(), ","), f.topic, exactlyOnce, rules)
}

func (f *onceFixture) configure(exactlyOnce bool, rules string) {
	f.t.Helper()
	must(f.t, f.Configure(testdaemon.Config{URL: f.server.URL(f.name), Name: f.source, Body: f.body(exactlyOnce, rules)}))
}

// committed returns what a read_committed consumer gets of a topic, with any repeats.
func (f *onceFixture) committed(topic string) (actions []testdaemon.Action) {
	f.t.Helper()
	values, err := f.kafka.Committed().Values(topic)
	must(f.t, err)
	for _, value := range values {
		action, err := testdaemon.ParseAction(value)
		must(f.t, err)
		actions = append(actions, action)
	}
	return actions
}

// wantCommitted takes a sorted list such as "rule:1 rule:2".
func (f *onceFixture) wantCommitted(want string) {
	f.t.Helper()
	if got := strings.Join(slices.Sorted(strings.FieldsSeq(summary(f.committed(f.topic)))), " "); got != want {
		f.t.Fatalf("want the committed actions %q, got %q", want, got)
	}
}

func topicStatus(status monitor.Status) monitor.SinkStatus {
	return status.Sinks[slices.IndexFunc(status.Sinks, func(sink monitor.SinkStatus) bool { return sink.Name == "topic" })]
}

func TestKafkaGetsEachActionOnceUnderKills(t *testing.T) {
	on(t, unlessShort(bothKinds, postgres), func(t *testing.T, k *kind) {
		random := rand.New(rand.NewPCG(uint64(setting(t, "ECAD_TEST_SEED", 1)), 7))
		f := newOnceFixture(t, k, `rules:
  - {name: now, on: {table: t}, do: {sink: topic, data: row.id}}
  - {name: later, on: {table: t}, for: 20ms, do: {sink: topic, data: row.id}}
  - {name: asked, on: {event: ask}, do: {sink: topic, data: event.n}}
`)
		f.call("setup")
		var stop atomic.Bool
		var writer sync.WaitGroup
		rows := 0
		writer.Go(func() {
			for ; !stop.Load() && rows < 3000; time.Sleep(10 * time.Millisecond) {
				rows += 3
				if _, err := f.db.Exec(fmt.Sprintf("insert into t (id) values (%d), (%d), (%d)", rows-2, rows-1, rows)); err != nil {
					t.Error(err)
				}
			}
		})
		defer func() { stop.Store(true); writer.Wait() }()
		kills := setting(t, "ECAD_TEST_KILLS", 5)
		for i := range kills {
			daemon := f.start()
			_, err := f.HTTP("POST", "/v1/events/ask", fmt.Sprintf(`{"n":%d}`, i), nil)
			must(t, err)
			f.awaitStatus(daemon, "a delivery", func(s monitor.Status) bool { return topicStatus(s).Queued < 6 })
			time.Sleep(time.Duration(random.IntN(200)) * time.Millisecond)
			daemon.Kill()
		}
		stop.Store(true)
		writer.Wait()
		time.Sleep(20 * time.Millisecond) // the last timers fall due
		f.catchUp()
		got := strings.Fields(summary(f.committed(f.topic)))
		slices.Sort(got)
		if want, distinct := 2*rows+kills, len(slices.Compact(slices.Clone(got))); len(got) != want || distinct != want {
			t.Errorf("want %d actions, got %d, of which %d differ", want, len(got), distinct)
		}
	})
}

func TestKafkaGetsNoRepeatsFromALostOrRestoredStore(t *testing.T) {
	t.Parallel()
	f := newOnceFixture(t, postgres, toTopic)
	f.call("setup")
	f.call("pause sink out") // it keeps the slot before all the transactions
	backup := f.Path("backup")
	must(t, os.CopyFS(backup, os.DirFS(f.DataDir())))
	f.exec("insert into t values (1), (2)")
	f.catchUp()

	must(t, os.RemoveAll(f.DataDir()))
	must(t, os.CopyFS(f.DataDir(), os.DirFS(backup)))
	f.exec("insert into t values (3)")
	f.catchUp()
	f.wantCommitted("t:1 t:2 t:3")

	must(t, os.RemoveAll(f.DataDir()))
	f.exec("insert into t values (4)")
	f.catchUp("--accept-gap", "store")
	f.expect("t:1 t:2 t:3 t:4")
	f.wantCommitted("t:1 t:2 t:3 t:4")
	f.wantLetters(0, "")
}

func TestKafkaQueueOutlastsSwitchingExactlyOnce(t *testing.T) {
	t.Parallel()
	f := newOnceFixture(t, postgres, "")
	rules := fmt.Sprintf("rules:\n  - {name: t, on: {table: t}, do: {sink: topic, topic: '%q', data: row.id}}\n", f.topic)
	f.configure(false, rules)
	f.call("setup")
	f.call("pause sink topic")
	daemon := f.start()
	queue := func(ids string, total int64) {
		f.exec("insert into t values " + ids)
		f.awaitStatus(daemon, "a backlog", func(s monitor.Status) bool { return topicStatus(s).Queued == total })
	}
	drain := func() {
		f.awaitStatus(daemon, "an empty queue", func(s monitor.Status) bool { return topicStatus(s).Queued == 0 })
	}
	queue("(1), (2)", 2)
	f.configure(true, rules)
	f.call("reload")
	queue("(3)", 3)
	f.call("resume sink topic")
	drain()
	f.wantCommitted("t:1 t:2 t:3")

	f.call("pause sink topic")
	queue("(4)", 1)
	f.call("reset sink topic")
	queue("(5)", 1)
	f.configure(false, rules)
	f.call("reload")
	f.call("resume sink topic")
	drain()
	f.wantCommitted("t:1 t:2 t:3 t:5")

	f.configure(true, rules)
	f.call("reload")
	f.call("replay topic --since 1h")
	drain()
	daemon.Kill()
	f.catchUp()
	f.wantCommitted("t:1 t:1 t:2 t:2 t:3 t:3 t:4 t:5 t:5")
}

func TestKafkaTransactionGoesOnWithoutARefusedAction(t *testing.T) {
	t.Parallel()
	const rules = "rules:\n  - {name: t, on: {table: notes}, do: {sink: topic, data: new.text}}\n"
	f := newOnceFixture(t, postgres, rules, "max.message.bytes=2000")
	f.exec("create table notes (id int primary key, text text)")
	f.call("setup")
	long := strings.Repeat("z", 3000)
	f.exec("insert into notes values (1, 'a'), (2, 'b'), (3, '" + long + "')")
	f.catchUp()
	f.wantCommitted(`t:"a" t:"b"`)
	f.wantLetters(1, "too large")
	must(t, f.kafka.ConfigureTopic(f.topic, "max.message.bytes", "100000"))
	f.call("dlq retry --all")
	f.catchUp()
	f.wantCommitted(`t:"a" t:"b" t:"` + long + `"`)
	f.wantLetters(0, "")
}

func (f *onceFixture) cursorTopic() string { return "ecad." + f.source + ".cursors" }

func (f *onceFixture) awaitHeld(daemon *testdaemon.Process, phrase string) {
	f.t.Helper()
	f.awaitStatus(daemon, "a hold with "+phrase, func(s monitor.Status) bool {
		return topicStatus(s).State == sinks.Held && strings.Contains(topicStatus(s).LastError, phrase)
	})
}

// awaitSent returns once so many actions have left the queue of the sink topic, in all.
func (f *onceFixture) awaitSent(daemon *testdaemon.Process, count int64) {
	f.t.Helper()
	f.awaitStatus(daemon, "a delivery", func(s monitor.Status) bool { return topicStatus(s).Settled >= count })
}

func (f *onceFixture) deleteCursorTopic() {
	f.t.Helper()
	must(f.t, f.kafka.DeleteTopic(f.cursorTopic()))
	must(f.t, f.kafka.AwaitMetadata())
}

func TestSetupCheckAndTeardownKnowTheCursorsTopic(t *testing.T) {
	t.Parallel()
	f := newOnceFixture(t, postgres, "")
	f.configure(true, fmt.Sprintf("  second: {kafka: {brokers: %q, exactly_once: true}}\n", strings.Join(f.kafka.Brokers(), ","))+toTopic)
	if said := f.call("setup --dry-run"); strings.Count(said, "create the topic "+f.cursorTopic()) != 1 {
		t.Errorf("the dry run said: %s", said)
	}
	f.refused("check", 0, "sink topic: the topic "+f.cursorTopic()+" does not exist", "ecad setup")
	f.refused("setup", 0, "create the topic "+f.cursorTopic())
	f.exec("insert into t values (1)")
	f.catchUp()
	f.refused("check", 0, `ok: .* sinks\n`)

	must(t, f.kafka.ConfigureTopic(f.cursorTopic(), "cleanup.policy", "delete"))
	f.refused("check --strict", 1, "sink topic: .*cleanup.policy=delete", "--add-config cleanup.policy=compact")
	f.refused("teardown --yes", 0, "delete the topic "+f.cursorTopic())
	f.refused("setup", 0, "create the topic "+f.cursorTopic())
	f.exec("insert into t values (2)")
	f.catchUp()
	f.wantCommitted("t:1 t:2")
}

func TestALostCursorNeitherRepeatsNorSkips(t *testing.T) {
	t.Parallel()
	f := newOnceFixture(t, postgres, toTopic)
	f.call("setup")
	daemon := f.start()
	f.exec("insert into t values (1)")
	f.awaitSent(daemon, 1)

	// A process knows what it has sent, so it needs only the topic.
	f.deleteCursorTopic()
	f.exec("insert into t values (2)")
	f.awaitHeld(daemon, "ecad setup")
	f.call("setup")
	f.awaitSent(daemon, 2)
	must(t, daemon.AwaitLog("cursor is gone"))

	// The next one cannot know whether what it finds queued was sent.
	f.deleteCursorTopic()
	f.exec("insert into t values (3)")
	f.awaitHeld(daemon, "ecad setup")
	must(t, daemon.Stop())
	f.call("setup")
	daemon = f.start()
	f.awaitHeld(daemon, "set exactly_once: false")
	f.wantCommitted("t:1 t:2")
	f.configure(false, toTopic)
	f.call("reload")
	f.awaitSent(daemon, 3)
	f.configure(true, toTopic)
	f.call("reload")
	f.exec("insert into t values (4)")
	f.awaitSent(daemon, 4)
	f.wantCommitted("t:1 t:2 t:3 t:4")
}

func TestAnotherDatabasesCursorIsLeftAlone(t *testing.T) {
	t.Parallel()
	f := newOnceFixture(t, postgres, toTopic)
	f.call("setup")
	daemon := f.start()
	f.exec("insert into t values (1)")
	f.awaitSent(daemon, 1)

	stranger := newOnceFixture(t, mySQL, toTopic)
	stranger.source = f.source
	stranger.configure(true, toTopic)
	stranger.call("setup")
	for _, command := range []string{"run", "run --until-caught-up", "check"} {
		stranger.refused(command, 1, "another database", "source.name")
	}
	renamed := stranger.Config
	renamed.Body = strings.NewReplacer("topic: {kafka", "other: {kafka", "sink: topic", "sink: other").Replace(renamed.Body)
	must(t, stranger.Configure(renamed))
	stranger.refused("teardown --yes", 0, "the topic "+f.cursorTopic()+" stays")

	f.exec("insert into t values (2)")
	f.awaitSent(daemon, 2)
	if status := topicStatus(f.status()); status.FailedAttempts > 0 {
		t.Errorf("the owner was disturbed: %s", status.LastError)
	}
}

func TestAMissingTopicHoldsAWholeExactlyOnceSink(t *testing.T) {
	for name, pairs := range map[string]struct {
		rule         string
		transactions []string
	}{
		"transactions": {"with: {id: {value: new.id}}", []string{"(1), (2)", "(3), (4)", "(5), (6)"}},
		"closes":       {"window: {size: 2 rows, group_by: {id: new.id}}", []string{"(1)", "(2)", "(3)", "(4)", "(5)", "(6)"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f, missing := newOnceFixture(t, postgres, ""), testserver.TopicName()
			f.configure(true, fmt.Sprintf("rules:\n  - {name: t, on: {table: t}, %s, do: {sink: topic, topic: 'id == 4 ? %q : %q', data: id}}\n", pairs.rule, missing, f.topic))
			f.call("setup")
			for _, rows := range pairs.transactions {
				f.exec("insert into t values " + rows)
			}
			daemon := f.start()
			f.awaitSent(daemon, 2)
			f.awaitHeld(daemon, missing+": it does not exist")
			f.wantCommitted("t:1 t:2")
			must(t, f.kafka.CreateTopic(missing, 1))
			f.awaitSent(daemon, 6)
			f.wantCommitted("t:1 t:2 t:3 t:5 t:6")
			if got := summary(f.committed(missing)); got != "t:4" {
				t.Errorf("the topic that was missing has %q", got)
			}
		})
	}
}

func TestKafkaGetsEachActionOnceThroughTakeovers(t *testing.T) {
	t.Parallel()
	f := newOnceFixture(t, postgres, "")
	f.configure(true, clusterKey(f.kafka.Brokers())+toTopic)
	f.refused("setup", 0, "create the topic "+f.cursorTopic(), `create the topic \S+\.state`)
	other := f.member()
	rows := 0
	write := func() {
		for range 20 {
			rows += 2
			f.exec(fmt.Sprintf("insert into t (id) values (%d), (%d)", rows-1, rows))
		}
	}
	first := f.start()
	second := other.start()
	write()
	first.Kill()
	must(t, os.RemoveAll(f.DataDir()))
	other.awaitActive(second)
	first = f.start()
	write()
	must(t, second.Signal(syscall.SIGSTOP))
	write()
	must(t, first.AwaitLog("streaming"))
	must(t, second.Signal(syscall.SIGCONT))
	write()
	f.awaitSent(first, int64(rows))
	must(t, second.AwaitReady())
	got := strings.Fields(summary(f.committed(f.topic)))
	slices.Sort(got)
	if distinct := len(slices.Compact(slices.Clone(got))); len(got) != rows || distinct != rows {
		t.Errorf("want %d actions, got %d, of which %d differ", rows, len(got), distinct)
	}
	f.wantLetters(0, "")
}
