package main

import (
	"fmt"
	"strings"
	"time"

	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

const (
	bulkRows   = 1_000_000
	oltpRows   = 300_000
	hugeRows   = 5_000_000
	memoryGoal = 256 // MB
)

func (s *site) reportDrain(load string, rows int, trial []*instance, reader *baseline, minRatio float64) cost {
	contestants := []func(int) cost{draining(trial, rows), reader.read}
	if s.isPostgres() {
		contestants = append(contestants, reader.decodeInServer)
	}
	costs := s.interleave(contestants...)
	reportRate(s.label+" "+load, rows, costs[0], reader.name, costs[1], minRatio)
	if s.isPostgres() {
		share := 100 * costs[2].wall.Seconds() / costs[0].wall.Seconds()
		report("… as a share of the server's own decoding", fmt.Sprintf("%.0f%%", share), perSecond(rows, costs[2].wall), target{"55%", share >= 55})
	}
	return costs[0]
}

func drainOLTP(s *site) {
	const ids = 100_000
	s.createEvents("events")
	s.insertBulk("events", 0, ids, rowsPerEventSecond)
	trial, reader, rows := s.trial(plainRule), s.baseline(plainRule), s.size(oltpRows)
	s.updateSingly("events", ids, rows)
	s.reportDrain("OLTP", rows, trial, reader, 1.5)
}

// bulkTarget is a multiple of the baseline's rate.
func (s *site) bulkTarget() float64 {
	if s.isPostgres() {
		return 1
	}
	return 1.2
}

// drainShortBulk is short enough for the start and the exit to count.
func drainShortBulk(s *site) {
	s.createEvents("events")
	trial, reader, rows := s.trial(plainRule), s.baseline(plainRule), s.size(400_000)
	s.insertBulk("events", 0, rows, rowsPerEventSecond)
	s.reportDrain("bulk of "+countOf(rows)+" rows", rows, trial, reader, s.bulkTarget())
}

func drainBulk(s *site) {
	s.createEvents("events")
	s.createEvents("quiet")
	var many strings.Builder
	many.WriteString("rules:\n")
	for tenant := range 1000 {
		fmt.Fprintf(&many, "  - {name: t%d, on: {table: events}, when: new.tenant == %[1]d, do: {sink: out}}\n", tenant)
	}
	elsewhere := strings.Replace(plainRule, "events", "quiet", 1)
	plain, one, thousand, unwatched := s.trial(plainRule), s.trial(plainRule), s.trial(many.String()), s.trial(elsewhere)
	reader, idleReader, rows := s.baseline(plainRule), s.baseline(elsewhere), s.size(bulkRows)
	s.insertBulk("events", 0, rows, rowsPerEventSecond)

	s.reportDrain("bulk", rows, plain, reader, s.bulkTarget())
	costs := s.interleave(draining(thousand, rows), draining(one, rows), draining(unwatched, 0), idleReader.read)
	reportRate(s.label+", 1,000 rules on one table", rows, costs[0], "one rule", costs[1], 0.7)
	reportRate(s.label+", unwatched tables only", rows, costs[2], reader.name, costs[3], 1)
}

func webhooks(s *site) {
	const delay, inFlight = 20 * time.Millisecond, 64
	s.createEvents("events")
	trial, rows := s.trial(strings.Replace(plainRule, "sink: out", "sink: hook", 1)), s.size(60_000)
	s.insertBulk("events", 0, rows, rowsPerEventSecond)
	s.hook.Always(testserver.WebhookReply{Status: 204, Delay: delay})
	costs := s.interleave(draining(trial, 0))
	if got := s.hook.Count(); got != rows*s.runs {
		must(fmt.Errorf("%d requests arrived, and %d were due", got, rows*s.runs))
	}
	reportRate("Webhooks to a 20 ms receiver", rows, costs[0], "64 / 20 ms", cost{wall: time.Duration(rows) * delay / inFlight}, 0.9)
}

// longBacklog is also the backlog for a sink that is down.
func longBacklog(s *site) {
	s.createEvents("events")
	rows := s.size(hugeRows / 10)
	usual, tenfold, stuck := s.trial(plainRule), s.instance(plainRule), s.instance(plainRule)
	s.insertBulk("events", 0, rows, rowsPerEventSecond)
	short := s.interleave(draining(usual, rows))[0]
	s.insertBulk("events", rows, 9*rows, rowsPerEventSecond)
	long := tenfold.drain(10 * rows)
	reportScaling("Ten times the backlog", rows, short, long)
	reportMemory("… memory", long.memory, memoryGoal)

	s.kafka.Down()
	daemon := stuck.start()
	stuck.awaitQueue(daemon, int64(10*rows), 0)
	s.kafka.Up()
	recovery := timed(func() { stuck.awaitQueue(daemon, 0, int64(10*rows)) })
	if got := stuck.delivered(); got != 10*rows {
		must(fmt.Errorf("%d actions arrived after the outage, and %d were due", got, 10*rows))
	}
	reportMemory(fmt.Sprintf("A sink down for %s actions, which then leave at %s: memory", countOf(10*rows), perSecond(10*rows, recovery.wall)), daemon.PeakMemory(), memoryGoal)
}

func (in *instance) awaitQueue(daemon *testdaemon.Process, queued, settled int64) {
	must(daemon.Await("the queue", func() bool {
		time.Sleep(200 * time.Millisecond)
		out := get(in.LiveStatus()).Sinks[0]
		return out.Queued == queued && out.Settled == settled
	}))
}

func hugeTransaction(s *site) {
	s.createEvents("events")
	rows, usual := s.size(hugeRows/10), s.trial(plainRule)
	s.insertAtOnce("events", 0, rows)
	short := s.interleave(draining(usual, rows))[0]
	tenfold := s.instance(plainRule)
	s.insertAtOnce("events", rows, 10*rows)
	long := tenfold.drain(10 * rows)
	reportScaling("One transaction of "+countOf(10*rows)+" rows", rows, short, long)
	reportMemory("… memory", long.memory, memoryGoal)
}

func idle(s *site) {
	s.createEvents("events")
	daemon := s.instance(plainRule).start()
	time.Sleep(2 * time.Second)
	before, period := daemon.CPU(), time.Duration(float64(20*time.Second)*min(s.scale, 1))
	time.Sleep(period)
	share := 100 * (daemon.CPU() - before).Seconds() / period.Seconds()
	report(s.label+" idle", fmt.Sprintf("%.2f%% of a core, %s", share, megabytes(daemon.PeakMemory())), "", target{"under 1%", share < 1})
	must(daemon.Stop())
}
