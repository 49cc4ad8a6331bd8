package e2e

import (
	"bytes"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"ecad/internal/monitor"
	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

const pgbenchRules = `
rules:
  - {name: accounts, on: {table: pgbench_accounts}, do: {sink: topic, data: new.abalance - old.abalance}}
  - {name: tellers, on: {table: pgbench_tellers}, do: {sink: topic, data: new.tbalance - old.tbalance}}
  - {name: branches, on: {table: pgbench_branches}, do: {sink: topic, data: new.bbalance - old.bbalance}}
  - {name: history, on: {table: pgbench_history}, do: {sink: topic, key: new.aid, data: new.delta}}`

// make test-pgbench runs the long form, in which ecad and one of three brokers are killed.
func TestPgbenchBalancesAddUpInKafka(t *testing.T) {
	t.Parallel()
	seconds, kills := setting(t, "ECAD_TEST_PGBENCH_SECONDS", 2), setting(t, "ECAD_TEST_PGBENCH_KILLS", 0)
	run := &pgbenchRun{}
	if kills == 0 {
		run.kafka = sharedKafka(t)
	} else {
		cluster, err := testserver.StartApacheKafka(testserver.ApacheKafkaOptions{Brokers: 3})
		must(t, err)
		t.Cleanup(cluster.Close)
		run.cluster, run.kafka = cluster, cluster.Kafka
	}
	topic, kafkaSink := newTopic(t, run.kafka)
	f := newFixture(t, postgres.own(t), "", "sinks:\n  topic: "+kafkaSink+pgbenchRules)
	run.fixture, run.topic = f, topic
	must(t, run.pgbench("--initialize --quiet"))
	f.call("setup")
	run.daemon = f.start()

	began := time.Now()
	run.writeThroughKills(seconds, kills)
	ended := time.Now()
	f.awaitClock(run.daemon, ended)
	f.awaitStatus(run.daemon, "every action", func(s monitor.Status) bool { return s.Sinks[0].Queued == 0 })
	lag := time.Since(ended)
	must(t, run.daemon.Stop())

	records, err := run.kafka.Read(topic)
	must(t, err)
	actions := firstDeliveries(t, records)
	sums, counts := map[string]int64{}, map[string]int64{}
	for _, action := range actions {
		delta, err := strconv.ParseInt(string(action.Data), 10, 64)
		must(t, err)
		sums[action.Type] += delta
		counts[action.Type]++
	}
	totals := map[string]int64{}
	for rule, column := range map[string]string{"accounts": "abalance", "tellers": "tbalance", "branches": "bbalance", "history": "delta"} {
		totals[rule] = f.number(fmt.Sprintf("select sum(%s) from pgbench_%s", column, rule))
	}
	committed, moved := f.number("select count(*) from pgbench_history"), f.number("select count(*) from pgbench_history where delta <> 0")
	repeats := len(records) - len(actions)
	t.Logf("%d transactions in %v; ecad and a broker were each killed %d times", committed, ended.Sub(began).Round(time.Second), kills)
	t.Logf("%d records: %d actions and %d repeats, all in Kafka %v after the last commit", len(records), len(actions), repeats, lag.Round(time.Millisecond))
	t.Logf("sums in Kafka %v, in the database %v", sums, totals)
	t.Logf("the last ecad took %v of CPU and %d MiB", run.daemon.CPU(), run.daemon.PeakMemory()>>20)
	if !maps.Equal(sums, totals) {
		t.Error("the sums differ")
	}
	if want := (map[string]int64{"accounts": moved, "tellers": moved, "branches": moved, "history": committed}); !maps.Equal(counts, want) {
		t.Errorf("want the counts %v, got %v", want, counts)
	}
	if kills == 0 && repeats > 0 {
		t.Error("there are repeats although nothing failed")
	}
}

type pgbenchRun struct {
	*fixture
	kafka   *testserver.Kafka
	cluster *testserver.ApacheKafka // nil if nothing is killed
	topic   string
	daemon  *testdaemon.Process
}

func (r *pgbenchRun) pgbench(flags string) error {
	output, err := exec.CommandContext(r.t.Context(), r.server.Program("pgbench"), append(strings.Fields(flags), r.Config.URL)...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("pgbench: %w\n%s", err, output)
	}
	return nil
}

// writeThroughKills spreads the kills evenly over the time. On a slow machine the writing goes on until they are over.
func (r *pgbenchRun) writeThroughKills(seconds, kills int) {
	var writing errgroup.Group
	killsOver := make(chan struct{})
	writing.Go(func() error {
		for duration := seconds; ; duration = 1 {
			if err := r.pgbench(fmt.Sprint("--no-vacuum --client 4 --time ", duration)); err != nil {
				return err
			}
			select {
			case <-killsOver:
				return nil
			default:
			}
		}
	})
	turns := time.NewTicker(time.Duration(seconds) * time.Second / time.Duration(2*kills+1))
	defer turns.Stop()
	for range kills {
		<-turns.C
		r.killBroker()
		<-turns.C
		r.daemon.Kill()
		r.daemon = r.start()
	}
	close(killsOver)
	must(r.t, writing.Wait())
}

// killBroker kills a partition's leader, and starts it again only after ecad has written to its successor.
func (r *pgbenchRun) killBroker() {
	const broker = 0
	must(r.t, r.cluster.AwaitHealthy())
	var partition int
	must(r.t, r.daemon.Await("the broker to lead a partition", func() bool {
		leaders, err := r.kafka.Leaders(r.topic)
		partition = slices.Index(leaders, broker)
		return err == nil && partition >= 0
	}))
	must(r.t, r.cluster.Kill(broker))
	var inherited []int64
	must(r.t, r.daemon.Await("a record at the new leader", func() bool {
		ends, err := r.kafka.Ends(r.topic)
		if err == nil && inherited == nil {
			inherited = ends
		}
		return err == nil && ends[partition] > inherited[partition]
	}))
	must(r.t, r.cluster.Restart(broker))
}

// firstDeliveries drops repeats by id, as a consumer would. A repeat must equal the first, and each key keep its
// partition and its order.
func firstDeliveries(t *testing.T, records []testserver.KafkaRecord) (actions []testdaemon.Action) {
	type place struct {
		partition int
		sequence  string
	}
	bodies, last := map[string][]byte{}, map[string]place{}
	for _, record := range records {
		action, err := testdaemon.ParseAction(record.Value)
		must(t, err)
		if first, repeated := bodies[action.ID]; repeated {
			if !bytes.Equal(first, record.Value) {
				t.Fatalf("a repeat differs from the first delivery:\n%s\n%s", first, record.Value)
			}
			continue
		}
		here := place{record.Partition, action.Sequence}
		if before, seen := last[string(record.Key)]; seen && (before.partition != here.partition || before.sequence >= here.sequence) {
			t.Fatalf("key %s has %+v after %+v", record.Key, here, before)
		}
		bodies[action.ID], last[string(record.Key)] = record.Value, here
		actions = append(actions, action)
	}
	return actions
}
