package netdelta

import (
	"math"

	"ecad/internal/spill"
)

// resolver turns the old and new images of contested keys, which may have several writes, into net changes. It first
// cancels equal images, and only then pairs the rest by key, because two rows may share a key: briefly if it is
// deferrable, and for good if only the config declares it.
// Where the database enforces a key, it goes by the order of the writes instead: see followRows.
type resolver struct {
	effect *Effect
	all    *imageSet // by row

	// These hold one key's images, between passes.
	remaining, spare *imageSet // by slot
	recheck          *imageSet // by content
	window           []image   // the added images that cancelMatching is searching

	earliest outcome // of the key, held back until it is known to be the earliest
}

func newResolver(scratch spill.Scratch, limit int, effect *Effect) resolver {
	return resolver{
		effect:    effect,
		all:       newImageSet(&byRow, scratch, limit/2),
		remaining: newImageSet(&bySlot, scratch, limit/8),
		spare:     newImageSet(&bySlot, scratch, limit/8),
		recheck:   newImageSet(&byContent, scratch, limit/8),
	}
}

func (r *resolver) add(i image) { r.all.add(i) }

func (r *resolver) reset() {
	r.all.reset()
	r.remaining.reset()
	r.spare.reset()
	r.recheck.reset()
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
	r.remaining.reset()
	var first slot
	var err error
	if table.enforced {
		first = followRows(all, key, r.recheck)
		err = r.cancelRestored(key, table.reshaped())
	} else {
		// After a change of shape, a row that was put back must not cancel before it is matched across shapes.
		first = cancelEqual(all, key, table.reshaped(), r.remaining)
		if table.reshaped() && r.remaining.size > 1 {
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

// cancelRestored moves the images from recheck to remaining, except for rows that were removed and later put back unchanged.
func (r *resolver) cancelRestored(key *image, reshaped bool) error {
	r.remaining.reset()
	recheck := r.recheck.open()
	cancelEqual(&recheck, key, false, r.remaining)
	r.recheck.reset()
	if err := recheck.err(); err != nil || !reshaped {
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
	remaining := r.remaining.open()
	for remaining.removed.Valid() {
		at := remaining.removed.Take().slot
		r.effect.outcomes.Add(outcome{at, at, noSlot})
	}
	for remaining.added.Valid() {
		at := remaining.added.Take().slot
		r.effect.outcomes.Add(outcome{at, noSlot, at})
	}
	return remaining.err()
}

// pair makes updates of what is left of one key. The earliest outcome moves to the key's first write. Any others
// stay at writes of their own, and so have different places.
func (r *resolver) pair(first slot) error {
	r.earliest.at = noSlot
	if r.remaining.size > 2 {
		if err := r.pairWithinWrites(); err != nil {
			return err
		}
	}
	remaining := r.remaining.open()
	for remaining.more() {
		old, new := noSlot, noSlot
		if remaining.removed.Valid() {
			old = remaining.removed.Take().slot
		}
		if remaining.added.Valid() {
			new = remaining.added.Take().slot
		}
		r.emit(old, new)
	}
	if r.earliest.at != noSlot {
		r.earliest.at = first
		r.effect.outcomes.Add(r.earliest)
	}
	return remaining.err()
}

// pairWithinWrites keeps together the two images of one update, which are known to be of the same row.
func (r *resolver) pairWithinWrites() error {
	remaining := r.remaining.open()
	for remaining.more() {
		switch {
		case !remaining.added.Valid() || remaining.removed.Valid() && remaining.removed.Record().slot+1 < remaining.added.Record().slot:
			r.spare.add(remaining.removed.Take())
		case !remaining.removed.Valid() || remaining.added.Record().slot < remaining.removed.Record().slot:
			r.spare.add(remaining.added.Take())
		default:
			r.emit(remaining.removed.Take().slot, remaining.added.Take().slot)
		}
	}
	r.continueWithSpare()
	return remaining.err()
}

func (r *resolver) continueWithSpare() {
	r.remaining.reset()
	r.remaining, r.spare = r.spare, r.remaining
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
