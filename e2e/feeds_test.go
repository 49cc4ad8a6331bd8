package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"ecad/internal/monitor"
	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

const readingRule = "rules:\n  - {name: r, on: {event: reading}, do: {sink: out, data: event}}\n"

// fedTopic is a topic and a producer for it. Its methods end the test on any error.
type fedTopic struct {
	t        *testing.T
	kafka    *testserver.Kafka
	name     string
	producer *kgo.Client
}

// newFedTopic makes no topic for 0 partitions.
func newFedTopic(t *testing.T, partitions int) *fedTopic {
	t.Helper()
	topic := &fedTopic{t: t, kafka: sharedKafka(t), name: testserver.TopicName()}
	if partitions > 0 {
		must(t, topic.kafka.CreateTopic(topic.name, partitions))
	}
	return topic.withProducer()
}

func (k fedTopic) withProducer(options ...kgo.Opt) *fedTopic {
	k.t.Helper()
	var err error
	k.producer, err = kgo.NewClient(append(options, kgo.SeedBrokers(k.kafka.Brokers()...), kgo.DefaultProduceTopic(k.name),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.MetadataMinAge(20*time.Millisecond))...)
	must(k.t, err)
	k.t.Cleanup(k.producer.Close)
	return &k
}

// feed returns an item of feeds. Its timeout outlasts a busy machine, so that the clock never goes on without it.
func (k *fedTopic) feed(event, more string) string {
	return fmt.Sprintf("  - {event: %s, kafka: {brokers: [%s], topic: %s, timeout: 1m}, %s}\n", event, strings.Join(k.kafka.Brokers(), ", "), k.name, more)
}

func (k *fedTopic) send(records ...*kgo.Record) {
	k.t.Helper()
	must(k.t, k.producer.ProduceSync(k.t.Context(), records...).FirstErr())
}

func (k *fedTopic) produce(partition int32, values ...string) {
	k.t.Helper()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Partition: partition, Value: []byte(value)})
	}
	k.send(records...)
}

func (k *fedTopic) truncate(before int64) {
	k.t.Helper()
	request := kmsg.NewPtrDeleteRecordsRequest()
	request.Topics = []kmsg.DeleteRecordsRequestTopic{{Topic: k.name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: before}}}}
	reply, err := request.RequestWith(k.t.Context(), k.producer)
	must(k.t, err)
	must(k.t, kerr.ErrorForCode(reply.Topics[0].Partitions[0].ErrorCode))
}

func (f *fixture) awaitFeed(daemon *testdaemon.Process, state monitor.FeedState, cause string) {
	f.t.Helper()
	f.awaitStatus(daemon, fmt.Sprintf("the feed to be %s with %q", state, cause), func(s monitor.Status) bool {
		return len(s.Feeds) > 0 && s.Feeds[0].State == state && strings.Contains(s.Feeds[0].Cause, cause)
	})
}

func TestAFeedRaisesCommittedRecordsAndBuriesBadOnes(t *testing.T) {
	t.Parallel()
	topic := newFedTopic(t, 1)
	topic.produce(0, "1")
	f := prepared(t, postgres.shared(t), oneTable, outSink+"feeds:\n"+topic.feed("reading", "")+topic.feed("late", "start: latest, tombstones: skip")+readingRule+
		"  - {name: late, on: {event: late}, when: event == 1 || event == 5, do: {sink: out, data: event}}\n")
	f.ended(f.spawn("check --strict"), 0, "2 feeds")
	transactional := topic.withProducer(kgo.TransactionalID(topic.name))
	transact := func(value string, end kgo.TransactionEndTry) {
		must(t, transactional.producer.BeginTransaction())
		transactional.produce(0, value)
		must(t, transactional.producer.EndTransaction(t.Context(), end))
	}
	topic.send(&kgo.Record{Value: []byte(`{"a":`)}, &kgo.Record{Key: []byte("gone")})
	transact("2", kgo.TryAbort)
	transact("3", kgo.TryCommit)
	transact("4", kgo.TryAbort)
	topic.produce(0, "5")
	f.catchUp()
	if got := strings.Fields(summary(f.fresh())); !slices.Equal(slices.Sorted(slices.Values(got)), []string{"late:5", "r:1", "r:3", "r:5"}) {
		t.Errorf("got %q", got)
	}
	var causes []string
	for _, letter := range f.letters() {
		causes = append(causes, letter.Rule+" "+strings.Replace(letter.Cause, topic.name, "T", 1)[:64]+" "+string(letter.Change))
	}
	slices.Sort(causes)
	if want := []string{
		`feed:late the record at topic T, partition 0, offset 1 is not JSON: invali "{\"a\":"`,
		`feed:reading the record at topic T, partition 0, offset 1 is not JSON: invali "{\"a\":"`,
		`feed:reading the record at topic T, partition 0, offset 2 is not JSON: it is  `,
	}; !slices.Equal(causes, want) {
		t.Errorf("the dead letters are %q", causes)
	}
	f.refused("dlq retry --rule feed:reading", 1, "can only be dropped")
	f.catchUp()
	f.expect("")
	f.ended(f.spawn("status"), 0, "reading from "+topic.name+": stopped, 1 partition, 0 behind")
}

// The running count shows a record that the rules saw twice or never, which a sink's repeats could not.
const countingRules = `rules:
  - name: r
    on: {event: reading}
    window: {size: 24h, advance: each, group_by: {p: event.p}, aggregate: {seen: count()}}
    do: {sink: out, data: "[p, seen]"}
  - {name: each, on: {event: reading}, do: {sink: out, data: "[event.p, event.n]"}}
`

func TestAFeedLosesAndRepeatsNothingThroughKills(t *testing.T) {
	t.Parallel()
	for _, where := range []string{"alone", "in a cluster"} {
		t.Run(where, func(t *testing.T) {
			t.Parallel()
			const partitions, burst = 3, 400
			kills := 8
			if testing.Short() {
				kills = 2
			}
			topic := newFedTopic(t, partitions)
			body := outSink + "feeds:\n" + topic.feed("reading", "start: latest") + countingRules
			if where != "alone" {
				body = clusterKey(topic.kafka.Brokers()) + body
			}
			f := prepared(t, postgres.shared(t), oneTable, body)
			for round := range kills {
				daemon, before := f.start(), len(f.actions())
				var records []*kgo.Record
				for i := range partitions * burst {
					records = append(records, &kgo.Record{Partition: int32(i % partitions), Value: fmt.Appendf(nil, `{"p":%d,"n":%d}`, i%partitions, round*burst+i/partitions+1)})
				}
				topic.send(records[:len(records)/2]...)
				must(t, daemon.Await("an action", func() bool { return len(f.actions()) > before }))
				topic.send(records[len(records)/2:]...)
				daemon.Kill()
				if where != "alone" && round%2 == 1 {
					must(t, os.RemoveAll(f.DataDir()))
				}
			}
			f.catchUp()
			lines, err := f.Lines(outFile)
			must(t, err)
			actions, err := testdaemon.Distinct(lines)
			must(t, err)
			last := map[string]int{}
			for _, action := range actions {
				var pair [2]int
				must(t, json.Unmarshal(action.Data, &pair))
				series := action.Type + strconv.Itoa(pair[0])
				if last[series]++; pair[1] != last[series] {
					t.Fatalf("%s has %s in place %d", action.Type, action.Data, last[series])
				}
			}
			if want := 2 * partitions * burst * kills; len(actions) != want {
				t.Errorf("got %d actions, want %d: %v", len(actions), want, last)
			}
		})
	}
}

func TestAFeedReportsAMissingTruncatedOrRecreatedTopic(t *testing.T) {
	t.Parallel()
	topic := newFedTopic(t, 0)
	f := newFixture(t, postgres.shared(t), oneTable, outSink+"feeds:\n"+topic.feed("reading", "start: latest")+readingRule+strings.TrimPrefix(oneRule, "rules:\n"))
	f.ended(f.spawn("setup"), 0, "does not exist", "create the topic")
	f.refused("check --strict", 1, topic.name+": it does not exist")
	f.exec("insert into t values (1, 0)")
	f.refused("run --until-caught-up", 1, "not caught up", "does not exist", "create the topic")
	f.expect("t:1")

	must(t, topic.kafka.CreateTopic(topic.name, 1))
	topic.produce(0, "1")
	f.catchUp()
	first := f.fresh()
	if summary(first) != "r:1" {
		t.Fatalf("got %q of a topic that came later", summary(first))
	}

	topic.produce(0, "2", "3", "4")
	topic.truncate(3)
	f.refused("run --until-caught-up", 1, "offsets 1 to 2 are gone", "ecad reset feed reading")
	f.ended(f.spawn("status"), 0, "offsets 1 to 2 are gone")
	f.refused("reset feed raeding", 2, "did you mean")
	f.ended(f.spawn("reset feed reading"), 0, "going on past the gap")
	f.catchUp()
	f.expect("r:4")

	must(t, topic.kafka.DeleteTopic(topic.name))
	must(t, topic.kafka.CreateTopic(topic.name, 1))
	topic = topic.withProducer()
	topic.produce(0, "11", "12", "13", "14", "15")
	f.refused("check --strict", 1, "recreated")
	daemon := f.start()
	f.awaitFeed(daemon, monitor.FeedGap, "recreated")
	f.refused("check --strict", 1, "recreated")
	f.exec("insert into t values (2, 0)")
	f.await(daemon, "t:2")
	if metrics, err := f.HTTP("GET", "/metrics", "", nil); err != nil || !strings.Contains(string(metrics), `ecad_feed_state{event="reading",state="gap",topic="`+topic.name+`"} 1`) {
		t.Errorf("the metrics lack the gap: %v", err)
	}
	f.call("reset feed reading")
	f.await(daemon, "r:11 r:12 r:13 r:14 r:15")
	if actions := f.actions(); actions[len(actions)-5].ID == first[0].ID {
		t.Error("offset 0 of the new topic has the action id of the former one's")
	}

	must(t, topic.kafka.GrowTopic(topic.name, 2))
	topic.withProducer().produce(1, "21")
	f.await(daemon, "r:21")
	f.ended(f.spawn("reset feed reading"), 0, "nothing was changed")
	must(t, topic.kafka.DeleteTopic(topic.name))
	f.awaitFeed(daemon, monitor.FeedHeld, "does not exist")
	f.expect("")
}

func TestReloadsAddChangeAndRemoveFeeds(t *testing.T) {
	t.Parallel()
	topic := newFedTopic(t, 1)
	rules := outSink + readingRule + strings.TrimPrefix(oneRule, "rules:\n")
	f := prepared(t, mySQL.shared(t), oneTable, rules)
	daemon := f.start()
	latest := "feeds:\n" + topic.feed("reading", "start: latest")
	reload := func(feeds string) {
		must(t, f.SetBody(rules+feeds))
		f.call("reload")
	}
	topic.produce(0, "1")
	reload(latest)
	topic.produce(0, "2")
	f.await(daemon, "r:2")

	reload("")
	topic.produce(0, "3")
	f.exec("insert into t values (1, 0)")
	f.await(daemon, "t:1")
	reload(latest)
	f.await(daemon, "r:3")

	reload("")
	f.ended(f.spawn("reset feed reading"), 0, "discarded the offsets")
	proxy, err := testserver.StartProxy(topic.kafka.Brokers()[0])
	must(t, err)
	t.Cleanup(proxy.Close)
	proxy.Stall()
	reload(fmt.Sprintf("feeds:\n  - {event: reading, kafka: {brokers: [%s], topic: %s, timeout: 200ms}, start: latest}\n", proxy.Address(), topic.name))
	f.awaitFeed(daemon, monitor.FeedHeld, proxy.Address())
	topic.produce(0, "4")
	f.exec("insert into t values (2, 0)")
	f.await(daemon, "t:2")
	reload(latest)
	f.await(daemon, "r:4")
	f.awaitFeed(daemon, monitor.FeedReading, "")
}

const orderRules = `rules:
  - name: r
    on: {event: reading}
    with: {t: {row: t, where: it.id == event.id}}
    when: event.look
    do: {sink: out, data: t.v}
  - name: silent
    on:
      sequence:
        - {table: t, op: insert, as: a, by: new.id}
        - {event: reading, by: event.id, absent: true}
      within: 2s
    do: {sink: out, data: a.new.id}
`

func TestAFeedsRecordsFollowEarlierRowsAndPrecedeLaterTimers(t *testing.T) {
	on(t, bothKinds, func(t *testing.T, k *kind) {
		topic := newFedTopic(t, 2)
		f := prepared(t, k.shared(t), oneTable, outSink+"feeds:\n"+topic.feed("reading", "")+orderRules)
		before := time.Now()
		f.exec("insert into t values (1, 10), (2, 20), (3, 30)")
		after := time.Now()
		// A backlog goes by its timestamps: one is in time, and one too late.
		topic.send(&kgo.Record{Value: []byte(`{"id":1,"look":false}`), Timestamp: before.Add(1500 * time.Millisecond)},
			&kgo.Record{Value: []byte(`{"id":2,"look":true}`), Timestamp: after.Add(2100 * time.Millisecond), Partition: 1})
		time.Sleep(time.Until(after.Add(2200 * time.Millisecond)))
		daemon := f.start()
		f.await(daemon, "silent:2 silent:3 r:20")

		for v := range 20 {
			f.exec(fmt.Sprintf("update t set v = %d where id = 1", v))
			topic.produce(int32(v%2), `{"id":1,"look":true}`)
			f.await(daemon, fmt.Sprint("r:", v))
		}
	})
}

func TestAFullOutboxHoldsAFeed(t *testing.T) {
	t.Parallel()
	const count = 30_000
	topic := newFedTopic(t, 1)
	f := prepared(t, postgres.shared(t), oneTable, "max_outbox: 64KiB\n"+outSink+"feeds:\n"+topic.feed("reading", "")+
		"rules:\n  - {name: r, on: {event: reading}, when: event % 10 == 0, do: {sink: out, data: event}}\n")
	daemon := f.start()
	f.call("pause sink out")
	var values, want []string
	for i := range count {
		if values = append(values, strconv.Itoa(i)); i%10 == 0 {
			want = append(want, "r:"+values[i])
		}
	}
	topic.produce(0, values...)
	f.awaitStatus(daemon, "the feed to wait", func(s monitor.Status) bool { return s.Source.State == monitor.Blocked && s.Feeds[0].Lag > count/2 })
	f.call("resume sink out")
	f.await(daemon, strings.Join(want, " "))
}

func TestEventsInBulk(t *testing.T) {
	t.Parallel()
	f := prepared(t, postgres.shared(t), oneTable, outSink+readingRule)
	daemon := f.start()
	post := func(body, key, want string) {
		t.Helper()
		reply, err := f.HTTP("POST", "/v1/events/reading", body, map[string]string{"Content-Type": "application/x-ndjson; charset=utf-8", "Idempotency-Key": key})
		if said := fmt.Sprint(string(reply), err); !strings.Contains(said, want) {
			t.Errorf("want %s, got %s", want, said)
		}
	}
	post("7\n\n{8\n", "k", "line 3")
	post("\ufeff1\r\n\r\n  \n1\r\n{\"a\":2}", "k", `"duplicate":false,"events":3`)
	post("9\n", "k", `"duplicate":true`)
	post("\n", "", `"events":0`)
	post(strings.Repeat("9\n", 1<<19+1), "", "up to 1048576 bytes")
	post("3\n", "", `"events":1`)
	f.await(daemon, `r:1 r:1 r:{"a":2} r:3`)
	if actions := f.actions(); actions[0].ID == actions[1].ID {
		t.Error("two equal lines gave one action id")
	}
}

func TestTailShowsAFeedsRecords(t *testing.T) {
	t.Parallel()
	topic := newFedTopic(t, 2)
	missing := newFedTopic(t, 0)
	topic.produce(0, `{"id":0,"look":true}`)
	f := prepared(t, mySQL.shared(t), oneTable, outSink+"feeds:\n"+topic.feed("reading", "")+missing.feed("reading", "")+`rules:
  - {name: r, on: {event: reading}, with: {t: {row: t, where: it.id == event.id}}, do: {sink: out, data: "[t.v, txn.time]"}}
`)
	tail := f.spawn("tail -n 3 --record seen.yaml")
	must(t, tail.AwaitLog("watching"))
	f.exec("insert into t values (1, 10)")
	topic.produce(1, `{"id":1}`, "{")
	f.ended(tail, 0, "record "+topic.name+"/1/0", "event reading {id: 1}", "→ r to out", `\[10, `, "✗ feed:reading", "leaving out the feed of reading from "+missing.name)
	if strings.Contains(tail.Output(), "id: 0") {
		t.Errorf("tail showed an earlier record:\n%s", tail.Output())
	}
	f.ended(f.spawn("test seen.yaml"), 0, "1 result")
	f.ended(f.spawn("tail --since 1h"), 0, `(?s)event reading {id: 0, look: true}.*event reading {id: 1}.*\[10, `, "r fired 2 times")
}
