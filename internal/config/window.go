package config

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"ecad/internal/calendar"
)

// Window aggregates a rule's events.
type Window struct {
	At        Place
	Time      *Expr             `key:"time" help:"Each event's time. Default: the commit time."`
	Size      Located[string]   `key:"size,required" or:"gap" help:"A duration, months such as 1mo, a number of rows such as 100 rows, or all for the table's current rows."`
	Gap       Located[Duration] `key:"gap" help:"In place of size, for sessions: a group's window ends this long after its last event."`
	Zone      Located[string]   `key:"zone" help:"The time zone whose days, weeks and months size and advance count, such as Europe/Berlin. Default: UTC."`
	Advance   Located[string]   `key:"advance" help:"How far apart windows end, in the unit of size; or each, to fire after every transaction. Default: size."`
	Lateness  Located[string]   `key:"lateness" help:"How long past its end a window stays open. Default: 0s."`
	Idle      Located[Duration] `key:"idle" help:"Close the open windows after this long without an event."`
	GroupBy   Map[Expr]         `key:"group_by" help:"Names for the expressions that group events."`
	Aggregate Map[Expr]         `key:"aggregate" help:"Names for expressions over count, sum, avg, min, max, distinct, first and last."`
	Having    *Expr             `key:"having" help:"The condition on a group. Default: true."`
	Top       *Top              `key:"top" help:"Fire for the highest groups only."`
}

// Top limits a close to some groups.
type Top struct {
	At Place
	N  int   `key:"n,required" min:"1" help:"How many groups."`
	By *Expr `key:"by,required" help:"What ranks the groups, highest first."`
}

// Unit is what an Extent counts.
type Unit uint8

// NoUnit marks an extent that could not be read.
const (
	NoUnit Unit = iota
	Microseconds
	Rows
	AllRows         // size: all
	EachTransaction // advance: each
	Days            // of a zone's calendar
	Months
	Gap // the microseconds without an event that end a session
)

// Extent is a window's size or advance.
type Extent struct {
	Unit  Unit
	Count int64
}

// IsTime reports whether windows of this size begin and end at times.
func (e Extent) IsTime() bool {
	return slices.Contains([]Unit{Microseconds, Days, Months, Gap}, e.Unit)
}

// maxOverlap bounds how many windows one event is in, since each of them fires.
const maxOverlap = 1_000_000

var (
	rowCount   = regexp.MustCompile(`^([0-9][0-9_]{0,14}) *rows?$`)
	monthCount = regexp.MustCompile(`^([1-9][0-9]{0,3}) *mo$`)
	identifier = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)
	// takenNames mean something else in a window's expressions or in its default data.
	takenNames = strings.Fields("window window_start window_end txn by it null nil true false and or not in let if else contains matches startsWith endsWith")
)

func (w *Window) parseExtent(text, word string, meaning Unit) Extent {
	text = strings.TrimSpace(text)
	if text == word {
		return Extent{Unit: meaning}
	}
	if match := rowCount.FindStringSubmatch(text); match != nil {
		if count, _ := strconv.ParseInt(strings.ReplaceAll(match[1], "_", ""), 10, 64); count > 0 {
			return Extent{Rows, count}
		}
	}
	if match := monthCount.FindStringSubmatch(text); match != nil {
		count, _ := strconv.ParseInt(match[1], 10, 64)
		return Extent{Months, count}
	}
	switch span, err := ParseDuration(text); {
	case err != nil || !isWindowLength(span):
		return Extent{}
	case w.Zone.At.Line > 0 && span%(24*time.Hour) == 0:
		return Extent{Days, int64(span / (24 * time.Hour))}
	default:
		return Extent{Microseconds, span.Microseconds()}
	}
}

func isWindowLength(span time.Duration) bool {
	return span >= time.Millisecond && span%time.Microsecond == 0
}

// Extents returns size and advance, with the default applied. For sessions, both are the gap.
func (w *Window) Extents() (size, advance Extent) {
	if gap := time.Duration(w.Gap.Value); isWindowLength(gap) {
		return Extent{Gap, gap.Microseconds()}, Extent{Gap, gap.Microseconds()}
	}
	size = w.parseExtent(w.Size.Value, "all", AllRows)
	if w.Advance.At.Line == 0 {
		return size, size
	}
	return size, w.parseExtent(w.Advance.Value, "each", EachTransaction)
}

// Location returns the zone, or nil if there is none of that name.
func (w *Window) Location() *time.Location {
	location, _ := calendar.Zone(w.Zone.Value)
	return location
}

// Grace returns the lateness.
func (w *Window) Grace() time.Duration {
	grace, _ := ParseDuration(w.Lateness.Value)
	return grace
}

func (w *Window) validate(on *Trigger, mistakes *Errors) {
	if w == nil || w.At.Line == 0 {
		return
	}
	w.validateNames(mistakes)
	if grace, err := ParseDuration(w.Lateness.Value); w.Lateness.At.Line > 0 && (err != nil || grace < 0) {
		mistakes.Add(w.Lateness.At, "lateness must be a duration such as 0s, 30s or 5m")
	}
	if on.At.Line > 0 && len(on.Table) == 0 && on.Event.At.Line == 0 {
		mistakes.Add(w.At, "a window takes the events of on: {table: …} or on: {event: …}; emit an event from this rule, and put the window on that")
	}
	switch {
	case w.Gap.At.Line > 0:
		w.validateSessions(mistakes)
	case w.Size.At.Line > 0:
		w.validateExtents(on, mistakes)
	}
}

func (w *Window) validateSessions(mistakes *Errors) {
	if gap := time.Duration(w.Gap.Value); gap < time.Millisecond {
		mistakes.Add(w.Gap.At, "gap must be a duration of at least 1ms, such as 30m")
	}
	if w.Size.At.Line > 0 {
		mistakes.Add(w.Gap.At, "gap stands in place of size; keep gap for sessions that end after a pause, or size for windows of a fixed length")
	}
	w.refuse(mistakes, "gap, under which each group's session has its own start and end", "advance", "zone", "top")
	if w.Time == nil {
		w.refuse(mistakes, "a gap without time, which ends sessions by the clock anyway", "idle")
	}
}

func (w *Window) validateExtents(on *Trigger, mistakes *Errors) {
	size, advance := w.Extents()
	zoned := w.Zone.At.Line > 0 && size.IsTime()
	if zoned {
		validateZone(w.Zone, mistakes)
	}
	switch {
	case size.Unit == NoUnit:
		mistakes.Add(w.Size.At, "size must be a duration of at least 1ms such as 5m, months such as 1mo or 12mo, a number of rows such as 100 rows, or all")
	case size.Unit == AllRows:
		w.refuse(mistakes, "size: all, which covers the table's current rows", "time", "advance", "zone", "lateness", "idle", "top")
		if len(on.Table) > 1 || on.Event.At.Line > 0 || on.Net != nil && !*on.Net {
			mistakes.Add(w.Size.At, "size: all covers the current rows of one table; write on: {table: NAME}, without net: false")
		}
	case advance.Unit == NoUnit:
		mistakes.Add(w.Advance.At, "advance must be a duration of at least 1ms such as 1m, months such as 1mo, a number of rows such as 10 rows, or each")
	case advance.Unit == EachTransaction && size.Unit == Months:
		mistakes.Add(w.Size.At, "advance: each looks back over a fixed length, and months differ; write a duration such as 30d")
	case advance.Unit == EachTransaction:
		w.refuse(mistakes, "advance: each, which fires for the touched groups and closes nothing", "lateness", "idle", "top")
		if zoned {
			w.refuse(mistakes, "advance: each, which looks back from now and not from a midnight", "zone")
		}
	case zoned && size.Unit == Microseconds:
		mistakes.Add(w.Size.At, "with zone, size must be whole days, weeks or months, such as 1d, 1w or 1mo; for a fixed length, remove zone")
	case zoned && advance.Unit == Microseconds:
		mistakes.Add(w.Advance.At, "with zone, advance must be whole days, weeks or months, such as 1d, 1w or 1mo; for a fixed length, remove zone")
	case advance.Unit != size.Unit && (size.Unit == Months || advance.Unit == Months):
		mistakes.Add(w.Advance.At, "months differ in length, so size and advance must both be months, as in size: 3mo, advance: 1mo; or write both in days")
	case advance.Unit != size.Unit:
		mistakes.Add(w.Advance.At, "size and advance must both be durations or both be numbers of rows; or write advance: each")
	case advance.Count > size.Count:
		mistakes.Add(w.Advance.At, "advance is greater than size, so the events between windows would be lost; make it at most the size")
	case size.Count/advance.Count > maxOverlap:
		mistakes.Add(w.Advance.At, "with this advance each event would be in over %d windows; make it greater, or write advance: each", maxOverlap)
	}
	if size.Unit == Rows {
		w.refuse(mistakes, "a size in rows, which counts events as they come", "time", "zone", "lateness", "idle")
	}
}

// refuse notes a mistake for each of the keys that is given.
func (w *Window) refuse(mistakes *Errors, reason string, keys ...string) {
	places := map[string]Place{"advance": w.Advance.At, "zone": w.Zone.At, "lateness": w.Lateness.At, "idle": w.Idle.At}
	if w.Time != nil {
		places["time"] = w.Time.At
	}
	if w.Top != nil {
		places["top"] = w.Top.At
	}
	for _, key := range keys {
		if places[key].Line > 0 {
			mistakes.Add(places[key], "%s does not go with %s; remove it", key, reason)
		}
	}
}

func (w *Window) validateNames(mistakes *Errors) {
	for i, entry := range slices.Concat(w.GroupBy, w.Aggregate) {
		_, isGroup := w.GroupBy.Get(entry.Name)
		switch {
		case !identifier.MatchString(entry.Name):
			mistakes.Add(entry.At, "expressions could not read the name %q; use letters, digits and _, with no digit first", entry.Name)
		case slices.Contains(takenNames, entry.Name):
			mistakes.Add(entry.At, "the name %q has a meaning of its own in a window; pick another", entry.Name)
		case isGroup && i >= len(w.GroupBy):
			mistakes.Add(entry.At, "%q names both a group and an aggregate; rename one of them", entry.Name)
		}
	}
}
