package schedule

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"
)

const (
	everyHour = 1<<24 - 1
	cronForm  = `write minute, hour, day, month and weekday (0-6 or SUN-SAT), such as "0 9 * * MON"`
)

// cronLine evaluates the library's schedule in UTC, as a wall clock, and applies the zone itself. At a daylight saving
// change, the library would lose the ticks of a skipped hour, and repeat those of a doubled one.
type cronLine struct {
	wall *cron.SpecSchedule
	zone *time.Location
}

func parseCron(text string, zone *time.Location) (*cronLine, error) {
	text = strings.TrimSpace(text)
	switch {
	case strings.HasPrefix(text, "TZ="), strings.HasPrefix(text, "CRON_TZ="):
		return nil, errors.New("the zone has its own key; write it beside cron, as in zone: Europe/Berlin")
	case strings.HasPrefix(text, "@every"):
		return nil, errors.New("for a fixed period, write every in place of cron, as in every: 1m")
	}
	parsed, err := cron.ParseStandard(text)
	wall, ok := parsed.(*cron.SpecSchedule)
	if !ok {
		return nil, fmt.Errorf("this is no cron line (%w); %s", err, cronForm)
	}
	wall.Location = time.UTC
	// The library would search for ever for a minute of an empty list, such as ",".
	if wall.Minute == 0 || wall.Hour == 0 || wall.Next(time.Unix(0, 0)).IsZero() {
		return nil, errors.New("this cron line never fires; check that its month has such a day, and that no field is empty")
	}
	return &cronLine{wall, zone}, nil
}

// firstWall returns the first wall-clock time, at or after from, that fits the line.
func (c *cronLine) firstWall(from time.Time) time.Time {
	for ; ; from = from.AddDate(4, 0, 0) { // the library looks five years ahead, and leap days can be eight apart
		if wall := c.wall.Next(from.Add(-time.Nanosecond)); !wall.IsZero() {
			return wall
		}
	}
}

func (c *cronLine) offset(at time.Time) time.Duration {
	_, seconds := at.In(c.zone).Zone()
	return time.Duration(seconds) * time.Second
}

// next returns the first tick after a time. It searches one period of constant zone offset after another. A wall time
// that is skipped fires when the clocks jump, and one that is doubled fires only the first time. A line that fires in
// every hour follows elapsed time instead, so that it has neither a gap nor an extra tick.
func (c *cronLine) next(after time.Time) time.Time {
	namesHours := c.wall.Hour&everyHour != everyHour
	for from := after.UTC().Truncate(time.Second).Add(time.Second); ; {
		offset, wallFrom := c.offset(from), from.Add(c.offset(from))
		start, end := from.In(c.zone).ZoneBounds()
		if namesHours && !start.IsZero() {
			// The wall time just before the offset changed.
			wallBefore := start.UTC().Add(c.offset(start.Add(-time.Second)))
			if wallBefore.After(wallFrom) || from.Equal(start) {
				wallFrom = wallBefore
			}
		}
		tick := c.firstWall(wallFrom).Add(-offset)
		if !end.IsZero() && !end.After(from) { // on the last day of a leap year, ZoneBounds can end the year early
			end = from.Add(time.Hour)
		}
		switch {
		case tick.Before(from):
			return from
		case end.IsZero() || tick.Before(end):
			return tick
		}
		from = end.UTC()
	}
}
