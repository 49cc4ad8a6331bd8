package tablecopy

import (
	"cmp"
	"fmt"
	"slices"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/foreignkey"
	"ecad/rules/internal/compile"
	"ecad/rules/internal/runtime"
	"ecad/txnassembler"
)

// Set is the copies of one Runtime.
type Set struct {
	Copies []*Copy
	// Searches lists, for people, how the config's questions are answered.
	Searches []Search

	runtime *runtime.Runtime
	byName  map[change.TableName]*Copy
	watched []change.TableName
	oldRows map[change.TableName]config.OldRows // of the watched tables, unless it is log
	catalog *foreignkey.Catalog                 // nil where the log has all changes
	applier *applier                            // from the start on
	memory  budget
}

// Search says how one question is answered.
type Search struct {
	At    config.Place
	Asker string // such as "rule placed, with customer"
	Table string // with its schema; or else "the subscriptions"
	How   string
}

// NewSet returns a set without copies. They are open by the time that a later OnStart runs.
func NewSet(rt *runtime.Runtime) *Set {
	s := &Set{runtime: rt, byName: map[change.TableName]*Copy{}, oldRows: map[change.TableName]config.OldRows{}}
	rt.OnStart(s.start)
	rt.OnFlush(s.flush)
	return s
}

// Copy returns a table's copy, and adds it to the set if it is new.
func (s *Set) Copy(compiler *compile.Compiler, written config.Located[string]) *Copy {
	name, shape := compiler.Table(written)
	if known := s.find(name); known != nil {
		return known
	}
	return s.add(compiler, name, shape, written.At)
}

func (s *Set) add(compiler *compile.Compiler, name change.TableName, shape *change.Table, at config.Place) *Copy {
	c := &Copy{Name: name, Shape: shape, At: at, runtime: s.runtime}
	c.key, c.redact = compiler.TableSettings(name)
	mode, _ := compiler.OldRows(name)
	c.keysOnly = mode != config.OldRowsLog
	if c.keysOnly && shape != nil && len(shape.Enforced) > 0 { // the log finds rows by nothing else
		c.key = nil
	}
	c.unique = len(c.key) == 0 && shape != nil && len(shape.Key) > 0
	if c.unique {
		key := shape.Key
		if c.keysOnly {
			key = shape.PrimaryKey()
		}
		for _, at := range key {
			c.key = append(c.key, shape.Columns[at].Name)
		}
	}
	s.runtime.Watch(name)
	s.Copies, s.byName[name] = append(s.Copies, c), c
	return c
}

// Report lists a finder for ecad check, and warns if it scans.
func (s *Set) Report(compiler *compile.Compiler, at config.Place, asker string, f *Finder) {
	s.Searches = append(s.Searches, Search{at, asker, f.copy.Name.String(), f.String()})
	mayGiveKey := f.copy.Shape == nil && f.plan.Equalities() > 0 // offline, as with it.id == 1
	if f.Scans() && !mayGiveKey {
		compiler.Warnings.Add(at, "%s: no index fits, so each search scans %s; if that is large, have where compare one of its columns with ==, in, <, > or a distance, joined by &&",
			asker, f.copy.Name)
	}
}

func (s *Set) find(name change.TableName) *Copy { return s.byName[name] }

func (s *Set) start() {
	rt := s.runtime
	s.applier = newApplier(rt.State, s.open())
	s.rememberKeysOnly()
	for _, t := range s.applier.tables {
		t.declared, t.onStale = s.declared(t.name()), func() { s.reportStale(t) }
		if t.Stale != "" {
			t.onStale()
		}
		for _, l := range t.links {
			rt.Watch(l.Parent) // a key that was dropped since still acts in the backlog
		}
	}
	if len(s.Copies) > 0 {
		rt.UpdateCopies, rt.InSnapshot = s.applier.transaction, s.inAwaitedSnapshot
	}
	// Small tables first, so that one large table does not crowd them out.
	read := slices.DeleteFunc(slices.Clone(s.Copies), func(c *Copy) bool { return len(c.finders)+len(c.listeners) == 0 && !c.keysOnly })
	slices.SortStableFunc(read, func(a, b *Copy) int { return cmp.Compare(a.Len(), b.Len()) })
	for _, c := range read {
		c.warm()
	}
}

// Release frees the memory of a set that is no longer evaluated, so that its successor can fill its own caches.
func (s *Set) Release() { s.memory.release() }

// open drops the copies in use that are not needed any more, and returns the others.
func (s *Set) open() (tables []*table) {
	rt := s.runtime
	memory := &s.memory
	memory.limit = rt.Caches.Copies
	var unread []*record
	for _, r := range records(rt.State) {
		if c := s.find(r.name()); r.Stage == active && c == nil {
			unread = append(unread, r)
		} else if r.Stage == active {
			c.open(r, s.catalog, memory)
			tables = append(tables, c.table)
		}
	}
	for _, c := range s.Copies {
		if c.table == nil && !c.implied {
			rt.State.Fail(fmt.Errorf("there is no copy of %s; take it with: ecad setup", c.Name))
			c.open(&record{layout: *c.need()}, s.catalog, memory)
		}
	}
	// The backlog may cascade through keys that have been dropped since.
	for i := 0; i < len(tables); i++ {
		for _, l := range tables[i].links {
			if at := slices.IndexFunc(unread, func(r *record) bool { return r.name() == l.Parent }); l.Chained && at >= 0 {
				t := openTable(rt.State, unread[at])
				t.parsePosition(rt.ParsePosition)
				t.openIndexes(nil, s.catalog, nil)
				tables, unread = append(tables, t), slices.Delete(unread, at, at+1)
			}
		}
	}
	for _, r := range unread {
		r.drop(rt.State)
	}
	return tables
}

func (s *Set) declared(name change.TableName) foreignkey.Table {
	if s.catalog == nil || s.catalog.Tables[name] == nil {
		return foreignkey.Table{}
	}
	return *s.catalog.Tables[name]
}

func (s *Set) reportStale(t *table) {
	if c := s.find(t.name()); c != nil {
		c.stale.Store(true)
	}
	rt := s.runtime
	if rt.Warn != nil {
		rt.Warn(fmt.Sprintf("the copy of %s must be taken anew, since %s; until then it may be out of date", t.name(), t.Stale))
	}
	if rt.OnStaleCopy != nil {
		rt.OnStaleCopy()
	}
}

// AlteredIn marks stale the started copies that depend on what a transaction has altered.
func (s *Set) AlteredIn(txn *txnassembler.Transaction) { s.applier.alteredIn(txn) }

// Altered marks stale the started copies that depend on these columns of a table. No columns stands for all.
func (s *Set) Altered(table change.TableName, columns []string) {
	s.applier.altered(table, columns, nil)
}

// Cascaded reports whether the last transaction set off a foreign key that a copy follows.
func (s *Set) Cascaded() bool { return s.applier.cascading }

// inAwaitedSnapshot reports whether rules must skip the current transaction, because an awaited snapshot already includes it. It
// unregisters itself once the log has passed every snapshot.
func (s *Set) inAwaitedSnapshot() (early bool) {
	ahead := false
	for _, t := range s.applier.tables {
		if t.includes(s.runtime.Cycle.End) {
			ahead, early = true, early || t.Awaited
		}
	}
	if !ahead {
		s.runtime.InSnapshot = nil
	}
	return early
}

func (s *Set) flush() {
	for _, c := range s.Copies {
		if c.table != nil && c.table.dirty {
			c.rows.Store(c.table.Rows)
		}
	}
	s.applier.flush()
	s.memory.forgetAnswers()
}

// Rows returns the number of rows at the last flush. Any goroutine may call it.
func (c *Copy) Rows() int64 { return c.rows.Load() }

// Stale reports whether the started copy needs a new snapshot. Any goroutine may call it.
func (c *Copy) Stale() bool { return c.stale.Load() }

// Stale reports whether any started copy needs a new snapshot.
func (s *Set) Stale() bool {
	return slices.ContainsFunc(s.Copies, (*Copy).Stale)
}
