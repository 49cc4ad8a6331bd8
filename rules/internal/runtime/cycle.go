package runtime

import (
	"slices"
	"time"

	"ecad/change"
	"ecad/rules/internal/eval"
)

func (rt *Runtime) begin(cause eval.Cause, commit change.Commit, token []byte) {
	c := &rt.Cycle
	c.Cause, c.Commit, c.Token = cause, commit, token
	c.LastEvent, c.Meta = eval.ID{}, eval.Meta{}
	c.Serial++
}

// end runs the hooks and derived events that the cycle has caused, until there are no more.
func (rt *Runtime) end() {
	for rt.runHooks(AfterRows, nil) || rt.deliverEvents() || rt.runHooks(AtEnd, nil) {
		if rt.State.Err() != nil {
			rt.events.waiting.Cut(0)
			return
		}
	}
}

// Command runs a request from outside as a cycle of its own. The token goes into action ids, so it must be unique.
func (rt *Runtime) Command(arrived time.Time, token []byte, run func()) {
	rt.begin(eval.ByRequest, change.Commit{Position: rt.Progress.Position, Time: arrived}, token)
	run()
	rt.end()
}

// FireTimer fires the next timer if it is due by the later of the clock and that time, and reports whether it did.
func (rt *Runtime) FireTimer(until time.Time) bool {
	due, found := rt.NextDue()
	if !found || due.After(until) && due.After(rt.Clock) {
		return false
	}
	if space, key := rt.PopTimer(); space != nil {
		rt.Advance(due)
		rt.begin(eval.ByTimer, change.Commit{Position: rt.Progress.Position, Time: due}, eval.TimerToken)
		space.OnTimer(due, key)
		rt.end()
	}
	return rt.State.Err() == nil
}

// firePastDeadlines fires the timers that a backfill's rows have set for its own time, so that they are committed with it.
func (rt *Runtime) firePastDeadlines() {
	for rt.FireTimer(rt.Clock) {
	}
}

// Advance moves the clock forward. The timers due by then must have fired.
func (rt *Runtime) Advance(to time.Time) {
	if to.After(rt.Clock) {
		rt.Clock = to.Truncate(time.Microsecond) // the stored precision
	}
}

// ScheduleStart returns when a new schedule begins. The clock may be far behind, and would give ticks from before the
// schedule existed.
func (rt *Runtime) ScheduleStart() time.Time {
	return slices.MaxFunc([]time.Time{rt.Clock, rt.Started}, time.Time.Compare)
}

// Phase says when in a cycle a Hook runs.
type Phase uint8

const (
	// AfterRows hooks run after the row rules of the hook's priority, and again after each round of derived events.
	AfterRows Phase = iota
	// AtEnd hooks run after all of a cycle's rules and derived events.
	AtEnd
	phases
)

// Hook is work that a rule does once in a cycle, however often it was scheduled.
type Hook struct {
	rule      *Rule
	phase     Phase
	run       func()
	scheduled bool
}

// NewHook makes a hook. Those of one phase run by their rules' priority, then in file order.
func (r *Rule) NewHook(phase Phase, run func()) *Hook { return &Hook{rule: r, phase: phase, run: run} }

// Schedule makes the hook run before the current cycle ends.
func (h *Hook) Schedule() {
	if !h.scheduled {
		h.scheduled = true
		hooks := &h.rule.Runtime.hooks[h.phase]
		*hooks = append(*hooks, h)
	}
}

// runHooks runs the scheduled hooks. If before is set, it runs only those with a higher priority than that level's.
func (rt *Runtime) runHooks(phase Phase, before *priorityLevel) (ran bool) {
	hooks := rt.hooks[phase]
	if len(hooks) == 0 {
		return false
	}
	slices.SortStableFunc(hooks, func(a, b *Hook) int { return a.rule.rank - b.rule.rank })
	due := 0
	for ; due < len(hooks) && (before == nil || hooks[due].rule.Priority > before.priority); due++ {
		hooks[due].scheduled = false
		hooks[due].run()
	}
	rt.hooks[phase] = slices.Delete(rt.hooks[phase], 0, due)
	return due > 0
}
