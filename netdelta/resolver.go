package netdelta

import (
	"math"

	"ecad/internal/spill"
)

// resolver turns the images of contested keys into outcomes. It first cancels equal images, and only then pairs the
// rest by key, because two rows may share a key: briefly if it is deferrable, and for good if it is only configured.
// Where the database enforces a key, it goes by the order of the writes instead: see followRows.
type resolver struct {
	effect *Effect
	all    *imageSet // by row

	// These hold one key's images, between passes.
	left, spare *imageSet // by slot
	recount     *imageSet // by content
	window      []image

	earliest outcome // of the key, held back until it is known to be the earliest
}

func newResolver(scratch spill.Scratch, limit int, effect *Effect) resolver {
	return resolver{
		effect:  effect,
		all:     newImageSet(&byRow, scratch, limit/2),
		left:    newImageSet(&bySlot, scratch, limit/8),
		spare:   newImageSet(&bySlot, scratch, limit/8),
		recount: newImageSet(&byContent, scratch, limit/8),
	}
}

func (r *resolver) add(i image) { r.all.add(i) }

func (r *resolver) reset() {
	r.all.reset()
	r.left.reset()
	r.spare.reset()
	r.recount.reset()
}

func (r *resolver) resolve() error {
	all := r.all.open()
	for all.more() {
		key := all.nextKey()
		if err := r.resolveKey(&all, &key); err != nil {
			return err
		}
	}
	return all.err()
}

func (r *resolver) resolveKey(all *imageReader, key *image) error {
	table := r.effect.tables.written[key.table]
	r.left.reset()
	var first slot
	var err error
	if table.enforced {
		first = followRows(all, key, r.recount)
		err = r.cancelRestored(key, table.reshaped())
	} else {
		first = cancelEqual(all, key, table.reshaped(), r.left)
		if table.reshaped() && r.left.size > 1 {
			err = r.cancelAcrossShapes(key)
		}
	}
	if err != nil {
		return err
	}
	if table.keyless {
		return r.listUnpaired()
	}
	return r.pair(first)
}

// followRows puts in rest each row's image from before the transaction and its image after it, and returns the key's
// first slot. The images between are dropped even if they do not match, for a row can change without being logged:
// by a foreign key's cascade, an ALTER TABLE or a virtual column.
func followRows(from *imageReader, key *image, rest *imageSet) (first slot) {
	first = math.MaxInt64
	next, more := from.takeWrite(key)
	for more {
		earliest, latest := next, next
		for more && next.row == earliest.row {
			latest = next
			next, more = from.takeWrite(key)
		}
		first = min(first, earliest.slot)
		if !earliest.slot.isNew() {
			rest.add(earliest)
		}
		if latest.slot.isNew() {
			rest.add(latest)
		}
	}
	return first
}

// cancelRestored moves the images from recount to left, except for rows that were removed and later put back unchanged.
func (r *resolver) cancelRestored(key *image, reshaped bool) error {
	r.left.reset()
	recount := r.recount.open()
	cancelEqual(&recount, key, false, r.left)
	r.recount.reset()
	if err := recount.err(); err != nil || !reshaped {
		return err
	}
	err := r.cancelMatching(false, r.spare)
	r.continueWithSpare()
	return err
}

// cancelEqual drops equal images of one key, one removed for one added, and puts the others in rest. With
// addedFirst it drops only a row that was added and later removed. It returns the key's first slot.
func cancelEqual(from *imageReader, key *image, addedFirst bool, rest *imageSet) (first slot) {
	first = math.MaxInt64
	for {
		removed, added := from.peek(key)
		var order int
		switch {
		case removed == nil && added == nil:
			return first
		case added == nil:
			order = -1
		case removed == nil:
			order = 1
		default:
			order = removed.compareContent(added)
			if order == 0 && addedFirst && added.slot > removed.slot {
				order = 1
			}
		}
		if order <= 0 {
			first = min(first, removed.slot)
			if order < 0 {
				rest.add(*removed)
			}
			from.removed.Next()
		}
		if order >= 0 {
			first = min(first, added.slot)
			if order > 0 {
				rest.add(*added)
			}
			from.added.Next()
		}
	}
}

// listUnpaired leaves each image in its own slot, so no two deletes and no two inserts share a write.
func (r *resolver) listUnpaired() error {
	left := r.left.open()
	for left.removed.Valid() {
		at := left.removed.Take().slot
		r.effect.outcomes.Add(outcome{at, at, noSlot})
	}
	for left.added.Valid() {
		at := left.added.Take().slot
		r.effect.outcomes.Add(outcome{at, noSlot, at})
	}
	return left.err()
}

// pair makes updates of what is left of one key. The earliest outcome moves to the key's first write. Any others
// stay at writes of their own, and so have different places.
func (r *resolver) pair(first slot) error {
	r.earliest.at = noSlot
	if r.left.size > 2 {
		if err := r.pairWithinWrites(); err != nil {
			return err
		}
	}
	left := r.left.open()
	for left.more() {
		old, new := noSlot, noSlot
		if left.removed.Valid() {
			old = left.removed.Take().slot
		}
		if left.added.Valid() {
			new = left.added.Take().slot
		}
		r.emit(old, new)
	}
	if r.earliest.at != noSlot {
		r.earliest.at = first
		r.effect.outcomes.Add(r.earliest)
	}
	return left.err()
}

// pairWithinWrites keeps together the two images of one update, which are known to be of the same row.
func (r *resolver) pairWithinWrites() error {
	left := r.left.open()
	for left.more() {
		switch {
		case !left.added.Valid() || left.removed.Valid() && left.removed.Record().slot+1 < left.added.Record().slot:
			r.spare.add(left.removed.Take())
		case !left.removed.Valid() || left.added.Record().slot < left.removed.Record().slot:
			r.spare.add(left.added.Take())
		default:
			r.emit(left.removed.Take().slot, left.added.Take().slot)
		}
	}
	r.continueWithSpare()
	return left.err()
}

func (r *resolver) continueWithSpare() {
	r.left.reset()
	r.left, r.spare = r.spare, r.left
}

func (r *resolver) emit(old, new slot) {
	o := outcome{min(old, new), old, new}
	if o.at == noSlot {
		o.at = max(old, new)
	}
	if r.earliest.at == noSlot || o.at < r.earliest.at {
		o, r.earliest = r.earliest, o
	}
	if o.at != noSlot {
		r.effect.outcomes.Add(o)
	}
}
