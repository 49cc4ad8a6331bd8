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
	spilled := w.store.db.NewBatchWithSize(full.Len() + 64)
	w.Fail(errors.Join(w.storeInverse(full), spilled.Apply(full, nil)))
	if w.err == nil {
		w.Fail(w.store.apply(spilled))
	}
}

// undoBytes bounds a record of what was overwritten. Deleting large values would otherwise make one of any size, and
// a read of a key near it has to unpack it whole.
const undoBytes = 64 << 10

// storeInverse writes the batches that restore every key that the given one writes. Until that is applied, they
// change nothing.
func (w *Writer) storeInverse(batch *pebble.Batch) error {
	db := w.store.db
	undo := db.NewBatch()
	defer undo.Close()
	for records := batch.Reader(); ; {
		_, key, _, more, err := records.Next()
		if more {
			var old []byte
			if old, err = get(db, key); err == nil && old == nil {
				err = undo.Delete(key, nil)
			} else if err == nil {
				err = undo.Set(key, old, nil)
			}
		}
		if err == nil && (!more || undo.Len() >= undoBytes) {
			w.spills++
			record := db.NewBatch()
			if err = record.Set(numberKey(undoKeys, w.spills), undo.Repr(), nil); err == nil {
				err = w.store.apply(record)
			}
			undo.Reset()
		}
		if err != nil || !more {
			return err
		}
	}
}

// rollBack takes back the spills of a commit that never came, last first. It can itself be cut off.
func (s *Store) rollBack() error {
	var failure error
	err := scanBack(s.db, []byte{undoKeys}, []byte{undoKeys + 1}, func(key, value []byte) bool {
		undo := s.db.NewBatch()
		failure = errors.Join(undo.SetRepr(bytes.Clone(value)), undo.Delete(key, nil))
		if failure == nil {
			failure = s.apply(undo)
		}
		return failure == nil
	})
	return errors.Join(err, failure)
}
