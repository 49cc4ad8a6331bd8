package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"ecad/internal/testing/testserver"
)

func startWebhook(t *testing.T) *testserver.Webhook {
	webhook, err := testserver.StartWebhook(testserver.WebhookOptions{})
	must(t, err)
	t.Cleanup(webhook.Close)
	return webhook
}

// startTopic makes a topic on the shared broker, and also returns the sink's settings.
func startTopic(t *testing.T) (kafka *testserver.Kafka, topic, sink string) {
	kafka = sharedKafka(t)
	topic, sink = newTopic(t, kafka)
	return kafka, topic, sink
}

func newTopic(t *testing.T, kafka *testserver.Kafka) (topic, sink string) {
	topic, err := kafka.NewTopic(6)
	must(t, err)
	return topic, fmt.Sprintf("{kafka: {brokers: %q, topic: %s}}", strings.Join(kafka.Brokers(), ","), topic)
}

func TestOthersClientsReadTheActions(t *testing.T) {
	t.Parallel()
	const secret = "whsec_c2VjcmV0LWZvci1hLXRlc3Qtb25seS0xMjM0"
	kafka, topic, kafkaSink := startTopic(t)
	webhook := startWebhook(t)
	f := newFixture(t, postgres.shared(t), oneTable, fmt.Sprintf(`sinks:
  topic: %s
  hook: {webhook: {url: %q, secret: "${HOOK_SECRET}"}}
rules:
  - {name: t, on: {table: t}, do: [{sink: topic, data: new}, {sink: hook, data: new}]}`, kafkaSink, webhook.URL()))
	f.Env = []string{"HOOK_SECRET=" + secret}
	f.call("check")
	f.call("setup")
	f.exec("insert into t select i, i * i from generate_series(1, 20) i")
	f.catchUp()

	want := map[string]string{}
	for i := 1; i <= 20; i++ {
		want[strconv.Itoa(i)] = fmt.Sprintf(`{"id":%d,"v":%d}`, i, i*i)
	}
	parse := func(body []byte) event.Event {
		var e event.Event
		must(t, json.Unmarshal(body, &e))
		must(t, e.Validate())
		if e.Type() != "t" || e.Subject() != "t" || e.Source() != "ecad/"+f.name || time.Since(e.Time()).Abs() > time.Hour {
			t.Errorf("wrong attributes: %s", body)
		}
		return e
	}

	kcat, err := testserver.FindProgram("kcat", "kcat")
	must(t, err)
	output, err := exec.CommandContext(t.Context(), kcat, "-C", "-b", kafka.Brokers()[0], "-t", topic, "-e", "-q", "-f", `%k %s\n`).Output()
	must(t, err)
	consumed := map[string]string{}
	for line := range bytes.Lines(output) {
		key, value, _ := bytes.Cut(line, []byte(" "))
		consumed[string(key)] += string(parse(value).Data())
	}
	if !maps.Equal(consumed, want) {
		t.Errorf("kcat read %v", consumed)
	}

	verifier, err := standardwebhooks.NewWebhook(secret)
	must(t, err)
	posted := map[string]string{}
	for _, request := range webhook.Accepted() {
		must(t, verifier.Verify(request.Body, request.Header))
		e := parse(request.Body)
		if verifier.Verify(append(request.Body, ' '), request.Header) == nil || request.Header.Get("webhook-id") != e.ID() {
			t.Errorf("the signature does not bind %s", request.Body)
		}
		posted[fmt.Sprint(e.Extensions()["partitionkey"])] += string(e.Data())
	}
	if !maps.Equal(posted, want) {
		t.Errorf("the webhook got %v", posted)
	}
}
