package window

import (
	"slices"
	"strings"

	"ecad/internal/state"
	"ecad/rules/internal/keyspace"
)

// ReleaseInput is for a rule whose open windows are about to be discarded. The slices that they were made of go too,
// unless other rules share them; otherwise a window of rows would go on counting from the middle.
func ReleaseInput(store state.Store, lost keyspace.Conflict) {
	if slices.Contains(lost.Spaces, "window/"+lost.Rule) {
		keyspace.Release(store, lost.Rule, func(space string) bool { return strings.HasPrefix(space, "window-input/") })
	}
}
