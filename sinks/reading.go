package sinks

import (
	"fmt"
	"slices"
	"time"
)

// read takes one step at the head of the queue and one for the lanes that fell behind it, as memory allows.
func (r *run) read(now time.Time) (progressed bool, err error) {
	if len(r.unplaced) > 0 {
		progressed = r.place(now)
	}
	// With plenty ready to send, reading on would only make lanes overflow.
	plenty := len(r.ready) >= r.limits.InFlight
	if r.hunger && (!plenty || r.retrying > 0) && r.makeRoom() {
		refilled, err := r.refill()
		if err != nil {
			return false, err
		}
		progressed = progressed || refilled
	}
	if r.unseen && len(r.unplaced) == 0 && !plenty && r.roomForLanes() && r.makeRoom() {
		if r.unplaced, err = r.readQueue(r.head); err != nil {
			return false, err
		}
		r.unseen = len(r.unplaced) > 0
		progressed = r.place(now) || progressed
	}
	return progressed, nil
}

// roomForLanes gives lanes themselves half the memory at most, so that each can always be refilled.
func (r *run) roomForLanes() bool { return r.keeping < r.tuning.memory/2 }

func (r *run) readQueue(from uint64) ([]Action, error) {
	actions, err := r.queue.Read(from, r.tuning.readBytes)
	if err != nil {
		return nil, fmt.Errorf("reading the queue: %w", err)
	}
	return actions, nil
}

// share is how many bytes a lane may hold. All shares together leave room for new lanes.
func (r *run) share() int {
	most := max(r.tuning.laneBytes, 4*r.limits.BatchBytes)
	return max(1, min(most, (r.tuning.memory-r.keeping)*3/4/max(r.lanes, 1)))
}

// place deals the actions at the head to their lanes, passing over the lanes that are full.
func (r *run) place(now time.Time) (progressed bool) {
	r.stalledOn = nil
	share := r.share()
	for i := range r.unplaced {
		action := &r.unplaced[i]
		l := r.laneOf(action, true)
		if l.phase == idle {
			r.activate(l, now)
			share = r.share()
		}
		switch {
		case !l.overflowed && l.bytes < share:
			r.keep(l, action)
		case !l.overflowed && l.failures == 0 && now.Sub(l.movedAt) < r.limits.Patience:
			r.unplaced, r.stalledOn = r.unplaced[i:], l
			return i > 0
		default:
			r.overflow(l, action.Sequence, action.Sequence)
		}
		r.head = action.Sequence + 1
		progressed = true
	}
	r.unplaced = nil
	return progressed
}

// refill reads once from where a hungry lane resumes, for every lane that resumes within that read.
func (r *run) refill() (progressed bool, err error) {
	r.refills++
	share := r.share()
	hungry := r.hungriest(share)
	if hungry == nil {
		r.hunger = false
		return false, nil
	}
	from, end := hungry.resume, r.head
	actions, err := r.readQueue(from)
	if err != nil {
		return false, err
	}
	if len(actions) > 0 {
		end = min(end, actions[len(actions)-1].Sequence+1)
	}
	served := func(l *lane) bool {
		return l.overflowed && from <= l.resume && l.resume < end && l.refusedIn != r.refills
	}
	for i := 0; i < len(actions) && actions[i].Sequence < end; i++ {
		action := &actions[i]
		switch l := r.laneOf(action, false); {
		case l == nil || !served(l) || action.Sequence < l.resume:
		case l.bytes < share && l.phase != resting:
			r.keep(l, action)
		default:
			l.resume, l.refusedIn = action.Sequence, r.refills
		}
	}
	r.overflown = slices.DeleteFunc(r.overflown, func(l *lane) bool {
		if served(l) {
			l.resume = end
		}
		if l.resume <= l.last {
			return false
		}
		l.overflowed = false
		if l.phase == starved {
			r.advance(l)
		}
		return true
	})
	return true, nil
}

// hungriest picks the lane to refill. Mostly that is the one furthest behind, which gathers the others as it
// reaches them. Now and then it is the next in turn, so that none waits for the whole of another's long search.
func (r *run) hungriest(share int) (chosen *lane) {
	const turnEvery = 4
	inTurn := r.refills%turnEvery == 0
	for i, l := range r.overflown {
		if l.phase == resting || l.stream.splitTo != 0 || l.bytes > share/2 {
			continue
		}
		if inTurn {
			r.overflown = append(slices.Delete(r.overflown, i, i+1), l)
			return l
		}
		if chosen == nil || l.resume < chosen.resume {
			chosen = l
		}
	}
	return chosen
}

// makeRoom reports whether there is memory for a read. If there is none, and nothing to send either, it takes
// back what blocked lanes hold and what slow ones hold beyond their share.
func (r *run) makeRoom() bool {
	full := func() bool { return r.keeping+r.holding >= r.tuning.memory && r.holding > 0 }
	if !full() || len(r.ready) > 0 {
		return !full()
	}
	for _, l := range r.resting {
		// A batch that is repeated whole lets the sink drop it as a duplicate, so it goes last.
		r.shed(l, l.batch)
	}
	share := r.share()
	for _, s := range r.streams {
		for _, l := range s.lanes {
			switch l.phase {
			case sending:
				// It keeps the action that takes it past its share, which a refill would only bring back.
				r.shed(l, max(l.batch, l.fitting(share)+1))
			case starved:
				r.shed(l, 0)
			}
		}
	}
	if full() {
		for _, l := range r.resting {
			r.shed(l, 0)
		}
	}
	return !full()
}
