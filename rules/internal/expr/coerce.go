package expr

import (
	"fmt"
	"strings"

	"ecad/change"
)

// parsedFromText is the kinds that text is parsed as when it is compared with one, as in new.at > "2026-03-01".
const parsedFromText = times | timesOfDay | durations | binaries

// ParseAs reads text as a time, a time of day, a duration or bytes, as a comparison with that kind does.
func ParseAs(kind change.Kind, text string) (change.Value, bool) {
	switch kind {
	case change.TimeKind:
		return change.ParseTime(text)
	case change.TimeOfDayKind:
		return change.ParseTimeOfDay(text)
	case change.DurationKind:
		return parseDuration(text)
	case change.BytesKind:
		return change.BytesValue([]byte(text)), true
	}
	return change.Value{}, false
}

func parseError(kind change.Kind, text string) error {
	example := `ISO 8601, such as "2026-03-01" or "2026-03-01T09:30:00Z"`
	switch kind {
	case change.TimeOfDayKind:
		example = `it like "09:30" or "09:30:15.5"`
	case change.DurationKind:
		example = `it like "90s", "1h30m" or "7d"`
	}
	return fmt.Errorf("%q is not %s; write %s", abbreviate(text), kind, example)
}

// Coerce returns v as a comparison with a value of type t reads it: text is parsed as a time, time of day, duration
// or bytes if t is that. Anything else is unchanged. An index on values of type t is probed with the result.
func (t Type) Coerce(v change.Value) change.Value {
	if v.Kind() == change.TextKind && parsedFromText.has(t.kind) {
		if read, ok := ParseAs(t.kind, v.Text()); ok {
			return read
		}
	}
	return v
}

// coerced returns a constant, or each item of a constant list, after t.Coerce. Any other node is unchanged.
func coerced(n *node, t Type) *node {
	if !n.constant || !parsedFromText.has(t.kind) {
		return n
	}
	result := *n
	if n.value.Kind() != change.ListKind {
		result.setConstant(t.Coerce(n.value))
		result.typ = typeOfKind(result.value.Kind())
		return &result
	}
	var items []change.Value
	for item := range n.value.All() {
		items = append(items, t.Coerce(item))
	}
	result.setConstant(change.ListValue(items))
	result.typ = ListOf(t)
	return &result
}

// equalValues returns the values that == finds equal to a constant. It fails where those are too many to list.
func equalValues(constant change.Value) ([]change.Value, bool) {
	switch kind := constant.Kind(); {
	case kind == change.BytesKind:
		return []change.Value{constant, change.TextValue(constant.Text())}, true
	case kind == change.ListKind:
		for item := range constant.All() {
			if all, ok := equalValues(item); !ok || len(all) > 1 {
				return nil, false
			}
		}
		return []change.Value{constant}, true
	case kind != change.TextKind:
		return []change.Value{constant}, !parsedFromText.has(kind)
	}
	all := []change.Value{constant}
	for _, kind := range []change.Kind{change.TimeKind, change.TimeOfDayKind, change.DurationKind, change.BytesKind} {
		if v, ok := ParseAs(kind, constant.Text()); ok {
			all = append(all, v)
		}
	}
	return all, true
}

// OutOfRange orders the database's own text for a time that ISO 8601 cannot hold, such as "infinity". It returns -1
// for one that is before all others, 1 for one after, and 0 for any other text.
func OutOfRange(kind change.Kind, text string) int {
	digits := len(text) - len(strings.TrimLeft(text, "0123456789"))
	switch kind {
	case change.TimeKind:
		switch {
		case text == "-infinity", strings.HasPrefix(text, "0000-00-00"), digits >= 4 && strings.HasSuffix(text, " BC"):
			return -1
		case text == "infinity", digits > 4 && len(text) >= digits+len("-01-01") && text[digits] == '-' && text[digits+3] == '-':
			return 1
		}
	case change.TimeOfDayKind: // MySQL's TIME runs from -838:59:59 to 838:59:59
		span, ok := parseClockSpan(text)
		if ok && strings.Count(text, ":") == 2 {
			return change.Compare(span, change.IntValue(0))
		}
	}
	return 0
}
