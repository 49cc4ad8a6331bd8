package soak

import (
	"errors"
	"net/http"
	"os"
	"slices"
	"syscall"
	"time"

	"ecad/internal/monitor"
	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

// The kinds of fault that only a cluster meets.
const (
	KillAndWipe     Kind = "kill -9, disk wiped"
	WipeAll         Kind = "kill -9 of all, every disk wiped"
	KillBacklogged  Kind = "kill -9 with a backlog, disk wiped"
	Terminate       Kind = "SIGTERM"
	Freeze          Kind = "frozen until replaced"
	NoKafka         Kind = "cut off from Kafka until replaced"
	NoDatabase      Kind = "cut off from the database until replaced"
	SpoiltTakeover  Kind = "frozen or cut off as it takes over"
	KafkaReset      Kind = "connections to Kafka reset"
	DatabaseReset   Kind = "connections to the database reset"
	DatabasePromote Kind = "database promotion"
)

var clusterFaults = []fault[*clusterRig]{
	{Kill, 13, func(r *clusterRig) error { return r.killMembers(false, r.victim) }},
	{KillAndWipe, 22, func(r *clusterRig) error { return r.killMembers(true, r.victim) }},
	{WipeAll, 4, (*clusterRig).wipeAll},
	{KillBacklogged, 4, (*clusterRig).killBacklogged},
	{Terminate, 12, (*clusterRig).terminate},
	{Freeze, 5, func(r *clusterRig) error { return r.awaitReplacement(freeze(r.victim)) }},
	{NoKafka, 5, func(r *clusterRig) error { return r.awaitReplacement(r.cutOff(r.victim.toKafka)) }},
	{NoDatabase, 4, func(r *clusterRig) error { return r.awaitReplacement(r.cutOffDatabase(r.victim)) }},
	{SpoiltTakeover, 5, (*clusterRig).spoilTakeover},
	{KafkaReset, 9, func(r *clusterRig) error { r.victim.toKafka.Each((*testserver.Proxy).Cut); return nil }},
	{DatabaseReset, 8, func(r *clusterRig) error { r.victim.toDatabase.Each((*testserver.Proxy).Cut); return nil }},
	{BrokerKill, 3, func(r *clusterRig) error { return r.loseBroker(r.brokers.kafka.Kill, r.brokers.kafka.Restart) }},
	{BrokerFreeze, 2, func(r *clusterRig) error { return r.loseBroker(r.brokers.kafka.Freeze, r.brokers.kafka.Thaw) }},
	{DatabasePromote, 4, (*clusterRig).promote},
}

// ClusterKinds lists every kind of step that RunCluster knows.
func ClusterKinds() []Kind { return kindsOf(clusterSteps) }

// ClusterPlan is Plan for RunCluster.
func ClusterPlan(seed uint64, count int) []Kind { return planOf(clusterFaults, seed, count) }

// isolates reports whether a kind leaves the active member running but unable to work, until another has taken over.
func (k Kind) isolates() bool {
	return k == Freeze || k == NoKafka || k == NoDatabase || k == SpoiltTakeover
}

func (r *clusterRig) killMembers(wipe bool, members ...*member) (err error) {
	for _, m := range members {
		m.process.Kill()
	}
	r.struck = time.Now()
	for _, m := range members {
		if wipe {
			err = errors.Join(err, os.RemoveAll(m.ecad.DataDir()))
		}
		// A member that is back at once races the standbys for the lock.
		r.sleepUpTo(200 * time.Millisecond)
		err = errors.Join(err, m.spawn())
	}
	return err
}

func (r *clusterRig) wipeAll() error {
	return errors.Join(r.endIsolation(), r.killMembers(true, r.members...))
}

// killBacklogged kills the active member while the sink is paused, and then the next as it sends the backlog.
func (r *clusterRig) killBacklogged() error {
	command := func(verb string) error {
		_, _, err := request{method: http.MethodPost, path: "/v1/sinks/out/" + verb}.insist(func() *testdaemon.Ecad { return r.pickPresent().ecad })
		return err
	}
	var out monitor.SinkStatus
	awaitSink := func(what string, holds func() bool) error {
		return r.await(what, func() bool {
			status, _ := r.pickPresent().status()
			at := slices.IndexFunc(status.Sinks, func(s monitor.SinkStatus) bool { return s.Name == "out" })
			if at >= 0 {
				out = status.Sinks[at]
			}
			return at >= 0 && holds()
		})
	}
	killActive := func() error {
		active, err := r.findActive()
		if err != nil {
			return err
		}
		return r.killMembers(true, active)
	}
	const backlog = 50
	isBacklogged := func() bool { return out.Paused && out.Queued >= backlog }
	for _, step := range []func() error{
		func() error { return command("pause") },
		func() error { return awaitSink("a backlog", isBacklogged) },
		killActive,
		func() error { return awaitSink("the pause and the backlog on the next member", isBacklogged) },
		func() error { return command("resume") },
		killActive,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (r *clusterRig) terminate() error {
	if err := r.victim.stop(); err != nil {
		return err
	}
	return r.victim.spawn()
}

// freeze leaves it to comeBack to report a failure.
func freeze(m *member) (comeBack func() error) {
	frozen := m.process
	err := frozen.Signal(syscall.SIGSTOP)
	return func() error { return errors.Join(err, frozen.Signal(syscall.SIGCONT)) }
}

// cutOff holds back all traffic. Afterwards it is either lost, or reaches the servers late.
func (r *clusterRig) cutOff(route testserver.Proxies) (comeBack func() error) {
	route.Each((*testserver.Proxy).Stall)
	return func() error {
		if r.random.IntN(3) == 0 {
			route.Each((*testserver.Proxy).Cut)
		}
		route.Each((*testserver.Proxy).Resume)
		return nil
	}
}

// cutOffDatabase ends by itself if there are shards. They stay with a member that reaches Kafka, and wait for their queries.
func (r *clusterRig) cutOffDatabase(m *member) (comeBack func() error) {
	const pastTakeover = 12 * time.Second
	resume := r.cutOff(m.toDatabase)
	if r.counts[0] == 1 {
		return resume
	}
	timer := time.AfterFunc(pastTakeover, func() { m.toDatabase.Each((*testserver.Proxy).Resume) })
	return func() error {
		timer.Stop()
		return resume()
	}
}

// spoilTakeover kills the active member and stops all standbys, one of them somewhere between taking the lock and its
// first action. They go on once the killed member is at work again, and may then fence it with no right to.
func (r *clusterRig) spoilTakeover() error {
	isolate := []func(*member) func() error{
		freeze,
		func(m *member) func() error { return r.cutOff(m.toKafka) },
		r.cutOffDatabase,
	}[r.random.IntN(3)]
	r.victim.process.Kill()
	r.sleepUpTo(250 * time.Millisecond)
	var comeBacks []func() error
	for _, m := range r.members {
		if m != r.victim {
			comeBacks = append(comeBacks, isolate(m))
		}
	}
	r.struck = time.Now()
	err := r.victim.spawn()
	if err == nil {
		err = r.awaitAction()
	}
	for _, comeBack := range comeBacks {
		err = errors.Join(err, comeBack())
	}
	return err
}

// awaitReplacement returns once another member has taken the victim's place. Half the time the victim stays away, and
// comes back in the midst of the next fault.
func (r *clusterRig) awaitReplacement(comeBack func() error) error {
	r.isolated, r.comeBack, r.struck = r.victim, comeBack, time.Now()
	if err := r.awaitAction(); err != nil || r.random.IntN(2) == 0 {
		return err
	}
	return r.endIsolation()
}

func (r *clusterRig) endIsolation() error {
	if r.isolated == nil {
		return nil
	}
	r.isolated = nil
	return r.comeBack()
}

// loseBroker may first wait for the brokers to recover from an earlier loss.
func (r *clusterRig) loseBroker(leave, comeBack func(broker int) error) error {
	err := r.brokers.takeAway(r.random, 1, leave, comeBack)
	r.struck = time.Now()
	return err
}

func (r *clusterRig) promote() error {
	if err := r.databases.promote(r.random.IntN(3) > 0); err != nil {
		return err
	}
	r.load.oracle.MoveTo(r.databases.primary().db)
	r.struck = time.Now()
	return nil
}
