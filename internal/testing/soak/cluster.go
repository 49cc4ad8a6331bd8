package soak

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"time"

	"ecad/internal/monitor"
	"ecad/internal/testing/oracle"
	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

// ClusterReport describes a run of RunCluster.
type ClusterReport struct {
	Faults map[Kind]int
	// Overlapping counts the faults that did not wait for the cluster to recover, or came while a member was isolated.
	Overlapping int
	// Recoveries are the times from a fault until the consumer had the action of a later write. A fault that the next
	// one overlapped has none. They include whatever the brokers went through meanwhile.
	Recoveries map[Kind][]time.Duration
	// Actions counts, by rule, what the consumer got.
	Actions     map[string]int
	DeadLetters int64
	// BackfillsInDoubt counts the requests for one that were repeated. After any, how often a row came is not compared.
	BackfillsInDoubt int
	// The rest show that the faults were felt. Aborted counts the actions that only read_uncommitted would have got.
	Takeovers, ShardTerms, Rebuilds, Aborted int
	// StateOffsets is the end of the state topic, and StateRecords what compaction has left of it.
	StateOffsets, StateRecords int
}

// RunCluster injects faults into a cluster that delivers exactly once, on database servers of its own, and compares
// what a consumer gets with a run without faults. It works in dir, which the caller removes.
func RunCluster(dialect testserver.Dialect, brokers *Brokers, dir string, options Options) (_ ClusterReport, err error) {
	r := &clusterRig{brokers: brokers, random: rand.New(rand.NewPCG(options.Seed, 2)), reference: new(member), spare: new(member)}
	for range Members - 1 {
		r.members = append(r.members, new(member))
	}
	r.pause = cmp.Or(options.Pause, loadPause)
	schema := clusterSchema
	if r.counts, r.hasShardsRules = []int{1}, options.Shards != nil; r.hasShardsRules {
		r.counts, schema = options.Shards, schema+";\n"+shardsSchema()
	}
	r.pulse = newPulse(slices.Max(r.counts))
	r.report = ClusterReport{Faults: map[Kind]int{}, Recoveries: map[Kind][]time.Duration{}, Actions: map[string]int{}}
	r.databases = &databases{dialect: dialect}
	defer r.databases.close()
	defer func() {
		_ = r.endIsolation()
		for _, m := range append(r.machines(), r.reference) {
			m.close()
		}
	}()
	if err := r.databases.start(schema); err != nil {
		return r.report, err
	}
	if err := r.open(dir); err != nil {
		return r.report, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go r.follow(ctx)
	began := time.Now()
	if r.load, err = r.startLoad(options.Seed); err != nil {
		return r.report, err
	}
	err = errors.Join(r.inject(options), r.endIsolation())
	history, loadErr := r.load.stop()
	r.load = nil
	if err = errors.Join(err, loadErr); err == nil {
		err = r.check(history, began)
	}
	return r.report, err
}

func (r *clusterRig) inject(options Options) error {
	earliestEnd := time.Now().Add(options.AtLeast)
	for done, kind := range options.Plan {
		began := time.Now()
		if err := r.strike(kind); err != nil {
			return fmt.Errorf("at %s, fault %d (%s), after %q: %w", time.Now().Format(time.TimeOnly), done+1, kind, options.Plan[max(0, done-3):done], err)
		}
		r.report.Faults[kind]++
		if options.Progress != nil {
			options.Progress(done+1, kind, time.Since(began))
		}
	}
	if err := errors.Join(r.endIsolation(), r.awaitAction(), r.awaitBackfills()); err != nil {
		return err
	}
	time.Sleep(time.Until(earliestEnd))
	return r.await("every rule to fire, or the run shows nothing of it", func() bool {
		status, answered := r.reference.status()
		return answered && !slices.ContainsFunc(status.Rules, func(rule monitor.RuleStatus) bool { return rule.Fired+rule.Failed == 0 })
	})
}

// strike aims most faults at the active member at work. The rest hit any member, in the midst of the takeover or the
// rebuild that the last fault caused. With shards every member is at work, and half the aimed faults hit any.
func (r *clusterRig) strike(kind Kind) (err error) {
	at := slices.IndexFunc(clusterSteps, func(f fault[*clusterRig]) bool { return f.kind == kind })
	if at < 0 {
		return fmt.Errorf("there is no fault %q", kind)
	}
	if kind.isolates() {
		if err := r.endIsolation(); err != nil {
			return err
		}
	}
	hasty := r.random.IntN(4) == 0 && !kind.isolates()
	r.victim = r.pickPresent()
	if !hasty {
		if err := r.awaitAction(); err != nil {
			return err
		}
		if r.counts[0] == 1 || r.random.IntN(2) == 0 {
			if r.victim, err = r.findActive(); err != nil {
				return err
			}
		}
	}
	if hasty && !r.struck.IsZero() || r.isolated != nil {
		r.report.Overlapping++
	}
	delay := 2 * loadPause
	if !hasty && r.random.IntN(3) > 0 { // while a commit goes through the state's transaction and the sink's
		r.load.oracle.Await(1)
		delay = 30 * time.Millisecond
	}
	r.sleepUpTo(delay)
	if err := r.await("nothing", func() bool { return true }); err != nil { // a kill would hide an exit
		return err
	}
	stillIsolated := r.isolated != nil
	r.kind, r.struck = kind, time.Now()
	if err := clusterSteps[at].inject(r); err != nil || !stillIsolated {
		return err
	}
	return r.endIsolation()
}

// check first sees that the cluster has healed by itself: a restart would hide a member that is stuck.
func (r *clusterRig) check(history oracle.History, began time.Time) error {
	const longestTimer = 8 * time.Second
	if err := errors.Join(r.brokers.whenHealthy(func() error { return nil }), r.awaitReady()); err != nil {
		return err
	}
	e := evidence{
		history: history, began: began, ended: time.Now().Add(commitLead + longestTimer),
		hasShards: r.counts[0] > 1, backfillInDoubt: r.report.BackfillsInDoubt > 0,
	}
	// A commit that is dated past the last timer fires them all.
	if err := r.databases.commitAt(e.ended.Add(time.Millisecond), []string{"update turns set serial = serial + 1"}); err != nil {
		return err
	}
	if err := r.awaitPulse(e.ended); err != nil {
		return err
	}
	got, err := r.awaitDelivery(r.members[0], e.ended)
	want, wantErr := r.awaitDelivery(r.reference, e.ended)
	if err = errors.Join(err, wantErr); err != nil {
		return err
	}
	r.report.DeadLetters = got.DeadLetters
	if got.DeadLetters != want.DeadLetters {
		return fmt.Errorf("there are %d dead letters, and %d without faults", got.DeadLetters, want.DeadLetters)
	}
	if err := stopAll(r.all()); err != nil {
		return err
	}
	if e.reference, err = r.reference.ecad.Actions(actionsFile); err != nil {
		return err
	}
	err = r.brokers.whenHealthy(func() error {
		records, err := r.brokers.kafka.Committed().ReadWithJava(r.topic)
		for _, record := range records {
			e.consumed = append(e.consumed, record.Value)
		}
		return errors.Join(err, r.tally(e.consumed))
	})
	if err != nil {
		return err
	}
	if e.payments, e.booked, err = r.databases.readLedger(); err != nil {
		return err
	}
	if r.hasShardsRules {
		if e.latest, e.upserted, err = r.databases.readLatest(); err != nil {
			return err
		}
	}
	if err := e.judge(); err != nil {
		return errors.Join(err, os.WriteFile(r.reference.ecad.Path("consumed.jsonl"), bytes.Join(e.consumed, []byte("\n")), 0o600))
	}
	return e.checkJudge()
}

func (r *clusterRig) tally(consumed [][]byte) error {
	for _, body := range consumed {
		action, _ := testdaemon.ParseAction(body) // the judge minds an error
		r.report.Actions[action.Type]++
	}
	r.report.Takeovers = -1 // the first term is none
	for _, m := range r.machines() {
		r.report.Takeovers += strings.Count(m.log(), "this member is active")
		r.report.ShardTerms += strings.Count(m.log(), "this member runs shard")
		r.report.Rebuilds += strings.Count(m.log(), "rebuilding data_dir")
	}
	sent, sentErr := r.brokers.kafka.Read(r.topic)
	state, stateErr := r.brokers.kafka.Read(r.stateTopic())
	offsets, err := r.brokers.kafka.Count(r.stateTopic())
	r.report.Aborted, r.report.StateRecords, r.report.StateOffsets = len(sent)-len(consumed), len(state), offsets
	return errors.Join(sentErr, stateErr, err)
}
