package simulator

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"ecad/internal/daemon"
	"ecad/internal/journal"
	"ecad/internal/testing/fakesource"
	"ecad/internal/testing/faultydisk"
)

// clusterFaults are equally likely, and overlap. With shards a refill takes the copies anew, and so changes the actions.
var clusterFaults = append([]fault[*clusterWorld]{{"refill of the state topic", (*clusterWorld).refill}}, memberFaults...)

// memberFaults strike with shards too.
var memberFaults = []fault[*clusterWorld]{
	{"kill", func(c *clusterWorld) { c.replace(c.kill(c.victim())) }},
	{"kill at a request", func(c *clusterWorld) {
		var left *faultydisk.Disk
		if c.atAnyRequest(func(m *member) { left = c.kill(m) }); left != nil {
			c.replace(left)
		}
	}},
	{"kill of all members", (*clusterWorld).killAll},
	{"SIGTERM", func(c *clusterWorld) { c.replace(c.stop(c.victim())) }},
	{"freeze", func(c *clusterWorld) { c.freeze(c.victim()) }},
	{"freeze at a request", func(c *clusterWorld) { c.atAnyRequest(c.freeze) }},
	{"freeze at the fence", (*clusterWorld).freezeAtFence},
	{"freeze at a term's first commit", func(c *clusterWorld) { c.freezeSuccessor(c.around(kmsg.EndTxn)) }},
	{"cut off from Kafka", func(c *clusterWorld) { c.cut(&c.victim().toKafka) }},
	{"cut off from Kafka at a request", func(c *clusterWorld) { c.atAnyRequest(func(m *member) { c.cut(&m.toKafka) }) }},
	{"cut off from the database", func(c *clusterWorld) { c.cut(&c.victim().toDatabase) }},
	{"broker loss", (*clusterWorld).loseBroker},
	{"compaction", func(c *clusterWorld) { c.must(c.kafka.compact()) }},
	{"promotion", (*clusterWorld).promote},
	{"database down", func(c *clusterWorld) {
		c.db.Break(func(f *fakesource.Faults) { f.Down = c.disturb(c.until(8 * time.Second)) })
	}},
	{"reload", (*clusterWorld).reload},
	{"as for a lone daemon", (*clusterWorld).outerFault},
	{"pause or backfill", (*clusterWorld).commandFault},
}

func (c *clusterWorld) outerFault() { pick(c.world, outerFaults...).strike(c.world) }

func (c *clusterWorld) commandFault() {
	c.whenCalm(func() { pick(c.world, commandFaults...).strike(c.world) })
}

func (c *clusterWorld) strike(faults []fault[*clusterWorld]) (name string) {
	if c.random.IntN(3) == 0 {
		c.whenCalm(func() { c.status() })
		c.awaitShards()
		c.work(c.raise, c.subscribe)
	}
	fault := pick(c.world, faults...)
	c.log.Info("script: " + fault.name)
	fault.strike(c)
	return "fault: " + fault.name
}

// victim is mostly an active member.
func (c *clusterWorld) victim() *member {
	if active := c.active(); len(active) > 0 && c.random.IntN(5) > 0 {
		return pick(c.world, active...)
	}
	return pick(c.world, c.members...)
}

// spell returns the end of a fault. Half of them last long enough for another member to take over.
func (c *clusterWorld) spell() time.Time {
	return c.disturb(c.until(8 * time.Second).Add(pick(c.world, 0, c.takeoverTime()+time.Second/2)))
}

func (c *clusterWorld) takeoverTime() time.Duration {
	if c.isSharded() {
		return max(c.db.LockTimeout, groupSession)
	}
	return c.db.LockTimeout
}

func (c *clusterWorld) freeze(m *member) { m.frozen.extend(c.spell()) }
func (c *clusterWorld) cut(l *link)      { pick(c.world, &l.silent, &l.broken).extend(c.spell()) }

func (c *clusterWorld) kill(m *member) *faultydisk.Disk {
	return c.crash(m, pick(c.world, 100, 100, 50, 0))
}

// crash ends the process, or with less than 100 its whole machine, and returns what is left on the disk.
func (c *clusterWorld) crash(m *member, unsyncedPercent int) *faultydisk.Disk {
	m.source.Cut.Store(true)
	m.die()
	if unsyncedPercent == 100 {
		m.source.HangUp()
	}
	return c.remove(m, unsyncedPercent)
}

func (c *clusterWorld) killAll() {
	var disks []*faultydisk.Disk
	for len(c.members) > 0 {
		disks = append(disks, c.kill(c.members[0]))
	}
	for _, disk := range disks {
		c.replace(disk)
	}
}

// stop is SIGTERM.
func (c *clusterWorld) stop(m *member) *faultydisk.Disk {
	stop := func() {
		m.terminate()
		c.must(<-m.ended)
	}
	if c.trouble.lasts() || c.isSharded() { // see handOver
		stop()
	} else {
		c.promptly("a stop", stop)
	}
	return c.remove(m, 100)
}

func (c *clusterWorld) remove(m *member, unsyncedPercent int) *faultydisk.Disk {
	c.disturb(time.Now())
	c.members = slices.DeleteFunc(c.members, func(other *member) bool { return other == m })
	left := m.disk.AfterPowerLoss(unsyncedPercent, c.dice())
	c.oldDisks = append(c.oldDisks, left)
	return left
}

// replace starts a member in place of one that has left a disk.
func (c *clusterWorld) replace(left *faultydisk.Disk) {
	for range c.random.IntN(3) {
		time.Sleep(c.span(2 * time.Second))
		c.write()
	}
	c.disturb(time.Now())
	c.start(c.anyDisk(left))
}

// anyDisk returns a copy of the one that was left, an empty one, or a copy of an older one.
func (c *clusterWorld) anyDisk(left *faultydisk.Disk) *faultydisk.Disk {
	kind := pick(c.world, "kept", "wiped", "stale")
	c.total.add("starts with the disk "+kind, 1)
	c.log.Info("script: start with the disk " + kind)
	switch kind {
	case "wiped":
		return faultydisk.New()
	case "stale":
		left = pick(c.world, c.oldDisks...)
	}
	return left.AfterPowerLoss(100, c.dice())
}

// at strikes the next member that comes to a point.
func (c *clusterWorld) at(where point, strike func(*member)) {
	set := &trap{where, make(chan *member, 1), make(chan struct{})}
	defer close(set.struck)
	c.trap.Store(set)
	defer c.trap.Store(nil)
	select {
	case m := <-set.caught:
		c.log.Info("script: strike "+where.when+" "+where.request, "member", m.ID())
		c.total.add("members struck "+where.when+" "+where.request, 1)
		strike(m)
	case <-time.After(c.takeoverTime() + 2*time.Second):
	}
}

func (c *clusterWorld) around(request kmsg.Key) point {
	return point{pick(c.world, "before", "after"), request.Name()}
}

func (c *clusterWorld) atAnyRequest(strike func(*member)) {
	c.write()
	c.at(c.around(pick(c.world, kmsg.AddPartitionsToTxn, kmsg.Produce, kmsg.EndTxn, kmsg.EndTxn)), strike)
}

// freezeSuccessor kills the active member, and freezes the next when it has passed all the points.
func (c *clusterWorld) freezeSuccessor(points ...point) {
	left := c.kill(c.victim())
	for _, passed := range points[:len(points)-1] {
		c.at(passed, func(*member) {})
	}
	c.at(points[len(points)-1], c.freeze)
	c.replace(left)
}

// freezeAtFence takes the fence of the state topic, or the sink's, which comes after that.
func (c *clusterWorld) freezeAtFence() {
	if fence := c.around(kmsg.InitProducerID); c.exactlyOnce && c.random.IntN(2) == 0 {
		c.freezeSuccessor(c.around(kmsg.EndTxn), fence)
	} else {
		c.freezeSuccessor(fence)
	}
}

// loseBroker has one die or hang, and a while later the others take its roles.
func (c *clusterWorld) loseBroker() {
	lost := c.random.Int32N(int32(len(c.kafka.brokers)))
	c.cut(&c.kafka.brokers[lost].link)
	c.write()
	time.Sleep(c.span(3 * time.Second))
	c.disturb(time.Now())
	c.kafka.replace(lost)
}

// refill stops the cluster, and has the last active member's disk fill the state topic: since that was deleted, or since
// the disk has run without the cluster. The member is killed at it a few times.
func (c *clusterWorld) refill() {
	c.whenCalm(func() {})
	last := c.active()[0]
	for _, m := range slices.Clone(c.members) {
		if m != last {
			c.stop(m)
		}
	}
	disk, isDeleted := c.stop(last), c.exactlyOnce || c.random.IntN(2) == 0 // a lone daemon has only fake sinks
	if isDeleted {
		c.must(c.kafka.DeleteTopic(journal.TopicName(sourceName)))
	} else {
		c.world.start(disk.AfterPowerLoss(100, c.dice()))
		c.work(c.world.raise, c.world.subscribe)
		c.world.stop()
		disk = c.process.left
	}
	stopped := slices.Clone(c.oldDisks[len(c.oldDisks)-clusterSize:])
	for range c.random.IntN(4) {
		c.run(c.open(disk.AfterPowerLoss(100, c.dice()), daemon.Options{AcceptLostStore: isDeleted}))
		for range 1 + c.random.IntN(4) {
			c.at(c.around(kmsg.EndTxn), func(*member) {})
		}
		time.Sleep(c.span(c.kafka.maxLatency * 4))
		c.active()
		disk = c.kill(c.members[0])
	}
	c.oldDisks = stopped // ecad refuses one from before an earlier fill, or from the middle of this one
	c.run(c.open(disk.AfterPowerLoss(100, c.dice()), daemon.Options{AcceptLostStore: isDeleted}))
	c.whenCalm(func() {})
	for len(c.members) < clusterSize {
		c.replace(stopped[len(c.members)-1])
	}
}

func (c *clusterWorld) dice() *rand.Rand { return rand.New(rand.NewPCG(c.random.Uint64(), 0)) }

// promote leaves the old primary up for a while, with its lock and some of the members. The application writes again
// once a term has begun on the new one: until then the old one's clock fires timers that such a write might have stopped.
func (c *clusterWorld) promote() {
	c.oldPrimary.await(c.Context())
	old, next, members := c.db, c.db.Promote(), slices.Clone(c.members)
	c.db = next
	c.commit()
	promotedAt, err := next.Connect().Head(c.Context())
	c.must(err)
	c.oldPrimary.extend(c.spell())
	for _, m := range members {
		if c.random.IntN(2) == 0 {
			m.source.MoveTo(next)
		}
	}
	c.background.Go(func() {
		time.Sleep(c.oldPrimary.left() - time.Nanosecond)
		old.Break(func(f *fakesource.Faults) { f.Down = time.Now().AddDate(1, 0, 0) })
		for _, m := range members {
			m.source.MoveTo(next)
		}
	})
	for topic := journal.NewTopic(c.observer, sourceName); c.oldPrimary.lasts(); time.Sleep(100 * time.Millisecond) {
		head, err := topic.Head(c.Context())
		c.must(err)
		if head.Server == promotedAt.Position.Token() {
			c.total.add("takeovers while the old primary was up", 1)
			return
		}
	}
}

// reload tells only some members. The others find the new config when they take over.
func (c *clusterWorld) reload() {
	c.editAtRandom()
	for _, m := range c.members {
		if c.random.IntN(3) > 0 {
			c.background.Go(func() { m.Reload(m.running) })
		}
	}
}
