package simulator

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"ecad/internal/cluster"
	"ecad/internal/daemon"
	"ecad/internal/deadletter"
	"ecad/internal/evaluator"
	"ecad/internal/journal"
	"ecad/internal/monitor"
	"ecad/internal/plan"
	"ecad/internal/testing/fakesource"
	"ecad/internal/testing/testdaemon"
	"ecad/rules"
)

const (
	maxShards = 4
	// groupSession is how long the shards' group waits for a silent member.
	groupSession = 6 * time.Second
	// dealTimeout is how soon after the last fault each shard must run. It is long for kfake's sake, which miscounts a
	// member that gives up waiting for its assignment and joins again. The round then lasts three sessions from the last join.
	dealTimeout = 2 * time.Minute
)

// shardCounts has an episode's first number of shards, and those that it is raised to. There are five, so that each
// comes with an odd seed and an even one.
var shardCounts = [][]int{{3}, {2, 4}, {1, 2, 4}, {1, 3, 3}, {1, 4, 4}}

func (w *world) shards() int     { return max(int(w.shardCount.Load()), 1) }
func (w *world) isSharded() bool { return w.shards() > 1 }

// addresses lets members reach each other by id.
type addresses struct{ members sync.Map }

func (a *addresses) list(m *member) {
	a.members.Store(m.ID(), m)
	context.AfterFunc(m.life, func() { a.members.Delete(m.ID()) })
	m.SetCourier(func(ctx context.Context, to monitor.MemberStatus, index int, question daemon.Question) (held evaluator.Holdings, err error) {
		listed, lives := a.members.Load(to.ID)
		if m.awaitThaw() != nil || !lives {
			return held, errDead
		}
		other := listed.(*member)
		if !other.frozen.await(ctx) {
			return held, ctx.Err()
		}
		err = errors.New("it does not run that shard")
		other.IfLeads(ctx, index, func(ctx context.Context, d *daemon.Daemon) { held, err = d.Answer(ctx, question) })
		return held, cmp.Or(other.life.Err(), m.awaitThaw(), err)
	})
}

// areDealt reports whether one member runs each shard, and none is still its parent.
func (c *clusterWorld) areDealt() bool {
	active := c.active()
	for index := range c.shards() {
		leaders := 0
		for _, m := range c.members {
			if m.IfLeads(c.Context(), index, func(context.Context, *daemon.Daemon) {}) {
				leaders++
			}
		}
		if leaders != 1 {
			return false
		}
	}
	hasBegun := false
	return len(active) == 1 && active[0].IfActive(c.Context(), func(_ context.Context, d *daemon.Daemon) { hasBegun = d.Layout().Begun }) && hasBegun
}

// awaitShards fails unless the shards come to run by themselves. It returns false if there are none, or if a sink
// may hold up a raise.
func (c *clusterWorld) awaitShards() (areDealt bool) {
	if c.isSharded() {
		c.whenCalm(func() { areDealt = c.process.Layout().Parents == 0 })
	}
	if areDealt {
		c.requireDealt()
	}
	return areDealt
}

func (c *clusterWorld) requireDealt() {
	for began := time.Now(); !c.areDealt() || !c.isGroupSettled(); time.Sleep(100 * time.Millisecond) {
		if time.Since(began) > dealTimeout {
			c.Fatalf("the shards are not dealt, %s after the last fault: %+v", dealTimeout, c.members[0].Cluster().Members)
		}
	}
}

// isGroupSettled reports whether the coordinator has forgotten the dead, and has no round under way.
func (c *clusterWorld) isGroupSettled() bool {
	request := &kmsg.DescribeGroupsRequest{Groups: []string{journal.ShardsTopicName(sourceName, c.shards())}}
	reply, err := request.RequestWith(c.Context(), c.kafka.client)
	c.must(err)
	return reply.Groups[0].State == "Stable" && len(reply.Groups[0].Members) == len(c.members)
}

// shardsLetters reads each shard's state from Kafka.
func (c *clusterWorld) shardsLetters(reader *member) (letters []*deadletter.Letter) {
	for index := 0; index < c.shards() && c.isSharded(); index++ {
		c.must(reader.UseShard(c.Context(), index, cluster.Read, func(_ context.Context, d *daemon.Daemon) error {
			letters = append(letters, c.letters(d)...)
			return nil
		}))
	}
	return letters
}

// subscriptionsField ends the data of a channel's action.
const subscriptionsField = `,"subscriptions":`

// bySubscription, if there are shards, gives a channel's action to each of its subscriptions, under a key of that one's
// own. It drops the id, which depends on how they are divided.
func (w *world) bySubscription(actions ...testdaemon.Action) (divided []testdaemon.Action) {
	for _, action := range actions {
		result, _, isChannel := bytes.Cut(action.Data, []byte(subscriptionsField))
		if !isChannel || !w.isSharded() {
			divided = append(divided, action)
			continue
		}
		var data struct{ Subscriptions []string }
		w.must(json.Unmarshal(action.Data, &data))
		for _, id := range data.Subscriptions {
			own := action
			own.ID, own.PartitionKey, own.Data = "", action.PartitionKey+" for "+id, result
			divided = append(divided, own)
		}
	}
	return divided
}

// sortByStream keeps only the order that shards promise: under one key among the spread rules, and among the whole
// ones. It checks that the sequence rises there, also across a raise.
func (w *world) sortByStream(got, want outcome) {
	all := w.allRules()
	engine, mistakes := rules.Compile(all, plan.Schema(all, fakesource.Schema, w.db.Shapes()))
	w.must(mistakes.Err())
	placed := map[string]string{}
	for _, placement := range engine.Placements() {
		if placement.WhyWhole != "" {
			placed[placement.Name] = "whole"
		}
	}
	byStream := func(a, b testdaemon.Action) int {
		return cmp.Or(cmp.Compare(placed[a.Type], placed[b.Type]), cmp.Compare(a.PartitionKey, b.PartitionKey))
	}
	for name, actions := range got.actions {
		slices.SortStableFunc(actions, byStream)
		slices.SortStableFunc(want.actions[name], byStream)
		for i := 1; i < len(actions); i++ {
			if byStream(actions[i-1], actions[i]) == 0 && actions[i].Sequence <= actions[i-1].Sequence {
				w.Fatalf("the sink %s has got a key's actions out of sequence:\n%s\n%s", name, actions[i-1].Body, actions[i].Body)
			}
		}
	}
}
