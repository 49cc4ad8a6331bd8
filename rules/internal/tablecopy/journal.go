package tablecopy

import (
	"slices"

	"ecad/change"
)

// journal lets the writes to a copy be taken back, and then be made again as their net effect. It is in the store,
// since a cascade can be of any size, but never outlasts its transaction.
//
// Say a transaction changes a row from A to B, and its cascade from B to C. While recording, the journal holds A under
// the row's id. undo puts A back in the copy and C in the journal. redo writes C, and listeners see one change, from A
// to C.
type journal struct {
	recording bool
	prefix    []byte // nil while it is empty
}

// note saves what an id holds, before the first write to it.
func (t *table) note(id []byte) {
	if t.journal.prefix == nil {
		t.journal.prefix = prefixOf(nextNumber(t.store))
	}
	if key := slices.Concat(t.journal.prefix, id); t.store.Get(key) == nil {
		t.store.Set(key, t.get(id).append(nil))
	}
}

// eachNoted visits what the journal and the copy hold under each id. The rows may be kept.
func (t *table) eachNoted(visit func(key, id []byte, noted, present storedRow)) {
	if t.journal.prefix == nil {
		return
	}
	scanUnder(t.store, t.journal.prefix, nil, nil, func(id, value []byte) bool {
		key := slices.Concat(t.journal.prefix, id)
		visit(key, key[len(t.journal.prefix):], t.decode(slices.Clone(value)), t.get(id))
		return t.store.Err() == nil
	})
}

// undo ends the recording, and exchanges what the copy and the journal hold.
func (t *table) undo() {
	t.journal.recording = false
	t.eachNoted(func(key, id []byte, before, after storedRow) {
		if before.count == after.count && identical(before.row, after.row) {
			t.store.Delete(key)
			return
		}
		t.store.Set(key, after.append(nil))
		t.exchange(id, after, before)
	})
}

// redo makes each net change and notifies the listeners, and empties the journal. Deletes come first, since with long
// ids an update is a delete and an insert.
func (t *table) redo(event *change.Change) {
	var place uint64
	for _, deletes := range []bool{true, false} {
		t.eachNoted(func(key, id []byte, wanted, present storedRow) {
			if deletes && wanted.count >= present.count {
				return
			}
			t.store.Delete(key)
			for done := false; !done; place++ {
				next := wanted
				switch {
				case present.count > wanted.count:
					*event, next = change.Change{Op: change.Delete, Old: present.row}, storedRow{present.row, present.shape, present.count - 1}
				case present.count < wanted.count:
					*event, next.count = change.Change{Op: change.Insert, New: wanted.row}, present.count+1
				default:
					*event = change.Change{Op: change.Update, Old: present.row, New: wanted.row}
				}
				event.Table, event.Place = event.Row().Table, place
				notify(t.listeners, event, func() { t.exchange(id, present, next) })
				present, done = next, next.count == wanted.count
			}
		})
	}
	t.journal.prefix = nil
}

// exchange puts other rows in place of those under an id.
func (t *table) exchange(id []byte, from, to storedRow) {
	t.Rows, t.dirty = t.Rows+int64(to.count)-int64(from.count), true
	t.put(id, to)
	if to.count == 0 {
		to.row = change.Row{}
	}
	t.reindex(id, from.row, to.row)
}
