package netdelta

import (
	"cmp"

	"ecad/internal/spill"
)

// imageSet holds images in two sorted lists, the removed and the added. Even one key's images can outgrow memory, so each
// pass of the resolver reads one imageSet from end to end and writes what is left to another.
type imageSet struct {
	removed, added *spill.Sorter[image]
	size           int
}

func newImageSet(order *spill.Format[image], scratch spill.Scratch, limit int) *imageSet {
	return &imageSet{removed: spill.NewSorter(order, scratch, limit/2), added: spill.NewSorter(order, scratch, limit/2)}
}

func (s *imageSet) add(i image) {
	s.size++
	if i.slot.isNew() {
		s.added.Add(i)
	} else {
		s.removed.Add(i)
	}
}

func (s *imageSet) reset() {
	s.size = 0
	s.removed.Reset()
	s.added.Reset()
}

// open sorts the images, and returns a reader. If sorting fails, the reader is empty and has the error.
func (s *imageSet) open() imageReader {
	if err := cmp.Or(s.removed.Sort(), s.added.Sort()); err != nil {
		return imageReader{failure: err}
	}
	return imageReader{removed: s.removed.Cursor(), added: s.added.Cursor()}
}

type imageReader struct {
	removed, added spill.Cursor[image]
	failure        error
}

func (r *imageReader) more() bool { return r.removed.Valid() || r.added.Valid() }

func (r *imageReader) err() error { return cmp.Or(r.failure, r.removed.Err(), r.added.Err()) }

// nextKey returns an image of the next key. more must be true.
func (r *imageReader) nextKey() image {
	if !r.added.Valid() || r.removed.Valid() && r.removed.Record().compareKey(r.added.Record()) < 0 {
		return *r.removed.Record()
	}
	return *r.added.Record()
}

// peek returns the next image of each side, or nil where that is not of this key.
func (r *imageReader) peek(key *image) (removed, added *image) {
	if r.removed.Valid() && r.removed.Record().compareKey(key) == 0 {
		removed = r.removed.Record()
	}
	if r.added.Valid() && r.added.Record().compareKey(key) == 0 {
		added = r.added.Record()
	}
	return removed, added
}

// takeWrite takes the key's next image of either side, in the order byRow.
func (r *imageReader) takeWrite(key *image) (_ image, ok bool) {
	switch removed, added := r.peek(key); {
	case removed != nil && (added == nil || removed.compareWrites(added) < 0):
		return r.removed.Take(), true
	case added != nil:
		return r.added.Take(), true
	}
	return image{}, false
}
