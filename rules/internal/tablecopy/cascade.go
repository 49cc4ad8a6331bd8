package tablecopy

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/internal/foreignkey"
)

// maxCascadeDepth is well past InnoDB's limit of 15, so only a copy that is wrong can reach it.
const maxCascadeDepth = 64

// link is a foreign key of an open copy.
type link struct {
	*foreignKey
	child      *table
	collations []*foreignkey.Collation // by column
	index      *storedIndex            // nil if the key is unmatchable

	// What the key has done in the cascade under way. The first three are set even if it found no children.
	deleted, nulled, rewrote, foundRows bool
}

// openLinks adds the index of each of the copy's keys to those that it needs.
func (t *table) openLinks(catalog *foreignkey.Catalog, indexers map[string]indexer) {
	for i := range t.ForeignKeys {
		l := &link{foreignKey: &t.ForeignKeys[i], child: t}
		t.links = append(t.links, l)
		known := l.Unmatchable == ""
		for _, column := range l.Columns {
			var collation *foreignkey.Collation
			if catalog != nil {
				collation = catalog.Collations[column.Collation]
			}
			// The catalog lacks the collation of a key that has been dropped since.
			l.collations, known = append(l.collations, collation), known && (collation != nil || column.Collation == "")
		}
		if known {
			indexers[l.digest()] = indexer{entries: l.entries}
		}
	}
}

// stopFollowing turns off foreign keys that were dropped. The copy stays in use until its new snapshot, and must not
// meanwhile repeat cascades that the server no longer makes.
func (t *table) stopFollowing(dropped []string) {
	for _, l := range t.links {
		if overlap(dropped, []string{l.Name}) {
			l.OnDelete, l.OnUpdate, t.dirty = foreignkey.NoAction, foreignkey.NoAction, true
		}
	}
}

func (l *link) digest() string {
	signature := []byte("foreign key")
	for _, column := range l.Columns {
		signature = fmt.Appendf(signature, " %q %q", column.Name, column.Collation)
	}
	sum := sha256.Sum256(signature)
	return hex.EncodeToString(sum[:digestBytes])
}

func (l *link) entries(child change.Row, emit func(entry []byte)) {
	if entry := l.entryOf(child, func(c *foreignkey.Column) string { return c.Name }); entry != nil {
		emit(entry)
	}
}

// entryOf returns a row's entry in the key's index, which is equal for a parent and its children. It is nil for a row
// with a NULL, which matches none.
func (l *link) entryOf(row change.Row, name func(*foreignkey.Column) string) (entry []byte) {
	for i := range l.Columns {
		cell, _ := cellOf(row, name(&l.Columns[i]))
		if cell == nil {
			return nil
		}
		if l.collations[i] != nil {
			cell = l.collations[i].AppendKey(nil, cell)
		}
		entry = codec.AppendBytes(entry, cell)
	}
	return entry
}

func cellOf(row change.Row, name string) (cell []byte, found bool) {
	at := row.Table.ColumnIndex(name)
	if at < 0 {
		return nil, false
	}
	return row.Cell(at), true
}

// actionFor returns what the key does when a parent row changes. InnoDB acts on any change of bytes, even between
// texts that it takes for equal.
func (l *link) actionFor(old, row change.Row) foreignkey.Action {
	switch {
	case !old.Exists():
		return foreignkey.NoAction
	case !row.Exists():
		return l.OnDelete
	case l.OnUpdate == foreignkey.NoAction:
		return foreignkey.NoAction
	}
	for i := range l.Columns {
		before, found := cellOf(old, l.Columns[i].Parent)
		if after, _ := cellOf(row, l.Columns[i].Parent); !found || !change.SameCell(before, after) {
			return l.OnUpdate
		}
	}
	return foreignkey.NoAction
}

// cascadeFrom repeats in the copies every cascade that a logged write has set off.
func (ap *applier) cascadeFrom(write *change.Change) {
	ap.cascade(write.Table.TableName, write.Old, write.New, 0)
	for _, a := range ap.acted {
		for _, b := range ap.acted {
			if ap.orderMatters(a, b) {
				a.child.markStale(fmt.Sprintf("one cascade reached it by the foreign keys %s and %s, whose order is the server's choice", a.Name, b.Name))
			}
		}
	}
	for _, l := range ap.acted {
		l.deleted, l.nulled, l.rewrote, l.foundRows = false, false, false, false
	}
	ap.acted = ap.acted[:0]
}

// orderMatters reports whether the result depends on which of two keys of one table acts first. Say both are on the
// column owner, and a sets it to NULL while b deletes: if a comes first, b finds nothing. Likewise a's update can
// hide the row's own children from b's delete.
func (ap *applier) orderMatters(a, b *link) bool {
	if a == b || a.child != b.child || !a.nulled && !a.rewrote || !a.foundRows && !b.foundRows {
		return false
	}
	changed := childColumns(&a.Key)
	if overlap(changed, childColumns(&b.Key)) && (a.nulled || b.nulled || b.deleted) {
		return true
	}
	return b.deleted && slices.ContainsFunc(ap.links[a.child.name()], func(below *link) bool { return overlap(changed, parentColumns(&below.Key)) })
}

// cascade goes depth first, as InnoDB does. It holds one row at each depth, however many it changes.
func (ap *applier) cascade(parent change.TableName, old, row change.Row, depth int) {
	for _, l := range ap.links[parent] {
		action := l.actionFor(old, row)
		switch {
		case action == foreignkey.NoAction, depth > 0 && !l.Chained: // the parent's copy need not even have its columns
		case l.child.includes(ap.end):
			// The child's snapshot is from after this cascade, so the rows that the cascade went through are no longer there.
			for _, dependent := range l.child.dependents {
				if !dependent.includes(ap.end) {
					dependent.markStale(fmt.Sprintf("a cascade came between its snapshot and that of %s", l.child.name()))
				}
			}
		case l.index == nil || !l.canRead(old):
			l.child.markStale(fmt.Sprintf("ecad cannot tell which rows its foreign key %s has changed", l.Name))
		case depth > maxCascadeDepth:
			l.child.markStale("it makes a cascade deeper than the server allows")
		default:
			ap.act(l, action, old, row, depth)
		}
	}
}

// canRead reports whether both ends have the key's columns, which a rename or a redaction can take away.
func (l *link) canRead(parent change.Row) bool {
	return !slices.ContainsFunc(l.Columns, func(c foreignkey.Column) bool {
		at := parent.Table.ColumnIndex(c.Parent)
		return at < 0 || parent.Table.Columns[at].Redacted ||
			slices.ContainsFunc(l.child.shapes, func(shape *change.Table) bool { return shape.ColumnIndex(c.Name) < 0 })
	})
}

// act changes the children of one parent row.
func (ap *applier) act(l *link, action foreignkey.Action, old, row change.Row, depth int) {
	wanted := l.entryOf(old, func(c *foreignkey.Column) string { return c.Parent })
	if wanted == nil {
		return
	}
	if !slices.Contains(ap.acted, l) {
		ap.acted = append(ap.acted, l)
	}
	t, deletes, nulls := l.child, action == foreignkey.Cascade && !row.Exists(), action == foreignkey.SetNull
	l.deleted, l.nulled, l.rewrote = l.deleted || deletes, l.nulled || nulls, l.rewrote || !deletes && !nulls
	for again := true; again; {
		again = false
		l.eachChild(wanted, func(child change.Row) {
			c := change.Change{Op: change.Delete, Table: child.Table, Old: child}
			if !deletes {
				c.Op, c.New = change.Update, l.updated(child, old, row, nulls)
			}
			t.write(&c, &ap.event)
			ap.cascade(t.name(), c.Old, c.New, depth+1)
			// A long id changes with any column, so a deeper cascade may have moved a child to an id that the scan has passed.
			l.foundRows, again = true, !t.shortIDs() && (deletes || nulls) && ap.store.Err() == nil
		})
	}
}

// eachChild visits a parent's children. visit may change the copy; rows that are then no longer children are skipped.
func (l *link) eachChild(wanted []byte, visit func(change.Row)) {
	t := l.child
	l.index.scanEntry(wanted, func(id []byte) bool {
		for left := t.get(id).count; left > 0; left-- {
			h := t.get(id)
			if h.count == 0 || !bytes.Equal(wanted, l.entryOf(h.row, func(c *foreignkey.Column) string { return c.Name })) {
				break
			}
			visit(h.row)
		}
		return t.store.Err() == nil
	})
}

// updated returns a child as the key leaves it: with NULLs, or else with those values that its parent has changed.
func (l *link) updated(child, old, row change.Row, nulls bool) change.Row {
	var data []byte
	for i, column := range child.Table.Columns {
		cell := child.Cell(i)
		at := slices.IndexFunc(l.Columns, func(c foreignkey.Column) bool { return c.Name == column.Name })
		switch {
		case slices.Contains(l.Generated, column.Name):
			l.child.markStale(fmt.Sprintf("its foreign key %s has changed what the column %s is generated from", l.Name, column.Name))
		case at >= 0 && nulls:
			cell = nil
		case at >= 0:
			cell = l.cascadedCell(&l.Columns[at], cell, old, row)
		}
		if cell == nil {
			data = change.AppendNull(data)
		} else {
			data = change.AppendCell(data, cell)
		}
	}
	return change.Row{Table: child.Table, Data: data}
}

func (l *link) cascadedCell(column *foreignkey.Column, cell []byte, old, row change.Row) []byte {
	before, _ := cellOf(old, column.Parent)
	after, _ := cellOf(row, column.Parent)
	if change.SameCell(before, after) {
		return cell // the child's text may differ from the parent's, and still be equal by the collation
	}
	if column.Padded && after != nil {
		l.child.markStale(fmt.Sprintf("its foreign key %s has copied a CHAR into the VARCHAR %s, with padding that the log does not show", l.Name, column.Name))
	}
	for column.Trims && len(after) > 0 && after[len(after)-1] == ' ' {
		after = after[:len(after)-1]
	}
	return after
}
