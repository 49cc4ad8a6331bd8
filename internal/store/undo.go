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
	// Taking the commit back writes as much as its undo records hold, and must fit too.
	w.Fail(w.store.disk.admit(int64(full.Len())+w.undone, w.store.disk.free()))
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
			w.spills, w.undone = w.spills+1, w.undone+int64(undo.Len())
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

// ErrInterrupted is a Writer's error after Interrupt.
var ErrInterrupted = errors.New("ecad has interrupted this, to reload, pause or stop; try again")

// Interrupt makes Err report ErrInterrupted, which ends every long loop that uses the writer. Any goroutine may call
// it. Commit does not heed it: the writer's owner asks Err first, and after an interruption calls RollBack.
func (w *Writer) Interrupt() { w.interrupted.Store(true) }

// RollBack drops all that came after the last commit, as a crash would, and clears the writer's error. Sequence
// numbers that were given out are not used again.
func (w *Writer) RollBack() error {
	w.Wait()
	w.interrupted.Store(false)
	w.batch, w.err = w.store.db.NewIndexedBatch(), nil
	w.spills, w.undone, w.buffered, w.openBytes, w.cacheRoom, w.committed = 0, 0, 0, 0, w.cacheBytes, w.produced
	w.touched, w.letters, w.discards = nil, nil, nil
	clear(w.outboxes)
	w.Fail(w.store.rollBack())
	return w.err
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
