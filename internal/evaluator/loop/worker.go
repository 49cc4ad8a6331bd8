package loop

import (
	"context"
	"fmt"
	"time"

	"ecad/internal/evaluator"
	"ecad/internal/store"
	"ecad/netdelta"
	"ecad/rules"
	"ecad/txnassembler"
)

const (
	// roundTime is how long the loop goes on stepping before it looks for requests and commits.
	roundTime = 20 * time.Millisecond
	// outboxPoll is how often a full outbox or disk is measured again.
	outboxPoll = 100 * time.Millisecond
	// After a round that took longer than this, the loop waits as long for each further request; see giveWay.
	requestGap = 100 * time.Millisecond
)

// worker is the loop's goroutine, and the state that no other touches.
type worker struct {
	*Loop
	evaluator *evaluator.Evaluator
	pacer     pacer
	// interrupted means that TakeBack must be called before the evaluator is used again. That is put off, since a
	// daemon that is stopping can leave it to the next start.
	interrupted     bool
	lastRound       time.Duration
	answeredAt      time.Time // the last request
	blockedWarnedAt time.Time
	warnedOf        string // the cause of that warning
	// isIrreversible means that the present round has failed in work that TakeBack cannot undo.
	isIrreversible bool
	oversized      oversizedStep
}

func (w *worker) run() {
	defer close(w.closed)
	defer w.evaluator.Close()
	timer := time.NewTimer(time.Hour)
	defer timer.Stop()
	for {
		began := w.occupy()
		next := w.round()
		w.lastRound = time.Since(began)
		w.occupiedSince.Store(nil)
		timer.Reset(next.within)
		select {
		case r := <-w.requests:
			w.answer(r)
		case <-next.events:
		case <-next.synced:
		case <-timer.C:
		case <-w.wake:
		case <-w.closing:
			return
		}
		w.giveWay()
	}
}

func (w *worker) occupy() time.Time {
	now := time.Now()
	w.occupiedSince.Store(&now)
	return now
}

func (w *worker) answer(r *request) {
	w.occupy()
	r.done <- w.serve(r)
	w.occupiedSince.Store(nil)
	w.answeredAt = time.Now()
}

// giveWay serves requests after a slow round, for at most as long as that took. A reload or a check is a series of
// them, and would otherwise wait for one slow step between each two.
func (w *worker) giveWay() {
	for began := time.Now(); w.lastRound > requestGap && time.Since(began) < w.lastRound; {
		select {
		case r := <-w.requests:
			w.answer(r)
		case <-time.After(max(requestGap-time.Since(w.answeredAt), time.Millisecond)):
			return
		}
	}
}

// round evaluates for a while, if there is a stream, and commits if it is time to.
func (w *worker) round() wait {
	e, s := w.evaluator, w.stream
	if w.interrupted || e.Err() != nil {
		w.endStream()
		return wait{within: time.Hour}
	}
	var room int64
	if s != nil && !s.detached.Load() && w.holds.Load() == 0 && !w.watchdog.isParked() {
		room = w.measureRoom()
	}
	if room > 0 {
		w.interruptibly(func() { w.runSteps(s, room) })
	}
	var next wait
	if !w.interrupted {
		next = w.pacer.pace(e, time.Now())
	}
	// Whoever holds the loop would not learn that the rows it has written are gone, so then a full disk is a Failure.
	if w.mustGiveUpStep() && w.holds.Load() == 0 {
		w.interrupted = true
		w.oversized.note(e.Position())
	}
	if w.interrupted {
		return w.round() // ends the stream
	}
	w.publishView()
	if w.endStream() {
		return next
	}
	if room > 0 && !e.AwaitsFeed() {
		next.events = s.inbox.ready
		if next.eager {
			s.inbox.expect()
		}
	} else if w.Blocked() != nil {
		next.within = min(next.within, outboxPoll)
	}
	return next
}

// runSteps goes on until nothing is left to do, the outbox has no room, or the round's time is up.
func (w *worker) runSteps(s *Stream, room int64) {
	e, began := w.evaluator, time.Now()
	full := e.Writer().Produced() + room
	// Until the server has accepted the stream, our position may lie in a gap, so nothing is due by it.
	started := s.started.Load()
	s.refill()
	e.NoteCommands(w.options.Commands.Waiting())
	if engine := e.Engine(); engine != nil { // a shard may have no rules yet
		w.options.Activity.Attach(engine)
	}
	for e.Err() == nil && !e.NeedsNewStream() {
		if len(s.left) > 0 && !e.HasTransaction() {
			e.Add(&s.left[0])
			s.left = s.left[1:]
			continue
		}
		if !started && !e.HasTransaction() || !e.Step() {
			clear(s.events[:len(s.events)-len(s.left)]) // lets go of the rows
			return
		}
		if e.Writer().Produced() >= full || time.Since(began) >= roundTime {
			signal(w.wake)
			return
		}
	}
}

// endStream tells Follow if the stream can go no further, and reports whether there is none now.
func (w *worker) endStream() bool {
	e, s := w.evaluator, w.stream
	switch {
	case s == nil:
		return true
	case s.detached.Load():
	case w.interrupted:
		s.outcome <- ErrNewStream
	case e.Err() != nil:
		s.outcome <- Failure{e.Err()}
	case e.NeedsNewStream():
		s.outcome <- ErrNewStream
	case s.ended != nil && len(s.left) == 0 && !e.HasTransaction():
		s.outcome <- fmt.Errorf("reading the log: %w", s.ended)
	default:
		return false
	}
	w.stream = nil
	return true
}

func (w *worker) serve(r *request) (err error) {
	e := w.evaluator
	if w.interrupted && r.unlessInterrupted {
		return store.ErrInterrupted
	}
	if w.interrupted {
		w.interrupted = false
		w.watchdog.reset(e.Writer())
		e.TakeBack()
		w.publishView()
	}
	switch {
	case e.Err() != nil:
	case r.interruptible:
		if err = e.Commit(); err != nil { // so that an interruption takes back nothing else
			break
		}
		e.NoteCommands(w.options.Commands.Waiting())
		w.interruptibly(func() {
			round := w.watchdog.look().round
			defer context.AfterFunc(r.ctx, func() { w.watchdog.interrupt(round) })()
			err = r.do(e)
		})
	default:
		err = r.do(e)
	}
	switch {
	case w.interrupted:
		return err // nil if it had committed by then
	case e.Err() != nil:
		return Failure{e.Err()}
	}
	w.publishView()
	return err
}

func (w *worker) interruptibly(work func()) {
	w.watchdog.begin()
	work()
	w.interrupted = w.watchdog.end() || w.mustGiveUpStep()
}

func (w *worker) publishView() { w.views.publish(w.evaluator.View()) }

// Starting implements evaluator.Driver, as do the methods below.
func (w *worker) Starting(engine *rules.Engine, host *rules.Host) {
	host.Asker, host.Kept = w.options.Lookups.Asker(w.watchdog.lookups), w.options.OnResultKept
	w.options.Activity.Forget()
	w.options.Activity.Attach(engine)
}

func (w *worker) IsAhead(commit time.Time) bool { return w.Clock.IsAhead(w.watchdog.lookups, commit) }

func (w *worker) Evaluating(txn *txnassembler.Transaction, effect *netdelta.Effect) error {
	w.options.Activity.BeginTransaction(txn, effect)
	return nil
}

func (w *worker) Evaluated() { w.options.Activity.EndTransaction() }

func (w *worker) Uninterrupted(work func()) {
	if !w.watchdog.end() {
		work()
		w.isIrreversible = w.evaluator.Err() != nil
		w.watchdog.begin()
	}
}

func (w *worker) Committing(checkpoint evaluator.Checkpoint) (durable func()) {
	w.pacer.committed(checkpoint.Actions, time.Now())
	view := w.evaluator.View()
	w.views.publish(view)
	w.options.Commands.Applied(checkpoint.Command, view.Pauses)
	show := w.options.Activity.Committing()
	return func() {
		show()
		if checkpoint.Position != nil {
			w.options.Durable(checkpoint)
		}
	}
}
