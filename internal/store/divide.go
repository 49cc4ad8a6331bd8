package store

import (
	"errors"

	"ecad/internal/state"
)

// HandOverOutbox is Update, and in the same write deletes all queues and dead letters, since another store has them. It
// must come before any other use of the Store.
func (s *Store) HandOverOutbox(edit func(state.Store) error) error {
	err := s.update(func(w *Writer) (err error) {
		for _, kind := range []byte{segmentKeys, enqueuedKeys, settledKeys, lastKeys, refusalKeys, retainedKeys, letterKeys} {
			err = errors.Join(err, w.batch.DeleteRange([]byte{kind}, []byte{kind + 1}, nil))
		}
		return errors.Join(err, edit(w))
	})
	if err != nil {
		return err
	}
	s.mu.Lock()
	clear(s.queues)
	s.mu.Unlock()
	s.letters.mu.Lock()
	s.letters.LetterCounts = LetterCounts{ByRule: map[string]int64{}, BySink: map[string]int64{}}
	s.letters.mu.Unlock()
	return nil
}
