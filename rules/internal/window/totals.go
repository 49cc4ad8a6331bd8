package window

import (
	"bytes"
	"encoding/binary"
	"math"
	"unsafe"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/internal/state"
	"ecad/rules/internal/tablecopy/ordered"
	"ecad/rules/internal/window/cache"
)

// totals is one group of a standing aggregate.
type totals struct {
	exists     bool
	group      []change.Value
	generation uint64
	rows       int64
	tallies    []tally
	// told and looked stand for the aggregates and the lookups as they were last offered.
	told, looked mark
	watching     []string // by watch, the values that its lookup asks for
	touched      uint64   // the last moment; not stored
}

// The sorts of addend that a sum counts, since a row must be able to take back exactly what it gave.
const (
	floats = iota
	durations
	notANumber
	plusInfinity
	minusInfinity
	sorts
)

// tally is one aggregate call's state.
type tally struct {
	count int64
	// value is the exact sum, or the extreme, whose place among the group's ordered values is place.
	value change.Value
	sorts [sorts]int64
	place string
	lost  bool // the extreme has gone, and the next lies beyond place
}

// occurrences is how many rows of a group have one value.
type occurrences int64

var occurrencesFormat = cache.Format[occurrences]{
	Append: func(dst []byte, n *occurrences) []byte { return binary.AppendVarint(dst, int64(*n)) },
	Read:   func(r *codec.Reader, n *occurrences) { *n = occurrences(r.Varint()) },
	Size:   func(n *occurrences) int { return int(min(*n, 1)) },
}

// count adds a row's value to a column, or with a sign of -1 takes it back.
func (s *standing) count(column int, t *tally, from *contribution, sign int64) {
	value, measure := from.values[column], s.columns[column].measure
	if value.IsNull() && measure != earliest && measure != latest {
		return
	}
	switch measure {
	case total:
		t.addToSum(value, sign)
	case runs:
		s.scratch = value.AppendHashKey(append(binary.AppendUvarint(s.scratch[:0], uint64(column)), from.key...))
		known := s.counts.Edit(s.scratch)
		known.Value += occurrences(sign)
		s.counts.Changed(known)
		if known.Value > occurrences(max(sign, 0)) {
			return
		}
	case least, greatest, earliest, latest:
		s.countOrdered(column, t, from, sign)
	}
	t.count += sign
}

// addToSum takes a float as the decimal that it prints as, so that no rounding is left behind when it goes.
func (t *tally) addToSum(value change.Value, sign int64) {
	switch f := value.Float(); {
	case value.Kind() == change.DurationKind:
		t.sorts[durations] += sign
		value = value.Seconds()
	case value.Kind() != change.FloatKind:
	case math.IsNaN(f):
		t.sorts[notANumber] += sign
		return
	case math.IsInf(f, 1):
		t.sorts[plusInfinity] += sign
		return
	case math.IsInf(f, -1):
		t.sorts[minusInfinity] += sign
		return
	default:
		t.sorts[floats] += sign
		value, _ = change.ParseNumber(change.FloatValue(f).String())
	}
	addend, err := change.Multiply(value, change.IntValue(sign))
	if err != nil {
		addend = change.TextValue(err.Error())
	}
	add(&t.value, addend)
}

func (t *tally) sum() change.Value {
	switch n := &t.sorts; {
	case t.count == 0:
		return change.Value{}
	case t.value.Kind() == change.TextKind:
		return t.value
	case n[durations] > 0 && n[durations] < t.count:
		return change.TextValue("cannot add numbers and durations")
	case n[durations] > 0:
		sum, err := change.FromSeconds(change.DurationKind, t.value)
		if err != nil {
			return change.TextValue(err.Error())
		}
		return sum
	case n[notANumber] > 0 || n[plusInfinity] > 0 && n[minusInfinity] > 0:
		return change.FloatValue(math.NaN())
	case n[plusInfinity] > 0:
		return change.FloatValue(math.Inf(1))
	case n[minusInfinity] > 0:
		return change.FloatValue(math.Inf(-1))
	case n[floats] > 0:
		return change.FloatValue(t.value.Float())
	}
	return t.value
}

func extremesPrefix(generation uint64) []byte {
	return binary.AppendUvarint([]byte{extremeKeys}, generation)
}

// orderedPrefix begins the keys of a group's values in one column.
func (s *standing) orderedPrefix(column int, group []byte) []byte {
	return append(binary.AppendUvarint(extremesPrefix(s.basis.Generation), uint64(column)), group...)
}

// countOrdered keeps a group's values in order, so that the next is at hand when the extreme goes. For first and
// last, that is the order of the rows' keys.
func (s *standing) countOrdered(column int, t *tally, from *contribution, sign int64) {
	value, measure := from.values[column], s.columns[column].measure
	key := s.orderedPrefix(column, from.key)
	begins := len(key)
	if row := from.row; measure == earliest || measure == latest {
		for _, at := range row.Table.Key {
			part, _ := change.CellValue(&row.Table.Columns[at], row.Cell(at)) // a document past the limits is its own text
			key = ordered.Append(key, part)
		}
	}
	// Equal values that print differently are kept apart, so that the result is always one that a row still has.
	key = s.runtime.AppendValue(ordered.Append(key, value), value)
	rows, _ := binary.Varint(s.space.Get(key))
	rows += sign
	if rows > 0 {
		s.space.Set(key, s.runtime.AppendValue(binary.AppendVarint(nil, rows), value))
	} else {
		s.space.Delete(key)
	}
	order := bytes.Compare(key[begins:], []byte(t.place))
	if measure == greatest || measure == latest {
		order = -order
	}
	if sign > 0 && (t.count == 0 || order <= 0) {
		t.value, t.place, t.lost = value.Clone(), string(key[begins:]), false
	} else if rows <= 0 && order == 0 {
		t.value, t.lost = change.Value{}, true
	}
}

// findExtremes replaces those that have gone. It begins where they were, clear of the deleted keys.
func (s *standing) findExtremes(group *cache.Record[totals]) {
	for i := range group.Value.tallies {
		t := &group.Value.tallies[i]
		if !t.lost || t.count == 0 {
			continue
		}
		prefix := s.orderedPrefix(i, []byte(group.Key))
		was := append(bytes.Clone(prefix), t.place...)
		take := func(key, stored []byte) bool {
			r := codec.NewReader(bytes.Clone(stored))
			r.Varint()
			t.value, t.place = s.runtime.ReadValue(r), string(key[len(prefix):])
			t.lost = r.Err() != nil
			return false
		}
		if measure := s.columns[i].measure; measure == greatest || measure == latest {
			s.space.ScanBack(prefix, was, take)
		} else {
			s.space.Scan(was, state.PrefixEnd(prefix), take)
		}
		if t.lost {
			s.runtime.Damaged("a standing aggregate's values", codec.ErrCorrupt)
		}
	}
}

func (s *standing) results(group *totals) []change.Value {
	results := append(make([]change.Value, 0, s.groups+len(s.calls)), group.group...)
	for i := range group.tallies {
		t, call := &group.tallies[i], &s.calls[i]
		result := t.value
		switch call.Function {
		case "count", "distinct":
			result = change.IntValue(t.count)
		case "sum":
			result = finishSum(t.sum(), call)
		case "avg":
			result = finishAverage(t.sum(), t.count)
		}
		results = append(results, result)
	}
	return results
}

func (s *standing) totalsFormat() cache.Format[totals] {
	return cache.Format[totals]{Append: s.appendTotals, Read: s.readTotals, Size: func(group *totals) int {
		if !group.exists {
			return 0
		}
		size := int(unsafe.Sizeof(*group)) + change.ListValue(group.group).Size(math.MaxInt32)
		for i := range group.tallies {
			size += int(unsafe.Sizeof(tally{})) + 2*len(group.tallies[i].place)
		}
		for _, asked := range group.watching {
			size += 16 + len(asked)
		}
		return size
	}}
}

func (s *standing) appendTotals(dst []byte, group *totals) []byte {
	dst = s.runtime.AppendValue(dst, change.ListValue(group.group))
	dst = binary.AppendVarint(binary.AppendUvarint(dst, group.generation), group.rows)
	dst = codec.AppendBytes(codec.AppendBytes(dst, group.told[:]), group.looked[:])
	for i := range group.tallies {
		t := &group.tallies[i]
		dst = codec.AppendString(s.runtime.AppendValue(binary.AppendVarint(dst, t.count), t.value), t.place)
		dst = s.runtime.AppendValue(dst, change.BoolValue(t.lost))
		if s.columns[i].measure == total {
			for _, count := range t.sorts {
				dst = binary.AppendVarint(dst, count)
			}
		}
	}
	for _, asked := range group.watching {
		dst = codec.AppendString(dst, asked)
	}
	return dst
}

func (s *standing) readTotals(r *codec.Reader, group *totals) {
	*group = totals{exists: true, group: s.runtime.ReadValue(r).Items(), generation: r.Uvarint(), rows: r.Varint()}
	copy(group.told[:], r.Bytes())
	copy(group.looked[:], r.Bytes())
	group.tallies = make([]tally, len(s.columns))
	for i := range group.tallies {
		t := tally{count: r.Varint(), value: s.runtime.ReadValue(r), place: r.String(), lost: s.runtime.ReadValue(r).Bool()}
		if s.columns[i].measure == total {
			for sort := range t.sorts {
				t.sorts[sort] = r.Varint()
			}
		}
		group.tallies[i] = t
	}
	for r.Len() > 0 {
		group.watching = append(group.watching, r.String())
	}
}
