package soak

import (
	"context"
	_ "embed" // the rules
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"ecad/internal/journal"
	"ecad/internal/monitor"
	"ecad/internal/testing/oracle"
	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

// Members is how many a cluster has with its spare. Each takes one of the brokers' routes.
const Members = 4

//go:embed cluster_rules.yaml
var clusterRules string

// clusterRig is a cluster with all that surrounds it.
type clusterRig struct {
	// pause is loadPause, or more.
	pause     time.Duration
	random    *rand.Rand
	brokers   *Brokers
	databases *databases
	topic     string
	name      string // source.name
	// members are those that run. The spare is the last of them while it has joined.
	members []*member
	spare   *member
	// reference has the same rules and reads the same log, without a cluster and into a file.
	reference *member
	load      *clusterLoad
	pulse     *pulse

	// counts is cluster.shards, and what it is yet to be raised to.
	counts                                 []int
	hasShardsRules, hasAddedRule, isPaused bool
	visits                                 struct {
		sync.Mutex
		count int
	}

	// The present fault. struck is zero once the cluster has recovered from it.
	kind   Kind
	victim *member
	struck time.Time
	// isolated, if set, is frozen or cut off until comeBack is called.
	isolated *member
	comeBack func() error

	report ClusterReport
}

var namesake = sync.OnceValues(func() (string, error) { return testdaemon.Build("./tools/soak/namesake") })

func (r *clusterRig) open(dir string) (err error) {
	r.topic = testserver.TopicName()
	r.name = strings.ReplaceAll(r.topic, "-", "_")
	if err := r.brokers.whenHealthy(func() error { return r.brokers.kafka.CreateTopic(r.topic, 3) }); err != nil {
		return err
	}
	prepare := func(m *member, folder, name string) (err error) {
		config := testdaemon.Config{Name: name}
		if m.toDatabase, config.URL, err = r.databases.openRoute(); err == nil {
			m.ecad, err = testdaemon.New(filepath.Join(dir, folder), config)
		}
		return err
	}
	for index, m := range r.machines() {
		m.toKafka = r.brokers.takeRoute()
		if err := prepare(m, fmt.Sprint("member-", index), r.name); err != nil {
			return err
		}
	}
	if err := prepare(r.reference, "reference", r.name+"_reference"); err != nil {
		return err
	}
	if err := r.configure(); err != nil {
		return err
	}
	for _, m := range []*member{r.members[0], r.reference} {
		if _, err := m.ecad.Call("setup"); err != nil {
			return err
		}
	}
	r.reference.ecad.Env = []string{"NAMESAKE_OF=" + r.name}
	if r.reference.ecad.Binary, err = namesake(); err != nil {
		return err
	}
	for _, m := range r.all() {
		if err := m.spawn(); err != nil {
			return err
		}
	}
	if err := r.awaitReady(); err != nil {
		return err
	}
	return r.brokers.whenHealthy(r.hastenCompaction)
}

// configure writes each config file.
func (r *clusterRig) configure() (err error) {
	rules := oracle.Rules("out") + strings.ReplaceAll(statefulRules, "sink: state", "sink: out") + fmt.Sprintf(pulseRule, strings.Join(r.pulse.keys, ", "))
	if r.hasShardsRules {
		rules += shardsRules
	}
	if r.hasAddedRule {
		rules += addedRule
	}
	rules += clusterRules
	for _, m := range r.machines() {
		err = errors.Join(err, m.ecad.SetBody(fmt.Sprintf(`cluster: {shards: %d, kafka: {brokers: %q}}
sinks:
  db: {sql: {}}
  out: {kafka: {brokers: %[2]q, topic: %[3]s, exactly_once: true}}
  plain: {kafka: {brokers: %[2]q, topic: %[3]s}}
%[4]s`, r.counts[0], strings.Join(m.toKafka.Addresses(), ","), r.topic, strings.ReplaceAll(rules, "BOOKKEEPER", "cluster"))))
	}
	// Under the cluster's source.name, a SQL sink of the same name would share its row in ecad_applied.
	rules = strings.NewReplacer("BOOKKEEPER", "reference", "sink: db", "sink: books", "sink: plain", "sink: out").Replace(rules)
	return errors.Join(err, r.reference.ecad.SetBody("sinks:\n  books: {sql: {}}\n  out: {file: {path: "+actionsFile+"}}\n"+rules))
}

// stateTopic is where the rules' state is now.
func (r *clusterRig) stateTopic() string {
	if r.counts[0] > 1 {
		return journal.ShardsTopicName(r.name, r.counts[0])
	}
	return journal.TopicName(r.name)
}

// hastenCompaction lets a run of minutes rebuild from what Kafka makes of a state topic in hours.
func (r *clusterRig) hastenCompaction() (err error) {
	for _, topic := range slices.Compact([]string{journal.TopicName(r.name), r.stateTopic()}) {
		err = errors.Join(err,
			r.brokers.kafka.ConfigureTopic(topic, "segment.ms", "5000"),
			r.brokers.kafka.ConfigureTopic(topic, "min.cleanable.dirty.ratio", "0.01"),
			r.brokers.kafka.ConfigureTopic(topic, "delete.retention.ms", "120000"))
	}
	return err
}

// all returns the ecads that are meant to run.
func (r *clusterRig) all() []*member { return append(slices.Clip(r.members), r.reference) }

// machines returns the members with the spare, whether that has joined or not.
func (r *clusterRig) machines() []*member {
	return append(slices.Clone(r.members[:Members-1]), r.spare)
}

// follow keeps the pulse up to date, until ctx ends.
func (r *clusterRig) follow(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(loadPause) {
		// After an error it reads from the start again. The verdict does not rest on it.
		_ = r.brokers.kafka.Committed().Follow(ctx, r.topic, func(record testserver.KafkaRecord) bool {
			if action, _ := testdaemon.ParseAction(record.Value); action.Type == "pulse" {
				r.pulse.note(action)
			}
			return true
		})
	}
}

// await polls a condition, for as long as no ecad ends by itself and the load goes on.
func (r *clusterRig) await(what string, holds func() bool) error {
	return testdaemon.Await(what, patience, func() (bool, error) {
		for _, m := range r.all() {
			if err := m.alive(); err != nil {
				return false, err
			}
		}
		if r.load != nil {
			select {
			case <-r.load.ended:
				return false, errors.New("the load has failed")
			default:
			}
		}
		return holds(), nil
	})
}

func (r *clusterRig) awaitReady() error {
	return r.await("every member to be ready", func() bool {
		return !slices.ContainsFunc(r.all(), func(m *member) bool { return !m.answers("/readyz") })
	})
}

// awaitPulse returns once the consumer has, from each shard, the action of a write that came after a time.
func (r *clusterRig) awaitPulse(since time.Time) error {
	if err := r.await("the next action", func() bool { return len(r.pulse.silent(since)) == 0 }); err != nil {
		status, _ := r.pickPresent().status()
		members, _ := json.Marshal(status.Cluster)
		return fmt.Errorf("%w; nothing comes from the shards %v of %d: %s", err, r.pulse.silent(since), len(r.pulse.keys), members)
	}
	return nil
}

// awaitAction is awaitPulse for a write that came after the last fault.
func (r *clusterRig) awaitAction() error {
	since := r.struck
	if since.IsZero() {
		since = time.Now()
	}
	if err := r.awaitPulse(since); err != nil {
		return err
	}
	if !r.struck.IsZero() {
		r.report.Recoveries[r.kind] = append(r.report.Recoveries[r.kind], time.Since(r.struck))
		r.struck = time.Time{}
	}
	return nil
}

// pickPresent returns any member but one that is frozen or cut off.
func (r *clusterRig) pickPresent() *member {
	present := slices.DeleteFunc(slices.Clone(r.members), func(m *member) bool { return m == r.isolated })
	return present[r.random.IntN(len(present))]
}

// status is not hasty, since each costs a request to every shard.
func (m *member) status() (status monitor.Status, answered bool) {
	time.Sleep(50 * time.Millisecond)
	code, reply, _ := request{method: http.MethodGet, path: "/v1/status", timeout: 10 * time.Second}.send(m.ecad)
	return status, code == http.StatusOK && json.Unmarshal(reply, &status) == nil
}

func (r *clusterRig) findActive() (active *member, err error) {
	err = r.await("a member to be active", func() bool {
		status, answered := r.pickPresent().status()
		if !answered || status.Cluster == nil {
			return false
		}
		for _, listed := range status.Cluster.Members {
			for _, m := range r.members {
				if listed.ID == status.Cluster.Member && listed.Role == monitor.RoleActive && listed.URL == "http://"+m.ecad.Address && m != r.isolated {
					active = m
				}
			}
		}
		return active != nil
	})
	return active, err
}

// awaitDelivery returns an ecad's status once it has delivered all that was due by a time.
func (r *clusterRig) awaitDelivery(m *member, until time.Time) (status monitor.Status, err error) {
	for _, holds := range []func() bool{
		func() bool { return status.Source.Clock.After(until) },
		func() bool {
			return status.Source.State == monitor.Streaming &&
				!slices.ContainsFunc(status.Shards, func(s monitor.ShardStatus) bool { return s.State != monitor.Streaming }) &&
				!slices.ContainsFunc(status.Sinks, func(s monitor.SinkStatus) bool { return s.Queued > 0 })
		},
	} {
		err = errors.Join(err, r.await("the delivery of the last actions", func() (answered bool) {
			status, answered = m.status()
			return answered && holds()
		}))
	}
	return status, err
}
