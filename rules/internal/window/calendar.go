package window

import (
	"fmt"
	"time"

	"ecad/internal/calendar"
	"ecad/internal/config"
)

// calendarScale numbers the days or the months of a zone. Those differ in length, but their numbers are evenly spaced,
// so sizes, slices and windows' ends are kept in these units, and only turn into times where they meet now or an action.
// In Europe/Oslo:
//
//	unit    20540              20541              20542
//	begins  2026-03-27 23:00Z  2026-03-28 23:00Z  2026-03-29 22:00Z
//
// A nil scale is that of all other windows, whose units are their timestamps.
type calendarScale struct {
	zone   *time.Location
	months bool
	origin time.Time // the wall time at which unit 0 begins

	// The last unit that was looked up, and its timestamps [from, to).
	unit, from, to int64
}

const secondsPerDay = 24 * 60 * 60

func newCalendarScale(zone *time.Location, advance config.Extent) *calendarScale {
	if advance.Unit != config.Days && advance.Unit != config.Months {
		return nil
	}
	c := &calendarScale{zone: zone, months: advance.Unit == config.Months, origin: time.Unix(0, 0).UTC()}
	if !c.months && advance.Count%7 == 0 {
		c.origin = calendar.StartOf(c.origin, "week", time.UTC)
	}
	return c
}

func (c *calendarScale) fingerprint() string { return fmt.Sprint(c.zone, " ", c.months) }

// isDistant holds for distantPast and distantFuture, also after arithmetic. They are the same on every scale.
func isDistant(n int64) bool { return n < distantPast/2 || n > distantFuture/2 }

// startOf returns a unit's first timestamp. A day that the zone skips has that of the next.
func (c *calendarScale) startOf(unit int64) int64 {
	switch {
	case c == nil || isDistant(unit):
		return unit
	case c.months:
		return calendar.Instant(c.origin.AddDate(0, int(unit), 0), c.zone).UnixMicro()
	}
	return calendar.Instant(c.origin.AddDate(0, 0, int(unit)), c.zone).UnixMicro()
}

// unitOf returns the last unit that begins at a timestamp or before it.
func (c *calendarScale) unitOf(timestamp int64) int64 {
	if c == nil || isDistant(timestamp) {
		return timestamp
	}
	if timestamp < c.from || timestamp >= c.to {
		c.lookUp(timestamp)
	}
	return c.unit
}

func (c *calendarScale) lookUp(timestamp int64) {
	wall := calendar.Wall(time.UnixMicro(timestamp), c.zone)
	c.unit = floorTo(wall.Unix()-c.origin.Unix(), secondsPerDay) / secondsPerDay
	if c.months {
		c.unit = int64(wall.Year()-c.origin.Year())*12 + int64(wall.Month()-c.origin.Month())
	}
	// The date on the wall is off by one where the clocks jump across a midnight, as from 00:01 back to 23:01.
	c.from, c.to = c.startOf(c.unit), c.startOf(c.unit+1)
	if timestamp < c.from {
		c.unit, c.from, c.to = c.unit-1, c.startOf(c.unit-1), c.from
	} else if timestamp >= c.to {
		c.unit, c.from, c.to = c.unit+1, c.to, c.startOf(c.unit+2)
	}
}
