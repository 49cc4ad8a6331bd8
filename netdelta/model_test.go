package netdelta

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"ecad/change"
	"ecad/replication"
)

// modelTable is a table as a database holds it. Its first two columns are never dropped.
type modelTable struct {
	shape     *change.Table
	unique    bool
	before    []record // empty after a truncate
	rows      []record
	writes    []change.Change
	truncated int // writes up to and including the last truncate
	altered   bool
}

// record is a row by column name. Columns added since it was written are absent, and read as their default.
type record map[string]string

const columnDefault = "0"

func recordOf(row change.Row) record {
	r := record{}
	for i, cell := range cellsOf(row) {
		r[row.Table.Columns[i].Name] = cell
	}
	return r
}

// row returns the record in the table's present shape.
func (t *modelTable) row(r record) change.Row {
	if r == nil {
		return change.Row{}
	}
	var cells []string
	for _, column := range t.shape.Columns {
		cell, ok := r[column.Name]
		if !ok {
			cell = columnDefault
		}
		cells = append(cells, cell)
	}
	return newRow(t.shape, cells...)
}

func (t *modelTable) text(r record) string { return strings.Join(cellsOf(t.row(r)), ",") }

func (r record) key() string { return r["k1"] + "," + r["k2"] }

// model plays one random transaction.
type model struct {
	random     *rand.Rand
	tables     []modelTable
	order      []int // the table of each write
	events     []replication.Event
	savepoints []modelSavepoint
	keys       int
	alters     bool
}

type modelSavepoint struct {
	name   string
	tables []modelTable
	writes int
}

func playTransaction(seed uint64) *model {
	random := rand.New(rand.NewPCG(seed, 0))
	m := &model{random: random, keys: 1 + random.IntN(12), alters: seed%3 == 0, tables: []modelTable{
		{shape: newShape("first *k1 *k2 a"), unique: true},
		{shape: newShape("second k1 k2 a b"), unique: true},
		{shape: newShape("shared *k1 *k2 a")},
		{shape: newShape("bag k1 k2")},
		{shape: newShape("enforced *!k1 *!k2 a"), unique: true},
	}}
	m.tables[1].shape.Key = []int{1, 0}
	for i := range m.tables {
		t := &m.tables[i]
		for range random.IntN(8) {
			if r := m.randomRecord(t); !t.taken(r, -1) {
				t.rows = append(t.rows, r)
			}
		}
		t.before = slices.Clone(t.rows)
	}
	for range random.IntN(2 << random.IntN(7)) {
		m.playStatement(random.IntN(len(m.tables)))
	}
	return m
}

func (m *model) randomCell() string {
	return []string{"~", "", columnDefault, strings.Repeat("long", 40)}[m.random.IntN(4)]
}

func (m *model) randomRecord(t *modelTable) record {
	r := record{}
	for _, column := range t.shape.Columns {
		r[column.Name] = m.randomCell()
	}
	r["k1"] = strconv.Itoa(m.random.IntN(m.keys))
	return r
}

func (t *modelTable) taken(r record, except int) bool {
	at := slices.IndexFunc(t.rows, func(other record) bool { return other.key() == r.key() })
	return t.unique && at >= 0 && at != except
}

func (m *model) log(table int, event replication.Event) {
	t := &m.tables[table]
	m.events, m.order = append(m.events, event), append(m.order, table)
	event.Change.Place = uint64(len(t.writes))
	t.writes = append(t.writes, event.Change)
}

func (m *model) write(table int, old, new record) {
	m.log(table, writeEvent(m.tables[table].row(old), m.tables[table].row(new)))
}

func (m *model) playStatement(table int) {
	t := &m.tables[table]
	fresh, at, other := m.randomRecord(t), m.random.IntN(max(1, len(t.rows))), m.random.IntN(max(1, len(t.rows)))
	switch dice := m.random.IntN(100); {
	case dice < 5:
		name := "s" + strconv.Itoa(m.random.IntN(3))
		m.savepoints = append(m.savepoints, modelSavepoint{name, cloneTables(m.tables), len(m.order)})
		m.events = append(m.events, replication.Event{Kind: replication.Savepoint, Name: name})
	case dice < 8:
		m.rollBack("s" + strconv.Itoa(m.random.IntN(3)))
	case dice < 10:
		m.log(table, truncateEvent(t.shape.TableName))
		t.rows, t.before, t.truncated = nil, nil, len(t.writes)
	case dice < 16:
		m.alter(t)
	case dice < 40 || len(t.rows) == 0:
		if !t.taken(fresh, -1) {
			m.write(table, nil, fresh)
			t.rows = append(t.rows, fresh)
		}
	case dice < 55:
		m.write(table, t.rows[at], nil)
		t.rows = slices.Delete(t.rows, at, at+1)
	case dice < 65 && len(t.shape.Enforced) > 0: // a row that was written already changes without being logged
		written := slices.ContainsFunc(t.writes[t.truncated:], func(c change.Change) bool {
			return c.New.Exists() && recordOf(c.New).key() == t.rows[at].key()
		})
		if written {
			t.rows[at] = withKeyOf(fresh, t.rows[at])
			m.update(table, at, withKeyOf(m.randomRecord(t), t.rows[at]))
		}
	case dice < 65: // the rows share a key between the two updates
		a, b := t.rows[at], t.rows[other]
		m.update(table, at, withKeyOf(a, b))
		m.update(table, other, withKeyOf(b, a))
	case dice < 75 && !t.taken(fresh, at):
		m.update(table, at, fresh)
	default:
		m.update(table, at, withKeyOf(fresh, t.rows[at]))
	}
}

func withKeyOf(r, keyed record) record {
	r = maps.Clone(r)
	r["k1"], r["k2"] = keyed["k1"], keyed["k2"]
	return r
}

func (m *model) update(table, at int, new record) {
	m.write(table, m.tables[table].rows[at], new)
	m.tables[table].rows[at] = new
}

// alter adds or drops a column, or only describes the same shape anew.
func (m *model) alter(t *modelTable) {
	shape := *t.shape
	t.shape, shape.Columns = &shape, slices.Clone(shape.Columns)
	switch {
	case !m.alters:
		return
	case len(shape.Columns) > 2 && m.random.IntN(2) == 0:
		shape.Columns = slices.Delete(shape.Columns, 2, 3)
	default:
		shape.Columns = append(shape.Columns, change.Column{Name: fmt.Sprint("c", m.random.Uint64())})
	}
	t.altered = true
}

func (m *model) rollBack(name string) {
	for i, s := range slices.Backward(m.savepoints) {
		if s.name == name {
			m.tables, m.order, m.savepoints = cloneTables(s.tables), m.order[:s.writes], m.savepoints[:i+1]
			m.events = append(m.events, replication.Event{Kind: replication.RollbackTo, Name: name})
			return
		}
	}
}

func cloneTables(tables []modelTable) []modelTable {
	tables = slices.Clone(tables)
	for i := range tables {
		tables[i].rows, tables[i].writes = slices.Clone(tables[i].rows), slices.Clone(tables[i].writes)
	}
	return tables
}
