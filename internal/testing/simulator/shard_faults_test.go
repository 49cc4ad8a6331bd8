package simulator

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"ecad/internal/testing/fakesource"
	"ecad/internal/testing/faultydisk"
)

// shardFaults are equally likely, and overlap.
var shardFaults = slices.Concat(memberFaults, []fault[*clusterWorld]{
	{"kill at a shard's request", (*clusterWorld).killAtShardsRequest},
	{"freeze at a shard's request", func(c *clusterWorld) { c.atShardsRequest(c.freeze) }},
	{"cut off from Kafka at a shard's request", func(c *clusterWorld) { c.atShardsRequest(func(m *member) { c.cut(&m.toKafka) }) }},
	{"freeze as a shard is taken over", func(c *clusterWorld) {
		c.freezeSuccessor(c.aroundShards(kmsg.JoinGroup, kmsg.SyncGroup, kmsg.InitProducerID, kmsg.InitProducerID))
	}},
	{"hand-over", (*clusterWorld).handOver},
	{"stop in a backlog", (*clusterWorld).stopInBacklog},
	{"log topic away", func(c *clusterWorld) {
		c.kafka.logAway.extend(c.disturb(c.until(8 * time.Second).Add(6 * time.Second))) // longer than the reader tries one request
	}},
	{"Kafka away", func(c *clusterWorld) {
		until := c.spell()
		for _, b := range c.kafka.brokers {
			pick(c.world, &b.silent, &b.broken).extend(until)
		}
	}},
	{"reset", func(c *clusterWorld) { c.whenCalm(c.reset) }},
	// These come twice, since the shards take a part in each.
	{"reload", (*clusterWorld).reload},
	{"pause or backfill", (*clusterWorld).commandFault},
	{"as for a lone daemon", (*clusterWorld).outerFault},
})

func (c *clusterWorld) aroundShards(requests ...kmsg.Key) point {
	where := c.around(pick(c.world, requests...))
	if c.isSharded() {
		where.request = ofShards + where.request
	}
	return where
}

func (c *clusterWorld) atShardsRequest(strike func(*member)) {
	c.write()
	c.at(c.aroundShards(kmsg.AddPartitionsToTxn, kmsg.Produce, kmsg.EndTxn, kmsg.EndTxn), strike)
}

func (c *clusterWorld) killAtShardsRequest() {
	var left *faultydisk.Disk
	if c.atShardsRequest(func(m *member) { left = c.kill(m) }); left != nil {
		c.replace(left)
	}
}

// handOver stops a member once all is well, which unlike a crash must not wait for the group's session.
func (c *clusterWorld) handOver() {
	areDealt := c.awaitShards()
	c.write()
	began := time.Now()
	left := c.stop(pick(c.world, c.members...))
	if took := time.Since(began); areDealt && took >= groupSession {
		c.Fatalf("a hand-over took %s", took)
	}
	c.replace(left)
}

// stopInBacklog gives the shards one frame of many slow steps, and ends a member as they are in the midst of it.
func (c *clusterWorld) stopInBacklog() {
	c.awaitShards()
	c.db.Break(func(f *fakesource.Faults) { f.Stalled = time.Now().Add(time.Second) })
	c.slowQueries(time.Second + 6*fakesource.SlowQueryTime)
	for range 20 {
		time.Sleep(time.Millisecond)
		c.write()
	}
	time.Sleep(time.Second + pick(c.world, fakesource.SlowQueryTime, 2*fakesource.SlowQueryTime) + c.span(time.Second))
	c.replace(pick(c.world, c.stop, c.stop, c.kill)(c.victim()))
}

// raiseShards stops all members, often with actions queued, and starts them with more shards. Faults meet them at it.
func (c *clusterWorld) raiseShards(count int) {
	c.log.Info("script: raise", "shards", count)
	c.whenCalm(func() {
		if c.isSharded() && !c.process.Layout().Begun { // ecad refuses a raise during another
			c.mendSinks()
			c.requireDealt()
		}
	})
	if c.random.IntN(3) > 0 {
		c.sinks[pick(c.world, "ordered", "keyed", "filled")].fail(sinkFault{down, time.Now().Add(15*time.Second + c.span(20*time.Second))})
	}
	c.work(c.raise, c.subscribe)
	var disks []*faultydisk.Disk
	for end := pick(c.world, c.kill, c.stop); len(c.members) > 0; {
		disks = append(disks, end(c.members[0]))
	}
	time.Sleep(2 * c.kafka.maxLatency) // a last heartbeat would pass for a member that runs with fewer
	c.shardCount.Store(int64(count))
	for _, disk := range disks {
		c.replace(disk)
	}
	for range c.random.IntN(5) {
		for range c.random.IntN(4) {
			c.at(c.aroundShards(kmsg.EndTxn), func(*member) {})
		}
		var left *faultydisk.Disk
		c.at(c.aroundShards(kmsg.InitProducerID, kmsg.Produce, kmsg.EndTxn, kmsg.EndTxn), pick(c.world, c.freeze, func(m *member) { left = c.kill(m) }))
		if left != nil {
			c.replace(left)
		}
		c.total.add("faults aimed at a raise", 1)
	}
}
