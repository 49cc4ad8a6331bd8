// Package simulator runs the real daemon on a fake database, fake sinks, a disk in memory and simulated time, while
// faults strike. What the sinks get must be what the same history gives without faults. Other episodes run a
// cluster of three members, with a Kafka in memory, and with or without shards.
//
// A seed fixes the writes, the commands and the faults, with their times. It does not fix the order in which goroutines
// run at one instant, so a failure may take a few runs of its seed to come back.
package simulator

import (
	"flag"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"ecad/internal/testing/fakesource"
	_ "ecad/internal/testing/onethread"
)

var (
	firstSeed         = flag.Uint64("seed", 1, "the seed of the first episode")
	allFaults         = flag.Int("faults", 500, "how many faults strike a lone daemon")
	clusterFaultCount = flag.Int("cluster-faults", 200, "how many faults strike a cluster")
	shardFaultCount   = flag.Int("shard-faults", 80, "how many faults strike a cluster with shards")
	showLog           = flag.Bool("log", false, "print the script and the daemon's log")
)

// faultsPerEpisode is small, so that a failure is quick to repeat and to read.
const faultsPerEpisode = 100

// faultsPerShardEpisode is less, since each costs more, and an episode has only two raises.
const faultsPerShardEpisode = 40

func TestSimulation(t *testing.T) {
	episodes(t, *allFaults, faultsPerEpisode, func(t *testing.T, seed uint64, total *tally) {
		w := newWorld(t, seed, &settings{maxOutbox: largeOutbox})
		w.commit(fakesource.Write{Table: "accounts", ID: lastingAccount, Cells: []int{0}})
		for range faultsPerEpisode {
			w.work(w.raise, w.subscribe)
			total.add(w.strike(), 1)
		}
		w.finish()
		w.judge(total, w.status().Source.Clock, w.letters(w.process.Daemon))
	})
}

func TestClusterSimulation(t *testing.T) {
	episodes(t, *clusterFaultCount, faultsPerEpisode, func(t *testing.T, seed uint64, total *tally) {
		c := newCluster(t, seed, total)
		c.commit(fakesource.Write{Table: "accounts", ID: lastingAccount, Cells: []int{0}})
		for range faultsPerEpisode {
			c.work(c.raise, c.subscribe)
			total.add(c.strike(clusterFaults), 1)
		}
		c.finish()
		c.judge()
	})
}

func TestShardSimulation(t *testing.T) {
	episodes(t, *shardFaultCount, faultsPerShardEpisode, func(t *testing.T, seed uint64, total *tally) {
		counts := shardCounts[seed%uint64(len(shardCounts))]
		c := newShardedCluster(t, seed, total, counts[0])
		c.commit(fakesource.Write{Table: "accounts", ID: lastingAccount, Cells: []int{0}})
		for i := range faultsPerShardEpisode {
			c.work(c.raise, c.subscribe)
			if count := counts[i*len(counts)/faultsPerShardEpisode]; count != c.shards() {
				total.add(fmt.Sprintf("fault: raise from %d to %d", c.shards(), count), 1)
				c.raiseShards(count)
			} else {
				total.add(c.strike(shardFaults), 1)
			}
		}
		c.finish()
		c.judge()
	})
}

func episodes(t *testing.T, faults, perEpisode int, episode func(t *testing.T, seed uint64, total *tally)) {
	var total tally
	t.Cleanup(func() { t.Log(total.String()) })
	if testing.Short() { // an odd seed and an even one, which has a sink with exactly_once
		faults = min(faults, 2*perEpisode)
	}
	for i := range uint64(faults / perEpisode) {
		seed := *firstSeed + i
		t.Run(fmt.Sprint("seed-", seed), func(t *testing.T) {
			simulate(t, func(t *testing.T) { episode(t, seed, &total) })
		})
	}
}

// simulate runs a test on simulated time. Pebble pools channels, and one that was made in another test's time must not
// be used. So two collections empty the pools first, and no two tests run at once.
func simulate(t *testing.T, test func(*testing.T)) {
	runtime.GC()
	runtime.GC()
	synctest.Test(t, test)
}

// tally counts what the episodes did.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

func (t *tally) add(what string, count int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[what] += count
}

func (t *tally) String() (text string) {
	for _, what := range slices.Sorted(maps.Keys(t.counts)) {
		text += fmt.Sprintf("\n%9d  %s", t.counts[what], what)
	}
	return text
}
