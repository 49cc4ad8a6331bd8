package kafka

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"ecad/internal/config"
	"ecad/internal/testserver"
	"ecad/sinks"
	. "ecad/sinks/internal/sinktest"
)

// kcat reads a topic with librdkafka, checksums verified, and returns a line for each record.
func kcat(t *testing.T, settings config.Kafka, format string, options ...string) [][]byte {
	t.Helper()
	command := exec.CommandContext(t.Context(), "kcat", "-b", strings.Join(settings.Brokers, ","), "-t", settings.Topic,
		"-C", "-e", "-q", "-Z", "-m", "30", "-f", format+`\n`, "-X", "check.crcs=true", "-X", "fetch.wait.max.ms=10")
	for _, option := range options {
		command.Args = append(command.Args, "-X", option)
	}
	var complaints bytes.Buffer
	command.Stderr = &complaints
	out, err := command.Output()
	if err != nil {
		t.Fatalf("kcat (install it with scripts/install-tools kcat): %v\n%s", err, &complaints)
	}
	return bytes.Split(bytes.TrimSuffix(out, []byte("\n")), []byte("\n"))
}

func noise(size int) string {
	var text strings.Builder
	for text.Len() < size {
		text.WriteString(rand.Text())
	}
	return `"` + text.String()[:size] + `"`
}

func TestKcatReadsEveryCompression(t *testing.T) {
	cluster := anyCluster(t)
	for code, name := range []string{"none", "gzip", "snappy", "lz4", "zstd"} {
		t.Run(name, func(t *testing.T) {
			settings, actions := newTopic(t, cluster, 3), append(Actions(1, 2000, 20), Action(2001, "big", noise(200_000)))
			settings.Compression = name
			Start(t, open(t, settings), 0).Drain(actions...)
			WantOnce(t, actions, kcat(t, settings, "%s"))
			if got := records(t, cluster, settings.Topic)[0].Compression; got != code {
				t.Fatalf("the first batch has codec %d, want %d", got, code)
			}
		})
	}
}

func TestKeysGoWhereJavaPutsThem(t *testing.T) {
	const partitions = 7
	cluster := anyCluster(t)
	settings := newTopic(t, cluster, partitions)
	var actions []sinks.Action
	for i := range 120 {
		actions = append(actions, Action(i+1, string([]rune(strings.Repeat("aé€1😀", 24))[:i]), "1")) // the first key is empty
	}
	Start(t, open(t, settings), 0).Drain(actions...)
	java := kgo.StickyKeyPartitioner(nil).ForTopic("")
	for _, record := range records(t, cluster, settings.Topic) {
		if want := java.Partition(&kgo.Record{Key: record.Key}, partitions); record.Key == nil || record.Partition != want {
			t.Errorf("key %#v is in partition %d, want %d", record.Key, record.Partition, want)
		}
	}
	WantOnce(t, actions, values(t, cluster, settings.Topic))
}

func TestStructuredMode(t *testing.T) {
	cluster := anyCluster(t)
	settings := newTopic(t, cluster, 1)
	mustSend(t, open(t, settings), Action(42, "kitchen", `{"id":7}`))
	record := records(t, cluster, settings.Topic)[0]
	var parsed event.Event
	Must(t, errors.Join(parsed.UnmarshalJSON(record.Value), parsed.Validate()))
	if parsed.ID() != "id-42" || string(parsed.Data()) != `{"id":7}` || string(record.Key) != "kitchen" ||
		!maps.Equal(record.Headers, map[string]string{"content-type": event.ApplicationCloudEventsJSON}) {
		t.Fatalf("got %v with key %s and headers %v", parsed, record.Key, record.Headers)
	}
}

func TestRawModeAndTombstones(t *testing.T) {
	const key = "{\"site\":\"é\\\n<😀>\"}"
	cluster := anyCluster(t)
	settings := newTopic(t, cluster, 1)
	settings.Raw = true
	mustSend(t, open(t, settings), Action(42, key, `{"id":7}`), Action(43, "gone", "null"), Action(44, "text", `"null"`))
	all := records(t, cluster, settings.Topic)
	want := map[string]string{
		"ce_specversion": "1.0", "ce_id": "id-42", "ce_source": "ecad/ecad", "ce_type": "too-hot", "ce_subject": "thermometers",
		"ce_time": "2026-03-01T09:30:00.123456Z", "content-type": "application/json", "ce_sequence": "00000000000000000042",
		"ce_txid": "7421", "ce_position": "0/16B3748", "ce_partitionkey": key,
	}
	if !maps.Equal(all[0].Headers, want) || string(all[0].Key) != key || all[1].Headers["ce_id"] != "id-43" {
		t.Errorf("got headers %v, then %v", all[0].Headers, all[1].Headers)
	}
	if got := string(bytes.Join(kcat(t, settings, "%S:%s"), []byte(" "))); got != `8:{"id":7} -1:NULL 6:"null"` {
		t.Errorf("kcat read %s", got)
	}
}

func onTopic(topic string, actions ...sinks.Action) []sinks.Action {
	for i := range actions {
		actions[i].Topic = []byte(topic)
	}
	return actions
}

func TestMissingTopicHoldsOnlyItsOwnActions(t *testing.T) {
	cluster := anyCluster(t)
	settings, missing := newTopic(t, cluster, 2), testserver.TopicName()
	held, others := onTopic(missing, Actions(1, 10, 3)...), Actions(11, 10, 3)
	s := open(t, settings)
	run := Start(t, s, 1, slices.Concat(held, others)...)
	if cause := run.AwaitState(sinks.Held); !strings.Contains(cause, missing+": it does not exist: create it") {
		t.Fatal(cause)
	}
	run.Await("the other topic", func() bool { return run.Unsettled() == len(held) })
	Must(t, cluster.CreateTopic(missing, 3))
	run.Drain()
	WantOnce(t, held, values(t, cluster, missing))
	WantOnce(t, others, values(t, cluster, settings.Topic))
}

func TestInvalidTopicIsADeadLetter(t *testing.T) {
	cluster := anyCluster(t)
	settings := newTopic(t, cluster, 1)
	valid := settings.Topic
	settings.Topic, settings.CreateTopics = "", &config.CreateTopics{}
	run := Start(t, open(t, settings), 0)
	invalid := []string{"", "a b", "..", "é", "a/b", strings.Repeat("x", 250), strings.Repeat("x", 100_000)}
	for i, name := range append(invalid, valid) {
		run.Drain(onTopic(name, Action(i+1, "k", "1"))...)
	}
	for _, dead := range run.Dead() {
		if !strings.Contains(dead.Cause, "topic") || len(dead.Cause) > 400 {
			t.Errorf("the cause is %.500s", dead.Cause)
		}
	}
	if len(run.Dead()) != len(invalid) || len(values(t, cluster, valid)) != 1 {
		t.Fatalf("%d dead letters, want %d", len(run.Dead()), len(invalid))
	}
}

func TestCreateTopicsButNotInAProbe(t *testing.T) {
	cluster := anyCluster(t)
	settings := config.Kafka{Brokers: cluster.Brokers(), Topic: testserver.TopicName()}
	WantFault(t, open(t, settings).Probe(t.Context()), sinks.BadSink, "create_topics")
	settings.CreateTopics = &config.CreateTopics{ReplicationFactor: 999}
	WantFault(t, open(t, settings).Probe(t.Context()), sinks.BadSink, "cannot be created")
	settings.CreateTopics = &config.CreateTopics{Partitions: 4}
	s := open(t, settings)
	Must(t, s.Probe(t.Context()))
	if _, err := cluster.Ends(settings.Topic); !errors.Is(err, testserver.ErrNoTopic) {
		t.Fatalf("after the probes: %v", err)
	}
	Start(t, s, 0).Drain(Actions(1, 50, 10)...)
	if ends, err := cluster.Ends(settings.Topic); len(ends) != 4 {
		t.Fatalf("%d partitions, %v", len(ends), err)
	}
	WantOnce(t, Actions(1, 50, 10), values(t, cluster, settings.Topic))
}

func TestProbeOnlyReads(t *testing.T) {
	cluster := fakeCluster(t, testserver.KafkaOptions{More: []kfake.Opt{kfake.AllowAutoTopicCreation()}})
	settings, missing := newTopic(t, cluster.Kafka, 3), testserver.TopicName()
	cluster.Cluster.Control(func(request kmsg.Request) (kmsg.Response, error, bool) {
		if key := kmsg.Key(request.Key()); key != kmsg.ApiVersions && key != kmsg.Metadata {
			t.Errorf("a probe sent %s", key.Name())
		}
		return nil, nil, false
	})
	Must(t, open(t, settings).Probe(t.Context()))
	settings.Topic = ""
	Must(t, open(t, settings).Probe(t.Context()))
	settings.Topic = missing
	s := open(t, settings)
	WantFault(t, s.Probe(t.Context()), sinks.BadSink, "does not exist")
	_, err := send(t, s, Actions(1, 1, 1)...)
	WantFault(t, err, sinks.BadSink, "does not exist")
	if cluster.Cluster.TopicInfo(missing) != nil || len(s.topics) > 0 {
		t.Fatal("the missing topic was created, or is remembered")
	}
}

func TestNewPartitionsAreNoticed(t *testing.T) {
	cluster := anyCluster(t)
	settings := newTopic(t, cluster, 2)
	s := open(t, settings)
	s.layoutLife = time.Millisecond
	run, next := Start(t, s, 0), 21
	run.Drain(Actions(1, 20, 20)...)
	Must(t, cluster.GrowTopic(settings.Topic, 3))
	run.Await("a record in the new partition", func() bool {
		run.Drain(Actions(next, 20, 20)...)
		next += 20
		ends, _ := cluster.Ends(settings.Topic)
		return len(ends) == 3 && ends[2] > 0
	})
	if count, err := cluster.Count(settings.Topic); count != next-1 {
		t.Fatalf("%d records of %d, %v", count, next-1, err)
	}
}

func TestBatchesStayUnderTheSizeLimit(t *testing.T) {
	const limit = 5000
	for _, hidden := range []bool{false, true} {
		t.Run(fmt.Sprint("limit hidden ", hidden), func(t *testing.T) {
			cluster := fakeCluster(t, testserver.KafkaOptions{})
			settings, sent := newTopic(t, cluster.Kafka, 1, fmt.Sprint("max.message.bytes=", limit)), watch(t, cluster)
			if hidden {
				cluster.Cluster.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeConfigs}, Err: kerr.TopicAuthorizationFailed, Count: -1})
			}
			s, actions := open(t, settings), Actions(1, 6000, 3)
			actions[100] = Action(101, "huge", noise(limit))
			run := Start(t, s, 0)
			run.Drain(actions...)
			if dead := run.Dead(); len(dead) != 1 || dead[0].Action.Sequence != 101 || !strings.Contains(dead[0].Cause, "max.message.bytes") {
				t.Fatalf("%d dead letters, %+v", len(dead), run.Dispatcher.Status())
			}
			WantOnce(t, slices.Delete(actions, 100, 101), values(t, cluster.Kafka, settings.Topic))
			refused := slices.DeleteFunc(slices.Clone(sent()), func(b sentBatch) bool { return b.size <= limit })
			if hidden && len(refused) > 10 || !hidden && len(refused) > 0 {
				t.Fatalf("%d batches were over the limit", len(refused))
			}
		})
	}
}

func TestOversizeIsJudgedAfterCompressionAndByTheLimitOfToday(t *testing.T) {
	cluster := anyCluster(t)
	settings := newTopic(t, cluster, 1, "max.message.bytes=5000")
	settings.Compression = "zstd"
	s := open(t, settings)
	mustSend(t, s, Action(1, "k", `"`+strings.Repeat("x", 50_000)+`"`))
	big := Action(2, "k", noise(50_000))
	_, err := send(t, s, big)
	WantFault(t, err, sinks.BadAction, "no more than 5000 fit")
	Must(t, cluster.ConfigureTopic(settings.Topic, "max.message.bytes", "100000"))
	Start(t, s, 0).Await("the new limit", func() bool { return s.cluster.sizeLimit(t.Context(), settings.Topic) == 100000 })
	s.layoutLife = 0
	mustSend(t, s, big)
}

func TestEncodingAllocatesNothing(t *testing.T) {
	actions, batch := Actions(1, 100, 10), new(recordBatch)
	actions[5] = Action(6, `{"a":"é"}`, "null")
	for _, raw := range []bool{false, true} {
		if allocations := testing.AllocsPerRun(3, func() {
			batch.fill(actions, raw, batchBytes)
			batch.seal(identity{}, 0, time.Now())
		}); allocations > 1 { // the race detector adds one for the header
			t.Errorf("raw %v: %v allocations for %d records", raw, allocations, len(actions))
		}
	}
}
