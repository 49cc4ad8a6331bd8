package window_test

import (
	"strings"
	"testing"
	"time"
)

const bounds = "[window.start, window.end, n]"

// Each case has events at the first and the last microsecond of a window, and on either side of it.
func TestCalendarBounds(t *testing.T) {
	for _, c := range [][3]string{
		{"size: 1d, zone: Europe/Oslo", "2025-03-29T23:00:00Z", "2025-03-30T22:00:00Z"},
		{"size: 1d, zone: Europe/Oslo", "2025-10-25T22:00:00Z", "2025-10-26T23:00:00Z"},
		{"size: 24h, zone: Europe/Oslo", "2024-12-30T23:00:00Z", "2024-12-31T23:00:00Z"},
		{"size: 1d, zone: America/Sao_Paulo", "2018-11-04T03:00:00Z", "2018-11-05T02:00:00Z"}, // it has no 00:00
		{"size: 1d, zone: America/Sao_Paulo", "2018-02-17T02:00:00Z", "2018-02-18T03:00:00Z"}, // it has 23:00 twice
		{"size: 1d, zone: America/Havana", "2018-11-04T04:00:00Z", "2018-11-05T05:00:00Z"},    // it has 00:00 twice
		{"size: 1d, zone: Australia/Lord_Howe", "2018-10-06T13:30:00Z", "2018-10-07T13:00:00Z"},
		{"size: 1d, zone: Pacific/Apia", "2011-12-29T10:00:00Z", "2011-12-30T10:00:00Z"}, // the 29th
		{"size: 1d, zone: Pacific/Apia", "2011-12-30T10:00:00Z", "2011-12-31T10:00:00Z"}, // the 31st
		{"size: 1w, zone: Pacific/Apia", "2011-12-26T10:00:00Z", "2012-01-01T10:00:00Z"},
		{"size: 1w, zone: UTC", "2026-02-16T00:00:00Z", "2026-02-23T00:00:00Z"},
		{"size: 1w", "2026-02-12T00:00:00Z", "2026-02-19T00:00:00Z"},
		{"size: 2w, zone: UTC", "1969-12-29T00:00:00Z", "1970-01-12T00:00:00Z"},
		{"size: 2d, zone: Asia/Kathmandu", "1969-12-29T18:30:00Z", "1969-12-31T18:30:00Z"},
		{"size: 1mo", "2024-02-01T00:00:00Z", "2024-03-01T00:00:00Z"},
		{"size: 1mo, zone: America/New_York", "2025-03-01T05:00:00Z", "2025-04-01T04:00:00Z"},
		{"size: 3mo, zone: Asia/Tokyo", "1968-03-31T15:00:00Z", "1968-06-30T15:00:00Z"},
		{"size: 12mo", "2024-01-01T00:00:00Z", "2025-01-01T00:00:00Z"},
	} {
		t.Run(c[0]+" "+c[1], func(t *testing.T) {
			w := start(t, rule("r", timed+", having: g == 'in', "+c[0], bounds))
			before := func(text string) string {
				at, err := time.Parse(time.RFC3339, text)
				w.check(err)
				return at.Add(-time.Microsecond).Format(time.RFC3339Nano)
			}
			w.insert("out 1 "+before(c[1]), "in 1 "+c[1], "in 1 "+before(c[2]))
			w.expect()
			w.insert("in 1 " + c[2])
			w.expect(brief.Replace("r [" + c[1] + "," + c[2] + ",2]"))
		})
	}
}

// At 00:01 on the 7th, St John's went back to 23:01 on the 6th.
func TestADayThatHasBegunIsNotLeftAgain(t *testing.T) {
	w := start(t, rule("r", timed+", size: 1d, zone: America/St_Johns", bounds))
	w.insert("a 1 2010-11-07T03:00:00Z", "a 1 2010-11-07T02:30:00Z", "a 1 2010-11-07T02:29:59Z", "z 1 2011-01-01T00:00:00Z")
	w.expect("r [2010-11-06T02:30:00,2010-11-07T02:30:00,1]", "r [2010-11-07T02:30:00,2010-11-08T03:30:00,2]")
}

func TestASkippedDayIsNoEmptyWindow(t *testing.T) {
	w := start(t, rule("r", timed+", size: 1d, zone: Pacific/Apia", "n", "for: 0s", "resolve: {sink: out, data: window.end}"))
	w.insert("a 1 2011-12-30T09:00:00Z", "a 1 2011-12-30T11:00:00Z", "z 1 2012-01-01T10:00:00Z")
	w.expect("r 1", "r 2012-01-01T10:00:00")
}

func TestCalendarWindowsByTheClock(t *testing.T) {
	w := start(t, rule("day", counted+", size: 1d, zone: America/New_York, lateness: 10m", bounds)+rule("month", counted+", size: 2mo, advance: 1mo, zone: Europe/Oslo", bounds))
	w.wait(7 * 24 * time.Hour)
	w.insert("a", "a")
	w.reload(rule("day", counted+", size: 1d, zone: America/New_York, lateness: 10m", bounds) + rule("month", counted+", size: 2mo, advance: 1mo, zone: Europe/Oslo", bounds))
	waiting, err := w.Engine.Waiting("day", "a")
	w.check(err)
	if len(waiting) != 1 || waiting[0].Until.Format(time.RFC3339) != "2026-03-09T04:10:00Z" {
		t.Errorf("the rule waits for %+v", waiting)
	}
	w.expectHolding("month", map[string]int64{"open_windows": 2, "groups": 1, "timers": 1})
	w.wait(100 * 24 * time.Hour)
	var times []string
	for _, a := range w.expect("day [2026-03-08T05:00:00,2026-03-09T04:00:00,2]", "month [2026-01-31T23:00:00,2026-03-31T22:00:00,2]", "month [2026-02-28T23:00:00,2026-04-30T22:00:00,2]") {
		times = append(times, a.Time[:16])
	}
	if got := strings.Join(times, " "); got != "2026-03-09T04:10 2026-03-31T22:00 2026-04-30T22:00" {
		t.Errorf("they fired at %s", got)
	}
}

func TestCalendarLatenessAndIdle(t *testing.T) {
	w := start(t, rule("r", "time: new.at, size: 1d, zone: Asia/Tokyo, lateness: 2h, idle: 1h, aggregate: {n: last(new.v)}", bounds))
	w.insert("a 1 2026-02-01T14:00:00Z", "a 2 2026-02-01T16:59:59Z")
	w.insert("a 3 2026-02-01T14:30:00Z", "a 4 2026-02-01T13:00:00Z")
	w.expect()
	w.insert("a 5 2026-02-01T17:00:00Z")
	w.insert("a 6 2026-02-01T14:59:59Z")
	w.expect("r [2026-01-31T15:00:00,2026-02-01T15:00:00,3]", "r dead: the event is late: its time is 2026-02-01T14:59:59, and the open windows begin at 2026-02-01T15:00:00…")
	w.wait(time.Hour)
	w.expect("r [2026-02-01T15:00:00,2026-02-02T15:00:00,5]")
}

func TestOnlyWindowsOfOneCalendarShare(t *testing.T) {
	w := start(t, rule("day", timed+", size: 1d, zone: Asia/Tokyo", bounds)+rule("two", timed+", size: 2d, advance: 1d, zone: Asia/Tokyo", bounds)+
		rule("utc", timed+", size: 1d, zone: UTC", bounds)+rule("month", timed+", size: 1mo, zone: Asia/Tokyo", bounds))
	w.insert("a 1 2026-01-31T14:00:00Z", "a 1 2026-01-31T16:00:00Z", "z 1 2026-02-01T15:00:00Z")
	w.expect("day [2026-01-30T15:00:00,2026-01-31T15:00:00,1]", "day [2026-01-31T15:00:00,2026-02-01T15:00:00,1]",
		"two [2026-01-29T15:00:00,2026-01-31T15:00:00,1]", "two [2026-01-30T15:00:00,2026-02-01T15:00:00,2]",
		"utc [2026-01-31T00:00:00,2026-02-01T00:00:00,2]", "month [2025-12-31T15:00:00,2026-01-31T15:00:00,1]")
	w.expectHolding("day", map[string]int64{"open_windows": 1, "groups": 2}) // a is still in a window of two
}

func TestEditsOfCalendarsAndSessions(t *testing.T) {
	for _, c := range [][2]string{
		{"size: 1d, zone: UTC", "size: 1d, zone: Asia/Tokyo"}, {"size: 1d", "size: 1d, zone: Asia/Tokyo"}, {"size: 1d, zone: UTC", "size: 1mo"},
		{"gap: 1h", "gap: 2h"}, {"gap: 1h", "size: 1h"}, {"size: 1h", "gap: 1h"},
	} {
		w := start(t, rule("r", timed+", "+c[0], "n"))
		w.insert("a 1 2026-01-10T10:00:00Z")
		if err := w.Restart(parse(t, rule("r", timed+", "+c[1], "n"))); err == nil || !strings.Contains(err.Error(), "1 open windows") {
			t.Errorf("from %s to %s: got %v", c[0], c[1], err)
		}
		w.reload(rule("r", timed+", lateness: 1s, having: n > 0, "+c[0], "n"))
		w.insert("z 1 11:00:00")
		w.expect("r 1")
	}
}
