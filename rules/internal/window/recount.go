package window

import (
	"ecad/change"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/runtime"
)

// recountKey, in a rule's own space, holds the token of the backfill whose rows its windows have in part.
const recountKey = 'r'

const backfillToEnd = "the backfill to end"

// recount is a backfill into windows by event time. Rows come in the order of their keys, so no window is complete
// before the last of them; and some may have been counted already, from the log. So:
//
//	request      no window closes any more
//	first rows   the rule discards what it has counted, and no time is late
//	last rows    the windows that are due close, oldest first
//	cancelled    the rule discards the rows that it has had, which would give wrong totals
type recount struct {
	rule     *runtime.Rule
	space    *keyspace.Space
	closeDue *runtime.Hook
	discard  func()
	holds    bool // no window may close
}

// takeBackfills says whether and how the rule takes existing rows.
func (r *recount) takeBackfills(in *input, trailing bool, add func(*eval.Occurrence)) {
	rule, selector := r.rule, in.selector
	switch {
	case selector.Event != "" || !selector.Ops.Has(change.Insert):
		return
	case in.time == nil:
	case trailing:
		rule.WhyNoBackfills = "with time and advance: each it fires as rows come, and a backfill's come in the order of their keys, so its totals would be wrong; " +
			"let it fill from live changes, or backfill a rule whose advance is a duration"
		return
	case selector.Ops != eval.InsertOps:
		rule.WhyNoBackfills = "its window by time also counts updates or deletes, of which a table's rows say nothing, so its totals would be wrong; set op: insert"
		return
	default:
		rule.Recount = r
	}
	rule.TakesBackfills, rule.Backfills = true, selector.Tables
	rule.OnBackfill = func(o *eval.Occurrence) {
		if !rule.Paused() {
			add(o)
		}
	}
}

func (r *recount) start() {
	if r.rule.Recount != nil {
		r.Follow()
	}
}

func (r *recount) Begin(token string) {
	r.holds = true
	r.discard()
	r.space.Set([]byte{recountKey}, []byte(token))
	r.closeDue.Schedule()
}

func (r *recount) HasBegun(token string) bool {
	return string(r.space.Get([]byte{recountKey})) == token
}

func (r *recount) Complete(token string) {
	if r.HasBegun(token) {
		r.space.Delete([]byte{recountKey})
	}
}

func (r *recount) Follow() {
	r.holds = r.rule.HasBackfill()
	if !r.holds && r.space.Get([]byte{recountKey}) != nil {
		r.space.Delete([]byte{recountKey})
		r.discard()
	}
	r.closeDue.Schedule()
}
