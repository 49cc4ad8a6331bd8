package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cloudevents/sdk-go/v2/event"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"ecad/internal/testdaemon"
	"ecad/internal/testserver"
)

func startWebhook(t *testing.T) *testserver.Webhook {
	webhook, err := testserver.StartWebhook(testserver.WebhookOptions{})
	must(t, err)
	t.Cleanup(webhook.Close)
	return webhook
}

// startTopic also returns the sink's settings.
func startTopic(t *testing.T) (kafka *testserver.Kafka, topic, sink string) {
	kafka, err := testserver.StartKafka()
	must(t, err)
	t.Cleanup(kafka.Close)
	topic, err = kafka.NewTopic(4)
	must(t, err)
	return kafka, topic, fmt.Sprintf("{kafka: {brokers: %q, topic: %s}}", strings.Join(kafka.Brokers(), ","), topic)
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

func TestPgbenchBalancesAddUpInKafka(t *testing.T) {
	t.Parallel()
	kafka, topic, kafkaSink := startTopic(t)
	server := postgres.own(t)
	f := newFixture(t, server, "", "sinks:\n  topic: "+kafkaSink+`
rules:
  - {name: accounts, on: {table: pgbench_accounts}, do: {sink: topic, data: new.abalance - old.abalance}}
  - {name: tellers, on: {table: pgbench_tellers}, do: {sink: topic, data: new.tbalance - old.tbalance}}
  - {name: branches, on: {table: pgbench_branches}, do: {sink: topic, data: new.bbalance - old.bbalance}}
  - {name: history, on: {table: pgbench_history}, do: {sink: topic, key: new.aid, data: new.delta}}`)
	pgbench := func(flags string) []byte {
		output, err := exec.CommandContext(t.Context(), server.Program("pgbench"), append(strings.Fields(flags), f.Config.URL)...).CombinedOutput()
		if err != nil {
			t.Fatalf("pgbench: %v\n%s", err, output)
		}
		return output
	}
	pgbench("--initialize --quiet")
	f.call("setup")
	daemon := f.start()
	figures := pgbench(fmt.Sprint("--no-vacuum --client 4 --time ", setting(t, "ECAD_TEST_PGBENCH_SECONDS", 2)))
	ended := time.Now()
	committed, moved := f.number("select count(*) from pgbench_history"), f.number("select count(*) from pgbench_history where delta <> 0")
	must(t, daemon.Await("every action", func() bool {
		count, err := kafka.Count(topic)
		return err == nil && int64(count) >= committed+3*moved
	}))
	lag := time.Since(ended)
	must(t, daemon.Stop())

	records, err := kafka.Read(topic)
	must(t, err)
	sums, counts := map[string]int64{}, map[string]int64{}
	for _, record := range records {
		action, err := testdaemon.ParseAction(record.Value)
		must(t, err)
		delta, err := strconv.ParseInt(string(action.Data), 10, 64)
		must(t, err)
		sums[action.Type] += delta
		counts[action.Type]++
	}
	for rule, column := range map[string]string{"accounts": "abalance", "tellers": "tbalance", "branches": "bbalance", "history": "delta"} {
		if total := f.number(fmt.Sprintf("select sum(%s) from pgbench_%s", column, rule)); sums[rule] != total {
			t.Errorf("%s: Kafka adds up to %d, and the database to %d", rule, sums[rule], total)
		}
	}
	if want := (map[string]int64{"accounts": moved, "tellers": moved, "branches": moved, "history": committed}); !maps.Equal(counts, want) {
		t.Errorf("want the counts %v, got %v", want, counts)
	}
	t.Logf("%d transactions, %s; %d actions, all in Kafka %v after the last; sums %v; ecad took %v of CPU and %d MiB",
		committed, regexp.MustCompile(`tps = \d+`).Find(figures), len(records), lag, sums, daemon.CPU(), daemon.PeakMemory()>>20)
}
