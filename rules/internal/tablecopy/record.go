package tablecopy

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/state"
	"ecad/rules/internal/tablecopy/index"
)

// stage is how far a stored copy has come. The words are in data_dir.
type stage string

const (
	loading stage = "loading" // its snapshot is unfinished
	staged  stage = "staged"  // it waits for the rules that need it
	active  stage = "active"
)

// record describes one stored copy. A table has at most one that is active, and one that is not.
type record struct {
	// Generation identifies the snapshot. Number is the prefix of the rows' keys, which a truncate changes.
	Generation uint64 `json:"generation"`
	Number     uint64 `json:"number"`
	Schema     string `json:"schema"`
	Table      string `json:"table"`
	Stage      stage  `json:"stage"`
	layout
	// Position is the token of the snapshot's position, until a later transaction has been seen.
	Position string `json:"position,omitempty"`
	// Time is the source's, just before the snapshot. With Awaited, rules see nothing from before Position.
	Time    time.Time `json:"time,omitzero"`
	Awaited bool      `json:"awaited,omitempty"`
	// Void means that the copy has missed a part of the log, so it cannot be used.
	Void bool `json:"void,omitempty"`
	// Stale says why the copy needs a new snapshot. Until then it goes on following the log, and may be wrong.
	Stale string `json:"stale,omitempty"`
	// Mixed means that rows may have long ids, although the layout is Unique.
	Mixed bool  `json:"mixed,omitempty"`
	Rows  int64 `json:"rows"`
	// Rowless means that the snapshot is only a position; see backToLog. It never becomes active.
	Rowless bool `json:"rowless,omitempty"`
	// Shapes are those of the stored rows, which refer to them by index.
	Shapes  [][]byte                `json:"shapes,omitempty"`
	History history                 `json:"history,omitzero"`  // if KeysOnly
	Indexes map[string]*indexRecord `json:"indexes,omitempty"` // by the digest of the signature
}

// layout is what a copy keeps of a table.
type layout struct {
	Columns []column `json:"columns"`
	// Expected names the columns that rules read with ?. and that the table lacks. The copy keeps them once they come.
	Expected []string `json:"expected,omitempty"`
	// Whole means that columns which are added later are kept too, except those in Redact.
	Whole  bool     `json:"whole,omitempty"`
	Redact []string `json:"redact,omitempty"`
	Key    []string `json:"key,omitempty"`
	// Unique means that the database enforces the key.
	Unique bool `json:"unique,omitempty"`
	// TableID tells the table from another of the same name, where the database has such ids.
	TableID uint32 `json:"table_id,omitempty"`
	// KeysOnly means that the log may have only the keys of old rows. Key is then the primary key.
	KeysOnly bool `json:"keys_only,omitempty"`
	// ForeignKeys are those that it follows, by name. They are as of its snapshot, whatever the catalog says by now.
	ForeignKeys []foreignKey `json:"foreign_keys,omitempty"`
}

type column struct {
	Name    string            `json:"name"`
	Kind    change.ColumnKind `json:"kind"`
	Element change.ColumnKind `json:"element,omitempty"`
}

type indexRecord struct {
	Number  uint64        `json:"number"`
	Classes index.Classes `json:"classes"`
}

func (l *layout) keeps(name string) bool {
	if l.Whole {
		return !slices.Contains(l.Redact, name)
	}
	return slices.ContainsFunc(l.Columns, func(c column) bool { return c.Name == name }) || slices.Contains(l.Expected, name)
}

func (l *layout) keepsAny(names []string) bool {
	if l.Whole {
		return slices.ContainsFunc(names, l.keeps)
	}
	return slices.ContainsFunc(l.Columns, func(c column) bool { return overlap(names, []string{c.Name}) }) || overlap(names, l.Expected)
}

// serves reports whether the copy holds all that is needed. It may hold more.
func (r *record) serves(need *layout) bool {
	return r.Stage != loading && r.Stale == "" && r.lacks(need) == ""
}

// lacks says why the copy is not what is needed, if it is not.
func (l *layout) lacks(need *layout) string {
	switch {
	case !reflect.DeepEqual(l.ForeignKeys, need.ForeignKeys):
		return "it must follow other foreign keys"
	case l.TableID != need.TableID && l.TableID != 0 && need.TableID != 0:
		return "its table was dropped and made again"
	case l.KeysOnly != need.KeysOnly:
		return "its old_rows has changed"
	case l.Unique != need.Unique || !slices.Equal(l.Key, need.Key):
		return "its key has changed"
	case slices.ContainsFunc(need.Columns, func(c column) bool { return !slices.Contains(l.Columns, c) }):
		return "the rules need other columns"
	}
	return ""
}

// staleReason says why a change to these columns of a table makes the copy stale, or returns "". No columns stands for all.
func (r *record) staleReason(table change.TableName, columns []string) string {
	if table == r.name() && (len(columns) == 0 || r.keepsAny(columns)) {
		return "its table was altered"
	}
	for i := range r.ForeignKeys {
		if key := &r.ForeignKeys[i].Key; key.Parent == table && (len(columns) == 0 || overlap(columns, parentColumns(key))) {
			return fmt.Sprintf("its parent %s was altered", table)
		}
	}
	return ""
}

func (r *record) name() change.TableName { return change.TableName{Schema: r.Schema, Name: r.Table} }

func (r *record) key() []byte { return binary.BigEndian.AppendUint64(state.Copies.Key(), r.Generation) }

func (r *record) drop(store state.Store) {
	r.discardRows(store)
	store.Delete(r.key())
}

func (r *record) discardRows(store state.Store) {
	store.Discard(prefixOf(r.Number))
	for _, stored := range r.Indexes {
		store.Discard(prefixOf(stored.Number))
	}
}

func records(store state.Store) []*record { return recordsWith(store, nil) }

// recordsOf returns a table's records, without decoding those of a thousand others.
func recordsOf(store state.Store, name change.TableName) []*record {
	text, _ := json.Marshal(name.Name) // text cannot fail
	return slices.DeleteFunc(recordsWith(store, text), func(r *record) bool { return r.name() != name })
}

// recordsWith returns the records whose JSON has some text.
func recordsWith(store state.Store, text []byte) (all []*record) {
	store.Scan(state.Copies.Key("\x00"), state.PrefixEnd(state.Copies.Key()), func(key, value []byte) bool {
		if r := new(record); bytes.Contains(value, text) && state.Decode(store, key, value, r) {
			all = append(all, r)
		}
		return true
	})
	return all
}

// nextNumber never repeats, since discarded keys must not be used again.
func nextNumber(store state.Store) (number uint64) {
	state.Load(store, state.Copies.Key(), &number)
	state.Save(store, state.Copies.Key(), number+1)
	return number + 1
}

// prefixOf returns the key prefix for a number. It ends in a uvarint, so it is a prefix of no other.
func prefixOf(number uint64) []byte {
	return slices.Clip(binary.AppendUvarint(state.CopyRows.Key(), number))
}
