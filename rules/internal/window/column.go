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
	matching measure = iota // how often a condition held
	filled                  // how often a value was not null
	total                   // a sum; text is the cause of its failure
	least
	greatest
	earliest // position, serial, value
	latest
	runs // how many runs of a distinct value end here, and how many begin
)

// The places in a column of runs.
const (
	runEnds = iota
	runStarts
)

func (m measure) width() int {
	switch m {
	case earliest, latest:
		return 3
	case runs:
		return 2
	}
	return 1
}

// measures lists what each aggregate is computed from. count() needs only the number of rows.
var measures = map[string][]measure{
	"count": {matching}, "sum": {total}, "avg": {total, filled}, "min": {least}, "max": {greatest},
	"first": {earliest}, "last": {latest}, "distinct": {runs},
}

// column is one part of a partial aggregate, which is a row of values, all null at first.
type column struct {
	measure  measure
	argument *expr.Program
	key      string // the same for columns that hold the same
	label    string // for messages
	at       int    // in a partial
	id       uint64 // in stored records
	readers  []*member
	// erratic marks a total that has met a negative or inexact value, so that a part of it may exceed the whole.
	erratic bool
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
	if c.measure == matching {
		counts, err = c.argument.Test(frame)
	} else {
		value, err = c.argument.Eval(frame)
	}
	switch {
	case err != nil:
		return change.Value{}, fmt.Errorf("%s: %w", c.label, err)
	case counts, c.measure == filled && !value.IsNull():
		return one, nil
	case c.measure != total || value.IsNull() || value.IsNumber() || value.Kind() == change.DurationKind:
		return value, nil
	}
	return change.Value{}, fmt.Errorf("%s: needs numbers or durations, not %s", c.label, value.Kind())
}

// merge adds one partial's column to another's.
func (c *column) merge(into, from []change.Value) {
	a, b := &into[c.at], from[c.at]
	switch c.measure {
	case runs:
		add(&into[c.at+1], from[c.at+1])
		add(a, b)
	case least:
		if !b.IsNull() && (a.IsNull() || change.Compare(b, *a) < 0) {
			*a = b
		}
	case greatest:
		if !b.IsNull() && (a.IsNull() || change.Compare(b, *a) > 0) {
			*a = b
		}
	case earliest, latest:
		order := cmp.Or(change.Compare(b, *a), change.Compare(from[c.at+1], into[c.at+1]))
		if !b.IsNull() && (a.IsNull() || (order < 0) == (c.measure == earliest)) {
			copy(into[c.at:c.at+3], from[c.at:])
		}
	default:
		add(a, b)
	}
}

func add(sum *change.Value, more change.Value) {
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

// whole reads a count, of which null is none.
func whole(count change.Value) int64 {
	n, _ := count.Int()
	return n
}

// finishSum returns a sum as a computed number, which has no zeros at the end of its fraction.
func finishSum(sum change.Value, call *expr.Aggregate) change.Value {
	result := change.IntValue(0)
	if kind, _ := call.Argument.Type().Kind(); sum.Kind() == change.DurationKind || sum.IsNull() && kind == change.DurationKind {
		result = change.DurationValue(0)
	}
	add(&result, sum)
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
