// Package calendar does arithmetic on a time zone's calendar, where a day need not have 24 hours or begin at 00:00.
//
// A wall time is what a zone's clocks show, held as a time.Time in UTC.
package calendar

import (
	"fmt"
	"sync"
	"time"
	_ "time/tzdata" // zones work on a machine without them
)

// zones maps a name to its *time.Location, which takes kilobytes, and which thousands of rules may have in common.
var zones sync.Map

// Zone returns the zone of that IANA name, and UTC for "".
func Zone(name string) (*time.Location, error) {
	if known, found := zones.Load(name); found {
		return known.(*time.Location), nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil || zone == time.Local { // the machine's own zone would differ from one machine to the next
		return nil, fmt.Errorf("unknown zone %.100q; use a name from the IANA database, such as Europe/Berlin, America/New_York or UTC", name)
	}
	zones.Store(name, zone)
	return zone, nil
}

func offset(at time.Time, zone *time.Location) time.Duration {
	_, seconds := at.In(zone).Zone()
	return time.Duration(seconds) * time.Second
}

// Wall returns what the zone's clocks show at an instant.
func Wall(at time.Time, zone *time.Location) time.Time { return at.UTC().Add(offset(at, zone)) }

// Instant returns when the zone's clocks show a wall time. If they show it twice, that is the first time. If they skip
// it, it is when they would have shown it without the jump. time.Date leaves both cases open.
func Instant(wall time.Time, zone *time.Location) time.Time {
	const day = 24 * time.Hour
	byOldOffset, byNewOffset := wall.Add(-offset(wall.Add(-day), zone)), wall.Add(-offset(wall.Add(day), zone))
	if !Wall(byOldOffset, zone).Equal(wall) && Wall(byNewOffset, zone).Equal(wall) {
		return byNewOffset
	}
	return byOldOffset
}

// AddDate moves an instant by months and then by days, and keeps its time of day. A day that the month lacks becomes
// the month's last.
func AddDate(at time.Time, months, days int, zone *time.Location) time.Time {
	if months == 0 && days == 0 {
		return at // it may be the second of two instants with its wall time
	}
	wall := Wall(at, zone)
	first := wall.AddDate(0, 0, 1-wall.Day()).AddDate(0, months, 0)
	day := min(wall.Day(), first.AddDate(0, 1, -1).Day())
	return Instant(first.AddDate(0, 0, day-1+days), zone)
}

// Units are those that StartOf takes.
var Units = []string{"hour", "day", "week", "month", "year"}

// StartOf returns the first instant of the hour, day, week, month or year that has an instant. A week begins on Monday.
func StartOf(at time.Time, unit string, zone *time.Location) time.Time {
	wall := Wall(at, zone)
	year, month, day := wall.Date()
	switch unit {
	case "hour":
		hour := wall.Truncate(time.Hour)
		if start := at.Add(hour.Sub(wall)); Wall(start, zone).Equal(hour) { // an hour that is repeated has two starts
			return start
		}
		return Instant(hour, zone)
	case "week":
		day -= (int(wall.Weekday()) + 6) % 7
	case "month":
		day = 1
	case "year":
		month, day = time.January, 1
	}
	return Instant(time.Date(year, month, day, 0, 0, 0, 0, time.UTC), zone)
}
