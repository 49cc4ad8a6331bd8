package window_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"ecad/change"
	"ecad/internal/authoring/sandbox"
	"ecad/rules"
	"ecad/rules/internal/expr"
)

const (
	counted = "group_by: {g: new.g}, aggregate: {n: count()}"
	timed   = "time: new.at, " + counted
	endGN   = "[window.end, g, n]"
)

func TestSlidingTop(t *testing.T) {
	w := start(t, rule("r", timed+", size: 2m, advance: 1m, top: {n: 2, by: n}", endGN))
	w.insert("c 1 10:00:00", "c 1 10:00:10", "b 1 10:00:20", "a 1 10:00:59")
	w.expect()
	w.expectHolding("r", map[string]int64{"open_windows": 2, "groups": 3})
	w.insert("b 1 10:01:00", "b 1 10:01:30")
	w.expect("r [10:01:00,c,2]", "r [10:01:00,a,1]")
	w.insert("z 1 10:09:00")
	w.expect("r [10:02:00,b,3]", "r [10:02:00,c,2]", "r [10:03:00,b,2]")
	w.insert("late 1 10:00:00", "timeless 1 -", "endless 1 infinity")
	w.expect("r dead: the event is late: its time is 10:00:00, and the open windows begin at 10:08:00; raise lateness…",
		"r dead: time: it is null…", "r dead: time: infinity is not a time…")
}

func TestDefaultDataAndKeys(t *testing.T) {
	w := start(t, rule("one", "size: 1m, "+counted, "")+
		rule("two", "size: 1m, group_by: {g: new.g, v: new.v}", "")+
		rule("none", "size: 2 rows, aggregate: {n: count()}", ""))
	w.insert("a 1.50", "- 2")
	actions := w.expect("none {n:2}")
	w.wait(time.Hour)
	const bounds = "window_start:12:00:00,window_end:12:01:00}"
	actions = append(actions, w.expect("one {g:null,n:1,"+bounds, "one {g:a,n:1,"+bounds, "two {g:null,v:2,"+bounds, "two {g:a,v:1.50,"+bounds)...)
	if got, want := fmt.Sprint(actions[0].PartitionKey, " ", actions[2].PartitionKey, " ", actions[4].PartitionKey, " ", actions[4].Time),
		`none a {"g":"a","v":1.50} 2026-03-01T12:01:00Z`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	w.expectHolding("one", nil)
}

func TestOnlyInsertsCountByDefault(t *testing.T) {
	w := start(t, rule("r", "size: 1m, "+counted, "n", "when: new.v > 0")+
		"- {name: deletes, on: {table: t, op: delete}, window: {size: 1m, aggregate: {v: sum(old.v)}}, do: {sink: out, data: v}}\n")
	w.insert("a 1", "a 0")
	w.put(events, 1, "a", "5")
	w.commit()
	w.put(events, 1)
	w.commit()
	w.wait(time.Minute)
	w.expect("r 1", "deletes 5")
}

func TestAggregates(t *testing.T) {
	w := start(t, rule("r", `size: 4 rows, aggregate: {n: count(), big: count(new.v > 0.1), sum: sum(new.v), avg: avg(new.v), min: min(new.g), max: max(new.v),
    kinds: distinct(new.g), first: first(new.v), last: last(new.v), share: big / n, spread: max(new.v) - min(new.v), f: sum(new.f),
    ages: sum(txn.time - new.at)}`, ""))
	w.insert("b 0.10 11:59:00 0.5", "a 0.20 11:59:30", "b 99999999999999999999.70 - 0.25", "- -")
	w.expect("r {n:4,big:2,sum:100000000000000000000,avg:33333333333333333333.333333333333333333,min:a,max:99999999999999999999.70," +
		"kinds:2,first:0.10,last:null,share:0.5,spread:99999999999999999999.6,f:0.75,ages:1m30s}")
	w.insert("-", "-", "-", "-")
	w.expect("r {n:4,big:0,sum:0,avg:null,min:null,max:null,kinds:0,first:null,last:null,share:0,spread:null,f:0,ages:0s}")
}

func TestRowWindowsCountAcrossGroups(t *testing.T) {
	w := start(t, rule("r", "size: 4 rows, advance: 2 rows, "+counted, "[window.start, window.end, g, n]"))
	w.insert("a", "b", "a")
	w.expect("r [0,2,a,1]", "r [0,2,b,1]")
	w.insert("a", "c", "c")
	w.expect("r [0,4,a,3]", "r [0,4,b,1]", "r [2,6,a,2]", "r [2,6,c,2]")
}

func TestEndsAreMultiplesOfAdvance(t *testing.T) {
	w := start(t, rule("r", timed+", size: 5m, advance: 2m", "[window.start, window.end, n]"))
	w.insert("a 1 10:00:59", "a 1 10:01:00", "z 1 11:00:00")
	w.expect("r [09:57:00,10:02:00,2]", "r [09:59:00,10:04:00,2]", "r [10:01:00,10:06:00,1]")
}

func TestLateness(t *testing.T) {
	w := start(t, rule("r", timed+", size: 1m, lateness: 30s", endGN))
	w.insert("a 1 10:00:10", "a 1 10:01:29")
	w.insert("a 1 10:00:20")
	w.expect()
	w.insert("a 1 10:01:30", "a 1 10:00:30") // a window closes only between transactions
	w.expect("r [10:01:00,a,3]")
}

func TestNowIsNeverBeyondTheClock(t *testing.T) {
	w := start(t, rule("r", timed+", size: 30s", endGN))
	w.insert("a 1 12:00:00", "b 1 12:00:45")
	w.wait(30*time.Second - time.Microsecond)
	w.insert("a 1 12:00:29")
	w.expect()
	w.wait(time.Hour)
	if at := w.expect("r [12:00:30,a,2]")[0].Time; at != today("12:00:30") {
		t.Errorf("closed at %s", at)
	}
}

func TestARowFromTheFutureClosesNothingAndIsKept(t *testing.T) {
	w := start(t, rule("r", timed+", size: 1m", endGN)+rule("idle", timed+", size: 1m, idle: 5m", endGN))
	w.insert("a 1 12:00:00", "future 1 15:00:00", "far 1 9999-01-01T00:00:00Z")
	w.wait(2 * time.Minute)
	w.insert("a 1 12:00:10")
	w.expect()
	w.wait(5 * time.Minute)
	w.expect("idle [12:01:00,a,2]")
	w.wait(4 * time.Hour)
	w.expect("idle [15:01:00,future,1]")
	w.insert("z 1 16:00:00")
	w.expect("r [12:01:00,a,2]", "r [15:01:00,future,1]")
}

func TestALongGapIsOneStep(t *testing.T) {
	w := start(t, rule("r", timed+", size: 2ms, advance: 1ms", "g")+rule("clock", counted+", size: 1ms", "g"))
	w.insert("a 1 1970-01-01T00:00:00Z")
	w.wait(100 * 365 * 24 * time.Hour)
	w.insert("b 1 2100-01-01T00:00:00Z")
	w.expect("clock a", "r a", "r a")
}

func TestEachWithAThrottle(t *testing.T) {
	w := start(t, rule("r", "size: 10m, advance: each, group_by: {card: new.g}, aggregate: {n: count(), places: distinct(new.v)}, having: places >= 3",
		"[card, n]", "throttle: 1h"))
	w.insert("7 1", "7 1", "8 2", "8 1")
	w.wait(10*time.Minute - time.Microsecond)
	w.insert("7 2", "7 3")
	w.insert("7 4")
	w.expect("r [7,4]")
	w.wait(time.Microsecond)
	w.insert("8 3")
	w.expect()
	w.insert("8 4", "8 5")
	w.expect("r [8,3]")
	w.wait(2 * time.Hour)
	w.expectHolding("r", nil)
}

func TestWindowsFeedWindows(t *testing.T) {
	w := start(t, `
- {name: hours, on: {event: minute}, window: {time: event.window_start, size: 1h, aggregate: {busiest: max(event.n)}}, do: {sink: out}}
- {name: minutes, on: {table: t}, window: {time: new.at, size: 1m, aggregate: {n: count()}}, do: {emit: minute}}
`)
	w.insert("a 1 10:00:00", "a 1 10:07:00", "a 1 10:07:01", "a 1 11:00:00")
	w.expect()
	w.insert("a 1 11:01:00")
	w.expect("hours {busiest:2,window_start:10:00:00,window_end:11:00:00}")
}

func TestTwoFiringsInACycleHaveTwoIDs(t *testing.T) {
	w := start(t, `
- {name: first, on: {table: t}, do: [{emit: ping}, {emit: relay}]}
- {name: second, on: {event: relay}, do: {emit: ping}}
- {name: r, on: {event: ping}, window: {size: 1m, advance: each, aggregate: {n: count()}}, do: {sink: out, data: n}}
`)
	w.insert("a")
	w.expect("r 1", "r 2")
}

func TestEventsFromOutside(t *testing.T) {
	w := start(t, "- {name: r, on: {event: e}, window: {time: event.at, size: 1m, aggregate: {v: sum(event.v)}}, do: {sink: out, data: v}}")
	for i, document := range []string{`{"at":"2026-03-01T10:00:00Z","v":2}`, `{"at":"2026-03-01T10:00:01Z","v":"two"}`, `{"at":7}`, `{"at":"2026-03-01 10:01:00"}`} {
		data, err := change.ParseJSON([]byte(document))
		w.check(err)
		w.Engine.External("e", data, noon, []byte{byte(i)})
	}
	w.expect("r dead: aggregate v: needs numbers or durations, not text", "r dead: time: 7 is not a time…", "r 2")
}

func TestFailuresAtACloseSpareOtherGroups(t *testing.T) {
	const ratio = "size: 3 rows, group_by: {g: new.g}, aggregate: {v: sum(new.v), ratio: count() / v}"
	w := start(t, rule("plain", ratio, "g")+rule("guarded", ratio+", having: v != 0 && ratio > 0", "g")+rule("having", ratio+", having: ratio > 0", "g")+
		rule("top", "size: 3 rows, group_by: {g: new.g}, aggregate: {v: sum(new.v)}, top: {n: 1, by: 1 / v}", "g"))
	w.insert("a 2", "b 0", "c 1")
	w.expect("plain a", "plain dead: aggregate ratio: …", "plain c", "guarded a", "guarded c",
		"having a", "having dead: aggregate ratio: …", "having c", "top dead: top.by: …", "top c")
}

func TestHavingSeesLookups(t *testing.T) {
	w := newWorld(t)
	w.put(labels, 1, "b", "wanted")
	w.start(rule("r", "size: 1m, "+counted+", having: known != null, top: {n: 1, by: n}", "[g, known.label]",
		"with: {known: {row: labels, where: it.g == g}}"), sandbox.Options{})
	w.insert("a", "a", "b")
	w.wait(time.Minute)
	w.expect("r [b,wanted]")
}

func TestForHearsOfGroupsThatACloseLeavesOut(t *testing.T) {
	w := start(t, rule("r", "size: 1m, "+counted+", having: n >= 2", "[g, n]", "for: 90s", `resolve: {sink: out, data: "['over', g, n]"}`))
	for _, rows := range [][]string{{"a", "a", "b", "b", "c", "c"}, {"a", "a", "b", "b"}, {"a", "a", "b"}} {
		w.insert(rows...)
		w.wait(time.Minute)
	}
	w.expect("r [a,2]", "r [b,2]", "r [over,b,1]")
	w.wait(time.Hour)
	w.expect("r [over,a,0]")
	w.expectHolding("r", nil)
}

func TestEditsKeepStateOrAreRefused(t *testing.T) {
	w := start(t, rule("r", timed+", size: 1m", ""))
	w.insert("a 1 10:00:00", "a 1 10:00:01", "b 1 10:00:02")
	for _, window := range []string{timed + ", size: 2m, advance: 1m", timed + ", size: 1m, advance: 30s", counted + ", size: 1m",
		"time: new.at, size: 1m, group_by: {g: new.g}, aggregate: {n: sum(new.v)}"} {
		if err := w.Restart(parse(t, rule("r", window, ""))); err == nil || !strings.Contains(err.Error(), "1 open windows") {
			t.Errorf("%s: got %v", window, err)
		}
	}
	w.reload(rule("r", "time: new.at, size: 60s, lateness: 1s, group_by: {url: new.g}, aggregate: {twice: 2 * count()}, having: twice > 0, top: {n: 1, by: twice}", "[url, twice]"))
	w.insert("z 1 10:01:01")
	w.expect("r [a,4]")
}

func TestRulesShareTheirPartials(t *testing.T) {
	short := rule("short", timed+", size: 1m", "[g, n]")
	w := start(t, short)
	w.insert("a 1 10:00:00")
	w.reload(short + rule("long", "time: new.at, size: 2m, advance: 1m, group_by: {g: new.g}, aggregate: {v: sum(new.v)}", "[g, v]"))
	w.insert("b 5 10:00:01")
	w.expectHolding("long", map[string]int64{"open_windows": 2, "groups": 2})
	w.insert("z 1 10:01:00")
	w.expect("short [a,1]", "short [b,1]", "long [b,5]")
}

func TestABackfillEntersOneRule(t *testing.T) {
	w := start(t, rule("r", timed+", size: 1m", "[g, n]")+rule("filled", timed+", size: 1m", "[g, n]"))
	w.Engine.Backfill("filled", change.Commit{Time: noon}, []byte("token"), []change.Change{
		{Op: change.Insert, Table: events, New: rowOf(events, "100", "old", "1", today("09:00:00"))},
		{Op: change.Insert, Table: events, New: rowOf(events, "101", "a", "1", today("10:00:00")), Place: 1},
	})
	w.expect("filled [old,1]")
	w.insert("a 1 10:00:00", "z 1 11:00:00")
	w.expect("r [a,1]", "filled [a,2]")
}

func TestADisabledRuleHoldsNothingBack(t *testing.T) {
	w := start(t, rule("off", counted+", size: 1h, advance: 1m", "", "enabled: false")+rule("r", counted+", size: 1m", "n"))
	w.insert("a")
	w.wait(2 * time.Hour)
	w.insert("b")
	w.expect("r 1")
	w.expectHolding("r", map[string]int64{"open_windows": 1, "groups": 1, "timers": 1})
}

func TestWaiting(t *testing.T) {
	w := start(t, rule("r", timed+", size: 1m, lateness: 5s", "")+rule("rows", counted+", size: 5 rows", "")+
		rule("each", counted+", size: 1m, advance: each, having: n > 9", "")+rule("all", "size: all, group_by: {g: row.g, v: row.v}, having: v > 9", ""))
	w.insert("b 1 10:00:00", "42 1 10:00:01", "later 1 10:01:01")
	describe := func(rule, key string) string {
		found, err := w.Engine.Waiting(rule, key)
		w.check(err)
		var lines []string
		for _, one := range found {
			lines = append(lines, brief.Replace(fmt.Sprintf("%s %s: %s %s", one.Key, one.State, one.For, one.Data)))
		}
		return strings.Join(lines, "\n")
	}
	for _, c := range [][3]string{
		{"r", "42", "42 open: an event with a time from 10:01:05 on {g:42,n:1,window_start:10:00:00,window_end:10:01:00}"},
		{"r", "later", "later open: an event with a time from 10:02:05 on {g:later,n:1,window_start:10:01:00,window_end:10:02:00}"},
		{"r", "nobody", ""},
		{"rows", "", "42 open: 2 more rows {g:42,n:1}\nb open: 2 more rows {g:b,n:1}\nlater open: 2 more rows {g:later,n:1}"},
		{"each", "b", "b open: an event of the group {g:b,n:1,window_start:11:59:00,window_end:12:00:00}"},
		{"all", `{"g":"b","v":1}`, "{g:b,v:1} standing: a change to the group {g:b,v:1}"},
	} {
		if got := describe(c[0], c[1]); got != c[2] {
			t.Errorf("%s on %q: got %s, want %s", c[0], c[1], got, c[2])
		}
	}
}

// A long window in which one group has events everywhere makes its tree tall, and splits its pages.
func TestATallTree(t *testing.T) {
	const count = 6000
	w := newWorld(t).start(rule("r", "time: new.at, size: 1000s, advance: 1s, lateness: 2h, aggregate: {n: count(), v: sum(new.v), low: min(new.v)}", "[n, v, low]"),
		sandbox.Options{CacheBytes: 200_000})
	for i := range count {
		second := i * 2477 % count
		w.insert(fmt.Sprint("a ", second, " ", noon.Add(time.Duration(second-4*count)*time.Second).Format(time.RFC3339)))
		if i%1500 == 0 {
			w.check(w.Restart(w.settings))
		}
	}
	w.insert("z 1 12:00:00")
	var want []string
	for end := 1; end < count+1000; end++ {
		low, high := max(0, end-1000), min(end, count)
		want = append(want, fmt.Sprintf("r [%d,%d,%d]", high-low, (low+high-1)*(high-low)/2, low))
	}
	w.expect(want...)
}

func TestExplainSeesGroupsThatFailHaving(t *testing.T) {
	var missed []string
	w := newWorld(t).start(rule("r", "size: 3 rows, having: n > 1, "+counted, "g"), sandbox.Options{Prepare: func(engine *rules.Engine) {
		engine.Explain("r", func(data change.Value, _ []expr.Part) { missed = append(missed, data.String()) })
	}})
	w.insert("a", "b", "b")
	w.expect("r b")
	if fmt.Sprint(missed) != `[{"g":"a","n":1}]` {
		t.Errorf("missed %s", missed)
	}
}
