package memory

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync"
	"sync/atomic"
)

// The bounds of Go's GOGC: how much garbage may gather, in percent of what is live.
const minGCPercent, maxGCPercent = 40, 100

// minGarbage may always gather between two collections. With less, a small heap is collected hundreds of times a second.
const minGarbage = 6 << 20

var (
	processLimit atomic.Pointer[func() int64]
	governing    sync.Once
)

// Govern has the collector keep the whole process within a limit, which it asks for after each collection. A later
// call replaces the limit. GOGC and GOMEMLIMIT in the environment come first.
func Govern(limit func() int64) {
	processLimit.Store(&limit)
	governing.Do(func() { afterEachCollection(func() { steer(0) }) })
}

// Loading adapts the collector to the reading or compiling of a config, until done is called. That fills the heap with
// pointers and outruns the collector, so the limit is lowered.
func Loading() (done func()) {
	steer(1)
	return func() { steer(-1) }
}

var steering struct {
	sync.Mutex
	loads, percent int
}

func steer(moreLoads int) {
	steering.Lock()
	defer steering.Unlock()
	steering.loads += moreLoads
	currentLimit := processLimit.Load()
	if currentLimit == nil {
		return
	}
	limit, use := (*currentLimit)(), Measure()
	percent := gcPercent(limit, use)
	if steering.loads > 0 {
		limit -= limit / 8
	}
	if os.Getenv("GOGC") == "" && percent != steering.percent {
		debug.SetGCPercent(percent)
		steering.percent = percent
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softLimit(limit, use))
	}
}

// gcPercent lets garbage fill most of the limit, but not all: the process overshoots what the collector aims at, and
// that must not take it past the limit.
func gcPercent(limit int64, use Use) int {
	room := limit - limit/5 - use.Needed
	return int(min(max(100*room/max(use.live, 1), minGCPercent), maxGCPercent))
}

// afterEachCollection also calls do at once.
func afterEachCollection(do func()) {
	do()
	runtime.AddCleanup(new([64]byte), afterEachCollection, do)
}

// softLimit gives way when what lies outside the budget has filled it, as a huge value or millions of subscriptions
// can. Go would otherwise collect without pause, free nothing, and halve ecad's speed.
func softLimit(limit int64, use Use) int64 {
	return max(limit, use.Needed) - programBytes
}

// Use is the process's memory, in bytes.
type Use struct {
	// Resident is about what the system counts.
	Resident int64
	// Needed is what the process must have for the data that was live at the last collection.
	Needed int64
	live   int64 // on the heap
}

// Measure is cheap.
func Measure() Use {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}, {Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"}, {Name: "/gc/heap/live:bytes"},
	}
	metrics.Read(samples)
	value := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	resident, free, objects, live := programBytes+value(0)-value(1), value(2), value(3), value(4)
	overhead, garbage := resident-free-objects, max(live/8, minGarbage)
	return Use{Resident: resident, Needed: overhead + live + garbage, live: live}
}
