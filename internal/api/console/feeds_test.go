package console

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"ecad/internal/testing/testserver"
)

func TestAFeedIsHeldUntilItsTopicExists(t *testing.T) {
	t.Parallel()
	kafka, err := testserver.StartFakeKafka(testserver.KafkaOptions{Brokers: 1})
	must(t, err)
	t.Cleanup(kafka.Close)
	p := open(t, schema, fmt.Sprintf(`sinks: {out: {file: {path: out.jsonl}}}
feeds: {event: reading, kafka: {brokers: %q, topic: readings}}
rules: {name: warm, on: {event: reading}, do: {sink: out}}`, kafka.Brokers()[0]))
	p.await("#feeds", "reading readings held")
	p.await("#notices", "does not exist", "create the topic")

	must(t, kafka.CreateTopic("readings", 1))
	must(t, kafka.Admin().ProduceSync(t.Context(), &kgo.Record{Topic: "readings", Value: []byte("1")}, &kgo.Record{Topic: "readings", Value: []byte("{")}).FirstErr())
	p.await("#feeds", "reading readings reading 0 2")
	p.await("#letter-list", "feed:reading", "is not JSON")
}
