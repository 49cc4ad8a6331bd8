// Package writelog remembers which rows a sql sink has written, so that a retried dead letter does not overwrite a
// newer write. It keeps records only while there are dead letters, or their retries are queued.
//
// Writes are ordered by their age: the sequence number that the action, or its failed firing, had at first.
package writelog

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"

	"ecad/internal/codec"
	"ecad/internal/extras"
	"ecad/internal/state"
	"ecad/sinks"
)

// MaxRecords bounds one sink's log. A log that is full begins anew.
const MaxRecords = 1_000_000

// Effect is what a write did to its Target.
type Effect byte

// The numbers are stored in data_dir: append only.
const (
	Wrote   Effect = iota // the columns of one row
	Deleted               // one row
	Unknown               // it may have changed anything in the Target
)

// Target identifies a row, or a whole table.
type Target [16]byte

// TargetOf takes a table's name, and for a row the names and values of a key.
func TargetOf(parts ...string) Target {
	sum := sha256.Sum256(appendStrings(nil, parts))
	return Target(sum[:len(Target{})])
}

func appendStrings(dst []byte, texts []string) []byte {
	for _, text := range texts {
		dst = codec.AppendString(dst, text)
	}
	return dst
}

// Record is the latest write with one Effect and set of Columns to a Target.
type Record struct {
	Target  Target
	Effect  Effect
	Columns []string
	Age     uint64
}

// UnknownAge is older than any log. It is for a write to a row whose other writes are in another shard's log.
const UnknownAge = 1

// MarkRetried gives an action for a sql sink its age, unless an earlier retry has. That is its only header.
func MarkRetried(action *sinks.Action, age uint64) {
	if len(action.Extras) == 0 {
		own := extras.Extras{Headers: extras.AppendHeader(nil, "age", binary.AppendUvarint(nil, age))}
		action.Extras = own.Append(nil)
	}
}

// AgeOf returns the age of an action for a sql sink, and whether it comes from a dead letter.
func AgeOf(action *sinks.Action) (age uint64, retried bool) {
	if len(action.Extras) == 0 {
		return action.Sequence, false
	}
	header := codec.NewReader(extras.Of(action).Headers)
	header.Bytes() // its name
	age, _ = binary.Uvarint(header.Bytes())
	return age, true
}

// KeepThrough keeps the logs until the actions up to a sequence number are settled. It belongs in the commit that
// takes a dead letter away to retry it.
func KeepThrough(stored state.Store, sequence uint64) {
	stored.Set(state.Retried.Key(), binary.AppendUvarint(nil, sequence))
}

// Log is one sink's. It is for the goroutine that runs the sink.
type Log struct {
	Sink string
	// Update is store.Store's.
	Update func(func(state.Store) error) error
	// HasLetters reports whether there are dead letters whose retry could write to the sink.
	HasLetters func() bool
	// Tables returns those that the config upserts through the sink, as it spells them.
	Tables     func() []string
	MaxRecords int
	// Shards is their number, or 0.
	Shards int
}

// head describes a log. It is stored in data_dir.
type head struct {
	// Since is a sequence number: every write that was applied after it has a record.
	Since uint64 `json:"since"`
	// Generation begins the records' keys, since a prefix that was discarded may not be used again.
	Generation uint64 `json:"generation"`
	Records    int    `json:"records"`
	IsOpen     bool   `json:"open"`
	// Shards is the Log's when it began, if there were several.
	Shards int `json:"shards,omitempty"`
}

func (h *head) beginAnew(since uint64, isOpen bool) {
	*h = head{Since: since, Generation: h.Generation + 1, IsOpen: isOpen, Shards: h.Shards}
}

func (l *Log) prefix(h head) []byte {
	return binary.BigEndian.AppendUint64(state.WriteLogs.Key(l.Sink, "\x00"), h.Generation)
}

// edit stores the head if use changes it.
func (l *Log) edit(use func(state.Store, *head)) error {
	return l.Update(func(stored state.Store) error {
		var before head
		state.Load(stored, state.WriteLogs.Key(l.Sink), &before)
		after := before
		use(stored, &after)
		if after.Generation != before.Generation {
			stored.Discard(l.prefix(before))
		}
		if after != before {
			state.Save(stored, state.WriteLogs.Key(l.Sink), after)
		}
		return nil
	})
}

// Prepare opens the log if the actions from next on need records, and otherwise discards it. applied is the sequence
// number of the last action that may have been applied.
func (l *Log) Prepare(applied, next uint64) (isOpen bool, err error) {
	hasLetters := l.HasLetters() // first, since a retry stores its mark before its letter is counted out
	err = l.edit(func(stored state.Store, h *head) {
		retried, _ := binary.Uvarint(stored.Get(state.Retried.Key()))
		isOpen = (hasLetters || next <= retried) && len(l.Tables()) > 0
		if l.Shards > 1 && l.Shards != h.Shards { // the rows of earlier letters may have gone to another shard
			*h = head{Since: next, Generation: h.Generation + 1, IsOpen: isOpen, Shards: l.Shards}
		} else if isOpen != h.IsOpen {
			h.beginAnew(applied, isOpen)
		}
	})
	return isOpen, err
}

// Add durably stores the records of actions that were applied, the last of which has that sequence number.
func (l *Log) Add(records []Record, last uint64) error {
	return l.edit(func(stored state.Store, h *head) {
		for _, r := range records {
			what := appendStrings([]byte{byte(r.Effect)}, r.Columns)
			digest := sha256.Sum256(what)
			key := bytes.Join([][]byte{l.prefix(*h), r.Target[:], digest[:8]}, nil)
			age, width := binary.Uvarint(stored.Get(key))
			if width == 0 {
				h.Records++
			}
			stored.Set(key, append(binary.AppendUvarint(nil, max(age, r.Age)), what...))
		}
		if h.Records > l.MaxRecords {
			h.beginAnew(last, true)
		}
	})
}

// Newer returns the records of writes to the targets that are newer than an age. isComplete is false if there may have
// been others.
func (l *Log) Newer(age uint64, targets ...Target) (newer []Record, isComplete bool, err error) {
	err = l.edit(func(stored state.Store, h *head) {
		isComplete = h.IsOpen && h.Since <= age
		for _, target := range targets {
			state.ScanPrefix(stored, append(l.prefix(*h), target[:]...), func(_, value []byte) bool {
				r := codec.NewReader(value)
				record := Record{Target: target, Age: r.Uvarint(), Effect: Effect(r.Byte())}
				for r.Len() > 0 && r.Err() == nil {
					record.Columns = append(record.Columns, r.String())
				}
				stored.Fail(r.Err())
				if record.Age > age {
					newer = append(newer, record)
				}
				return true
			})
		}
	})
	return newer, isComplete, err
}

// Doubt notes that the group of that ID, at its present place in the queue, may overwrite newer writes. It reports
// whether that was noted at an earlier place already: then a person has read the warning, and retried the group again.
func (l *Log) Doubt(group, place uint64) (isOverruled bool, err error) {
	err = l.edit(func(stored state.Store, h *head) {
		key := binary.BigEndian.AppendUint64(append(l.prefix(*h), "doubt"...), group)
		first, width := binary.Uvarint(stored.Get(key))
		if isOverruled = width > 0 && first != place; width == 0 {
			stored.Set(key, binary.AppendUvarint(nil, place))
			h.Records++
		}
	})
	return isOverruled, err
}
