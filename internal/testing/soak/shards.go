package soak

import (
	_ "embed" // the rules
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"ecad/internal/journal"
	"ecad/internal/monitor"
	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

// The kinds of step that only a run with shards takes. The last three are commands, and no faults.
const (
	JoinOrLeave    Kind = "a fourth member added or removed"
	KillInReload   Kind = "kill -9 during a reload"
	KillInBackfill Kind = "kill -9 during a backfill"
	Raise          Kind = "shards raised"
	KillInRaise    Kind = "kill -9 while shards are raised"
	Reload         Kind = "a rule with a new copy added or removed"
	PauseOrResume  Kind = "a rule paused or resumed"
	Backfill       Kind = "a backfill"
)

var shardFaults = append(slices.Clip(clusterFaults), []fault[*clusterRig]{
	{JoinOrLeave, 12, (*clusterRig).joinOrLeave},
	{KillInReload, 3, func(r *clusterRig) error { return r.reload(r.killAny) }},
	{KillInBackfill, 2, func(r *clusterRig) error { return errors.Join(r.backfill(), r.killAny()) }},
}...)

// clusterSteps adds those that ShardsPlan places by itself.
var clusterSteps = append(slices.Clip(shardFaults), []fault[*clusterRig]{
	{kind: Raise, inject: func(r *clusterRig) error { return r.raise(0) }},
	{kind: KillInRaise, inject: func(r *clusterRig) error { return r.raise(3) }},
	{kind: Reload, inject: func(r *clusterRig) error { return r.reload(func() error { return nil }) }},
	{kind: PauseOrResume, inject: (*clusterRig).pauseOrResume},
	{kind: Backfill, inject: (*clusterRig).backfill},
}...)

// ShardsPlan is ClusterPlan with more kinds of fault. To these it adds commands, and so many raises in the first half.
func ShardsPlan(seed uint64, count, raises int) []Kind {
	const faultsPerCommand = 40
	commands := slices.Repeat([]Kind{Reload, PauseOrResume, Backfill}, 2+count/faultsPerCommand)
	plan, raise := Shuffled(seed, append(planOf(shardFaults, seed, count), commands...)), KillInRaise
	if count == 0 {
		raise = Raise
	}
	for done := range raises {
		plan = slices.Insert(plan, len(plan)*(2*done+1)/(3*raises), raise)
	}
	return plan
}

//go:embed shards_rules.yaml
var shardsRules string

// addedRule comes and goes with each reload, and with it the only copy of payments.
const addedRule = `  - name: added
    on: {table: visits}
    with:
      paid: {rows: payments, where: it.item == new.id % 6}
    do: {sink: out, data: "[new.id, len(paid), sum(paid, .amount)]"}
`

// shardsSchema has so many products that a backfill takes two steps.
func shardsSchema() string {
	products := make([]string, 1200)
	for id := range products {
		products[id] = fmt.Sprintf("(%d)", id)
	}
	return `create table visits (id int primary key);
create table latest (bookkeeper varchar(20), item int, payment int not null, primary key (bookkeeper, item));
create table products (id int primary key);
insert into products values ` + strings.Join(products, ", ")
}

func (r *clusterRig) killAny() error {
	r.sleepUpTo(500 * time.Millisecond)
	return r.killMembers(r.random.IntN(2) == 0, r.pickPresent())
}

func (r *clusterRig) sleepUpTo(limit time.Duration) {
	time.Sleep(time.Duration(r.random.Int64N(int64(limit))))
}

// joinOrLeave starts the spare member with an empty disk, or takes it away for good by SIGTERM or kill -9.
func (r *clusterRig) joinOrLeave() (err error) {
	if !slices.Contains(r.members, r.spare) {
		r.members = append(r.members, r.spare)
		return r.spare.spawn()
	}
	if r.isolated == r.spare {
		err = r.endIsolation()
	}
	if r.members = r.members[:len(r.members)-1]; r.random.IntN(2) == 0 {
		err = errors.Join(err, r.spare.stop())
	}
	r.spare.process.Kill()
	return errors.Join(err, os.RemoveAll(r.spare.ecad.DataDir()))
}

// stopAll sends SIGTERM to them all at once.
func stopAll(members []*member) error {
	var stopping errgroup.Group
	for _, m := range members {
		stopping.Go(m.stop)
	}
	return stopping.Wait()
}

// raise restarts all members with the next number of shards, and kills so many while they divide the state.
func (r *clusterRig) raise(kills int) error {
	if len(r.counts) < 2 {
		return errors.New("there is no higher number of shards")
	}
	if err := r.endIsolation(); err != nil {
		return err
	}
	if kills == 0 || r.random.IntN(2) == 0 {
		if err := stopAll(r.members); err != nil {
			return err
		}
	}
	parents := journal.ShardsTopicName(r.name, r.counts[0])
	r.counts = r.counts[1:]
	for _, m := range r.members {
		m.process.Kill()
	}
	if err := errors.Join(r.configure(), r.killMembers(false, r.members...)); err != nil {
		return err
	}
	// The children's topic is made by the first of them, so from then on some have begun and some have not.
	children := journal.ShardsTopicName(r.name, r.counts[0])
	awaitTopic := func(name string, want error) error {
		return r.await(fmt.Sprintf("%s to come or go", name), func() bool {
			_, err := r.brokers.kafka.Leaders(name)
			return errors.Is(err, want)
		})
	}
	for kill := range kills {
		var err error
		switch kill {
		case 0:
			err = awaitTopic(parents, nil)
		case 1:
			err = awaitTopic(children, nil)
		}
		if err = errors.Join(err, r.killAny()); err != nil {
			return err
		}
	}
	if err := errors.Join(awaitTopic(children, nil), awaitTopic(parents, testserver.ErrNoTopic)); err != nil {
		return err
	}
	return r.brokers.whenHealthy(r.hastenCompaction)
}

// command is for a request that must not take effect after the next, as it could on a member that is frozen.
func (r *clusterRig) command(path string) (inDoubt bool, err error) {
	if err := r.endIsolation(); err != nil {
		return false, err
	}
	_, inDoubt, err = request{method: http.MethodPost, path: path, timeout: patience}.insist(func() *testdaemon.Ecad { return r.pickPresent().ecad })
	return inDoubt, err
}

func (r *clusterRig) commandReference(path string) error {
	_, err := r.reference.ecad.HTTP(http.MethodPost, path, "", nil)
	return err
}

// betweenVisits makes a change at different places in the log for the cluster and the reference, but between the same
// two visits.
func (r *clusterRig) betweenVisits(change func() error) error {
	r.visits.Lock()
	defer r.visits.Unlock()
	r.visit()
	if err := change(); err != nil {
		return err
	}
	r.visit()
	return nil
}

func (r *clusterRig) pauseOrResume() error {
	return r.betweenVisits(func() error {
		path := "/v1/rules/pausable/resume"
		if r.isPaused = !r.isPaused; r.isPaused {
			path = "/v1/rules/pausable/pause"
		}
		_, err := r.command(path)
		return errors.Join(err, r.commandReference(path))
	})
}

// reload adds or removes addedRule, and calls a function while the members are at it.
func (r *clusterRig) reload(meanwhile func() error) error {
	return r.betweenVisits(func() error {
		// Unlike a pause, a reload does not wait for the log to reach the present.
		if err := errors.Join(r.endIsolation(), r.awaitPulse(time.Now()), r.awaitReference()); err != nil {
			return err
		}
		r.hasAddedRule = !r.hasAddedRule
		if err := r.configure(); err != nil {
			return err
		}
		for _, m := range r.members {
			if err := errors.Join(m.awaitUp(), m.process.Signal(syscall.SIGHUP)); err != nil {
				return err
			}
		}
		if err := errors.Join(meanwhile(), r.commandReference("/v1/reload")); err != nil {
			return err
		}
		return r.await("the edited rules to be in force", func() bool { return r.hasReloaded(r.reference) && r.hasReloaded(r.pickPresent()) })
	})
}

// awaitReference returns once the reference has read the log as far as it goes now, which is where a command waits.
func (r *clusterRig) awaitReference() error {
	if err := r.commandReference("/v1/rules/pulse/resume"); err != nil {
		return err
	}
	return r.await("the reference to catch up", func() bool {
		status, answered := r.reference.status()
		return answered && status.WaitingCommands == 0
	})
}

func (r *clusterRig) hasReloaded(m *member) bool {
	status, answered := m.status()
	if !answered || status.Source.State != monitor.Streaming || status.Reload.State != monitor.ReloadIdle {
		return false
	}
	if status.Cluster != nil && slices.ContainsFunc(status.Cluster.Members, func(m monitor.MemberStatus) bool { return m.OtherRules }) {
		return false
	}
	return r.hasAddedRule == slices.ContainsFunc(status.Rules, func(rule monitor.RuleStatus) bool { return rule.Name == "added" })
}

// backfill first waits for the last one, since a request for what is under way adds nothing.
func (r *clusterRig) backfill() error {
	const path = "/v1/rules/http-backfill/backfill"
	if err := errors.Join(r.endIsolation(), r.awaitBackfills()); err != nil {
		return err
	}
	inDoubt, err := r.command(path)
	if inDoubt {
		r.report.BackfillsInDoubt++
	}
	return errors.Join(err, r.commandReference(path))
}

func (r *clusterRig) awaitBackfills() error {
	isDone := func(m *member) bool {
		status, answered := m.status()
		return answered && status.Source.State == monitor.Streaming && len(status.Backfills) == 0
	}
	return r.await("the backfills to end", func() bool { return isDone(r.reference) && isDone(r.pickPresent()) })
}
