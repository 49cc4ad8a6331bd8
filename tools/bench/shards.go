package main

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"time"

	"ecad/internal/monitor"
	"ecad/internal/shard"
	"ecad/internal/testing/testdaemon"
)

// teamSize is the number of members, and of shards.
const teamSize = 4

// team is running members, each with a shard, or one ecad without a cluster.
type team []runningMember

func (s *site) shardedMember(outSettings string, shards int, body string) *instance {
	return s.instanceWith(outSettings, fmt.Sprintf("cluster: {shards: %d, kafka: {brokers: %q}}\n%s", shards, s.broker.Brokers()[0], body))
}

// startTeam takes a cluster's first member.
func startTeam(in *instance) (t team) {
	for ; len(t) < teamSize; in = in.peer() {
		t = append(t, runningMember{in, in.start()})
	}
	t.awaitDealt(teamSize)
	return t
}

// awaitDealt returns once all shards run, on so many members.
func (t team) awaitDealt(members int) {
	asked := t[slices.IndexFunc(t, func(m runningMember) bool { return m.Running() })]
	must(asked.Await("the shards to be dealt", func() bool {
		time.Sleep(200 * time.Millisecond)
		status, err := asked.LiveStatus()
		if err != nil || len(status.Cluster.Members) != members {
			return false
		}
		running := 0
		for _, member := range status.Cluster.Members {
			if len(member.Shards) == 0 || slices.ContainsFunc(member.Shards, func(s monitor.MemberShard) bool { return s.State != monitor.ShardRunning }) {
				return false
			}
			running += len(member.Shards)
		}
		return running == teamSize
	}))
}

// probeRule lets awaitDone see that each shard has come to a place in the log.
const probeRule = "  - {name: probe, on: {table: probes, op: update}, do: {sink: hook}}\n"

// createProbes makes a row for each shard.
func (s *site) createProbes() {
	s.exec("create table probes (id int primary key, round int)")
	for id, index := 0, 0; index < teamSize; id++ {
		if shard.Of([]byte(strconv.Itoa(id)), teamSize) == index {
			s.exec(fmt.Sprintf("insert into probes values (%d, 0)", id))
			index++
		}
	}
}

// awaitDone returns once all that is committed is delivered. No other ecad may be running.
func (t team) awaitDone() {
	s := t[0].site
	want := s.hook.Count() + teamSize
	s.exec("update probes set round = round + 1")
	must(t[0].Await("all to be delivered", func() bool {
		time.Sleep(100 * time.Millisecond)
		if s.hook.Count() < want {
			return false
		}
		status := get(t[0].LiveStatus())
		return !slices.ContainsFunc(status.Sinks, func(sink monitor.SinkStatus) bool { return sink.Queued > 0 })
	}))
}

// cpuDuring returns each member's processor time for some work.
func (t team) cpuDuring(work func()) (each []int64) {
	for _, m := range t {
		each = append(each, -int64(testdaemon.CPU(m.PID())))
	}
	work()
	t.awaitDone()
	for i, m := range t {
		each[i] += int64(testdaemon.CPU(m.PID()))
	}
	return each
}

// reportShare compares the members, of which the first is the reader too, with one ecad alone.
func reportShare(measure string, each []int64, alone int64, format func(int64) string, maxPercent int64) {
	most := slices.Max(each)
	report(measure, fmt.Sprintf("%s on the reader, up to %s on the others", format(each[0]), format(slices.Max(each[1:]))),
		fmt.Sprintf("%d%% and %d%% of one alone (%s)", 100*each[0]/alone, 100*slices.Max(each[1:])/alone, format(alone)),
		target{fmt.Sprintf("%d%%", maxPercent), 100*most <= maxPercent*alone})
}

func cpuSeconds(nanoseconds int64) string {
	return fmt.Sprintf("%.1f s", time.Duration(nanoseconds).Seconds())
}

// shardedSubscriptions gives each city a hundred price ranges. A listing at 500 matches them all, and one at 0 only the first.
func shardedSubscriptions(s *site) {
	count, listings := s.size(teamSize*subscribers), s.size(200_000)
	s.createProbes()
	s.exec("create table homes (id bigint primary key, city int, price int)")
	body := "rules:\n" + probeRule + fmt.Sprintf(searchChannel, "homes")
	list := func(price int) func() {
		return func() {
			for range listings / 1000 {
				s.exec(fmt.Sprintf("insert into homes select n + (select coalesce(max(id), 0) + 1 from homes), floor(random() * %d), %d from numbers", count/100, price))
			}
		}
	}
	measure := func(t team) (figures [4][]int64) {
		figures[0] = t.cpuDuring(func() {
			for from := 0; from < count; from += subscribers / 4 {
				t[0].postSubscriptions(t[0].Process, "homes", subscriptionLines(from, min(from+subscribers/4, count), func(i int) string {
					return fmt.Sprintf(`{"city":%d,"low":%d,"high":%d}`, i/100, i%100, 1000+i%100)
				}))
			}
		})
		figures[1], figures[2] = t.cpuDuring(list(500)), t.cpuDuring(list(0))
		if t[0].delivered() < 2*listings {
			must(fmt.Errorf("%d actions arrived for %d listings", t[0].delivered(), 2*listings))
		}
		for _, m := range t {
			figures[3] = append(figures[3], m.PeakMemory())
			m.Kill()
		}
		return figures
	}
	lone := s.instance(body)
	alone := measure(team{{lone, lone.start()}})
	shared := measure(startTeam(s.shardedMember("", teamSize, body)))
	reportShare(fmt.Sprintf("%s subscriptions on %d members: peak memory", countOf(count), teamSize), shared[3], alone[3][0], megabytes, 40)
	reportShare("… CPU to load them", shared[0], alone[0][0], cpuSeconds, 40)
	reportShare("… CPU for "+countOf(listings)+" listings that match 100 each", shared[1], alone[1][0], cpuSeconds, 40)
	reportShare("… CPU for as many that match one each", shared[2], alone[2][0], cpuSeconds, 40)
}

// teamWithTimers returns a running one that has so many pending. It writes the rows while the team reads them.
func (s *site) teamWithTimers(timers int, beforeRows func(body string)) team {
	s.createEvents("events")
	s.createEvents("ticks")
	s.createProbes()
	s.exec("create table payments (id bigint primary key)")
	beforeRows(timersAndTicks)
	t := startTeam(s.shardedMember(exactlyOnce, teamSize, timersAndTicks+probeRule))
	s.insertBulk("events", 0, timers, rowsPerEventSecond)
	t.awaitDone()
	t[0].requireTimers(timers)
	return t
}

func shardedTimers(s *site) {
	timers := s.size(teamSize * hugeRows)
	var lone *instance
	t := s.teamWithTimers(timers, func(body string) { lone = s.instance(body) })
	lone.drain(0)
	daemon := lone.start()
	time.Sleep(time.Duration(float64(30*time.Second) * min(s.scale, 1))) // for compactions to end
	lone.requireTimers(timers)
	var each []int64
	for _, m := range t {
		each = append(each, m.diskBytes())
	}
	reportShare(fmt.Sprintf("%s timers on %d members: disk", countOf(timers), teamSize), each, lone.diskBytes(), megabytes, 35)
	daemon.Kill()

	lost, moved := t.replace(1, timers)
	report("… a lost member's shard delivers again in", lost.String(), "", target{})
	report("… a move to a new member pauses it for", moved.String(), "", target{})
}

// diskBytes is the size of all files in data_dir.
func (in *instance) diskBytes() (size int64) {
	must(filepath.WalkDir(in.DataDir(), func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil // a compaction has deleted it
		}
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() {
			size += info.Size()
		}
		return nil
	}))
	return size
}

// shardMoves loses each member in turn, the reader first.
func shardMoves(s *site) {
	timers := s.size(teamSize * 200_000)
	t := s.teamWithTimers(timers, func(string) {})
	var losses, joins, stops []time.Duration
	for run := range s.runs {
		victim := run % teamSize
		lost, moved := t.replace(victim, timers)
		losses, joins = append(losses, lost), append(joins, moved)
		stops = append(stops, t.longestDelay(func() {
			must(t[victim].Stop())
			t.awaitDealt(teamSize - 1)
		}))
		t[victim].Process = t[victim].start()
		t.awaitDealt(teamSize)
	}
	for _, row := range []struct {
		measure string
		times   []time.Duration
		limit   time.Duration
	}{
		{fmt.Sprintf("With %s timers a shard, the longest delay of an action when a member is lost with its disk", countOf(timers/teamSize)), losses, 15 * time.Second},
		{"… when a shard moves to a new member", joins, 2 * time.Second},
		{"… when a member gets SIGTERM", stops, 2 * time.Second},
	} {
		slowest := quantile(row.times, 1)
		report(row.measure, quantile(row.times, 0.5).String(), "slowest "+slowest.String(), target{"within " + row.limit.String(), slowest <= row.limit})
	}
}

// replace kills a member, and starts it again with an empty data_dir. It returns the longest delay of an action at each.
func (t team) replace(victim, timers int) (lost, moved time.Duration) {
	lost = t.longestDelay(func() {
		must(t[victim].Signal(syscall.SIGKILL))
		get(t[victim].Wait())
		t.awaitDealt(teamSize - 1)
	})
	must(os.RemoveAll(t[victim].DataDir()))
	moved = t.longestDelay(func() {
		t[victim].Process = t[victim].start()
		t.awaitDealt(teamSize)
	})
	t[victim].requireTimers(timers)
	return lost, moved
}

// longestDelay commits about a hundred rows a second, for all shards, during an event. It times each until a consumer has its action.
func (t team) longestDelay(event func()) time.Duration {
	s, w := t[0].site, &stopwatch{}
	defer s.follow(t[0].topic, w, func(key string) string { return key })()
	var first int
	must(s.db.QueryRow("select coalesce(max(id), 0) + 1 from ticks").Scan(&first))
	var stopped atomic.Bool
	ended := make(chan error, 1)
	go func() {
		var err error
		for id := first; err == nil && !stopped.Load(); id++ {
			time.Sleep(10 * time.Millisecond)
			w.begin(id)
			_, err = s.db.Exec(insertTick(id))
		}
		ended <- err
	}()
	time.Sleep(time.Second)
	event()
	time.Sleep(time.Second)
	stopped.Store(true)
	must(<-ended)
	return quantile(w.finish(), 1).Round(time.Millisecond)
}
