package config

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Window aggregates a rule's events.
type Window struct {
	At        Place
	Time      *Expr             `key:"time" help:"Each event's time. Default: the commit time."`
	Size      Located[string]   `key:"size,required" help:"A duration, a number of rows such as 100 rows, or all for the table's current rows."`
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
)

// Extent is a window's size or advance.
type Extent struct {
	Unit  Unit
	Count int64
}

// maxOverlap bounds how many windows one event is in, since each of them fires.
const maxOverlap = 1_000_000

var (
	rowCount   = regexp.MustCompile(`^([0-9][0-9_]{0,14}) *rows?$`)
	identifier = regexp.MustCompile(`^[\pL_][\pL\pN_]*$`)
	// takenNames mean something else in a window's expressions or in its default data.
	takenNames = strings.Fields("window window_start window_end txn by it null nil true false and or not in let if else contains matches startsWith endsWith")
)

func parseExtent(text, word string, meaning Unit) Extent {
	text = strings.TrimSpace(text)
	if text == word {
		return Extent{Unit: meaning}
	}
	if match := rowCount.FindStringSubmatch(text); match != nil {
		if count, _ := strconv.ParseInt(strings.ReplaceAll(match[1], "_", ""), 10, 64); count > 0 {
			return Extent{Rows, count}
		}
	}
	if span, err := ParseDuration(text); err == nil && span >= time.Millisecond && span%time.Microsecond == 0 {
		return Extent{Microseconds, span.Microseconds()}
	}
	return Extent{}
}

// Extents returns size and advance, with the default applied.
func (w *Window) Extents() (size, advance Extent) {
	size = parseExtent(w.Size.Value, "all", AllRows)
	if w.Advance.At.Line == 0 {
		return size, size
	}
	return size, parseExtent(w.Advance.Value, "each", EachTransaction)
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
	size, advance := w.Extents()
	switch {
	case size.Unit == NoUnit:
		if w.Size.At.Line > 0 {
			mistakes.Add(w.Size.At, "size must be a duration of at least 1ms such as 5m, a number of rows such as 100 rows, or all")
		}
	case size.Unit == AllRows:
		w.refuse(mistakes, "size: all, which covers the table's current rows", "time", "advance", "lateness", "idle", "top")
		if len(on.Table) > 1 || on.Event.At.Line > 0 || on.Net != nil && !*on.Net {
			mistakes.Add(w.Size.At, "size: all covers the current rows of one table; write on: {table: NAME}, without net: false")
		}
	case advance.Unit == NoUnit:
		mistakes.Add(w.Advance.At, "advance must be a duration of at least 1ms such as 1m, a number of rows such as 10 rows, or each")
	case advance.Unit == EachTransaction:
		w.refuse(mistakes, "advance: each, which fires for the touched groups and closes nothing", "lateness", "idle", "top")
	case advance.Unit != size.Unit:
		mistakes.Add(w.Advance.At, "size and advance must both be durations or both be numbers of rows; or write advance: each")
	case advance.Count > size.Count:
		mistakes.Add(w.Advance.At, "advance is greater than size, so the events between windows would be lost; make it at most the size")
	case size.Count/advance.Count > maxOverlap:
		mistakes.Add(w.Advance.At, "with this advance each event would be in over %d windows; make it greater, or write advance: each", maxOverlap)
	}
	if size.Unit == Rows {
		w.refuse(mistakes, "a size in rows, which counts events as they come", "time", "lateness", "idle")
	}
}

// refuse notes a mistake for each of the keys that is given.
func (w *Window) refuse(mistakes *Errors, reason string, keys ...string) {
	places := map[string]Place{"advance": w.Advance.At, "lateness": w.Lateness.At, "idle": w.Idle.At}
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
