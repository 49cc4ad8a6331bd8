package keyspace

import (
	"bytes"

	"ecad/internal/codec"
	"ecad/internal/state"
)

// keysPerPart is how many keys are visited between two pauses.
const keysPerPart = 1024

// scanInParts ends its scan for each pause, since no scan outlasts a commit.
func scanInParts(store state.Store, prefix []byte, pause func(), visit func(key, value []byte)) {
	for next, end := prefix, state.PrefixEnd(prefix); next != nil && store.Err() == nil; pause() {
		from, left := next, keysPerPart
		next = nil
		store.Scan(from, end, func(key, value []byte) bool {
			if left == 0 {
				next = bytes.Clone(key)
				return false
			}
			left--
			visit(key, value)
			return store.Err() == nil
		})
	}
}

// ScanInParts visits the keys that have the prefix, and now and then calls pause, which may flush and commit.
func (s *Space) ScanInParts(prefix []byte, pause func(), visit func(key, value []byte)) {
	scanInParts(s.store.state, bytes.Clone(s.fullKey(prefix)), pause, func(key, value []byte) { visit(key[len(s.prefix):], value) })
}

// PruneTimers drops the timers of spaces that are gone, and those that their space's PruneTimer gives up. It pauses as
// ScanInParts does.
func (s *Store) PruneTimers(pause func()) {
	scanInParts(s.state, state.Timers.Key(), pause, func(key, value []byte) {
		if len(key) != 1+len(Timer{}) || len(value) == 0 {
			s.Damaged("a timer", codec.ErrCorrupt)
			return
		}
		timer, record := Timer(key[1:]), codec.NewReader(value)
		switch space := s.spaces.byNumber[record.Uvarint()]; {
		case space == nil:
			s.state.Delete(timer.key())
			delete(s.timers.near, timer)
		case space.PruneTimer != nil && space.PruneTimer(record.Rest()):
			space.CancelTimer(timer)
		}
	})
}
