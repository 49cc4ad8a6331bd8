package sql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"ecad/sinks"
)

const (
	// mostStride is how many statements go in one round trip, and mostWindow how many groups are settled at once.
	mostStride, mostWindow = 1024, 256
	// connectionAge bounds how long a table's earlier definition is trusted.
	connectionAge = 30 * time.Second
)

var errIdle = errors.New("the queue is empty")

// session is the state of one call of Run.
//
// A failure leaves open what was committed. So after each, the session claims its row anew, which waits for or
// fences out what may be in flight, and only then settles a group or gives it up.
type session struct {
	*Runner
	identity Identity

	groups  []*group // read, and not settled
	from    uint64   // where they begin
	settled uint64   // the groups through this sequence are applied or buried

	connection connection
	expires    time.Time
	tables     map[string]*table
	unused     bool // nothing has been prepared or described that could be out of date
	update     string
	row        applied
	claimed    bool // row is the database's
	everOurs   bool

	window, stride int
	verdict        verdict
}

// verdict is what the failures of one group come to.
type verdict struct {
	group    uint64 // its first
	attempts int
	cause    string // empty while it is worth another try
}

func newSession(r *Runner) *session {
	return &session{Runner: r, update: r.sink.updateApplied(), window: mostWindow, stride: mostStride}
}

// load reads what earlier sessions left in the store.
func (s *session) load(ctx context.Context) (err error) {
	if s.settled, err = s.options.Letters.Buried(ctx); err != nil {
		return err
	}
	s.identity, err = s.options.DataDir.Identity(ctx)
	s.identity.Store = cmp.Or(s.identity.Store, s.options.Store)
	return err
}

func (s *session) hangUp() {
	if s.connection != nil {
		s.connection.close()
	}
	s.connection, s.claimed = nil, false
}

// await returns when there may be more to read.
func (s *session) await(ctx context.Context) {
	var expired <-chan time.Time
	if s.connection != nil {
		expired = time.After(time.Until(s.expires))
	}
	select {
	case <-ctx.Done():
	case <-s.queue.Arrived():
	case <-expired:
		s.hangUp()
	}
}

// step settles the first groups, or comes closer to that.
func (s *session) step(ctx context.Context) (err error) {
	if len(s.groups) == 0 {
		if s.groups, err = readGroups(s.queue, s.from); err != nil {
			return err
		} else if len(s.groups) == 0 {
			return errIdle
		}
	}
	head := s.groups[0]
	if head.last <= s.settled {
		return s.settle(1)
	}
	if time.Now().After(s.expires) {
		s.hangUp()
	}
	if !s.claimed {
		if err = s.claim(ctx); err != nil {
			s.hangUp()
		}
		return err
	}
	if !s.isNew(head) {
		return s.settleOld(ctx, head)
	}
	if cause := s.whyNot(head); cause != "" {
		return s.bury(ctx, head, cause)
	}
	count := 1
	for count < min(s.window, len(s.groups)) && s.whyNot(s.groups[count]) == "" && s.isNew(s.groups[count]) {
		count++
	}
	return s.attempt(ctx, s.groups[:count])
}

// whyNot returns the cause for which a group must become dead letters, if there is one.
func (s *session) whyNot(g *group) string {
	switch {
	case g.unreadable != nil:
		return g.unreadable.Error()
	case g.Depth > s.options.MaxCascade:
		return fmt.Sprintf("the action would write at depth %d, and max_cascade is %d; end the loop with a condition in when, or raise max_cascade", g.Depth, s.options.MaxCascade)
	case g.first == s.verdict.group:
		return s.verdict.cause
	}
	return ""
}

func (s *session) attempt(ctx context.Context, groups []*group) error {
	// Only then is a refusal surely this group's, and not due to a table that has been altered.
	conclusive := len(groups) == 1 && s.unused
	s.unused = false
	s.health.SetInFlight(1)
	err := s.apply(ctx, groups)
	s.health.SetInFlight(0)
	if err == nil {
		s.window, s.stride = min(2*s.window, mostWindow), min(2*s.stride, mostStride)
		return s.settle(len(groups))
	}
	s.claimed, s.window = false, 1
	if s.verdict.group != groups[0].first {
		s.verdict = verdict{group: groups[0].first}
	}
	switch faultOf(err) {
	case sinks.BadAction:
		if conclusive {
			s.verdict.cause = err.Error()
		}
		s.tables, s.unused = map[string]*table{}, true
		if s.connection.reset(ctx) != nil {
			s.hangUp()
		}
		return nil
	case sinks.Transient:
		if errors.Is(err, errTimeout) {
			s.stride = max(1, s.stride/32)
		}
		if len(groups) == 1 && !errors.Is(err, errConflict) {
			s.verdict.attempts++
			if s.verdict.attempts == s.options.MaxAttempts {
				s.verdict.cause = fmt.Sprintf("gave up at attempt %d (max_attempts): %v", s.verdict.attempts, err)
			}
		}
	case sinks.BadSink:
		err = held(err, "grant the privilege, or make the database writable")
	}
	s.hangUp()
	return err
}

// settle takes the first groups out of the queue, as applied.
func (s *session) settle(count int) error {
	s.health.Delivered()
	return s.dequeue(count)
}

func (s *session) dequeue(count int) error {
	var small []sinks.Action
	deliver := func(actions []sinks.Action) error {
		if err := s.queue.Delivered(actions); err != nil {
			return queueError{fmt.Errorf("recording a delivery: %w", err)}
		}
		return nil
	}
	for _, g := range s.groups[:count] {
		small = append(small, g.actions...)
	}
	err := deliver(small)
	last := s.groups[count-1]
	if err == nil && last.actions == nil { // only a read's last group can be large
		err = last.each(s.queue, deliver)
	}
	s.from, s.groups = last.last+1, s.groups[count:]
	if len(s.groups) == 0 {
		s.groups = nil
	}
	return err
}

func (s *session) bury(ctx context.Context, g *group, cause string) error {
	s.health.DeadLettered(cause)
	if g.count > 1 {
		cause = fmt.Sprintf("%s; none of the %d actions that commit together was applied", cause, g.count)
	}
	each := func(visit func([]sinks.Action) error) error { return g.each(s.queue, visit) }
	if err := s.options.Letters.Bury(ctx, each, cause); err != nil {
		return queueError{fmt.Errorf("recording dead letters: %w", err)}
	}
	return s.dequeue(1)
}
