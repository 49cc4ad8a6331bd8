// Package tablecopy keeps copies of tables in the rules' state, so that rules can read a table as of any point in
// the log. All users of a table share one copy, which holds the columns that they read and the key.
//
// While compiling, a user asks for a Copy, declares what it reads, and makes Finders and Listeners. From the
// Runtime's start on, it can search and scan. A copy begins with a snapshot: see Loader.
package tablecopy

import (
	"bytes"
	"slices"
	"strings"
	"sync/atomic"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/foreignkey"
	"ecad/internal/state"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/runtime"
	"ecad/rules/internal/tablecopy/index"
)

// Copy is one table as of the end of the transaction being handled.
type Copy struct {
	Name change.TableName
	// Shape is the whole table's. It is nil offline, and for an unknown table.
	Shape *change.Table
	// At is where the config first asks for the table.
	At config.Place

	runtime                  *runtime.Runtime
	key, redact              []string
	unique                   bool
	keysOnly, onlyForOldRows bool
	readers                  []reader
	read                     atomic.Pointer[readColumns]
	finders                  []*Finder
	listeners                []Listener

	foreignKeys []foreignKey
	keyColumns  []string // those that its own foreign keys and its children's use
	implied     bool     // no rule reads it: it is there for the cascades that pass through it

	table *table // from the start on; of an implied copy, perhaps never
	rows  atomic.Int64
	stale atomic.Bool
}

// reader is an expression variable that holds a row, or a list of rows, and the expressions that may read it.
type reader struct {
	slot     expr.Slot
	programs *[]*expr.Program
}

// Type is the type of the copy's rows.
func (c *Copy) Type() expr.Type {
	if c.Shape == nil {
		return expr.RowOf()
	}
	return expr.RowOf(c.Shape)
}

// Reads keeps the columns that the programs read of a name, which holds a row or a list of rows.
func (c *Copy) Reads(slot expr.Slot, programs ...*expr.Program) {
	c.readers = append(c.readers, reader{slot, &programs})
}

// ReadsIn is Reads for all that is compiled against the names, before or after this call.
func (c *Copy) ReadsIn(names *eval.Names, slot expr.Slot) {
	c.readers = append(c.readers, reader{slot, &names.Programs})
}

// ReadsAll keeps every column that is not redacted.
func (c *Copy) ReadsAll() { c.readers = append(c.readers, reader{}) }

// Listen subscribes to the copy's changes. Call it while compiling.
func (c *Copy) Listen(listener Listener) { c.listeners = append(c.listeners, listener) }

// Generation changes when the copy gets a new snapshot or loses columns, which happens only before a start. What was
// derived from an earlier generation must be derived again.
func (c *Copy) Generation() uint64 { return c.table.Generation }

// Len returns the number of rows.
func (c *Copy) Len() int64 { return c.table.Rows }

// Scan visits every row in key order, until visit returns false. The rows may be kept. Equal rows of a table
// without a key are each visited.
func (c *Copy) Scan(visit func(change.Row) bool) { c.scan(nil, nil, visit) }

func (c *Copy) scan(from, to []byte, visit func(change.Row) bool) {
	c.table.scan(from, to, func(_ []byte, h storedRow) bool {
		h.row.Data = bytes.Clone(h.row.Data)
		return h.each(visit) && c.table.store.Err() == nil
	})
}

// readColumns is what some readers read of a copy.
type readColumns struct {
	readers int
	names   []string
	whole   bool
}

// columnsRead remembers its answer, which takes a pass over the expressions of every rule that uses the copy.
func (c *Copy) columnsRead() *readColumns {
	if known := c.read.Load(); known != nil && known.readers == len(c.readers) {
		return known
	}
	read := &readColumns{readers: len(c.readers)}
	for _, r := range c.readers {
		if r.programs == nil { // from ReadsAll
			read.whole = true
			continue
		}
		names, whole := expr.FieldsRead(r.slot, *r.programs)
		read.names, read.whole = append(read.names, names...), read.whole || whole
	}
	read.names = slices.Clone(slices.Compact(slices.Sorted(slices.Values(read.names))))
	c.read.Store(read)
	return read
}

// need returns what the rules need the copy to hold. It is complete only once everything is compiled.
func (c *Copy) need() *layout {
	need := &layout{Key: c.key, Unique: c.unique, KeysOnly: c.keysOnly, Redact: c.redact, Whole: c.Shape == nil}
	need.ForeignKeys = slices.SortedFunc(slices.Values(c.foreignKeys), func(a, b foreignKey) int { return strings.Compare(a.Name, b.Name) })
	read := c.columnsRead()
	names := slices.Concat(c.key, c.keyColumns, read.names)
	need.Whole = need.Whole || read.whole
	if c.Shape != nil {
		need.TableID = idOf(c.Shape)
		for _, known := range c.Shape.Columns {
			if !known.Redacted && (need.Whole || slices.Contains(names, known.Name)) {
				need.Columns = append(need.Columns, column{known.Name, known.Kind, known.Element})
			}
		}
		for _, name := range read.names {
			if !need.Whole && c.Shape.ColumnIndex(name) < 0 {
				need.Expected = append(need.Expected, name)
			}
		}
	}
	return need
}

func idOf(shape *change.Table) uint32 {
	if shape.Numbering == nil {
		return 0
	}
	return shape.Numbering.Table
}

func (c *Copy) open(r *record, catalog *foreignkey.Catalog, memory *budget) {
	rt := c.runtime
	c.table = openTable(rt.State, r)
	if need := c.need(); !r.serves(need) {
		c.table.markStale(r.lacks(need))
	} else if len(r.Columns) > len(need.Columns) || r.Whole != need.Whole || need.Whole && !slices.Equal(r.Redact, need.Redact) {
		c.table = c.table.narrowed(need)
	} else if !slices.Equal(r.Expected, need.Expected) {
		r.Expected, c.table.dirty = need.Expected, true
	}
	t := c.table
	t.parsePosition(rt.ParsePosition)
	t.cache, t.listeners = memory.newCache(), c.listeners
	for _, f := range c.finders {
		if !slices.Equal(t.Key, c.key) { // the key has changed since the snapshot
			f.derive(t.Key, t.Unique)
		}
	}
	indexes := t.openIndexes(c.plans(), catalog, memory)
	for _, f := range c.finders {
		if !f.keyed {
			f.index = indexes[digestOf(f.plan)]
		}
	}
	c.rows.Store(t.Rows)
}

// plans returns those that need an index, by digest.
func (c *Copy) plans() map[string]*index.Plan {
	plans := map[string]*index.Plan{}
	for _, f := range c.finders {
		if !f.keyed && !f.plan.Scans() {
			plans[digestOf(f.plan)] = f.plan
		}
	}
	return plans
}

// warm fills the cache while there is room. Reading in order costs a fraction of a miss for each row.
func (c *Copy) warm() {
	t, fits := c.table, true
	t.cache.clear()
	scanUnder(t.store, t.prefix, nil, nil, func(id, value []byte) bool {
		fits = !t.cache.budget.full()
		if fits {
			t.cache.put(id, value)
		}
		return fits
	})
	if !fits {
		t.store.ScanBack(t.prefix, state.PrefixEnd(t.prefix), func(key, _ []byte) bool {
			t.cache.noteMissing(key[len(t.prefix):])
			return false
		})
	}
}
