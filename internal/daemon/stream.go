package daemon

import (
	"context"
	"errors"
	"sync/atomic"

	"ecad/replication"
)

// gapAccepted is the inbox's own kind of event: the next position is beyond a gap.
const gapAccepted replication.EventKind = 0

var errRestart = errors.New("the stream must be opened anew")

// stream is one connection's worth of the log.
type stream struct {
	inbox   *inbox
	started atomic.Bool
	cancel  context.CancelFunc
	done    chan struct{}
}

// openStream reads on from the evaluator's position. It outlives ctx, so that it can confirm the last deliveries.
func (p *Daemon) openStream(ctx context.Context) (s *stream, err error) {
	if err := p.retakeCopies(ctx); err != nil {
		return nil, err
	}
	err = p.inTurn(ctx, func() error {
		p.restart = false
		p.assembler.Reset()
		p.redactions.Revert()
		reading, cancel := context.WithCancel(context.WithoutCancel(ctx))
		s = &stream{inbox: newInbox(), cancel: cancel, done: make(chan struct{})}
		request := replication.StreamRequest{
			From: p.position, Tables: p.streamedTables(), Emit: s.inbox.put, Confirmed: p.confirmer.confirmed,
			Started: func() {
				s.started.Store(true)
				p.noteStreaming()
				signal(s.inbox.ready)
				signal(p.copiesStale)
			},
			AcceptGap: func(gap *replication.Gap) bool { return p.acceptGap(reading, s, gap) },
		}
		go func() {
			defer close(s.done)
			s.inbox.end(p.source.Stream(reading, request))
		}()
		return nil
	})
	return s, err
}

func (s *stream) close() {
	if s != nil {
		s.cancel()
		<-s.done
	}
}

// mayAcceptGap holds only until ecad has first caught up: a flag given for one gap must not excuse the next.
func (p *Daemon) mayAcceptGap() bool { return p.options.AcceptLogGap && !p.ticks.caughtUpOnce.Load() }

func (p *Daemon) logAcceptedGap(gap *replication.Gap) {
	p.log.Warn("going on past a gap in the log, as --accept-gap log allows; rules miss its changes", "gap", gap.Cause)
}

func (p *Daemon) acceptGap(ctx context.Context, s *stream, gap *replication.Gap) bool {
	if !p.mayAcceptGap() {
		return false
	}
	p.logAcceptedGap(gap)
	p.confirmer.suspend() // the earlier positions may lie ahead in the server's new history
	return s.inbox.put(ctx, &replication.Event{Kind: gapAccepted}) == nil
}
