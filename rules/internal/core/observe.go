package core

import "time"

// Sent is an action as an observer sees it. Its bytes are valid only during the call.
type Sent struct {
	// Moment is the same for all the actions of one transaction, timer or request.
	Moment  uint64
	Time    time.Time
	ByTimer bool
	Rule    string
	// Sink is empty for a derived event, which has a name in Emit, and neither Key nor Data.
	Sink, Emit string
	Key, Data  []byte
}

// tell shows the runtime's observer an action that has gone out.
func (r *Rule) tell(done *rendered) {
	rt, f := r.Runtime, &r.Runtime.firing
	m := &rt.Moment
	rt.sent = Sent{Moment: m.Serial, Time: m.Commit.Time, ByTimer: m.cause == byTimer, Rule: r.Name, Sink: done.sink, Emit: done.event.name}
	if done.sink != "" {
		rt.sent.Key, rt.sent.Data = f.buffer[done.keyAt:done.topicAt], f.buffer[done.dataAt:done.end-1]
	}
	rt.Observer(&rt.sent)
	rt.sent.Key, rt.sent.Data = nil, nil
}
