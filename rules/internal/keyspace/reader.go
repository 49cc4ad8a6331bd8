package keyspace

import "ecad/internal/state"

// MayConflict reports whether Conflicts would list any, were there something in each of the store's spaces.
func (s *Store) MayConflict(store state.Store) bool {
	filled := state.NewOverlay(store)
	eachSpace(store, func(name string, record spaceRecord) {
		record.Gauges = map[string]int64{"timers": 1}
		state.Save(filled, state.Spaces.Key(name), record)
	})
	return len(s.Conflicts(filled)) > 0
}
