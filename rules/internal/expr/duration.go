package expr

import (
	"strings"

	"ecad/change"
)

const maxDurationBytes = 200

// unitNanos has Go's units, d and w, and the days of a Postgres interval.
var unitNanos = map[string]int64{
	"ns": 1, "us": 1e3, "µs": 1e3, "μs": 1e3, "ms": 1e6, "s": 1e9, "m": 60e9, "h": 3600e9,
	"d": 86400e9, "w": 7 * 86400e9,
}

// parseDuration reads Go's form with d and w, and the databases' forms "2 days 03:00:00" and "-838:59:59". Months
// and years have no fixed length, and are refused.
func parseDuration(text string) (change.Value, bool) {
	if len(text) > maxDurationBytes {
		return change.Value{}, false
	}
	parse := parseUnits
	if strings.ContainsAny(text, ": ") {
		parse = parseInterval
	}
	seconds, ok := parse(text)
	if !ok {
		return change.Value{}, false
	}
	v, err := change.FromSeconds(change.DurationKind, seconds)
	return v, err == nil
}

// addUnits returns seconds + count × unit. The count is digits with at most one point.
func addUnits(seconds change.Value, count, unit string, sign int64) (change.Value, bool) {
	number, ok := change.ParseNumber(count)
	if !ok || strings.Trim(count, "0123456789.") != "" || strings.ContainsAny(count, "eE") || unitNanos[unit] == 0 {
		return change.Value{}, false
	}
	// maxDurationBytes keeps these far from the limits of arithmetic.
	number, _ = change.Multiply(number, change.IntValue(sign*unitNanos[unit]))
	number, _ = change.Divide(number, change.IntValue(1e9))
	seconds, _ = change.Add(seconds, number)
	return seconds, true
}

func cutSign(text string) (rest string, sign int64) {
	if rest, ok := strings.CutPrefix(text, "-"); ok {
		return rest, -1
	}
	return strings.TrimPrefix(text, "+"), 1
}

func parseUnits(text string) (seconds change.Value, ok bool) {
	text, sign := cutSign(text)
	seconds = change.IntValue(0)
	if text == "0" {
		return seconds, true
	}
	for text != "" {
		rest := strings.TrimLeft(text, "0123456789.")
		unit := rest
		if end := strings.IndexAny(rest, "0123456789."); end >= 0 {
			unit = rest[:end]
		}
		if seconds, ok = addUnits(seconds, text[:len(text)-len(rest)], unit, sign); !ok {
			break
		}
		text = rest[len(unit):]
	}
	return seconds, ok
}

func parseInterval(text string) (change.Value, bool) {
	days, rest, hasDays := strings.Cut(text, " day")
	if !hasDays {
		return parseClockSpan(text)
	}
	seconds := change.IntValue(0)
	rest = strings.TrimPrefix(rest, "s")
	if rest != "" {
		var ok bool
		if seconds, ok = parseClockSpan(rest[1:]); !ok || rest[0] != ' ' {
			return change.Value{}, false
		}
	}
	days, sign := cutSign(days)
	return addUnits(seconds, days, "d", sign)
}

// parseClockSpan returns the seconds in [-]h:mm[:ss[.f]], for any number of hours.
func parseClockSpan(text string) (change.Value, bool) {
	text, sign := cutSign(text)
	hours, rest, _ := strings.Cut(text, ":")
	if len(text) > maxDurationBytes {
		return change.Value{}, false
	}
	clock, ok := change.ParseTimeOfDay("00:" + rest)
	if !ok {
		return change.Value{}, false
	}
	seconds, _ := change.Multiply(clock.Seconds(), change.IntValue(sign))
	return addUnits(seconds, hours, "h", sign)
}
