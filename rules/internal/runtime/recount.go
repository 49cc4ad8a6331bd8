package runtime

import "ecad/internal/state"

// Recount is for a trigger whose results are right only once a backfill has shown it every row, each once. A token
// names one backfill. Call Begin and Follow in a cycle.
type Recount interface {
	// Begin discards what the trigger has counted. It comes before the first row.
	Begin(token string)
	// HasBegun reports whether the trigger has every row that the backfill has shown so far. A reset ends that.
	HasBegun(token string) bool
	// Complete comes after the last row.
	Complete(token string)
	// Follow holds the results back while the rule has a backfill. Otherwise it lets them go or, if a backfill has begun
	// and is not complete, discards them.
	Follow()
}

// HasBackfill reports whether a backfill of the rule is stored. It may have been requested or cancelled while no rules ran.
func (r *Rule) HasBackfill() bool { return r.Runtime.State.Get(state.Backfills.Key(r.Name)) != nil }
