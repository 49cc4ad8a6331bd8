// Package sqlaction is the form in which rules hand actions to a sql sink.
//
// An action's body is a CloudEvent, for people to read. The sink instead reads a binary record in the action's Topic,
// which keeps the values' types: a Stamp, then a Write. Both are stored in data_dir.
package sqlaction

import (
	"encoding/binary"
	"errors"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/sinks"
)

// The table in which a database remembers what was applied to it, and its column that rules read from the log.
const (
	AppliedTable = "ecad_applied"
	DepthColumn  = "depth"
)

// format is a byte that no Kafka topic begins with.
const format = 1

// Origin says what set off a group of actions.
type Origin byte

// The numbers are stored in data_dir: append only.
const (
	// Request is anything that reading the log again does not repeat: an HTTP event, a backfill, a retried firing.
	Request Origin = iota
	Transaction
	Timer
)

// FirstTimerOrdinal puts the timers at a position after its transaction and that transaction's closes.
const FirstTimerOrdinal = 1 << 32

// Group describes the actions that commit together.
type Group struct {
	// ID is the sequence number of its first action.
	ID     uint64
	Origin Origin
	// Position is the token of the end of the last transaction, or empty if that is not known.
	Position string
	// Time is the commit's, or the clock's for a timer, in Unix microseconds.
	Time int64
	// Ordinal is 0 for a transaction and counts its closes from 1. For timers it counts the groups at one Time.
	Ordinal int64
	// Depth is the cascade depth of the transaction that the actions will make; see max_cascade.
	Depth int
}

// Stamp places an action in its group.
type Stamp struct {
	Group
	// Sequence is the one that the action had when it was first queued. Queuing it again gives it a new one in the
	// queue, but not here.
	Sequence uint64
}

// Append begins a record.
func (s *Stamp) Append(dst []byte) []byte {
	dst = binary.AppendUvarint(binary.AppendUvarint(append(dst, format, byte(s.Origin)), s.ID), s.Sequence-s.ID)
	dst = binary.AppendVarint(binary.AppendVarint(codec.AppendString(dst, s.Position), s.Time), s.Ordinal)
	return binary.AppendUvarint(dst, uint64(s.Depth))
}

// Write is a statement with its arguments, or a table's row.
type Write struct {
	SQL         string
	Table, Mode string
	// Columns names the Values of a row. An empty close of a replaced table has none.
	Columns []string
	Values  []change.Value
}

// jsonNull is a byte that no stored value begins with.
const jsonNull = 0xff

// Append ends a record.
func (w *Write) Append(dst []byte) []byte {
	dst = codec.AppendString(codec.AppendString(codec.AppendString(dst, w.SQL), w.Table), w.Mode)
	dst = binary.AppendUvarint(dst, uint64(len(w.Columns)))
	for _, column := range w.Columns {
		dst = codec.AppendString(dst, column)
	}
	for _, value := range w.Values {
		if value.IsJSONNull() {
			dst = append(dst, jsonNull)
		} else {
			dst = withoutRows(value).AppendStored(dst, nil)
		}
	}
	return dst
}

// withoutRows turns maps into JSON, which is all that a database can make of them, and needs no table's shape.
func withoutRows(value change.Value) change.Value {
	switch value.Kind() {
	case change.MapKind:
		text := value.AppendJSON(nil)
		if document, err := change.ParseJSON(text); err == nil {
			return document
		}
		entries := value.Entries() // past the limits of a document
		names, values := make([]string, len(entries)), make([]change.Value, len(entries))
		for i, entry := range entries {
			names[i], values[i] = entry.Key.String(), withoutRows(entry.Value)
		}
		return change.MapValue(names, values)
	case change.ListKind:
		items := make([]change.Value, 0, value.Len())
		for item := range value.All() {
			items = append(items, withoutRows(item))
		}
		return change.ListValue(items)
	}
	return value
}

// Is reports whether an action was made for a sql sink.
func Is(action *sinks.Action) bool { return len(action.Topic) > 0 && action.Topic[0] == format }

var errNoWrite = errors.New("the action has neither sql nor table, so a sql sink cannot take it; send it to another kind of sink")

// StampOf splits an action's record.
func StampOf(action *sinks.Action) (stamp Stamp, write []byte, err error) {
	if !Is(action) {
		return stamp, nil, errNoWrite
	}
	r := codec.NewReader(action.Topic[1:])
	stamp.Origin, stamp.ID = Origin(r.Byte()), r.Uvarint()
	stamp.Sequence, stamp.Position = stamp.ID+r.Uvarint(), r.String()
	stamp.Time, stamp.Ordinal, stamp.Depth = r.Varint(), r.Varint(), int(r.Uvarint())
	return stamp, r.Rest(), r.Err()
}

// WriteOf decodes an action's Write, whose values share the action's memory.
func WriteOf(action *sinks.Action) (w Write, err error) {
	_, record, err := StampOf(action)
	if err != nil {
		return w, err
	}
	r := codec.NewReader(record)
	w.SQL, w.Table, w.Mode = r.String(), r.String(), r.String()
	for range r.Count() {
		w.Columns = append(w.Columns, r.String())
	}
	for rest := r.Rest(); len(rest) > 0; {
		if rest[0] == jsonNull {
			w.Values, rest = append(w.Values, change.JSONNull()), rest[1:]
			continue
		}
		value, after, ok := change.ReadStored(rest, noShapes{})
		if !ok {
			return w, codec.ErrCorrupt
		}
		w.Values, rest = append(w.Values, value), after
	}
	return w, r.Err()
}

type noShapes struct{}

func (noShapes) Number(*change.Table) uint64 { return 0 }
func (noShapes) Shape(uint64) *change.Table  { return nil }

// TableOf reads just the table and the mode from the second part of a record.
func TableOf(write []byte) (table, mode []byte) {
	r := codec.NewReader(write)
	r.Bytes()
	return r.Bytes(), r.Bytes()
}
