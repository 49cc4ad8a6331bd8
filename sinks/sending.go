package sinks

import (
	"container/heap"
	"errors"
	"fmt"
	"time"
)

// attempt is what the loop knew of a lane's first action when it sent it.
type attempt struct {
	number       int     // counted against MaxAttempts
	heldBy       *streak // the refusals that held it
	sinkWorks    bool    // another action has been accepted since
	blocksOthers bool    // some action cannot be tried until this one is settled
	mended       bool    // it has had its free retry
	// othersAccepted says that it has failed before, and that another request has succeeded since.
	othersAccepted bool
	sinkIsDown     bool
}

// result is the outcome of one request, after its actions were settled in the queue.
type result struct {
	lane         *lane
	delivered    int
	deadLettered int // how many of the actions after the delivered ones
	failure      *Failure
	heldBy       *streak
	split        *Split
	halve        bool // the request is to be sent again as two
	mended       bool // the request is to be sent again at once
	queueErr     error
}

// mayRetry reserves half the requests for lanes that have not failed, since a failing request may hang until its
// timeout. Each retry that succeeds allows one more, so after an outage lanes come back together and share reads.
func (r *run) mayRetry() bool {
	return len(r.backingOff) > 0 && r.retrying < max(1, r.limits.InFlight/2)+r.goodRetries
}

func (r *run) nextRetry() time.Time {
	return later(r.backingOff[0].due, later(r.nextRequestAt(), r.throttle.nextRetry))
}

// launch starts as many requests as the limits allow.
func (r *run) launch(now time.Time) (progressed bool) {
	for r.inFlight < r.limits.InFlight && !now.Before(r.nextRequestAt()) {
		if r.mayRetry() && !now.Before(r.nextRetry()) {
			l := heap.Pop(&r.backingOff).(*lane)
			l.retrying = true
			r.retrying++
			r.throttle.retried(now, &r.tuning)
			r.advance(l)
			progressed = true
		} else if len(r.ready) == 0 {
			break
		}
		if len(r.ready) == 0 {
			continue
		}
		l := r.ready[0]
		r.ready[0], r.ready = nil, r.ready[1:]
		if l.stream.splitTo == 0 {
			r.start(l, now)
		} else {
			l.phase = starved
		}
		progressed = true
	}
	return progressed
}

func (r *run) start(l *lane, now time.Time) {
	if l.batch == 0 && r.limits.Gather > 0 {
		r.gather(l)
	} else if l.batch == 0 {
		l.batch = l.fitting(r.limits.BatchBytes)
	}
	l.batch = min(l.batch, len(l.actions))
	l.phase, l.movedAt, l.readAtMove = sending, now, r.bytesRead
	l.stream.inFlight++
	r.inFlight++
	r.throttle.launched(now)
	r.rate.launched(now, r.limits.Interval)
	id := Lane{Stream: l.stream.name, Index: l.index, Of: len(l.stream.lanes)}
	batch, try := l.request(), attempt{
		number: l.attempts + 1, heldBy: l.heldBy, sinkWorks: l.heldBy != nil && l.heldBy.ended.Load(),
		blocksOthers: len(l.actions) > 1 || l.overflowed || !r.roomForLanes(),
		mended:       l.mended, othersAccepted: l.failures > 0 && r.accepted > l.acceptedAtFailure, sinkIsDown: r.throttle.isDown(),
	}
	go func() {
		outcome := r.send(id, batch, try)
		outcome.lane = l
		r.results <- outcome
	}()
}

// send makes one request and settles what it can. It runs beside the loop, and touches none of its state.
func (r *run) send(id Lane, batch []Action, try attempt) (outcome result) {
	delivered, err := r.sink.Send(r.sending, id, batch)
	accepted := delivered > 0
	failure, isClassified := errors.AsType[*Failure](err)
	if isClassified && failure.Moot && (try.sinkWorks || !r.refusals.isHolding(batch[0].Topic)) {
		delivered, err = len(batch), nil
	}
	outcome.delivered = delivered
	if delivered > 0 {
		if err := r.queue.Delivered(batch[:delivered]); err != nil {
			return result{queueErr: fmt.Errorf("recording a delivery: %w", err)}
		}
	}
	if accepted {
		if err := r.refusals.accepted(batch[0].Topic); err != nil {
			return result{queueErr: err}
		}
		try = attempt{number: 1}
	}
	if err == nil || r.sending.Err() != nil {
		return outcome
	}
	if split, ok := errors.AsType[*Split](err); ok {
		outcome.split = split
		return outcome
	}
	if !isClassified {
		failure = &Failure{Err: err}
	}
	if failure.Mended && !try.mended {
		outcome.mended = true
		return outcome
	}
	outcome.failure = failure
	cause := err.Error() + failure.Detail
	switch {
	case r.mustHalve(failure, batch, try):
		outcome.halve = true
	case failure.Fault == BadAction && failure.Refused:
		deadLetter, heldBy, err := r.refusals.refused(batch[delivered].Topic, try, time.Now())
		if err != nil {
			return result{queueErr: err}
		}
		if deadLetter {
			outcome.deadLettered = 1
		}
		if heldBy != nil {
			outcome.failure, outcome.heldBy = r.refusals.hold(failure), heldBy
		}
	case failure.Fault == BadAction:
		outcome.deadLettered = 1
	case failure.Fault == Transient && r.isLastTry(try):
		outcome.deadLettered = len(batch) - delivered
		cause = fmt.Sprintf("gave up at attempt %d (max_attempts): %s", try.number, cause)
	}
	for _, action := range batch[delivered : delivered+outcome.deadLettered] {
		if err := r.queue.Bury(action, cause); err != nil {
			return result{queueErr: fmt.Errorf("recording a dead letter: %w", err)}
		}
	}
	return outcome
}

func (r *run) isLastTry(try attempt) bool { return r.maxAttempts > 0 && try.number >= r.maxAttempts }

// finish applies a request's outcome to its lane.
func (r *run) finish(outcome result) error {
	l, s, failure, now := outcome.lane, outcome.lane.stream, outcome.failure, time.Now()
	r.inFlight--
	s.inFlight--
	if outcome.queueErr != nil {
		return outcome.queueErr
	}
	if failure != nil {
		r.goodRetries = 0
	} else if l.retrying {
		r.goodRetries++
	}
	r.endRetry(l)
	l.movedAt = now
	settled := outcome.delivered + outcome.deadLettered
	if settled > 0 {
		settled -= r.dismissFollowers(l)
		r.release(l, 0, settled)
		l.suspects = max(0, l.suspects-settled)
		remaining, attempts := l.batch-settled, l.attempts
		r.clearFailures(l)
		if l.suspects > 0 { // the second half was in the failed requests too
			l.attempts = attempts
		}
		if failure != nil && outcome.deadLettered == 0 {
			l.batch = remaining
		}
	}
	if outcome.delivered > 0 {
		r.accepted++
	}
	if outcome.delivered > 0 || failure != nil && failure.Fault == BadAction {
		r.throttle.answered()
	}
	if failure != nil {
		r.throttle.failed(failure, now, &r.tuning)
	}
	r.report(outcome)
	l.mended = l.mended || outcome.mended
	switch {
	case outcome.halve:
		r.halve(l, failure, now)
	case failure != nil && (outcome.deadLettered == 0 || outcome.heldBy != nil):
		l.heldBy = outcome.heldBy
		r.backOff(l, failure, now)
	default:
		if outcome.split != nil {
			s.splitTo, s.reroute = outcome.split.Lanes, outcome.split.Reroute
		}
		r.advance(l)
	}
	if s.splitTo != 0 && s.inFlight == 0 {
		r.split(s, now)
	}
	return nil
}

func (r *run) report(outcome result) {
	if outcome.delivered > 0 {
		r.health.Delivered()
	}
	if outcome.deadLettered > 0 {
		r.health.DeadLettered(outcome.failure.Error())
	} else if outcome.failure != nil {
		r.health.Failed(outcome.failure.Error())
	}
}

// backOff counts a lane's failure, and schedules its retry.
func (r *run) backOff(l *lane, failure *Failure, now time.Time) {
	r.stopBorrowing(l)
	l.failures++
	if l.failures == 1 {
		r.blocked += 1 + len(l.followers)
		l.acceptedAtFailure = r.accepted
		for _, follower := range l.followers {
			follower.failures = 1
		}
	}
	r.setHeld(l, failure.Fault == BadSink)
	delay := r.tuning.retry.After(l.failures)
	if l.held {
		l.holds++
		delay = r.tuning.hold.After(l.holds)
	} else {
		l.attempts++
	}
	l.phase, l.due = backingOff, now.Add(max(delay, failure.RetryAfter))
	heap.Push(&r.backingOff, l)
}

func (r *run) clearFailures(l *lane) {
	if l.failures > 0 {
		r.blocked--
	}
	r.setHeld(l, false)
	l.failures, l.attempts, l.batch, l.heldBy, l.mended = 0, 0, 0, nil, false
}

func (r *run) setHeld(l *lane, held bool) {
	if held && !l.held {
		r.held++
		l.holds = 0
	} else if l.held && !held {
		r.held--
	}
	l.held = held
}

func (r *run) endRetry(l *lane) {
	if l.retrying {
		l.retrying = false
		r.retrying--
	}
}
