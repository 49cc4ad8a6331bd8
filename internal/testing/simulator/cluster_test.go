package simulator

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"ecad/internal/authoring/sandbox"
	"ecad/internal/cluster"
	"ecad/internal/commands"
	"ecad/internal/daemon"
	"ecad/internal/deadletter"
	"ecad/internal/kafkaclient"
	"ecad/internal/testing/faultydisk"
	"ecad/internal/testing/testdaemon"
)

const (
	clusterSize = 3
	// settleTime is how long after a fault's end it may still end a term.
	settleTime = 2 * time.Second
	// recoveryTimeout is how soon after that a member must be active.
	recoveryTimeout = 15 * time.Second
)

// clusterWorld is a world with members in place of a process. It lends the world the active member's daemon as one.
type clusterWorld struct {
	*world
	total *tally
	kafka *kafka
	// observer is a client that no fault touches.
	observer *kafkaclient.Client
	// exactlyOnce means that the sink "ordered" is a topic.
	exactlyOnce bool

	members    []*member
	lives      int
	addresses  addresses
	trap       atomic.Pointer[trap]
	background sync.WaitGroup
	// oldDisks are what earlier members have left.
	oldDisks []*faultydisk.Disk
	// trouble lasts while a term may end, and oldPrimary while two servers grant the lock.
	trouble, oldPrimary outage
	// events counts those that were acknowledged. Each one's number is its idempotency key.
	events int
}

// newCluster has a member that is streaming.
func newCluster(t *testing.T, seed uint64, total *tally) *clusterWorld {
	return newShardedCluster(t, seed, total, 1)
}

func newShardedCluster(t *testing.T, seed uint64, total *tally, shards int) *clusterWorld {
	c := newEmptyCluster(t, seed, total)
	c.shardCount.Store(int64(shards))
	for range clusterSize {
		c.start(faultydisk.New())
	}
	c.whenCalm(c.awaitStreaming)
	return c
}

func newEmptyCluster(t *testing.T, seed uint64, total *tally) *clusterWorld {
	w := newEmptyWorld(t, seed, &settings{maxOutbox: largeOutbox})
	c := &clusterWorld{world: w, total: total, kafka: newKafka(w), exactlyOnce: seed%2 == 0}
	brokers := fmt.Sprintf("brokers: [%q]", strings.Join(c.kafka.ListenAddrs(), ","))
	c.deployment = func(text string) string {
		if c.exactlyOnce {
			text = strings.Replace(text, `ordered: {webhook: {url: "http://unused.invalid"}}`, "ordered: {kafka: {"+brokers+", topic: "+actionsTopic+", exactly_once: true}}", 1)
		}
		return text + fmt.Sprintf("cluster: {shards: %d, kafka: {%s}}\n", c.shards(), brokers)
	}
	// A short one has the lock change hands while the old holder's deadlines still run.
	c.db.LockTimeout = pick(w, time.Second, time.Second, 2*time.Second, 8*time.Second)
	var err error
	c.observer, err = kafkaclient.New(c.config().Cluster.Kafka, kafkaclient.Options{Dial: c.kafka.dialPastFaults})
	c.must(err)
	t.Cleanup(func() {
		for _, m := range c.members {
			m.die()
		}
		c.background.Wait()
		c.observer.Close()
	})
	return c
}

// disturb notes a fault that may end a term, and returns its end.
func (c *clusterWorld) disturb(until time.Time) time.Time {
	c.trouble.extend(until.Add(settleTime))
	return until
}

// active lists the members that take themselves for the active one, and are not frozen.
func (c *clusterWorld) active() (active []*member) {
	for _, m := range c.members {
		if len(m.ended) > 0 {
			c.Fatal("a member has stopped: ", <-m.ended)
		}
		if !m.frozen.lasts() && m.IfActive(c.Context(), func(context.Context, *daemon.Daemon) {}) {
			active = append(active, m)
		}
	}
	return active
}

// whenCalm waits out the faults of the members, and runs a function with the active one's daemon as the process.
func (c *clusterWorld) whenCalm(do func()) {
	c.trouble.await(c.Context())
	for began := time.Now(); len(c.active()) != 1; time.Sleep(50 * time.Millisecond) {
		if time.Since(began) > recoveryTimeout {
			c.Fatalf("%d members are active, %s after the last fault: %+v", len(c.active()), recoveryTimeout, c.members[0].Cluster().Members)
		}
	}
	isActive := c.active()[0].IfActive(c.Context(), func(_ context.Context, d *daemon.Daemon) {
		c.process = &process{Daemon: d}
		do()
	})
	if !isActive {
		c.Fatal("a term has ended without a fault")
	}
}

// subscribe does nothing in trouble, since it could not be told whether a request without an answer was stored.
func (c *clusterWorld) subscribe() {
	if !c.trouble.lasts() {
		c.whenCalm(c.world.subscribe)
	}
}

// raise sends an event to any member that would take it, and if that fails sends it again, as a client does.
func (c *clusterWorld) raise() {
	active := c.active()
	if len(active) == 0 {
		return
	}
	payload := fmt.Appendf(nil, `{"account": %d}`, 1+c.random.IntN(accounts))
	key := strconv.Itoa(c.events + 1)
	c.log.Info("script: approve "+string(payload), "key", key)
	var stamped time.Time
	err := errDead
	pick(c.world, active...).IfActive(context.WithValue(c.Context(), stampKey{}, &stamped), func(ctx context.Context, d *daemon.Daemon) {
		_, err = d.Commands.Raise(ctx, "approve", payload, key)
	})
	if err != nil {
		c.whenCalm(func() {
			var again time.Time
			result := c.mustRaise(context.WithValue(c.Context(), stampKey{}, &again), payload, key)
			if !result.Duplicate {
				stamped = again
			}
			c.total.add(fmt.Sprint("events sent again, stored already: ", result.Duplicate), 1)
		})
	}
	c.events++
	c.history = append(c.history, entry{stamped, func(box *sandbox.Sandbox) error { return box.Raise("approve", payload) }})
}

func (c *clusterWorld) mustRaise(ctx context.Context, payload []byte, key string) commands.EventResult {
	result, err := c.process.Commands.Raise(ctx, "approve", payload, key)
	c.must(err)
	return result
}

// finish lets a last member deliver everything.
func (c *clusterWorld) finish() {
	c.whenCalm(func() {
		for event := range c.events {
			if key := strconv.Itoa(event + 1); !c.mustRaise(c.Context(), []byte("{}"), key).Duplicate {
				c.Fatalf("the idempotency key %s was forgotten", key)
			}
		}
		c.mend()
	})
	for len(c.members) > 0 {
		c.stop(c.members[0])
	}
	last := c.open(c.anyDisk(c.oldDisks[len(c.oldDisks)-1]), daemon.Options{UntilCaughtUp: true})
	ctx, cancel := context.WithTimeout(c.Context(), 10*time.Minute)
	defer cancel()
	err := last.Run(ctx)
	c.must(cmp.Or(err, last.close()))
}

// judge reads the state as a command does on a machine with an empty disk.
func (c *clusterWorld) judge() {
	if c.exactlyOnce {
		c.sinks["ordered"].bodies = c.consume()
	}
	reader := c.open(faultydisk.New(), daemon.Options{})
	defer func() { c.must(reader.close()) }()
	var end time.Time
	var letters []*deadletter.Letter
	c.must(reader.Use(c.Context(), cluster.Read, func(_ context.Context, d *daemon.Daemon) error {
		c.process = &process{Daemon: d}
		end, letters = c.status().Source.Clock, c.letters(d)
		return nil
	}))
	c.world.judge(c.total, end, append(letters, c.shardsLetters(reader)...))
}

// consume returns the topic's committed actions by sequence. Each must be there once, and each partition in order.
// With shards, sequences rise only under a key, so it leaves the order as it is, for the judge.
func (c *clusterWorld) consume() (bodies [][]byte) {
	var actions []testdaemon.Action
	ids := map[string]bool{}
	for index := range int32(actionPartitions) {
		partition, last := kafkaclient.Partition{Topic: actionsTopic, Index: index}, ""
		for from, end := int64(0), int64(1); from < end; {
			fetched, err := c.observer.Fetch(c.Context(), partition, from, 0, func(record *kafkaclient.Record) error {
				action := c.parse(slices.Clone(record.Value))
				switch {
				case ids[action.ID]:
					return fmt.Errorf("the exactly-once sink has got an action twice: %s", describe(action))
				case action.Sequence <= last && !c.isSharded():
					return fmt.Errorf("the exactly-once sink has got an action out of order: %s", describe(action))
				}
				ids[action.ID], last, actions = true, action.Sequence, append(actions, action)
				return nil
			})
			c.must(err)
			from, end = fetched.Next, fetched.Stable
		}
	}
	if !c.isSharded() {
		slices.SortFunc(actions, func(a, b testdaemon.Action) int { return cmp.Compare(a.Sequence, b.Sequence) })
	}
	for _, action := range actions {
		bodies = append(bodies, action.Body)
	}
	c.total.add("actions to the exactly-once sink", len(bodies))
	return bodies
}
