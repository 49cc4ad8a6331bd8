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
	// maxPipelined is how many statements go in one round trip, and maxGroups how many groups are settled at once.
	maxPipelined, maxGroups = 1024, 256
	// maxConnectionAge bounds how long a table's earlier definition is trusted.
	maxConnectionAge = 30 * time.Second
)

var errIdle = errors.New("the queue is empty")

// session is the state of one call of Run.
//
// After a failure it is not known what was committed. So the session claims its row again, which waits for or fences
// out any transaction still in flight, and only then settles a group or gives it up.
type session struct {
	*Runner
	identity Identity

	groups  []*group // read, and not settled
	from    uint64   // where they begin
	settled uint64   // the groups through this sequence are applied, or are dead letters

	connection  connection
	expires     time.Time
	tables      map[string]*table
	cachesEmpty bool // nothing has been prepared or described that could be out of date
	update      string
	row         appliedRow
	claimed     bool // row is known to match the database
	everClaimed bool

	groupLimit, pipelineDepth int
	verdict                   verdict
}

// verdict sums up the failures of one group.
type verdict struct {
	group    uint64 // the sequence of its first action
	attempts int
	cause    string // empty while it is worth another try
}

func newSession(r *Runner) *session {
	return &session{Runner: r, update: r.sink.updateApplied(), groupLimit: maxGroups, pipelineDepth: maxPipelined}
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

func (s *session) disconnect() {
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
		s.disconnect()
	}
}

// advance does the next thing towards settling the first groups: it claims the row, applies them, or gives one up.
func (s *session) advance(ctx context.Context) (err error) {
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
		s.disconnect()
	}
	if !s.claimed {
		if err = s.claim(ctx); err != nil {
			s.disconnect()
		}
		return err
	}
	if !s.isNew(head) {
		return s.settleOld(ctx, head)
	}
	if cause := s.deadLetterCause(head); cause != "" {
		return s.deadLetter(ctx, head, cause)
	}
	count := 1
	for count < min(s.groupLimit, len(s.groups)) && s.deadLetterCause(s.groups[count]) == "" && s.isNew(s.groups[count]) {
		count++
	}
	return s.attempt(ctx, s.groups[:count])
}

// deadLetterCause returns the cause for which a group must become dead letters, if there is one.
func (s *session) deadLetterCause(g *group) string {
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
	// A refusal is surely this group's fault only if it ran alone, and with no cached definition of a table that may
	// have been altered.
	conclusive := len(groups) == 1 && s.cachesEmpty
	s.cachesEmpty = false
	s.health.SetInFlight(1)
	err := s.apply(ctx, groups)
	s.health.SetInFlight(0)
	if err == nil {
		s.groupLimit, s.pipelineDepth = min(2*s.groupLimit, maxGroups), min(2*s.pipelineDepth, maxPipelined)
		return s.settle(len(groups))
	}
	s.claimed, s.groupLimit = false, 1
	if s.verdict.group != groups[0].first {
		s.verdict = verdict{group: groups[0].first}
	}
	switch faultOf(err) {
	case sinks.BadAction:
		if conclusive {
			s.verdict.cause = err.Error()
		}
		s.tables, s.cachesEmpty = map[string]*table{}, true
		if s.connection.reset(ctx) != nil {
			s.disconnect()
		}
		return nil
	case sinks.Transient:
		if errors.Is(err, errTimeout) {
			s.pipelineDepth = max(1, s.pipelineDepth/32)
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
	s.disconnect()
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

func (s *session) deadLetter(ctx context.Context, g *group, cause string) error {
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
