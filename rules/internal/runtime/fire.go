package runtime

import (
	"time"

	"ecad/internal/writelog"
	"ecad/rules/internal/action"
	"ecad/rules/internal/eval"
	"ecad/sinks"
)

// Sent is an action as an observer sees it. Its bytes are valid only during the call.
type Sent struct {
	// Moment numbers the cycle: it is the same for all the actions of one transaction, timer or request.
	Moment  uint64
	Time    time.Time
	ByTimer bool
	Rule    string
	// Sink is empty for a derived event, which has a name in Emit, and neither Key nor Data.
	Sink, Emit string
	Key, Data  []byte
	// Extras are those of the sinks.Action.
	Extras []byte
	// Failure is set in place of Sink, Emit and Data if the firing has become a dead letter.
	Failure string
}

// Fire sends the actions for the bound occurrence, or makes one dead letter if any of them fails.
func (r *Rule) Fire(list *action.List) {
	if r.Paused() {
		return
	}
	rt := r.Runtime
	defer rt.renderer.Release()
	rendered, err := rt.renderer.Render(r.envelope, list, r.Context)
	if err != nil {
		r.failAt(r.Context.Occurrence, list.Role, err)
		return
	}
	for i := range rendered {
		switch done := &rendered[i]; {
		case r.sharesFiring && !r.ownsAction(done):
		case done.Sink == "":
			rt.raise(done.Event)
			r.observe(done, &sinks.Action{})
		default:
			r.observe(done, r.enqueue(done))
		}
	}
	if r.OnFire != nil && list == r.Do {
		r.OnFire(r.Context.Occurrence)
	}
	if r.accountsForFiring() {
		r.counts.noteFiring(rt.Cycle.Commit.Time)
	}
}

// Send fires one action whose key and data are rendered already, and returns its sequence number. The identity must be
// unique among the rule's actions in this cycle. Without a sink, the firing is only numbered and counted.
func (r *Rule) Send(sink string, identity, key, data []byte) (sequence uint64, err error) {
	if err := action.CheckSize(len(data)); err != nil {
		return 0, err
	}
	rt := r.Runtime
	r.counts.noteFiring(rt.Cycle.Commit.Time)
	if sink == "" {
		return rt.Outbox.NextSequence(), nil
	}
	defer rt.renderer.Release()
	done := rt.renderer.Wrap(r.envelope, &rt.Cycle, sink, identity, key, data)
	queued := r.enqueue(done)
	r.observe(done, queued)
	return queued.Sequence, nil
}

func (r *Rule) enqueue(done *action.Rendered) *sinks.Action {
	rt := r.Runtime
	var age uint64
	if done.Write != nil {
		age = r.retriedAge()
	}
	if age != 0 && r.IsDivided() && !r.ownsAction(done) {
		age = writelog.UnknownAge
	}
	sealed := rt.renderer.Seal(done, rt.Outbox.NextSequence())
	rt.groups.Stamp(done, sealed, r.Kind == "window", &rt.Cycle, rt.Clock)
	if age != 0 {
		writelog.MarkRetried(sealed, age)
	}
	rt.Outbox.Enqueue(done.Sink, sealed)
	return sealed
}

func (r *Rule) observe(done *action.Rendered, queued *sinks.Action) {
	rt := r.Runtime
	if rt.Observer == nil {
		return
	}
	cycle := &rt.Cycle
	rt.sent = Sent{Moment: cycle.Serial, Time: cycle.Commit.Time, ByTimer: cycle.Cause == eval.ByTimer, Rule: r.Name, Sink: done.Sink, Emit: done.Event.Name}
	if done.Sink != "" {
		rt.sent.Key, rt.sent.Data, rt.sent.Extras = queued.Key, queued.Data(), queued.Extras
	}
	rt.Observer(&rt.sent)
	rt.sent = Sent{}
}

// endClose runs after each close of a window that writes to a sql sink. It empties the tables of mode replace for which
// the close had no rows, and ends the close's groups.
func (r *Rule) endClose() {
	rt := r.Runtime
	for i := range r.Do.Actions {
		if a := &r.Do.Actions[i]; !r.Paused() && rt.groups.LeftEmpty(a) {
			ordinal := rt.groups.NextOrdinal(a.Sink, &rt.Cycle, rt.Clock)
			r.enqueue(rt.renderer.RenderEmpty(r.envelope, &rt.Cycle, r.Do, i, ordinal))
		}
	}
	rt.groups.EndClose(r.Do)
	rt.groups.EndClose(r.Resolve)
}
