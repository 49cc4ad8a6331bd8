package exactlyonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"ecad/sinks"
)

var errIdle = errors.New("the queue is empty")

// session is the state of one call of Run.
//
// After a failure it is not known what was committed. So the session claims the Progress again, which waits for or fences
// out any transaction still in flight, and only then settles a group or gives it up.
type session struct {
	*Runner
	identity Identity

	groups     []*Group // read, and not settled
	from       uint64   // where they begin
	hasBacklog bool     // the queue had more behind them
	settled    uint64   // the groups through this sequence are applied, or are dead letters
	buried     uint64   // the last action that an earlier session made a dead letter

	progress    Progress
	claimed     bool // progress is known to match the receiver's
	everClaimed bool
	leftOpen    bool // an Apply has failed since the last claim

	groupLimit int
	verdict    verdict
}

// verdict sums up the failures of one group.
type verdict struct {
	group    uint64 // the sequence of its first action
	attempts int
	cause    string // empty while it is worth another try
}

// load reads what earlier sessions left in the store.
func (s *session) load(ctx context.Context) (err error) {
	if s.buried, err = s.options.Letters.Buried(ctx); err != nil {
		return err
	}
	s.settled = s.buried
	s.identity, err = s.options.DataDir.Identity(ctx)
	s.identity.Store = cmp.Or(s.identity.Store, s.options.Store)
	return err
}

func (s *session) disconnect() {
	s.backend.Disconnect()
	s.claimed = false
}

func (s *session) claim(ctx context.Context) error {
	if err := s.backend.Claim(ctx, s); err != nil {
		s.disconnect()
		return err
	}
	s.progress, s.claimed, s.everClaimed, s.leftOpen = s.backend.Progress(), true, true, false
	return nil
}

// releaseReaders ends a transaction that a stop has cut short, since the next Claim may never come: the sink may have
// been removed, or ecad be stopped for long.
func (s *session) releaseReaders(stopped context.Context) {
	if !s.traits.BlocksReaders || !s.leftOpen || errors.Is(context.Cause(stopped), sinks.ErrAbort) {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(stopped), releaseTime)
	defer cancel()
	if err := s.claim(ctx); err != nil {
		s.health.Warn("a transaction may be left open, which holds back its readers until the sink is started again or it times out", slog.String("error", err.Error()))
	}
}

// await returns when there may be more to read.
func (s *session) await(ctx context.Context) {
	s.share.SetBusy(false)
	var expired <-chan time.Time
	if at := s.backend.Expires(); !at.IsZero() {
		expired = time.After(time.Until(at))
	}
	select {
	case <-ctx.Done():
	case <-s.queue.Arrived():
	case <-expired:
		s.disconnect()
	}
}

// readSize returns how many bytes of actions to take at once.
func (s *session) readSize() int {
	if s.traits.Batches {
		return max(readBytes, s.share.Bytes()/3) // one part is sent, one is read meanwhile, and one is for encoding
	}
	return readBytes
}

// read returns the next groups from that sequence on. It changes nothing in the session.
func (s *session) read(from uint64) (groups []*Group, isFull bool, err error) {
	return readGroups(s.queue, s.traits.Kind, from, s.readSize())
}

// advance does the next thing towards settling the first groups: it claims, applies them, or gives one up.
func (s *session) advance(ctx context.Context) (err error) {
	if !s.claimed && s.traits.BlocksReaders {
		return s.claim(ctx)
	}
	if len(s.groups) == 0 {
		if s.groups, s.hasBacklog, err = s.read(s.from); err != nil {
			return err
		} else if len(s.groups) == 0 {
			return errIdle
		}
		s.share.SetBusy(s.traits.Batches)
	}
	head := s.groups[0]
	if head.Last <= s.buried {
		return s.dequeue(1)
	}
	if head.Last <= s.settled {
		return s.settle(ctx, 1)
	}
	if at := s.backend.Expires(); !at.IsZero() && time.Now().After(at) {
		s.disconnect()
	}
	if !s.claimed {
		return s.claim(ctx)
	}
	if !s.isNew(head) {
		return s.settleOld(ctx, head)
	}
	if cause := s.deadLetterCause(head); cause != "" {
		return s.deadLetter(ctx, head, cause)
	}
	count := 1
	// A retried group begins an Apply, so that all before it have been recorded.
	for count < min(s.groupLimit, len(s.groups)) && !s.groups[count].Retried && s.deadLetterCause(s.groups[count]) == "" && s.isNew(s.groups[count]) {
		count++
	}
	return s.attempt(ctx, s.groups[:count])
}

// deadLetterCause returns the cause for which a group must become dead letters, if there is one.
func (s *session) deadLetterCause(g *Group) string {
	switch {
	case g.unreadable != nil:
		return g.unreadable.Error()
	case g.Depth > s.options.MaxCascade:
		return fmt.Sprintf("the action would write at depth %d, and max_cascade is %d; end the loop with a condition in when, or raise max_cascade", g.Depth, s.options.MaxCascade)
	case g.First == s.verdict.group:
		return s.verdict.cause
	}
	return ""
}

func (s *session) attempt(ctx context.Context, groups []*Group) error {
	work, last := &Work{Groups: groups, MaxBytes: s.readSize() + readBytes, session: s, reader: s.reader()}, groups[len(groups)-1].Last
	var next []*Group
	var nextIsFull bool
	var reading sync.WaitGroup
	if s.traits.Batches && s.hasBacklog && len(groups) == len(s.groups) {
		reading.Go(func() {
			if ahead, isFull, err := s.read(last + 1); err == nil { // the next read meets an error again
				next, nextIsFull = ahead, isFull
			}
		})
	}
	s.health.SetInFlight(1)
	err := s.backend.Apply(ctx, work)
	s.health.SetInFlight(0)
	reading.Wait()
	if work.setAside {
		s.groups = nil
	}
	if err != nil {
		return s.judge(ctx, groups, err)
	}
	s.progress, s.groupLimit = s.backend.Progress(), min(2*s.groupLimit, s.traits.MaxGroups)
	s.health.Superseded(work.superseded.count, work.superseded.named)
	if work.setAside {
		s.settled = last // what is left of the groups is read again, and settled
		return nil
	}
	err = s.settle(ctx, len(groups))
	if next != nil {
		s.groups, s.hasBacklog = next, nextIsFull
	}
	return err
}

// judge notes what a failure shows of the first group. It returns nil if the next try need not wait.
func (s *session) judge(ctx context.Context, groups []*Group, err error) error {
	s.claimed, s.leftOpen, s.groupLimit = false, true, 1
	if s.verdict.group != groups[0].First {
		s.verdict = verdict{group: groups[0].First}
	}
	switch fault, ranAlone := FaultOf(err), len(groups) == 1; {
	case errors.Is(err, ErrTryAgain):
		return nil
	case fault == sinks.BadAction:
		if ranAlone {
			s.verdict.cause = err.Error()
		}
		return nil
	case fault == sinks.BadSink && s.traits.BlocksReaders:
		_ = s.claim(ctx) // before the long wait; if it fails, the next try says why
	case fault == sinks.Transient && ranAlone && !errors.Is(err, ErrConflict):
		s.verdict.attempts++
		if s.verdict.attempts == s.options.MaxAttempts {
			s.verdict.cause = fmt.Sprintf("gave up at attempt %d (max_attempts): %v", s.verdict.attempts, err)
		}
	}
	return err
}

// settle takes the first groups out of the queue, as applied.
func (s *session) settle(ctx context.Context, count int) error {
	if err := s.record(ctx, s.groups[:count]); err != nil {
		return err
	}
	s.health.Delivered()
	return s.dequeue(count)
}

func (s *session) dequeue(count int) error {
	small := 0
	deliver := func(actions []sinks.Action) error {
		if err := s.queue.Delivered(actions); err != nil {
			return stopError{fmt.Errorf("recording a delivery: %w", err)}
		}
		return nil
	}
	first, last := s.groups[0], s.groups[count-1]
	for _, g := range s.groups[:count] {
		small += len(g.actions)
	}
	err := deliver(first.actions[:small])  // the groups of one read lie side by side
	if err == nil && last.actions == nil { // only a read's last group can be large
		err = last.each(s.queue, deliver)
	}
	s.from, s.groups = last.Last+1, s.groups[count:]
	if len(s.groups) == 0 {
		s.groups = nil
	}
	return err
}

func (s *session) deadLetter(ctx context.Context, g *Group, cause string) error {
	s.health.DeadLettered(cause)
	if g.count > 1 {
		cause = fmt.Sprintf("%s; none of the %d actions that commit together was applied", cause, g.count)
	}
	each := func(visit func([]sinks.Action) error) error { return g.each(s.queue, visit) }
	if err := s.options.Letters.Bury(ctx, each, cause); err != nil {
		return stopError{fmt.Errorf("recording dead letters: %w", err)}
	}
	return s.dequeue(1)
}
