package window_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"ecad/internal/authoring/sandbox"
)

const session = "[g, window.start, window.end, n]"

func TestAnEventBridgesTwoSessions(t *testing.T) {
	w := start(t, rule("r", "time: new.at, gap: 30m, lateness: 1h, aggregate: {n: count(), big: count(new.v > 2), s: sum(new.v), a: avg(new.v), "+
		"lo: min(new.v), hi: max(new.v), d: distinct(new.v), f: first(new.v), l: last(new.v)}", "[window.start, window.end, n, big, s, a, lo, hi, d, f, l]"))
	w.insert("a 2 09:50:00", "a 3 09:00:00", "a 2 09:05:00")
	w.expectHolding("r", map[string]int64{"open_windows": 2})
	w.insert("a 5 09:25:00")
	w.expectHolding("r", map[string]int64{"open_windows": 1})
	w.insert("a 1 11:19:59")
	w.expect()
	w.insert("a 1 11:20:00")
	w.expect("r [09:00:00,10:20:00,4,2,12,3,2,5,3,3,2]")
}

func TestLateEventsOfSessions(t *testing.T) {
	w := start(t, rule("r", timed+", gap: 30m", session))
	w.insert("a 1 09:00:00", "b 1 08:00:00", "b 1 08:25:00", "b 1 08:50:00", "b 1 09:15:00", "a 1 09:30:00")
	w.expect("r [a,09:00:00,09:30:00,1]")
	w.insert("a 1 09:29:59", "c 1 09:00:00", "b 1 07:59:00", "b 1 08:10:00", "c 1 09:00:01")
	w.expect("r dead: the event is late: its time is 09:29:59, and its group's session that ended at 09:30:00 has closed…",
		"r dead: the event is late: its time is 09:00:00, its group has no open session there, and a new one must begin after 09:00:00…",
		"r dead: the event is late: its time is 07:59:00…")
	w.insert("z 1 11:00:00")
	w.expect("r [c,09:00:01,09:30:01,1]", "r [b,08:00:00,09:45:00,5]", "r [a,09:30:00,10:00:00,1]")
}

func TestSessionsByTheClock(t *testing.T) {
	w := start(t, rule("r", counted+", gap: 30m", session))
	w.insert("b", "a")
	w.wait(20 * time.Minute)
	w.insert("c", "b")
	waiting, err := w.Engine.Waiting("r", "b")
	w.check(err)
	if got := brief.Replace(fmt.Sprintf("%s until %s: %s", waiting[0].For, waiting[0].Until.Format(time.RFC3339), waiting[0].Data)); len(waiting) != 1 ||
		got != "the session to end until 12:50:00: {g:b,n:2,window_start:12:00:00,window_end:12:50:00}" {
		t.Errorf("the rule waits for %s", got)
	}
	w.wait(time.Hour)
	if actions := w.expect("r [a,12:00:00,12:30:00,1]", "r [b,12:00:00,12:50:00,2]", "r [c,12:20:00,12:50:00,1]"); !strings.Contains(actions[1].Time, "12:50:00") {
		t.Errorf("it fired at %s", actions[1].Time)
	}
	w.expectHolding("r", nil)
}

func TestWaitingShowsEachGroupsOldestSession(t *testing.T) {
	w := start(t, rule("r", "time: new.at, gap: 30m, lateness: 5h, group_by: {g: new.g}, aggregate: {d: distinct(new.v)}", "d"))
	w.insert("b 1 09:20:00", "b 2 09:40:00", "b 1 10:05:00", "b 3 11:00:00", "a 1 11:00:00")
	for range 2 { // looking changes nothing
		waiting, err := w.Engine.Waiting("r", "")
		w.check(err)
		var got string
		for _, one := range waiting {
			got += brief.Replace(fmt.Sprintf("%s: %s %s; ", one.Key, one.For, one.Data))
		}
		if got != "a: an event with a time from 16:30:00 on {g:a,d:1,window_start:11:00:00,window_end:11:30:00}; "+
			"b: an event with a time from 15:35:00 on {g:b,d:2,window_start:09:20:00,window_end:10:35:00}; " {
			t.Errorf("the rule waits for %s", got)
		}
	}
}

func TestSessionsTakeUpdatesAndDeletesOnlyAsEvents(t *testing.T) {
	w := start(t, rule("inserts", "gap: 1m, aggregate: {n: sum(new.v)}", "n")+
		"- {name: all, on: {table: t, op: [insert, update, delete]}, window: {gap: 1m, aggregate: {n: sum(row.v)}}, do: {sink: out, data: n}}\n")
	for _, cells := range [][]string{{"a", "1"}, {"a", "10"}, nil} {
		w.put(events, 1, cells...)
		w.commit()
	}
	w.wait(time.Minute)
	w.expect("inserts 1", "all 21")
}

func TestASessionThatFailsHavingResolves(t *testing.T) {
	w := start(t, rule("r", counted+", gap: 1m, having: n > 1", "n", "for: 0s", "resolve: {sink: out, data: -n}"))
	for _, rows := range [][]string{{"a", "a"}, {"a", "a", "a"}, {"b"}, {"a"}} {
		w.insert(rows...)
		w.wait(time.Minute)
	}
	w.expect("r 2", "r -1")
}

func TestRenamingKeepsOpenSessions(t *testing.T) {
	w := start(t, rule("r", "gap: 1m, aggregate: {a: sum(new.v), b: distinct(new.g), c: last(new.g)}", ""))
	w.insert("x 1", "y 2")
	w.reload(rule("r", "gap: 1m, aggregate: {l: last(new.g), n: count(), d: distinct(new.g), twice: 2 * sum(new.v)}", "[l, n, d, twice]"))
	w.wait(time.Minute)
	w.expect("r [y,2,2,6]")
}

// One group has more open sessions, and one session more values, than the cache holds.
func TestSessionsPastTheCache(t *testing.T) {
	const count = 1500
	w := newWorld(t).start(rule("r", "time: new.at, gap: 2s, group_by: {g: new.g}, aggregate: {n: distinct(new.v)}", "[g, n]"), sandbox.Options{CacheBytes: 20_000})
	var rows, want []string
	for i := range count {
		at := func(seconds int) string {
			return noon.Add(time.Duration(seconds-4*count) * time.Second).Format(time.RFC3339)
		}
		rows = append(rows, "many 1 "+at(i*677%count*2), fmt.Sprint("long ", i%1000, " ", at(2*count+i*677%count)))
		want = append(want, "r [many,1]")
	}
	w.insert(append(rows, "z 1 12:00:00")...)
	w.expect(append(want, "r [long,1000]")...)
	w.expectHolding("r", map[string]int64{"open_windows": 1})
}

func TestSessionsGroupByALookup(t *testing.T) {
	w := start(t, rule("r", "gap: 1m, group_by: {name: named.label}, aggregate: {n: count()}", "[name, n]", "with: {named: {row: labels, where: it.g == new.g}}"))
	w.put(labels, 1, "a", "one")
	w.put(labels, 2, "b", "one")
	w.insert("a", "b", "c")
	w.wait(time.Minute)
	w.expect("r [null,1]", "r [one,2]")
}
