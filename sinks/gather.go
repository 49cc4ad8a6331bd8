package sinks

import (
	"cmp"
	"slices"
	"time"
)

const (
	// lookAhead, times Limits.Gather, is how many ready lanes are searched for actions that fit into a request.
	lookAhead = 10
	// triesBeforeHalving is how often a request may fail, while others succeed, before one of its actions is suspected.
	triesBeforeHalving = 3
	// triesBeforeHalvingAlone applies while no other request succeeds, maybe because there is none.
	triesBeforeHalvingAlone = 8
)

// joiner is a Sink with Limits.Gather that cannot put just any two actions into one request.
type joiner interface {
	Joins(first, next *Action) bool
}

// gather fills a new request with a lane's first actions, and then with those of other ready lanes.
//
// The first lane leads the request: it alone is ready, sending or backing off, and the others follow it. They stay
// together until the request is settled or halved, so a retry has the same bytes.
func (r *run) gather(leader *lane) {
	if leader.suspects > 0 {
		leader.batch = leader.suspects
		return
	}
	first, actions, bytes := &leader.actions[0], 1, leader.actions[0].footprint()
	sink, isPicky := r.sink.(joiner)
	take := func(l *lane) {
		for ; l.batch < len(l.actions) && actions < r.limits.Gather; l.batch++ {
			next := &l.actions[l.batch]
			if bytes+next.footprint() > r.limits.BatchBytes || isPicky && !sink.Joins(first, next) {
				return
			}
			actions, bytes = actions+1, bytes+next.footprint()
		}
	}
	leader.batch = 1
	take(leader)
	var passedOver []*lane
	seen := 0
	for ; seen < len(r.ready) && seen/lookAhead < r.limits.Gather && actions < r.limits.Gather; seen++ {
		l := r.ready[seen]
		if l.batch == 0 && l.suspects == 0 && l.failures == 0 { // any other is retried by itself
			take(l)
			if l.batch > 0 {
				l.phase, leader.followers = following, append(leader.followers, l)
				continue
			}
		}
		passedOver = append(passedOver, l)
	}
	taken := seen - len(passedOver)
	clear(r.ready[:taken])
	r.ready = r.ready[taken:]
	copy(r.ready, passedOver)
}

// request returns the actions of a lane's request, its followers' included, in firing order.
func (l *lane) request() []Action {
	actions := l.actions[:l.batch:l.batch]
	if len(l.followers) == 0 {
		return actions
	}
	actions = append(make([]Action, 0, l.batch+len(l.followers)), actions...)
	for _, follower := range l.followers {
		actions = append(actions, follower.actions[:follower.batch]...)
	}
	slices.SortFunc(actions, func(a, b Action) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return actions
}

// mustHalve reports whether a gathered request's failure may be the fault of just one of its several actions.
func (r *run) mustHalve(failure *Failure, batch []Action, try attempt) bool {
	if r.limits.Gather == 0 || len(batch) == 1 {
		return false
	}
	if failure.Fault != Transient || failure.AllLanes {
		return failure.Fault == BadAction
	}
	// Some receivers answer a bad action with a server error. But an outage must not grind the batches down to single actions.
	return r.isLastTry(try) || try.othersAccepted && try.number >= triesBeforeHalving ||
		try.number%triesBeforeHalvingAlone == 0 && !try.sinkIsDown
}

// halve makes two requests of a failed one. Those of different lanes are independent; within a lane, the second half
// waits for the first. After a transient failure the halves back off, and keep the count of attempts.
func (r *run) halve(leader *lane, failure *Failure, now time.Time) {
	attempts, failures := leader.attempts, leader.failures+1
	if r.accepted > leader.acceptedAtFailure {
		failures = 1 // the receiver is up, so a long backoff would only delay the good actions
	}
	resend := func(half *lane) {
		half.attempts = attempts
		if failure.Fault == BadAction {
			r.advance(half)
			return
		}
		r.backOff(half, &Failure{RetryAfter: max(failure.RetryAfter, r.tuning.retry.After(failures))}, now)
		half.failures = failures
	}
	lanes := append([]*lane{leader}, leader.followers...)
	for _, l := range lanes {
		batch := l.batch
		r.clearFailures(l)
		l.batch = batch
	}
	if len(lanes) == 1 {
		leader.suspects, leader.batch = leader.batch, leader.batch/2
		resend(leader)
		return
	}
	for half := range slices.Chunk(lanes, (len(lanes)+1)/2) {
		half[0].followers = half[1:]
		resend(half[0])
	}
}

// dismissFollowers ends a settled request for the lanes that followed, and returns how many actions they had in it.
func (r *run) dismissFollowers(leader *lane) (actions int) {
	for _, l := range leader.followers {
		actions += l.batch
		r.release(l, 0, l.batch)
		r.clearFailures(l)
		r.advance(l)
	}
	leader.followers = nil
	return actions
}
