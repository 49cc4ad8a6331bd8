package tablecopy

import (
	"fmt"
	"slices"
	"strings"

	"ecad/change"
	"ecad/internal/foreignkey"
	"ecad/internal/state"
	"ecad/netdelta"
	"ecad/txnassembler"
)

// mirror applies the log to some stored copies: those in use, or those that are staged.
type mirror struct {
	store  state.Store
	tables []*table
	byName map[change.TableName]*table
	links  map[change.TableName][]*link // by parent

	end change.Position // of the transaction being applied
	// cascading means that the transaction sets off a key. The children then take its writes one by one.
	cascading bool
	acted     []*link // in the cascade under way
	heard     change.Change
	applyStep func(*netdelta.Step) error // bound once, so that a transaction allocates nothing
}

func newMirror(store state.Store, tables []*table) *mirror {
	m := &mirror{store: store, tables: tables, byName: map[change.TableName]*table{}, links: map[change.TableName][]*link{}}
	m.applyStep = m.applyNet
	for _, t := range tables {
		m.byName[t.name()] = t
	}
	for _, t := range tables {
		for _, l := range t.links {
			m.links[l.Parent] = append(m.links[l.Parent], l)
			if parent := m.byName[l.Parent]; l.Chained && parent != nil {
				parent.dependents = append(parent.dependents, t)
			}
		}
	}
	for _, t := range tables {
		for _, l := range t.links {
			if parent := m.byName[l.Parent]; l.Chained && (parent == nil || parent.Stale != "") {
				t.outdate(fmt.Sprintf("the copy of its parent %s is out of date", l.Parent))
			}
		}
	}
	return m
}

// transaction applies one to each copy that does not hold it yet.
func (m *mirror) transaction(txn *txnassembler.Transaction, effect *netdelta.Effect) error {
	m.end, m.cascading = txn.End, false
	if len(m.links) > 0 {
		if err := txn.Each(m.survey); err != nil {
			return err
		}
	}
	if m.cascading {
		if err := m.applyInOrder(txn); err != nil {
			return err
		}
	}
	return effect.Each(m.applyStep)
}

// survey sets cascading if the write sets off a key.
func (m *mirror) survey(write *change.Change) error {
	if !m.cascading && !write.NoCascade {
		m.cascading = slices.ContainsFunc(m.links[write.Table.TableName], func(l *link) bool {
			return l.actionFor(write.Old, write.New) != foreignkey.NoAction
		})
	}
	return nil
}

func (m *mirror) applyNet(step *netdelta.Step) error {
	if len(step.Net) == 0 {
		return nil
	}
	t := m.byName[step.Write.Table.TableName]
	if t == nil || m.cascading && len(t.links) > 0 || t.includes(m.end) {
		return nil
	}
	for i := range step.Net {
		t.apply(&step.Net[i], &m.heard, t.listeners)
	}
	return m.store.Err()
}

// applyInOrder is for the children, whose net effect the log does not give: a cascade takes the rows as they are
// just then. Listeners still hear only of the net effect, so the writes are made, taken back, and made again as that.
func (m *mirror) applyInOrder(txn *txnassembler.Transaction) error {
	for _, t := range m.tables {
		t.journal.recording = len(t.links) > 0 && len(t.listeners) > 0
	}
	err := txn.Each(func(write *change.Change) error {
		if t := m.byName[write.Table.TableName]; t != nil && len(t.links) > 0 && !t.includes(m.end) {
			t.write(write, &m.heard)
		}
		if !write.NoCascade {
			m.cascadeFrom(write)
		}
		return m.store.Err()
	})
	for _, t := range m.tables {
		t.undo()
	}
	for _, t := range m.tables {
		t.redo(&m.heard)
	}
	return err
}

// alteredIn outdates the copies that depend on what a transaction has altered.
func (m *mirror) alteredIn(txn *txnassembler.Transaction) {
	for _, name := range txn.Altered {
		m.altered(name, txn.AlteredColumns[name], txn.End)
		if t := m.byName[name]; t != nil && !t.includes(txn.End) {
			t.stopFollowing(txn.DroppedConstraints)
		}
	}
}

// altered outdates the copies that depend on these columns of a table. No columns means that anything about it may
// have changed. end is where the log shows the change, or nil; a snapshot from after that is sound.
func (m *mirror) altered(name change.TableName, columns []string, end change.Position) {
	if t := m.byName[name]; t != nil {
		for _, column := range columns {
			columns = slices.Concat(columns, t.declared.Generated[strings.ToLower(column)])
		}
	}
	for _, t := range m.tables {
		if why := t.harmedBy(name, columns); why != "" && (end == nil || !t.includes(end)) {
			t.outdate(why)
		}
	}
}

func (m *mirror) flush() {
	for _, t := range m.tables {
		t.flush()
	}
}
