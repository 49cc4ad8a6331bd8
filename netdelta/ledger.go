package netdelta

import (
	"cmp"

	"ecad/internal/spill"
)

// ledger holds images, the removed apart from the added, each side sorted. Even one key's images can outgrow
// memory, so every step of the resolver reads one ledger from end to end and writes what is left to another.
type ledger struct {
	removed, added *spill.Sorter[image]
	size           int
}

func newLedger(order *spill.Format[image], scratch spill.Scratch, limit int) *ledger {
	return &ledger{removed: spill.NewSorter(order, scratch, limit/2), added: spill.NewSorter(order, scratch, limit/2)}
}

func (l *ledger) add(i image) {
	l.size++
	if i.slot.isNew() {
		l.added.Add(i)
	} else {
		l.removed.Add(i)
	}
}

func (l *ledger) reset() {
	l.size = 0
	l.removed.Reset()
	l.added.Reset()
}

// open ends the adding. If that fails, the reader is empty and has the error.
func (l *ledger) open() ledgerReader {
	if err := cmp.Or(l.removed.Sort(), l.added.Sort()); err != nil {
		return ledgerReader{failure: err}
	}
	return ledgerReader{removed: l.removed.Cursor(), added: l.added.Cursor()}
}

type ledgerReader struct {
	removed, added spill.Cursor[image]
	failure        error
}

func (r *ledgerReader) more() bool { return r.removed.Valid() || r.added.Valid() }

func (r *ledgerReader) err() error { return cmp.Or(r.failure, r.removed.Err(), r.added.Err()) }

// leastKey returns an image of the next key, from a reader that has more.
func (r *ledgerReader) leastKey() image {
	if !r.added.Valid() || r.removed.Valid() && r.removed.Record().compareKey(r.added.Record()) < 0 {
		return *r.removed.Record()
	}
	return *r.added.Record()
}

// peek returns the next image of each side, or nil where that is not of this key.
func (r *ledgerReader) peek(key *image) (removed, added *image) {
	if r.removed.Valid() && r.removed.Record().compareKey(key) == 0 {
		removed = r.removed.Record()
	}
	if r.added.Valid() && r.added.Record().compareKey(key) == 0 {
		added = r.added.Record()
	}
	return removed, added
}

// takeWrite takes the key's next image of either side, in the order byRow.
func (r *ledgerReader) takeWrite(key *image) (_ image, ok bool) {
	switch removed, added := r.peek(key); {
	case removed != nil && (added == nil || removed.compareWrites(added) < 0):
		return r.removed.Take(), true
	case added != nil:
		return r.added.Take(), true
	}
	return image{}, false
}
