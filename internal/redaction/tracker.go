// Package redaction knows which columns hold redacted values. A config names them, but a schema change can put the
// values under another name, and the log is read later than it was written. The package does no I/O.
//
// It goes by the best evidence that there is: the catalog's column numbers (Postgres), the logged statements
// (MySQL), or else the names and places in two shapes, which only give suspects. A suspect is redacted too.
package redaction

import (
	"cmp"
	"maps"
	"reflect"
	"slices"

	"ecad/change"
	"ecad/replication"
)

// Settings are a config's for one table.
type Settings struct {
	Redact []string
	Reveal []string // are never suspects
}

// Tracker follows one stream, and is for one goroutine. What the stream tells it holds at once, but is saved only
// after Keep, since a transaction that is read twice must not count twice.
type Tracker struct {
	wanted map[change.TableName]Settings
	// catalog holds the shapes that the config was checked against, from Bind until Settle.
	catalog map[change.TableName]*change.Table
	pending bool

	now, kept knowledge
	forked    bool // now has maps of its own
	unsaved   bool
	epoch     int
}

// knowledge's values are replaced, never changed, so a shallow copy is a checkpoint.
type knowledge struct {
	tables    map[change.TableName]table
	relations map[uint32]relation // by Numbering.Table
}

func (k knowledge) clone() knowledge { return knowledge{maps.Clone(k.tables), maps.Clone(k.relations)} }

// Saved is a Tracker's knowledge as data_dir holds it.
type Saved struct {
	Tables    []table             `json:"tables,omitempty"`
	Relations map[uint32]relation `json:"relations,omitempty"`
}

// New goes on from what was saved, if anything.
func New(saved Saved) *Tracker {
	k := knowledge{map[change.TableName]table{}, map[uint32]relation{}}
	for _, known := range saved.Tables {
		k.tables[known.Name] = known
	}
	maps.Copy(k.relations, saved.Relations)
	return &Tracker{now: k, kept: k}
}

// Fork returns a Tracker that goes on by itself from the last Keep.
func (t *Tracker) Fork() *Tracker {
	k := t.kept.clone()
	return &Tracker{wanted: t.wanted, catalog: t.catalog, pending: t.pending, now: k, kept: k}
}

// Keep says that the stream is between two transactions, and will not go back.
func (t *Tracker) Keep() {
	if t.forked {
		t.kept, t.forked, t.unsaved = t.now, false, true
	}
}

// Revert forgets what the stream has told since the last Keep.
func (t *Tracker) Revert() {
	t.now, t.forked = t.kept, false
	t.epoch++
}

// Unsaved returns what is kept, if that has changed since the last call.
func (t *Tracker) Unsaved() (saved Saved, changed bool) {
	if !t.unsaved {
		return saved, false
	}
	t.unsaved = false
	for _, name := range t.Tables() {
		saved.Tables = append(saved.Tables, t.kept.tables[name])
	}
	saved.Relations = t.kept.relations
	return saved, true
}

// Epoch changes whenever Redacted may answer differently for a shape that it has seen.
func (t *Tracker) Epoch() int { return t.epoch }

// Empty reports that no column of any table is redacted.
func (t *Tracker) Empty() bool { return len(t.now.tables) == 0 }

// Tables lists those that have redacted columns, as of the last Keep.
func (t *Tracker) Tables() []change.TableName {
	return slices.SortedFunc(maps.Keys(t.kept.tables), func(a, b change.TableName) int {
		return cmp.Or(cmp.Compare(a.Schema, b.Schema), cmp.Compare(a.Name, b.Name))
	})
}

func (t *Tracker) edit() knowledge {
	if !t.forked {
		t.now, t.forked = t.now.clone(), true
	}
	return t.now
}

// everywhere makes a change that comes from the config, which no Revert may undo.
func (t *Tracker) everywhere(apply func(knowledge)) {
	if apply(t.kept); t.forked {
		apply(t.now)
	}
	t.unsaved = true
	t.epoch++
}

// Redacted takes the shape of the next rows, and names the columns to redact in them.
func (t *Tracker) Redacted(shape *change.Table) (names []string) {
	before, tracked := t.now.tables[shape.TableName]
	id := relationOf(shape)
	numbers := t.now.relations[id]
	if len(shape.Columns) == 0 || !tracked && len(numbers.Secrets) == 0 {
		return nil
	}
	wanted := t.wanted[shape.TableName]
	after, renumbered, aligned := before.meet(shape, numbers, wanted.Reveal)
	if !reflect.DeepEqual(before, after) || !reflect.DeepEqual(numbers, renumbered) {
		t.edit().put(after, renumbered)
	}
	names = slices.Concat(wanted.Redact, after.Redact)
	marks := after.Marks
	if present := t.catalog[shape.TableName]; present != nil && (!aligned || relationOf(present) != id) {
		marks = slices.Concat(marks, after.earlierNames(present, shape, wanted))
	}
	for _, m := range marks {
		names = append(names, m.Column)
	}
	return names
}

func (k knowledge) put(known table, numbers relation) {
	if k.tables[known.Name] = known; known.Relation != 0 {
		k.relations[known.Relation] = numbers
	}
}

// Alter takes an Altered event. With nil, the source knows no more than that.
func (t *Tracker) Alter(name change.TableName, alteration *replication.Alteration) {
	if alteration == nil {
		return
	}
	known, tracked := t.now.tables[name]
	if former, found := t.now.tables[alteration.Former]; found && alteration.Former != name {
		if !tracked {
			known = table{Name: name, Columns: former.Columns, Added: former.Added}
		}
		known.Marks, tracked = merged(known.Marks, former.secrets()), true
	}
	if !tracked {
		return
	}
	if alteration.Replaced {
		known = known.replaced()
	}
	if alteration.Columns != nil {
		known = known.altered(alteration.Columns)
	}
	t.edit().tables[name] = known
	t.epoch++
}

// LoseTrack says that part of the log was skipped, and with it any statement that it held.
func (t *Tracker) LoseTrack() {
	for name, known := range t.now.tables {
		if known.Relation == 0 {
			t.edit().tables[name] = known.replaced()
		}
	}
	t.epoch++
}
