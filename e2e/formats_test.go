package e2e

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"ecad/internal/monitor"
	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
	"ecad/sinks"
)

const (
	formatPartitions = 5
	registryPassword = "hunter2-hunter2"
	mirrorRule       = "rules:\n  - {name: t, on: {table: t}, do: {sink: topic, headers: {v: row.v}}}\n"
)

// formatFixture has the sink topic, which creates its topics, and a schema registry.
type formatFixture struct {
	*fixture
	kafka    *testserver.Kafka
	registry *srfake.Registry
	// refusal, unless 0, is the registry's answer to all that concerns the values of the table t.
	refusal atomic.Int64
	source  string
}

func newFormatFixture(t *testing.T, k *kind, schema string) *formatFixture {
	t.Helper()
	f := &formatFixture{fixture: newFixture(t, k.shared(t), schema, ""), kafka: sharedKafka(t)}
	f.source = f.name + "_" + string(k.dialect)
	login := http.Request{Header: http.Header{}}
	login.SetBasicAuth("ecad", registryPassword)
	f.registry = srfake.New(srfake.WithAuth(login.Header.Get("Authorization")))
	t.Cleanup(f.registry.Close)
	f.registry.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		status := int(f.refusal.Load())
		if status == 0 || !strings.Contains(r.URL.Path, ".t-value") {
			return false
		}
		w.WriteHeader(status)
		fmt.Fprintf(w, `{"error_code":%d,"message":"as ordered, %s"}`, status, registryPassword)
		return true
	})
	return f
}

func (f *formatFixture) avro() string {
	return fmt.Sprintf("encoding: avro, registry: {url: %q, username: ecad, password: %s}", f.registry.URL(), registryPassword)
}

func (f *formatFixture) configure(settings, rest string) {
	f.t.Helper()
	body := fmt.Sprintf("sinks:\n  topic: {kafka: {brokers: %q, create_topics: {partitions: %d}, %s}, retain: 1h}\n%s",
		strings.Join(f.kafka.Brokers(), ","), formatPartitions, settings, rest)
	must(f.t, f.Configure(testdaemon.Config{URL: f.server.URL(f.name), Name: f.source, Body: body}))
}

// topicOf is Debezium's name for a table's topic.
func (f *formatFixture) topicOf(table string) string {
	if f.server.Dialect() == testserver.PostgresDialect {
		return f.source + ".public." + table
	}
	return f.source + "." + f.name + "." + table
}

// records also checks that each is in the partition that Kafka's own producer picks for its key.
func (f *formatFixture) records(topic string) []testserver.KafkaRecord {
	f.t.Helper()
	records, err := f.kafka.Committed().Read(topic)
	must(f.t, err)
	partitioner := kgo.StickyKeyPartitioner(nil).ForTopic(topic)
	for _, record := range records {
		if record.Key != nil && record.Partition != partitioner.Partition(&kgo.Record{Key: record.Key}, formatPartitions) {
			f.t.Fatalf("the key %q is in the partition %d", record.Key, record.Partition)
		}
	}
	return records
}

func (f *formatFixture) awaitQueued(daemon *testdaemon.Process, queued, settled int64) {
	f.t.Helper()
	f.awaitStatus(daemon, fmt.Sprint(queued, " queued and ", settled, " settled"), func(s monitor.Status) bool {
		return topicStatus(s).Queued == queued && topicStatus(s).Settled == settled
	})
}

func (f *formatFixture) awaitHold(daemon *testdaemon.Process, phrase string) {
	f.t.Helper()
	f.awaitStatus(daemon, "a hold with "+phrase, func(s monitor.Status) bool {
		return topicStatus(s).State == sinks.Held && strings.Contains(topicStatus(s).LastError, phrase)
	})
}

// unframe checks that a key or value has the id of one of its subject's versions, and returns its Avro.
func (f *formatFixture) unframe(framed []byte, subject string, version int) []byte {
	f.t.Helper()
	schema, found := f.registry.GetSchema(subject, version)
	if !found || len(framed) < 5 || framed[0] != 0 || int(binary.BigEndian.Uint32(framed[1:])) != schema.ID {
		f.t.Fatalf("%q is not of version %d of %s, whose id is %d", framed, version, subject, schema.ID)
	}
	return framed[5:]
}

func insertIDs(table string, from, to int) string {
	var rows []string
	for id := from; id <= to; id++ {
		rows = append(rows, fmt.Sprintf("(%d, 0)", id))
	}
	return "insert into " + table + " (id, v) values " + strings.Join(rows, ",")
}

func TestDebeziumsFormatThroughReloadsAndReplays(t *testing.T) {
	on(t, bothKinds, func(t *testing.T, k *kind) {
		f := newFormatFixture(t, k, oneTable+"; insert into t values (1, 10); create table log (id int, v int)")
		rules := strings.Replace(mirrorRule, "table: t", "table: [t, log]", 1)
		f.configure("format: debezium", rules)
		f.call("setup")
		daemon := f.start()
		f.call("backfill t --table t")
		f.awaitQueued(daemon, 0, 1)
		f.exec("insert into log values (1, null)")
		f.awaitQueued(daemon, 0, 2)
		if log := f.records(f.topicOf("log")); len(log) != 1 || log[0].Key != nil || len(log[0].Headers) != 0 {
			t.Fatalf("a table without a key gave %+v", log)
		}

		// What is queued outlives the process, and takes the sink's next encoding.
		f.call("pause sink topic")
		f.exec("delete from t")
		f.awaitQueued(daemon, 2, 2)
		daemon.Kill()
		f.configure("format: debezium, encoding: connect-json", rules)
		daemon = f.start()
		f.call("resume sink topic")
		f.awaitQueued(daemon, 0, 4)
		// A replay keeps its format.
		f.configure("topic: unused", rules)
		f.call("reload")
		f.call("replay topic --since 1h")
		f.awaitQueued(daemon, 0, 8)

		var got []string
		for _, record := range f.records(f.topicOf("t")) {
			var value struct {
				Op      string
				Payload struct{ Op string }
			}
			if record.Value != nil {
				must(t, json.Unmarshal(record.Value, &value))
			}
			got = append(got, fmt.Sprintf("%s %s/%s %v", record.Key, value.Op, value.Payload.Op, record.Headers))
		}
		key := `{"schema":{"type":"struct","fields":[{"type":"int32","optional":false,"field":"id"}],"optional":false,"name":"` + f.topicOf("t") + `.Key"},"payload":{"id":1}}`
		want := []string{key + " /d map[v:10]", key + " / map[v:10]", `{"id":1} r/ map[v:10]`, `{"id":1} r/ map[v:10]`, `{"id":1} d/ map[v:10]`, `{"id":1} / map[v:10]`}
		slices.SortStableFunc(got, func(a, b string) int { return int(b[2]) - int(a[2]) }) // the two keys are in different partitions
		if !slices.Equal(got, want) {
			t.Fatalf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
		}
	})
}

func TestAvroLosesNothingWhileTheRegistryFails(t *testing.T) {
	t.Parallel()
	for k, exactlyOnce := range map[*kind]bool{postgres: false, mySQL: true} {
		t.Run(fmt.Sprint("exactly once in a cluster: ", exactlyOnce), func(t *testing.T) {
			t.Parallel()
			const rows = 20
			f := newFormatFixture(t, k, oneTable+"; create table other (id int primary key, v int)")
			rules := strings.Replace(mirrorRule, "table: t", "table: [t, other]", 1)
			f.configure("format: debezium, "+strings.Replace(f.avro(), registryPassword, "wrong", 1), rules)
			f.call("setup")
			f.refused("check --strict", 1, "registry.username and registry.password")
			f.configure("format: debezium, "+f.avro(), rules)
			f.call("check")
			if exactlyOnce {
				rules += fmt.Sprintf("cluster: {kafka: {brokers: %q}}\n", strings.Join(f.kafka.Brokers(), ","))
			}
			f.configure(fmt.Sprintf("format: debezium, exactly_once: %v, max_attempts: 1, %s", exactlyOnce, f.avro()), rules)
			f.call("setup")

			f.refusal.Store(http.StatusServiceUnavailable)
			daemon := f.start()
			f.exec(insertIDs("other", 1, 1))
			f.awaitQueued(daemon, 0, 1)
			f.exec(insertIDs("t", 1, rows))
			f.exec("update t set v = 1")
			f.awaitHold(daemon, "answered 503")
			f.exec(insertIDs("other", 2, 2))
			if !exactlyOnce {
				f.awaitQueued(daemon, 2*rows, 2)
			}
			f.refusal.Store(0)
			f.awaitQueued(daemon, 0, 2*rows+2)

			f.refusal.Store(http.StatusConflict)
			f.exec("delete from t")
			f.exec("alter table t add required int not null")
			f.exec("insert into t values (1, 2, 3)")
			f.awaitHold(daemon, "incompatible with an earlier version")
			said := f.call("status") + daemon.Log()
			must(t, daemon.Stop())
			if exactlyOnce { // the held actions come back from Kafka, with their schemas
				must(t, os.RemoveAll(f.DataDir()))
			}
			f.refusal.Store(0)
			f.catchUp()
			if strings.Contains(said, registryPassword) || len(f.letters()) > 0 {
				t.Errorf("the dead letters are %+v, and ecad said: %s", f.letters(), said)
			}

			topic, histories := f.topicOf("t"), map[int64]string{}
			for _, record := range f.records(topic) {
				id, _ := binary.Varint(f.unframe(record.Key, topic+"-key", 1))
				switch v := record.Headers["v"]; {
				case record.Value == nil:
					histories[id] += "-"
				case v == "2":
					// No row before, and then the row, in which the new column may be null as well.
					if avro := f.unframe(record.Value, topic+"-value", 2); !strings.HasPrefix(string(avro), "\x00\x02\x02\x02\x04\x02\x06") {
						t.Errorf("the value is %q", avro)
					}
					histories[id] += v
				default:
					histories[id] += v
				}
			}
			for id := int64(1); id <= rows; id++ {
				if got := histories[id]; id == 1 && got != "011-2" || id > 1 && got != "011-" {
					t.Errorf("the key %d has the records %s", id, got)
				}
			}
		})
	}
}

func TestTheDefaultFormatAsAvro(t *testing.T) {
	t.Parallel()
	f := newFormatFixture(t, postgres, `create table t (id int primary key, total numeric(8,2), "a b" text)`)
	topic := f.source + ".t"
	rules := "rules:\n  - {name: t, on: {table: t}, do: {sink: topic, data: new}}\n"
	f.configure("topic: "+topic+", "+f.avro(), rules)
	must(t, f.kafka.CreateTopic(topic, formatPartitions, "max.message.bytes=1000"))
	f.call("setup")
	if checked, err := f.Try("check"); err != nil || !strings.Contains(checked.Output()+checked.Log(), "data.a b to a_b") {
		t.Errorf("check gave %v, and said: %s%s", err, checked.Output(), checked.Log())
	}
	f.exec("insert into t values (1, -1.29, 'x'), (2, 'NaN', 'x'), (3, 0, repeat('x', 2000))")
	f.exec("delete from t where id = 1")
	f.catchUp()
	letters := f.letters()
	if len(letters) != 2 || !strings.Contains(letters[0].Cause, `data.total: the schema has a decimal`) || !strings.Contains(letters[1].Cause, "too large") {
		t.Fatalf("the dead letters are %+v", letters)
	}
	must(t, f.kafka.ConfigureTopic(topic, "max.message.bytes", "100000"))
	must(t, testdaemon.Await("the retry", f.Timeout, func() (bool, error) { // the broker takes a moment to apply the limit
		f.call("dlq retry --sink topic")
		f.catchUp()
		return len(f.letters()) == 1, nil
	}))

	var got []string
	for _, record := range f.records(topic) {
		var avro []byte
		if record.Value != nil {
			avro = f.unframe(record.Value, topic+"-value", 1)
		}
		got = append(got, fmt.Sprintf("%s %.9x %s %s", record.Key, avro, record.Headers["ce_type"], record.Headers["content-type"]))
	}
	slices.Sort(got)
	if want := []string{"1  t application/avro", "1 02020204ff7f020278 t application/avro", "3 020602020002a01f78 t application/avro"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
