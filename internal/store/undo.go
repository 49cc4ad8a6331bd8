package store

import (
	"bytes"
	"errors"

	"github.com/cockroachdb/pebble/v2"
)

// spillIfFull moves a large batch to disk, with the batch that would take it back.
func (w *Writer) spillIfFull() {
	if w.batch.Len() < w.spillBytes {
		return
	}
	full := w.batch
	// A scan in progress still reads the full batch, so that is left to the garbage collector.
	w.batch = w.store.db.NewIndexedBatch()
	if w.err != nil {
		return
	}
	w.spills++
	undo, err := w.store.inverse(full)
	if err != nil {
		w.Fail(err)
		return
	}
	defer undo.Close()
	spilled := w.store.db.NewBatchWithSize(full.Len() + undo.Len() + 64)
	w.Fail(errors.Join(spilled.Apply(full, nil), spilled.Set(numberKey(undoKeys, w.spills), undo.Repr(), nil)))
	if w.err == nil {
		w.Fail(w.store.apply(spilled))
	}
}

// inverse returns the batch that restores every key that the given one writes.
func (s *Store) inverse(batch *pebble.Batch) (*pebble.Batch, error) {
	undo := s.db.NewBatch()
	for records := batch.Reader(); ; {
		_, key, _, more, err := records.Next()
		if !more {
			return undo, err
		}
		old, err := get(s.db, key)
		if err == nil && old == nil {
			err = undo.Delete(key, nil)
		} else if err == nil {
			err = undo.Set(key, old, nil)
		}
		if err != nil {
			return nil, err
		}
	}
}

// rollBack takes back the spills of a commit that never came, last first. It can itself be cut off.
func (s *Store) rollBack() error {
	var failure error
	err := scanBack(s.db, []byte{undoKeys}, []byte{undoKeys + 1}, func(key, value []byte) bool {
		undo := s.db.NewBatch()
		if failure = errors.Join(undo.SetRepr(bytes.Clone(value)), undo.Delete(key, nil)); failure == nil {
			failure = s.apply(undo)
		}
		return failure == nil
	})
	return errors.Join(err, failure)
}
