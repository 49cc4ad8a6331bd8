package loop

import (
	"context"
	"errors"
	"sync/atomic"

	"ecad/internal/evaluator"
	"ecad/internal/shard"
	"ecad/internal/shardlog"
	"ecad/replication"
)

// ErrNewStream means that the stream must be opened anew, from the evaluator's position. Nothing is wrong.
var ErrNewStream = errors.New("the stream must be opened anew")

// Stream is one connection's worth of the log.
type Stream struct {
	inbox    *inbox
	started  atomic.Bool
	detached atomic.Bool // the loop is to take no more from it
	outcome  chan error
	cancel   context.CancelFunc
	done     chan struct{}

	// These are the loop's: what it took from the inbox last, the part that it has not added yet, and the stream's
	// error if they were its last.
	events, left []replication.Event
	ended        error
}

// OpenStream has the loop evaluate the log from its position on. The request needs only Started, Confirmed and
// AcceptGap. The stream outlives ctx and Follow, so that it can confirm the last deliveries.
func (l *Loop) OpenStream(ctx context.Context, request replication.StreamRequest) (*Stream, error) {
	s, reading := newStream(ctx)
	err := l.Do(ctx, func(e *evaluator.Evaluator) error {
		if e.CopiesAreVoid() {
			return ErrNewStream
		}
		request.From, request.Tables = e.BeginStream()
		e.StreamMatches(&request)
		request.KeysOnly, l.stream = e.KeysOnly(), s
		return nil
	})
	if err != nil {
		s.cancel()
		return nil, err
	}
	started, acceptGap := request.Started, request.AcceptGap
	request.Emit = s.inbox.put
	request.Started = func() {
		s.started.Store(true)
		started()
		signal(s.inbox.ready)
	}
	request.AcceptGap = func(gap *replication.Gap) bool {
		return acceptGap(gap) && s.inbox.put(reading, &replication.Event{Kind: evaluator.GapAccepted}) == nil
	}
	go func() {
		defer close(s.done)
		s.inbox.end(l.options.Source.Stream(reading, request))
	}()
	return s, nil
}

func newStream(ctx context.Context) (_ *Stream, reading context.Context) {
	reading, cancel := context.WithCancel(context.WithoutCancel(ctx))
	return &Stream{inbox: newInbox(), outcome: make(chan error, 1), cancel: cancel, done: make(chan struct{})}, reading
}

// OpenFrames is OpenStream for a shard. read passes on the frames of its log, and always returns an error.
func (l *Loop) OpenFrames(ctx context.Context, read func(_ context.Context, from shard.Place, emit func(shardlog.Frame) error) error) (*Stream, error) {
	s, reading := newStream(ctx)
	s.started.Store(true)
	var from shard.Place
	err := l.Do(ctx, func(e *evaluator.Evaluator) error {
		if err := e.Resume(); err != nil {
			return err
		}
		e.BeginStream()
		from, l.stream = e.View().Shard.Place, s
		return nil
	})
	if err != nil {
		s.cancel()
		return nil, err
	}
	go func() {
		defer close(s.done)
		s.inbox.end(read(reading, from, func(frame shardlog.Frame) error { return s.inbox.put(reading, frame.Event()) }))
	}()
	return s, nil
}

// Follow returns when the loop can take no more from the stream, or ctx ends. The loop then begins no new round.
func (s *Stream) Follow(ctx context.Context) error {
	defer s.detached.Store(true)
	select {
	case err := <-s.outcome:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// HangUp returns once the connection is closed. The Stream may be nil.
func (s *Stream) HangUp() {
	if s != nil {
		s.cancel()
		<-s.done
	}
}

func (s *Stream) refill() {
	if len(s.left) == 0 && s.ended == nil {
		s.events, s.ended = s.inbox.take(s.events)
		s.left = s.events
	}
}
