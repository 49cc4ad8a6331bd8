package window

import (
	"cmp"
	"fmt"

	"ecad/change"
	"ecad/rules/internal/expr"
)

// measure is what a column keeps. The numbers are in fingerprints: append only.
type measure uint8

const (
	trueCount    measure = iota // how often a condition held
	nonNullCount                // how often a value was not null
	sumOf                       // text stands for a failure, and is its cause
	minOf
	maxOf
	firstOf // timestamp, event number, value
	lastOf
	runCounts // for distinct: how many runs end in the slice, and how many begin
)

// The two values of a runCounts column.
const (
	runEnds = iota
	runStarts
)

func (m measure) width() int {
	switch m {
	case firstOf, lastOf:
		return 3
	case runCounts:
		return 2
	}
	return 1
}

// measures lists what each aggregate is computed from. count() needs only the number of rows.
var measures = map[string][]measure{
	"count": {trueCount}, "sum": {sumOf}, "avg": {sumOf, nonNullCount}, "min": {minOf}, "max": {maxOf},
	"first": {firstOf}, "last": {lastOf}, "distinct": {runCounts},
}

// column is one part of a partial aggregate, which is a row of values, all null at first.
type column struct {
	measure  measure
	argument *expr.Program
	key      string // equal for columns that compute the same
	label    string // for messages
	at       int    // in a partial
	id       uint64 // in stored records
	readers  []*windowRule
	// nonMonotonic means that a sum has met a value that is negative or not an exact number, so a part may exceed the whole.
	nonMonotonic bool
}

func columnsOf(call *expr.Aggregate, label string) (columns []column) {
	if call.Argument == nil {
		return nil
	}
	for _, m := range measures[call.Function] {
		columns = append(columns, column{measure: m, argument: call.Argument, key: fmt.Sprint(m, " ", call.Argument), label: label})
	}
	return columns
}

var one = change.IntValue(1)

// evaluate returns the argument's value for the bound event: for a count, 1 or null.
func (c *column) evaluate(frame *expr.Frame) (value change.Value, err error) {
	counts := false
	if c.measure == trueCount {
		counts, err = c.argument.Test(frame)
	} else {
		value, err = c.argument.Eval(frame)
	}
	switch {
	case err != nil:
		return change.Value{}, fmt.Errorf("%s: %w", c.label, err)
	case counts, c.measure == nonNullCount && !value.IsNull():
		return one, nil
	case c.measure != sumOf || value.IsNull() || value.IsNumber() || value.Kind() == change.DurationKind:
		return value, nil
	}
	return change.Value{}, fmt.Errorf("%s: needs numbers or durations, not %s", c.label, value.Kind())
}

// set writes one event's value into a partial. number is the event's place in the order of arrival.
func (c *column) set(partial []change.Value, value change.Value, timestamp int64, number uint64) {
	if c.measure != runCounts {
		value = value.Clone()
	}
	partial[c.at] = value
	if c.measure == firstOf || c.measure == lastOf {
		partial[c.at], partial[c.at+1], partial[c.at+2] = change.IntValue(timestamp), change.IntValue(int64(number)), value
	}
}

// merge adds one partial's column to another's.
func (c *column) merge(into, from []change.Value) {
	a, b := &into[c.at], from[c.at]
	switch c.measure {
	case runCounts:
		addTo(&into[c.at+1], from[c.at+1])
		addTo(a, b)
	case minOf:
		if !b.IsNull() && (a.IsNull() || change.Compare(b, *a) < 0) {
			*a = b
		}
	case maxOf:
		if !b.IsNull() && (a.IsNull() || change.Compare(b, *a) > 0) {
			*a = b
		}
	case firstOf, lastOf:
		order := cmp.Or(change.Compare(b, *a), change.Compare(from[c.at+1], into[c.at+1]))
		if !b.IsNull() && (a.IsNull() || (order < 0) == (c.measure == firstOf)) {
			copy(into[c.at:c.at+3], from[c.at:])
		}
	default:
		addTo(a, b)
	}
}

// addTo adds to a sum. A failure turns the sum into text, its cause, which is reported if a window reads it.
func addTo(sum *change.Value, more change.Value) {
	switch {
	case more.IsNull() || sum.Kind() == change.TextKind:
	case sum.IsNull() || more.Kind() == change.TextKind:
		*sum = more
	default:
		next, err := change.Add(*sum, more)
		*sum = next
		if err != nil {
			*sum = change.TextValue(err.Error())
		}
	}
}

// countOf reads a count, taking null for 0.
func countOf(count change.Value) int64 {
	n, _ := count.Int()
	return n
}

// resultOf computes a call from its columns of a partial.
func resultOf(call *expr.Aggregate, columns []*column, partial []change.Value, rows int64) change.Value {
	if len(columns) == 0 {
		return change.IntValue(rows)
	}
	switch value := partial[columns[0].at]; call.Function {
	case "count", "distinct":
		return change.IntValue(countOf(value))
	case "sum":
		return finishSum(value, call)
	case "avg":
		return finishAverage(value, countOf(partial[columns[1].at]))
	case "first", "last":
		return partial[columns[0].at+2]
	default:
		return value
	}
}

// finishSum returns a sum as a computed number, which has no zeros at the end of its fraction.
func finishSum(sum change.Value, call *expr.Aggregate) change.Value {
	result := change.IntValue(0)
	if kind, _ := call.Argument.Type().Kind(); sum.Kind() == change.DurationKind || sum.IsNull() && kind == change.DurationKind {
		result = change.DurationValue(0)
	}
	addTo(&result, sum)
	return result
}

func finishAverage(sum change.Value, count int64) change.Value {
	if count == 0 {
		return change.Value{}
	}
	if sum.Kind() == change.TextKind {
		return sum
	}
	mean, err := change.Divide(sum, change.IntValue(count))
	if err != nil {
		return change.TextValue(err.Error())
	}
	return mean
}
