package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kmsg"

	"ecad/internal/monitor"
	"ecad/internal/testing/testdaemon"
)

// timersAndTicks keeps a timer for each row of events, and sends an action for each row of ticks.
const timersAndTicks = timerRules + "  - {name: tick, on: {table: ticks}, do: {sink: out}}\n"

// memberWithTimers returns a member that is not running, of a cluster that has so many timers pending.
func (s *site) memberWithTimers(timers int) *instance {
	s.createEvents("events")
	s.createEvents("ticks")
	s.exec("create table payments (id bigint primary key)")
	in := s.member(timersAndTicks)
	s.insertBulk("events", 0, timers, rowsPerEventSecond)
	in.catchUp()
	return in
}

// rebuild reads the topic as the load left it: it does not wait for compaction.
func rebuild(s *site) {
	timers := s.size(hugeRows)
	in := s.memberWithTimers(timers)
	must(os.RemoveAll(in.DataDir()))
	var daemon *testdaemon.Process
	took := timed(func() {
		daemon = in.start()
		must(daemon.Await("the member to be active", func() bool { // a standby that has caught up is ready too
			status, err := in.LiveStatus()
			return err == nil && status.Source.State == monitor.Streaming
		}))
	})
	in.requireTimers(timers)
	reportTime(fmt.Sprintf("A rebuild from nothing with %s timers, from a topic of %s", countOf(timers), megabytes(in.stateBytes())), took.wall, time.Minute)
	peak, limit := daemon.PeakMemory(), get(in.LiveStatus()).MaxMemory
	report("… memory", megabytes(peak), "", target{"under `memory`, " + megabytes(limit), peak < limit})
}

// compaction compares the state topic after a backlog with what it was before, when it held the same live state.
func compaction(s *site) {
	timers, actions := s.size(100_000), s.size(hugeRows)
	in := s.memberWithTimers(timers)
	live, daemon := in.stateBytes(), in.start()
	get(in.Call("pause", "sink", "out"))
	s.insertBulk("ticks", 0, actions, rowsPerEventSecond)
	in.awaitQueue(daemon, int64(actions), 0)
	history := in.stateBytes()
	get(in.Call("resume", "sink", "out"))
	in.awaitQueue(daemon, 0, int64(actions))

	// These make Kafka do now what it would do in the next hours. They change when it compacts, and not what it keeps.
	for key, value := range map[string]string{"segment.ms": "1000", "delete.retention.ms": "1000", "min.cleanable.dirty.ratio": "0"} {
		must(s.broker.ConfigureTopic(in.stateTopic(), key, value))
	}
	limit := live*3/2 + megabyte
	size, shrankAt := in.stateBytes(), time.Now()
	for id := actions; time.Since(shrankAt) < 2*time.Minute && (size > limit || time.Since(shrankAt) < 5*time.Second); id++ {
		s.exec(insertTick(id)) // only a write closes a segment
		time.Sleep(time.Second)
		now := in.stateBytes()
		if now < size-size/100 {
			shrankAt = time.Now()
		}
		size = now
	}
	in.requireTimers(timers)
	report(fmt.Sprintf("The state topic after compaction, once a backlog of %s actions is delivered", countOf(actions)), humanize.Bytes(uint64(size)),
		fmt.Sprintf("%.2f× the live state (%s for %s timers); %s with the backlog", float64(size)/float64(live), humanize.Bytes(uint64(live)), countOf(timers), megabytes(history)),
		target{"within 1.5× and 1 MB", size <= limit})
}

func (in *instance) stateBytes() int64 {
	size := in.topicBytes(in.stateTopic())
	if size == 0 {
		must(fmt.Errorf("the broker has no topic %s", in.stateTopic()))
	}
	return size
}

// topicBytes is the size of a topic's first partition on the broker's disk.
func (in *instance) topicBytes(name string) (size int64) {
	request := kmsg.NewPtrDescribeLogDirsRequest()
	request.Topics = []kmsg.DescribeLogDirsRequestTopic{{Topic: name, Partitions: []int32{0}}}
	for _, dir := range get(request.RequestWith(context.Background(), in.site.broker.Admin())).Dirs {
		for _, topic := range dir.Topics {
			for _, partition := range topic.Partitions {
				size += partition.Size
			}
		}
	}
	return size
}
