package window

import "testing"

// Squeeze makes every bound on memory so tight that small tests pass it.
func Squeeze(t testing.TB) {
	usual := limits
	limits.sortBytes, limits.leaders, limits.spareLeaders, limits.changedGroups = 600, 5, 0, 12
	t.Cleanup(func() { limits = usual })
}
