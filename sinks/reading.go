package sinks

import (
	"fmt"
	"slices"
	"time"
)

// read reads the queue once at its head, and once for the lanes that have overflowed, as memory allows.
func (r *run) read(now time.Time) (progressed bool, err error) {
	r.claimMemory()
	if len(r.unplaced) > 0 {
		progressed = r.place(now)
	}
	// With plenty ready to send, reading on would only make lanes overflow, unless it fills their batches.
	plenty := len(r.ready) >= r.limits.InFlight && !r.mayFillBatches()
	if r.mayNeedRefill && (!plenty || r.retrying > 0) && r.makeRoom() {
		refilled, err := r.refill()
		if err != nil {
			return false, err
		}
		progressed = progressed || refilled
	}
	if r.mayHaveMore && len(r.unplaced) == 0 && !plenty && r.roomForLanes() && r.makeRoom() {
		if r.unplaced, err = r.readQueue(r.head); err != nil {
			return false, err
		}
		r.mayHaveMore = len(r.unplaced) > 0
		progressed = r.place(now) || progressed
	}
	return progressed, nil
}

// claimMemory finds the sink's present share, and gives back what it holds far past that.
func (r *run) claimMemory() {
	// Even among thousands of sinks, each has room for some requests beside the lanes that it has already.
	const minMemory = 64 << 10
	r.share.SetBusy(r.lanes > 0)
	r.memory = min(r.tuning.memory, max(r.share.Bytes(), r.laneBytes+minMemory))
	if r.actionBytes > r.memory+2*r.tuning.readBytes {
		r.makeRoom()
	}
}

// mayFillBatches reports whether there is memory to spare for larger batches. Among thousands of partitions, each
// request would otherwise hold one action.
func (r *run) mayFillBatches() bool {
	return r.limits.BatchBytes > 0 && r.laneBytes+r.actionBytes < r.memory*3/4
}

// hasRoom reports whether a lane may take another action. One that is busier than the others may pass its quota, up to
// a full batch, while there is memory to spare.
func (r *run) hasRoom(l *lane, quota int) bool {
	return l.bytes < quota || l.failures == 0 && l.bytes < r.limits.BatchBytes && r.mayFillBatches()
}

// roomForLanes limits the lanes' own overhead to half the memory, so that there is always room to refill them.
func (r *run) roomForLanes() bool { return r.laneBytes < r.memory/2 }

func (r *run) readQueue(from uint64) ([]Action, error) {
	actions, err := r.queue.Read(from, min(r.tuning.readBytes, r.memory))
	if err != nil {
		return nil, fmt.Errorf("reading the queue: %w", err)
	}
	for i := range actions {
		r.bytesRead += actions[i].Size()
	}
	return actions, nil
}

// laneQuota is how many bytes one lane may hold. The quotas add up to less than the memory, to leave room for new lanes.
func (r *run) laneQuota() int {
	limit := max(r.tuning.maxLaneBytes, 4*r.limits.BatchBytes)
	return max(1, min(limit, (r.memory-r.laneBytes)*3/4/max(r.lanes, 1)))
}

// place deals the actions at the head to their lanes. At a full lane it waits up to Limits.Patience for the lane's
// request, and then lets the lane overflow.
func (r *run) place(now time.Time) (progressed bool) {
	r.stalledOn = nil
	quota := r.laneQuota()
	for i := range r.unplaced {
		action := &r.unplaced[i]
		l := r.laneOf(action, true)
		if l.phase == idle {
			r.activate(l, now)
			quota = r.laneQuota()
		}
		switch {
		case !l.overflowed && r.hasRoom(l, quota):
			r.keep(l, action, r.mayBorrow(l))
		case !l.overflowed && r.isWorthWaitingFor(l, now):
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

// isWorthWaitingFor is also true of a lane that only awaits its turn, however long that takes: so do all the others.
func (r *run) isWorthWaitingFor(l *lane, now time.Time) bool {
	return l.failures == 0 && (now.Sub(l.movedAt) < r.limits.Patience || l.phase == ready && r.limits.Patience > 0)
}

// refill reads the queue from where one overflowed lane resumes, and also refills every other lane that resumes within that read.
func (r *run) refill() (progressed bool, err error) {
	r.refills++
	quota := r.laneQuota()
	chosen := r.nextToRefill(quota)
	if chosen == nil {
		r.mayNeedRefill = false
		return false, nil
	}
	from, end := chosen.resume, r.head
	actions, err := r.readQueue(from)
	if err != nil {
		return false, err
	}
	if len(actions) > 0 {
		end = min(end, actions[len(actions)-1].Sequence+1)
	}
	served := func(l *lane) bool {
		return l.overflowed && from <= l.resume && l.resume < end && l.fullInRefill != r.refills
	}
	for i := 0; i < len(actions) && actions[i].Sequence < end; i++ {
		action := &actions[i]
		switch l := r.laneOf(action, false); {
		case l == nil || !served(l) || action.Sequence < l.resume:
		case r.hasRoom(l, quota) && l.phase != backingOff:
			r.keep(l, action, false)
		default:
			l.resume, l.fullInRefill = action.Sequence, r.refills
		}
	}
	r.overflowed = slices.DeleteFunc(r.overflowed, func(l *lane) bool {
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

// nextToRefill usually picks the lane that is furthest behind, since its reads also serve the others once they get that
// far. Every fourth pick is round robin, so that no lane waits while another scans a long stretch of the queue.
func (r *run) nextToRefill(quota int) (chosen *lane) {
	const roundRobinEvery = 4
	roundRobin := r.refills%roundRobinEvery == 0
	for i, l := range r.overflowed {
		if l.phase == backingOff || l.stream.splitTo != 0 || l.bytes > quota/2 {
			continue
		}
		if roundRobin {
			r.overflowed = append(slices.Delete(r.overflowed, i, i+1), l)
			return l
		}
		if chosen == nil || l.resume < chosen.resume {
			chosen = l
		}
	}
	return chosen
}

// makeRoom reports whether there is memory for a read. If there is none, and nothing to send either, it frees what
// blocked lanes hold and what slow ones hold beyond their quota.
func (r *run) makeRoom() bool {
	full := func() bool { return r.laneBytes+r.actionBytes >= r.memory && r.actionBytes > 0 }
	if !full() || len(r.ready) > 0 {
		return !full()
	}
	for _, l := range r.backingOff {
		// The failed batch is shed last: if it is repeated unchanged, the receiver can drop it as a duplicate.
		r.shed(l, l.batch)
	}
	quota := r.laneQuota()
	for _, s := range r.streams {
		for _, l := range s.lanes {
			switch l.phase {
			case sending, following:
				// Keep the action that crosses the quota, since a refill would only bring it back.
				r.shed(l, max(l.batch, l.fitting(quota)+1))
			case starved:
				r.shed(l, 0)
			}
		}
	}
	if full() {
		for _, l := range r.backingOff {
			if len(l.followers) == 0 { // they stay in memory, and might leave no room to refill their leader
				r.shed(l, 0)
			}
		}
	}
	return !full()
}
