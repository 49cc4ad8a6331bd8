package window_test

import (
	"fmt"
	"math"
	"runtime"
	"strings"
	"testing"
)

// heapSampleBytes is small against the limits tested, so that windowHeap errs by a few percent.
const heapSampleBytes = 1024

// windowHeap returns the live bytes that the windows have allocated, apart from the store's own and the actions.
func windowHeap() (bytes int) {
	runtime.GC()
	count, _ := runtime.MemProfile(nil, false)
	sites := make([]runtime.MemProfileRecord, count+100)
	count, _ = runtime.MemProfile(sites, false)
	for _, site := range sites[:count] {
		if isWindows(site.Stack()) {
			sampled := 1 - math.Exp(-float64(site.InUseBytes()/site.InUseObjects())/heapSampleBytes)
			bytes += int(float64(site.InUseBytes()) / sampled)
		}
	}
	return bytes
}

func isWindows(stack []uintptr) bool {
	for frames, more := runtime.CallersFrames(stack), true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		switch name := frame.Function; {
		case strings.Contains(name, "pebble"), strings.HasSuffix(name, "(*Rule).Fire"), strings.Contains(name, "window_test."),
			strings.HasSuffix(name, "(*Set).Compile"):
			if !strings.Contains(name, "countingState") {
				return false
			}
		case strings.Contains(name, "internal/window"):
			return true
		}
	}
	return false
}

func TestWindowsStayWithinTheirMemory(t *testing.T) {
	const limit = 1 << 20
	usualRate := runtime.MemProfileRate
	runtime.MemProfileRate = heapSampleBytes
	defer func() { runtime.MemProfileRate = usualRate }()
	type trial struct {
		name, rules string
		groups      int
	}
	several := func(count int, window string) (list string) {
		for i := range count {
			list += rule(fmt.Sprint("r", i), strings.ReplaceAll(window, "NUMBER", fmt.Sprint(i)), "")
		}
		return list
	}
	trials := []trial{
		{"retired", rule("r", manyGroups[1].window+", having: n > 1", ""), 30_000},
		{"sessions", rule("r", "time: new.at, gap: 5s, group_by: {g: new.g}, aggregate: {n: count(), d: distinct(new.v)}", ""), 8000},
		{"by count", rule("r", "size: 8000 rows, advance: 4000 rows, group_by: {g: new.g}, aggregate: {n: count()}", ""), 8000},
		{"long keys", rule("r", "time: new.at, size: 10s, advance: 5s, group_by: {g: 'join(["+strings.Repeat("new.g, ", 200)+"0], \"\")'}", ""), 1000},
		{"shared", several(3, "time: new.at, size: 1NUMBERs, advance: 5s, group_by: {g: new.g}, aggregate: {n: count()}, top: {n: 2000, by: n}"), 8000},
		{"many rules", several(20, "size: 10s, advance: each, group_by: {g: new.g, i: NUMBER}, aggregate: {n: count()}, having: n > 1"), 1000},
	}
	for _, c := range manyGroups {
		trials = append(trials, trial{c.name, rule("r", c.window, ""), 8000})
	}
	for _, c := range trials {
		t.Run(c.name, func(t *testing.T) {
			before, peak := windowHeap(), 0
			x := newBench(t, c.rules, c.groups/10, limit)
			x.group = x.scattered(c.groups)
			sample, next := func() { peak = max(peak, windowHeap()-before) }, 200
			x.state.onKey = func() {
				if x.state.keys == next {
					sample()
					next += next / 2
				}
			}
			for x.rows <= c.groups {
				x.transaction()
			}
			sample()
			x.start()
			sample()
			t.Log(peak)
			if peak > limit*5/4 || peak < limit/4 {
				t.Errorf("the windows held up to %d bytes, and their limit is %d", peak, limit)
			}
		})
	}
}

func TestGroupsPastTheCacheShareTheStoresKeys(t *testing.T) {
	const groups = 20_000
	for _, c := range manyGroups[:6] {
		t.Run(c.name, func(t *testing.T) {
			x := newBench(t, rule("r", c.window, ""), groups/10, 2<<20)
			x.group = x.scattered(groups)
			for x.rows <= groups {
				x.transaction()
			}
			t.Log(x.state.keys)
			if x.state.keys > groups/2 {
				t.Errorf("%d groups took %d reads and writes of keys", groups, x.state.keys)
			}
		})
	}
}
