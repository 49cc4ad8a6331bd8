package netdelta

import (
	"slices"

	"ecad/change"
)

// windowSize bounds the search for a row's image in another shape, which digests cannot find. Only a key with
// more rows than this can hide a match, and then both images are reported: redundant, but nothing is lost.
const windowSize = 32

// cancelAcrossShapes follows a cancelEqual with addedFirst. Rows are matched across the change of shape before anything
// else cancels, so that a row's last image is the one that is left.
func (r *resolver) cancelAcrossShapes(key *image) error {
	if err := r.cancelMatching(true, r.recheck); err != nil {
		return err
	}
	return r.cancelRestored(key, true)
}

// cancelMatching drops images of different shapes that match, and puts the others in rest. With addedFirst it
// drops a row that was added and later removed; without, one that was removed and later put back.
func (r *resolver) cancelMatching(addedFirst bool, rest *imageSet) error {
	remaining := r.remaining.open()
	r.window = r.window[:0]
	for remaining.removed.Valid() {
		for len(r.window) < windowSize && remaining.added.Valid() {
			r.window = append(r.window, remaining.added.Take())
		}
		removed := remaining.removed.Take()
		switch match, err := r.findMatch(removed, addedFirst); {
		case err != nil:
			return err
		case match < 0:
			rest.add(removed)
		default:
			r.window = slices.Delete(r.window, match, match+1)
		}
	}
	for _, added := range r.window {
		rest.add(added)
	}
	for remaining.added.Valid() {
		rest.add(remaining.added.Take())
	}
	return remaining.err()
}

// findMatch prefers the latest shape: an earlier one has fewer columns to compare, so it may match another row too.
func (r *resolver) findMatch(removed image, addedFirst bool) (match int, err error) {
	var old change.Row
	match = -1
	for index, added := range r.window {
		if added.shape == removed.shape || (added.slot < removed.slot) != addedFirst || match >= 0 && added.shape <= r.window[match].shape {
			continue
		}
		if !old.Exists() {
			if old, err = r.effect.row(removed.slot); err != nil {
				return 0, err
			}
		}
		new, err := r.effect.row(added.slot)
		if err != nil {
			return 0, err
		}
		if addedFirst && sameRow(new, old) || !addedFirst && unchanged(old, new) {
			match = index
		}
	}
	return match, nil
}
