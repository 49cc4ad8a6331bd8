package keyspace

import (
	"ecad/internal/state"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// MayConflict reports whether Conflicts would list any, were there something in each of the store's spaces.
func (s *Store) MayConflict(store state.Store) bool {
	filled := state.NewOverlay(store)
	eachSpace(store, func(name string, record spaceRecord) {
		record.Gauges = map[string]int64{"timers": 1}
		state.Save(filled, state.Spaces.Key(name), record)
	})
	return len(s.Conflicts(filled)) > 0
}

// Meaning is a digest of what all the spaces' contents mean.
func (s *Store) Meaning() string {
	var all strings.Builder
	for _, name := range slices.Sorted(maps.Keys(s.spaces.byName)) {
		fmt.Fprintf(&all, "%q %q ", name, s.spaces.byName[name].Fingerprint)
	}
	return digest(all.String())
}
