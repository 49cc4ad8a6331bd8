package sinks

import (
	"slices"
	"time"
)

const (
	actionOverhead = 160 // an Action in a slice with room to grow
	laneOverhead   = 384 // a lane, its stream and their map entry
	slabBytes      = 64 << 10
	// maxReusingLanes keeps thousands of blocked lanes from each holding a long, nearly empty list of actions.
	maxReusingLanes = 8
)

func (a *Action) footprint() int { return actionOverhead + len(a.Key) + len(a.Topic) + a.Size() }

type stream struct {
	name     string
	lanes    []*lane
	inFlight int
	splitTo  int    // if not 0, nothing is launched until the split is done
	reroute  func() // the Split's
}

// deal gives the stream so many new, empty lanes.
func (s *stream) deal(lanes int) {
	s.lanes, s.splitTo = make([]*lane, lanes), 0
	for i := range s.lanes {
		s.lanes[i] = &lane{stream: s, index: i}
	}
}

type phase uint8

const (
	idle    phase = iota // nothing unsettled
	starved              // waiting for a refill, or for its stream to be split
	ready
	sending
	backingOff // waiting to retry
	following  // its first actions are in another lane's request
)

// lane is a part of the queue that is delivered in order. Its oldest unsettled actions are in memory. If it has
// overflowed, the rest are only in the queue, with sequences in [resume, last].
type lane struct {
	stream  *stream
	index   int
	phase   phase
	movedAt time.Time // when its last request began or ended
	// readAtMove is the run's bytesRead when the lane's last request began, or before its first.
	readAtMove int
	borrows    bool // some actions may be in the buffers of reads

	actions []Action
	bytes   int
	slab    []byte
	batch   int // actions in the request in flight, or in the failed one that is to be repeated

	followers []*lane // those whose batch goes in this lane's request
	suspects  int     // the first actions, which were in a request that was halved. They are sent without any others

	overflowed   bool
	resume, last uint64
	fullInRefill int // the number of the last refill during which it became full

	failures int // in a row
	attempts int // failures that count against MaxAttempts
	holds    int // failures since the hold began
	held     bool
	heldBy   *streak // set if the lane is held because too many actions were refused
	retrying bool
	mended   bool // a Mended failure has had its free retry
	due      time.Time
	// acceptedAtFailure is the run's count of accepted requests when the lane's failures began.
	acceptedAtFailure int
}

// laneOf finds an action's lane. Unless create is set, that may be nil.
func (r *run) laneOf(action *Action, create bool) *lane {
	name, hash := r.sink.Route(action)
	s := r.recent
	if s == nil || s.name != string(name) {
		s = r.streams[string(name)]
		if s == nil {
			if !create {
				return nil
			}
			s = &stream{name: string(name)}
			s.deal(1)
			r.streams[s.name] = s
		}
		r.recent = s
	}
	return s.lanes[hash%uint32(len(s.lanes))]
}

func (r *run) activate(l *lane, now time.Time) {
	l.phase, l.movedAt, l.readAtMove = starved, now, r.bytesRead
	if r.lanes < maxReusingLanes {
		if spare, found := r.spareLists.Get().(*[]Action); found {
			l.actions = *spare
		}
	}
	r.lanes++
	r.laneBytes += laneOverhead + len(l.stream.name)
}

func (r *run) deactivate(l *lane) {
	r.clearFailures(l)
	r.endRetry(l)
	if room := cap(l.actions); room > 1 && room*actionOverhead < r.memory/(4*maxReusingLanes) {
		r.spareLists.Put(new(l.actions))
	}
	l.phase, l.slab, l.actions = idle, nil, nil
	r.lanes--
	r.laneBytes -= laneOverhead + len(l.stream.name)
}

// advance gives a lane its next phase: ready if it has actions in memory, idle if it has none at all, else starved. The
// lane must not be in r.ready, sending or backing off.
func (r *run) advance(l *lane) {
	l.phase = starved
	r.mayNeedRefill = r.mayNeedRefill || l.overflowed
	switch s := l.stream; {
	case s.splitTo != 0:
	case len(l.actions) > 0:
		l.phase = ready
		r.ready = append(r.ready, l)
	case !l.overflowed:
		r.deactivate(l)
		if len(s.lanes) == 1 { // a split stream is kept, to remember its lanes
			delete(r.streams, s.name)
			r.recent = nil
		}
	}
}

// mayBorrow reports whether a lane's actions leave so soon that they can stay in the buffers of their reads. Otherwise
// one waiting action would keep a whole buffer alive.
func (r *run) mayBorrow(l *lane) bool {
	return r.limits.BatchBytes > 0 && r.limits.Gather == 0 && r.lanes <= r.limits.InFlight && l.failures == 0 && r.bytesRead-l.readAtMove < r.memory/4
}

// keep appends an action to a lane.
func (r *run) keep(l *lane, action *Action, borrow bool) {
	l.actions = append(l.actions, *action)
	if borrow {
		l.borrows = true
	} else {
		r.copyOut(l, &l.actions[len(l.actions)-1])
	}
	l.bytes += action.footprint()
	r.actionBytes += action.footprint()
	if l.phase == starved {
		r.advance(l)
	}
}

// copyOut gives an action memory of its lane's own, unless it fills a read by itself.
func (r *run) copyOut(l *lane, action *Action) {
	size := action.footprint() - actionOverhead
	if size >= r.tuning.readBytes {
		return
	}
	if cap(l.slab)-len(l.slab) < size {
		room := size
		if r.limits.BatchBytes > 0 {
			room = max(size, min(l.bytes, slabBytes))
		}
		l.slab = make([]byte, 0, room)
	}
	action.Key, action.Topic, action.Body = l.copyToSlab(action.Key), l.copyToSlab(action.Topic), l.copyToSlab(action.Body)
	action.Extras = l.copyToSlab(action.Extras)
}

// stopBorrowing copies the actions of a lane that will wait. None of them may be in flight.
func (r *run) stopBorrowing(l *lane) {
	for i := 0; l.borrows && i < len(l.actions); i++ {
		r.copyOut(l, &l.actions[i])
	}
	l.borrows = false
}

func (l *lane) copyToSlab(b []byte) []byte {
	if len(b) == 0 {
		return nil
	}
	start := len(l.slab)
	l.slab = append(l.slab, b...)
	return l.slab[start:len(l.slab):len(l.slab)]
}

// release takes actions[from:to] out of memory.
func (r *run) release(l *lane, from, to int) {
	size := 0
	for i := from; i < to; i++ {
		size += l.actions[i].footprint()
	}
	l.bytes -= size
	r.actionBytes -= size
	l.actions = slices.Delete(l.actions, from, to)
}

// overflow notes that the lane's actions within [first, last] are left in the queue.
func (r *run) overflow(l *lane, first, last uint64) {
	if !l.overflowed {
		l.overflowed, l.resume, l.last = true, first, last
		r.overflowed = append(r.overflowed, l)
	}
	l.resume, l.last = min(l.resume, first), max(l.last, last)
}

// shed drops all but a lane's first actions from memory. A later refill reads them again.
func (r *run) shed(l *lane, keep int) {
	if keep >= len(l.actions) {
		return
	}
	r.overflow(l, l.actions[keep].Sequence, l.actions[len(l.actions)-1].Sequence)
	r.release(l, keep, len(l.actions))
	l.actions, l.slab = append([]Action(nil), l.actions...), nil
	r.mayNeedRefill = true
}

// fitting counts the lane's first actions that fit in so many bytes: at least one, if it has any.
func (l *lane) fitting(bytes int) int {
	for i := range l.actions {
		bytes -= l.actions[i].footprint()
		if bytes < 0 {
			return max(i, 1)
		}
	}
	return len(l.actions)
}

// split replaces the lanes of a stream that has nothing in flight. The new ones all start by reading the
// queue from the stream's oldest unsettled action, so a key that changes lanes keeps its order.
func (r *run) split(s *stream, now time.Time) {
	first, last := r.head, uint64(0)
	for _, l := range s.lanes {
		if l.phase == idle {
			continue
		}
		r.shed(l, 0)
		if l.overflowed {
			first, last = min(first, l.resume), max(last, l.last)
		}
		r.deactivate(l)
	}
	ofStream := func(l *lane) bool { return l.stream == s }
	r.overflowed = slices.DeleteFunc(r.overflowed, ofStream)
	r.ready = slices.DeleteFunc(r.ready, ofStream)
	r.backingOff.remove(ofStream)
	if s.reroute != nil {
		s.reroute()
		s.reroute = nil
	}
	s.deal(s.splitTo)
	for _, l := range s.lanes {
		r.activate(l, now)
		r.overflow(l, first, last)
	}
	r.mayNeedRefill = true
}
