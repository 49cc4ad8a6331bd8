package logtopic

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"ecad/internal/config"
	"ecad/internal/kafkaclient"
	"ecad/internal/shardlog"
	"ecad/internal/testing/testserver"
)

func TestSinceBeginsAtAWholeStep(t *testing.T) {
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	kafka, err := testserver.StartFakeKafka(testserver.KafkaOptions{Brokers: 1})
	must(err)
	defer kafka.Close()
	client, err := kafkaclient.New(config.KafkaConnection{Brokers: kafka.Brokers()}, kafkaclient.Options{})
	must(err)
	defer client.Close()
	topic, midnight := New(client, "shop"), time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	hour := func(n int) time.Time { return midnight.Add(time.Duration(n) * time.Hour) }
	expect := func(since, begins int, want string) {
		t.Helper()
		past, err := topic.Since(t.Context(), hour(since))
		must(err)
		var got string
		must(past.Read(t.Context(), time.Time{}, func(record *shardlog.Record) error {
			got += record.Name + record.Position
			return nil
		}))
		if got != want || !past.Begins.Equal(hour(begins)) {
			t.Errorf("since hour %d: got %q from %s, want %q from hour %d", since, got, past.Begins, want, begins)
		}
	}
	must(topic.Create(t.Context()))
	if _, err := topic.Since(t.Context(), midnight); err == nil || !strings.Contains(err.Error(), "is empty") {
		t.Errorf("an empty topic gives %v", err)
	}

	// A letter is a message, and a digit the commit at that hour.
	writer := &shardlog.Writer{Log: "former"}
	send := func(sent int, records string) {
		for _, r := range records {
			record := shardlog.Record{Kind: shardlog.Message, Name: string(r)}
			if r <= '9' {
				record = shardlog.Record{Kind: shardlog.Commit, Position: string(r), Time: hour(int(r - '0'))}
			}
			must(writer.Add(&record))
		}
		writer.EndFrame(func(chunk []byte) {
			must(kafka.Admin().ProduceSync(t.Context(), &kgo.Record{Topic: topic.Name(), Value: bytes.Clone(chunk), Timestamp: hour(sent)}).FirstErr())
		})
	}
	send(0, "z0")
	writer = &shardlog.Writer{Log: "present"}
	send(2, "a2b")
	send(4, "c3d")
	send(4, "e4")
	send(7, "f5g6h")
	send(7, "i7")
	send(8, "j")
	send(8, "k")
	expect(1, 2, "a2bc3de4f5g6hi7jk")
	expect(3, 3, "bc3de4f5g6hi7jk")
	expect(4, 4, "de4f5g6hi7jk")
	expect(6, 6, "g6hi7jk")
	expect(9, 9, "jk")

	request := kmsg.NewPtrDeleteRecordsRequest()
	request.Topics = []kmsg.DeleteRecordsRequestTopic{{Topic: topic.Name(), Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Offset: 2}}}}
	_, err = request.RequestWith(t.Context(), kafka.Admin())
	must(err)
	expect(1, 5, "f5g6hi7jk")
}
