package store

import (
	"cmp"
	"math"

	"ecad/internal/state"
)

var _ state.Store = (*Writer)(nil)

// stateKey is valid until the next call.
func (w *Writer) stateKey(key []byte) []byte {
	w.key = append(append(w.key[:0], stateKeys), key...)
	return w.key
}

func stateRange(from, to []byte) (lower, upper []byte) {
	both := make([]byte, 0, len(from)+len(to)+2)
	lower = append(append(both, stateKeys), from...)
	if to == nil {
		return lower, []byte{stateKeys + 1}
	}
	return lower, append(append(lower[len(lower):], stateKeys), to...)
}

// Get implements state.Store.
func (w *Writer) Get(key []byte) []byte {
	value, err := get(w.batch, w.stateKey(key))
	w.Fail(err)
	return value
}

// Set implements state.Store.
func (w *Writer) Set(key, value []byte) { w.set(w.stateKey(key), value) }

// Delete implements state.Store.
func (w *Writer) Delete(key []byte) { w.delete(w.stateKey(key)) }

// Scan implements state.Store.
func (w *Writer) Scan(from, to []byte, visit func(key, value []byte) bool) {
	lower, upper := stateRange(from, to)
	w.Fail(scan(w.batch, lower, upper, func(key, value []byte) bool { return visit(key[1:], value) }))
}

// ScanBack implements state.Store.
func (w *Writer) ScanBack(from, to []byte, visit func(key, value []byte) bool) {
	lower, upper := stateRange(from, to)
	w.Fail(scanBack(w.batch, lower, upper, func(key, value []byte) bool { return visit(key[1:], value) }))
}

// Discard implements state.Store.
func (w *Writer) Discard(prefix []byte) {
	w.discards = append(w.discards, append([]byte{stateKeys}, prefix...))
}

// Update reads and writes state in a batch of its own, and returns once that is synced. Any goroutine may call it,
// and it never waits for the Writer. It sees what the Writer has committed, and so must write only keys that the
// Writer is not writing.
func (s *Store) Update(edit func(state.Store) error) error {
	return s.update(func(w *Writer) error { return edit(w) })
}

func (s *Store) update(edit func(*Writer) error) error {
	w := &Writer{store: s, batch: s.db.NewIndexedBatch(), spillBytes: math.MaxInt}
	err := edit(w)
	w.deleteDiscarded()
	if err = cmp.Or(w.err, err, s.Err()); err != nil || w.batch.Empty() {
		w.batch.Close()
		return err
	}
	return s.applySynced(w.batch)
}
