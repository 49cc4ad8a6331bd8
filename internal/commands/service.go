package commands

import (
	"context"
	"time"

	"ecad/internal/evaluator"
	"ecad/internal/evaluator/loop"
	"ecad/internal/state"
)

// Service takes commands from the HTTP API. It is safe for concurrent use.
type Service struct {
	Queue *Queue
	Loop  *loop.Loop
	// Streaming reports whether the log is being read, so that it is worth waiting for a command to be applied.
	Streaming func() bool
	// ClaimSlot, if set, is called before an event or a subscription is stored for rules that have yet to start.
	ClaimSlot func(context.Context) error
}

// stampTimeout is how long a command waits for the source's position, before it is stored without one.
const stampTimeout = 1500 * time.Millisecond

// changesState is false of a pause and of a resume.
func changesState(c *evaluator.Command) bool {
	return c.Kind == evaluator.RaiseEvent || c.Kind == evaluator.RaiseEvents || c.Kind == evaluator.ChangeSubscriptions
}

// submit stamps a command with the source's present position, and stores it.
func (s *Service) submit(ctx context.Context, c *evaluator.Command, admit func(state.Store) bool) (serial uint64, err error) {
	asking, cancel := context.WithTimeout(ctx, stampTimeout)
	defer cancel()
	if head, err := s.Loop.Clock.Head(asking); err == nil {
		c.Position, c.Time = head.Position.Token(), head.Time
		if changesState(c) && s.ClaimSlot != nil && !s.Loop.View().Started {
			if err := s.ClaimSlot(ctx); err != nil {
				return 0, err
			}
		}
	} else {
		c.Time = s.Loop.Clock.Now()
	}
	serial, err = s.Queue.add(ctx, c, int64(s.Loop.View().Settings.MaxOutbox), admit)
	s.Loop.Wake()
	return serial, err
}

// awaitApplied reports whether a command is applied by the time that ctx ends. Without a stream it does not wait.
func (s *Service) awaitApplied(ctx context.Context, serial uint64) bool {
	for {
		applied, progress := s.Queue.isApplied(serial)
		if applied || !s.Streaming() || ctx.Err() != nil {
			return applied
		}
		select {
		case <-progress:
		case <-ctx.Done():
		}
	}
}
