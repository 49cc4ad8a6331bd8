package daemon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ecad/change"
	"ecad/replication"
	"ecad/txnassembler"
)

// follow evaluates one stream until it or ctx ends.
func (p *Daemon) follow(ctx context.Context, s *stream) error {
	var events, left []replication.Event
	var ended error
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for {
		select {
		case p.turn <- struct{}{}:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		live, reading := s.started.Load(), p.holds == 0 && !p.outboxFull()
		if reading && !p.restart {
			if len(left) == 0 {
				events, ended = s.inbox.take(events)
				left = events
			}
			left = p.evaluate(left, live)
			if len(left) > 0 {
				signal(s.inbox.ready)
			} else {
				clear(events) // lets go of the rows
			}
		}
		next := p.pace(time.Now())
		err := p.failure
		if err == nil && p.restart {
			err = errRestart
		} else if err == nil && ended != nil && len(left) == 0 {
			err = fmt.Errorf("reading the log: %w", ended)
		}
		<-p.turn
		if err != nil {
			return err
		}

		ready := s.inbox.ready
		if !reading {
			ready, next.within = nil, min(next.within, holdPoll)
		} else if next.eager {
			s.inbox.expect()
		}
		timer.Reset(next.within)
		select {
		case <-ready:
		case <-p.wake:
		case <-next.synced:
		case <-timer.C:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// holdPoll is how often a full outbox is measured again.
const holdPoll = 100 * time.Millisecond

// evaluate takes events in order, until one calls for a new stream. Marks wait until the source has vouched for
// our position, which it has if live. It returns the events that are left.
func (p *Daemon) evaluate(events []replication.Event, live bool) (left []replication.Event) {
	p.feed.attach(p.engine)
	for left = events; len(left) > 0 && p.failure == nil && !p.restart; left = left[1:] {
		p.fail(p.take(&left[0]))
	}
	if live && p.failure == nil && !p.restart && !p.afterGap {
		p.runDue(nil)
	}
	if p.failure == nil {
		p.noteNextDue()
		p.view.update(func(v *viewed) { v.position, v.clock = p.position, p.engine.Clock() })
	}
	return left
}

// fail stops all evaluation and all commits, since the rules may be part of the way through a moment.
func (p *Daemon) fail(err error) {
	if err != nil && p.failure == nil {
		p.failure = fatal{err}
	}
}

func (p *Daemon) take(event *replication.Event) error {
	if event.Kind == gapAccepted {
		p.afterGap = true
		p.redactions.LoseTrack()
		p.writer.Leap() // the gap may come from a data_dir that was restored from a backup
		p.noteGap()
		return nil
	}
	txn, err := p.assembler.Add(event)
	if errors.Is(err, txnassembler.ErrUnknownPrepared) {
		p.log.Warn("an XA transaction was committed unseen", "error", err.Error())
	} else if err != nil {
		return err
	}
	if event.End == nil {
		return nil
	}
	if txn != nil {
		p.runDue(event.End)
		if p.restart || p.failure != nil {
			return nil
		}
		if err := p.apply(txn); err != nil {
			return err
		}
	}
	p.keepRedactions(event.End)
	if p.afterGap {
		return p.crossGap(event.End)
	}
	if event.Kind != replication.Progress || isNews(p.position, event.End) {
		p.position, p.batch.dirty = event.End, true
	}
	return p.commitIfLarge()
}

// isNews keeps an idle stream from causing commits. A token can change while its place in the log does not.
func isNews(known, reported change.Position) bool {
	return !known.Reached(reported) || reported.Reached(known) && reported.Token() != known.Token()
}

func (p *Daemon) apply(txn *txnassembler.Transaction) error {
	if len(txn.Altered) > 0 {
		p.engine.AlteredIn(txn)
		p.doubtCopies()
		if p.next != nil {
			p.next.staged.AlteredIn(txn)
		}
	}
	if txn.Len() > 0 || len(txn.Messages) > 0 {
		effect, err := p.folder.Fold(txn)
		if err != nil {
			return err
		}
		p.advance(txn.Clock)
		if p.failure != nil {
			return nil
		}
		p.noteTransaction(txn.End)
		p.feed.beginTransaction(txn, effect, p.engine.IsNamed, p.view.transactions.Load())
		if err := p.engine.Transaction(txn, effect); err != nil {
			return err
		}
		p.feed.endTransaction()
		if p.next != nil {
			if err := p.next.staged.Transaction(txn, effect); err != nil {
				return err
			}
		}
		// No commit may come between the transaction and its position.
		for p.engine.FireTimer(txn.Clock) {
		}
		p.view.transactions.Add(1)
		p.view.writes.Add(uint64(txn.Len()))
	}
	return p.assembler.Done(txn)
}

// advance moves the clock, and fires the timers on its way.
func (p *Daemon) advance(to time.Time) {
	for p.failure == nil && p.engine.FireTimer(to) {
		p.batch.dirty = true
		p.fail(p.commitIfLarge())
	}
	p.fail(p.writer.Err())
	p.engine.Advance(to)
}

// crossGap takes up a position that need not follow the last one at all.
func (p *Daemon) crossGap(to change.Position) error {
	if !to.Reached(p.position) {
		p.commands.dueThrough = p.commands.last
	}
	p.position, p.afterGap = to, false
	p.voidCopies()
	if err := p.commit(); err != nil {
		return err
	}
	p.writer.Wait()
	p.confirmer.resume(checkpoint{to, p.writer.Sequence()})
	return nil
}

// outboxFull applies max_outbox. Reading stops between two runs of events, so a transaction may go past it.
func (p *Daemon) outboxFull() bool {
	limit := int64(p.Config().MaxOutbox)
	full := p.store.OutboxBytes() >= limit
	if full != p.view.outboxFull.Swap(full) && full && time.Since(p.batch.fullWarnedAt) >= time.Minute {
		p.batch.fullWarnedAt = time.Now()
		p.log.Warn(outboxFullCause, "max_outbox", limit)
	}
	return full
}

const outboxFullCause = "reading has stopped, and the database's log grows: queued actions and dead letters have reached max_outbox; " +
	"put the sink right, drop dead letters, or raise max_outbox"
