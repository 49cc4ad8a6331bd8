package tablecopy

import (
	"bytes"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/state"
	"ecad/netdelta"
	"ecad/txnassembler"
)

// Missing lists the tables that need a snapshot before these rules can start, in the order in which to take them.
func (s *Set) Missing(store state.Store) []change.TableName {
	var missing []*Copy
	stored := map[change.TableName][]*record{}
	for _, r := range records(store) {
		stored[r.name()] = append(stored[r.name()], r)
	}
	for _, c := range s.Copies {
		need := c.need()
		if !slices.ContainsFunc(stored[c.Name], func(r *record) bool { return r.serves(need) }) {
			missing = append(missing, c)
		}
	}
	return append(s.withChains(missing), slices.DeleteFunc(s.backToLog(store), func(name change.TableName) bool {
		return slices.ContainsFunc(stored[name], func(r *record) bool { return r.Rowless && r.Stage == staged })
	})...)
}

// Loader stores a table's snapshot beside the copy that running rules may be using.
type Loader struct {
	table *table
	data  []byte
}

// Load begins a snapshot of one of the set's tables, in place of any other that is not in use.
func (s *Set) Load(store state.Store, name change.TableName) *Loader {
	for _, r := range recordsOf(store, name) {
		if r.Stage != active {
			r.drop(store)
		}
	}
	c, number := s.find(name), nextNumber(store)
	t := openTable(store, &record{Generation: number, Number: number, Schema: name.Schema, Table: name.Name, Stage: loading, Rowless: c == nil})
	if c != nil {
		t.layout = *c.need()
		t.openIndexes(c.plans(), s.catalog, nil)
	}
	t.flush()
	return &Loader{table: t}
}

// Resume returns a Loader for the table's unfinished snapshot, or nil.
func (s *Set) Resume(store state.Store, name change.TableName) *Loader {
	for _, r := range recordsOf(store, name) {
		if r.Stage != loading {
			continue
		}
		t := openTable(store, r)
		if c := s.find(name); c != nil {
			t.openIndexes(c.plans(), s.catalog, nil)
		}
		return &Loader{table: t}
	}
	return nil
}

// Flush stores what Resume needs.
func (l *Loader) Flush() {
	l.table.dirty = true
	l.table.flush()
}

// Describe takes the snapshot's shape before its rows, of which there may be none.
func (l *Loader) Describe(shape *change.Table) {
	if l.table.KeysOnly {
		l.table.TableID = idOf(shape)
		l.table.projectionOf(shape)
	}
}

// Add takes a row with all its columns, in any order of rows. The store may be committed between calls.
func (l *Loader) Add(row change.Row) {
	if l.table.Rowless {
		return
	}
	p := l.table.projectionOf(row.Table)
	if l.table.shortIDs() && !p.keyed {
		l.table.Mixed = true // the table was altered after the rules were bound
	}
	row = p.apply(l.data[:0], row)
	l.data = row.Data
	// Two codes of an East Asian character set can convert to the same character, and so two different keys can look equal.
	if t := l.table; t.shortIDs() && hasKeyBeyondASCII(row) && t.get(t.appendID(nil, row, p.shapeIndex)).count > 0 {
		t.Mixed = true
	}
	l.table.replace(storedRow{}, row, p.shapeIndex)
}

func hasKeyBeyondASCII(row change.Row) bool {
	return slices.ContainsFunc(row.Table.Key, func(at int) bool {
		return row.Table.Columns[at].Kind == change.TextColumn && slices.ContainsFunc(row.Cell(at), func(b byte) bool { return b >= utf8.RuneSelf })
	})
}

// Finish stages the copy. The token is that of the snapshot's position, or empty if no earlier transaction will come.
// All that was committed by the given time is in the snapshot.
func (l *Loader) Finish(token string, at time.Time) {
	if l.table.Mixed { // the rows that came first have short ids
		l.table = l.table.narrowed(&l.table.layout)
	}
	l.table.Stage, l.table.Position, l.table.Time, l.table.dirty = staged, token, at, true
	l.table.flush()
}

// narrowed rewrites a copy with fewer columns.
func (t *table) narrowed(need *layout) *table {
	number := nextNumber(t.store)
	narrow := openTable(t.store, &record{
		Generation: number, Number: number, Schema: t.Schema, Table: t.Table, Stage: t.Stage, layout: *need,
		Position: t.Position, Awaited: t.Awaited, Mixed: t.Mixed,
	})
	narrow.TableID = t.TableID
	loader := Loader{table: narrow}
	t.scan(nil, nil, func(_ []byte, h storedRow) bool {
		h.row.Data = bytes.Clone(h.row.Data)
		return h.each(func(row change.Row) bool {
			loader.Add(row)
			return t.store.Err() == nil
		})
	})
	if narrow.KeysOnly {
		narrow.inheritHistory(t)
	}
	t.drop(t.store)
	narrow.dirty = true
	return narrow
}

func (t *table) parsePosition(parse func(token string) (change.Position, error)) {
	if t.Position == "" {
		return
	}
	var err error
	if t.position, err = parse(t.Position); err != nil {
		t.store.Fail(fmt.Errorf("the position of the copy of %s: %w", t.name(), err))
	}
}

// Staged keeps finished snapshots current while the previous rules still run.
type Staged struct {
	applier *applier
	oldRows map[change.TableName]config.OldRows
	// Positions are those that the log must reach before the rules that need the copies can start.
	Positions []change.Position
	// Time is that of the last snapshot.
	Time time.Time
}

// Rows returns the size of each snapshot.
func (s *Staged) Rows() map[change.TableName]int64 {
	rows := map[change.TableName]int64{}
	for _, t := range s.applier.tables {
		rows[t.name()] = t.Rows
	}
	return rows
}

// Staged opens the finished snapshots that these rules need, and drops the others. One that has gone stale stays if
// there is no better copy, since the rules can start on it and have it taken anew.
func (s *Set) Staged(store state.Store, parse func(token string) (change.Position, error)) *Staged {
	waiting := &Staged{oldRows: s.oldRows}
	var tables []*table
	missing, backToLog := s.Missing(store), s.backToLog(store)
	for _, r := range records(store) {
		switch c := s.find(r.name()); {
		case r.Stage == active:
		case r.Rowless && r.Stage == staged && slices.Contains(backToLog, r.name()):
			waiting.await(openTable(store, r), parse)
		case c == nil || r.Rowless || r.Stage == loading || r.lacks(c.need()) != "" || r.Stale != "" && !slices.Contains(missing, c.Name):
			r.drop(store)
		default:
			t := openTable(store, r)
			t.openIndexes(c.plans(), s.catalog, nil)
			t.declared, tables = s.declared(c.Name), append(tables, t)
			waiting.await(t, parse)
		}
	}
	waiting.applier = newApplier(store, tables)
	waiting.applier.flush()
	return waiting
}

func (s *Staged) await(t *table, parse func(token string) (change.Position, error)) {
	t.parsePosition(parse)
	if t.position != nil {
		s.Positions = append(s.Positions, t.position)
	}
	if t.Time.After(s.Time) {
		s.Time = t.Time
	}
}

// Transaction applies a transaction to each snapshot that does not hold it yet.
func (s *Staged) Transaction(txn *txnassembler.Transaction, effect *netdelta.Effect) error {
	defer s.applier.flush()
	return s.applier.transaction(txn, effect)
}

// AlteredIn marks stale the snapshots that depend on what a later transaction has altered.
func (s *Staged) AlteredIn(txn *txnassembler.Transaction) {
	s.applier.alteredIn(txn)
	s.applier.flush()
}

// Altered marks stale the snapshots that depend on these columns of a table. No columns stands for all.
func (s *Staged) Altered(table change.TableName, columns []string) {
	s.applier.altered(table, columns, nil)
	s.applier.flush()
}

// Cascaded reports whether the last transaction set off a foreign key that a snapshot follows.
func (s *Staged) Cascaded() bool { return s.applier.cascading }

// Adopt makes the finished snapshots the copies in use. Call it just before the rules that need them start.
// With await, those rules skip the transactions that a snapshot holds already.
func (s *Set) Adopt(store state.Store, await bool) {
	stored := records(store)
	for _, r := range stored {
		switch {
		case r.Stage == active:
		case r.Stage == loading || r.Rowless || s.find(r.name()) == nil:
			r.drop(store)
		default:
			for _, old := range stored {
				if old.Stage == active && old.name() == r.name() {
					old.drop(store)
				}
			}
			r.Stage, r.Awaited = active, await
			state.Save(store, r.key(), r)
		}
	}
}

// HasStaged reports whether there is a snapshot that is not in use.
func HasStaged(store state.Store) bool {
	return slices.ContainsFunc(records(store), func(r *record) bool { return r.Stage != active })
}

// DropStaged drops the snapshots that are not in use.
func DropStaged(store state.Store) {
	for _, r := range records(store) {
		if r.Stage != active {
			r.drop(store)
		}
	}
}

// Void makes every started copy unusable until its new snapshot, because a part of the log was lost.
func (s *Set) Void() {
	DropStaged(s.runtime.State)
	for _, t := range s.applier.tables {
		t.markStale("a part of the log was skipped")
		t.Void, t.Position, t.position, t.dirty = true, "", nil, true
	}
}

// Usable reports whether each table has a copy in use that has missed nothing, even if it is stale. A stale
// one cannot be narrowed, so it must hold nothing that is redacted.
func (s *Set) Usable(store state.Store) bool {
	stored := records(store)
	return !slices.ContainsFunc(s.Copies, func(c *Copy) bool {
		return !c.implied && !slices.ContainsFunc(stored, func(r *record) bool {
			return r.name() == c.Name && r.Stage == active && !r.Void && (r.serves(c.need()) || !slices.ContainsFunc(c.redact, r.keeps))
		})
	})
}

// StoredRows returns the number of rows in each copy that is in use or ready, as of the last flush.
func StoredRows(store state.Store) map[change.TableName]int64 {
	rows := map[change.TableName]int64{}
	for _, r := range records(store) {
		if r.Stage != loading && !r.Rowless {
			rows[r.name()] = r.Rows
		}
	}
	return rows
}
