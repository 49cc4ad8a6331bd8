package window

import (
	"fmt"
	"time"

	"ecad/change"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/runtime"
)

// progress is the stored part of a windowRule.
type progress struct {
	// closed is the end of the last closed window; for a trailing window, its last now.
	closed int64
	// maxSeen is the greatest event time that was within maxClockSkew, or the number of rows. On clockAxis it is distantFuture.
	maxSeen   int64
	lastEvent int64 // on the clock
	// mustCloseNext means that the next window must close even if it is empty, so that for or OnClose learns of that.
	mustCloseNext bool
	alarm
}

func newProgress(axis axis) progress {
	return progress{closed: distantPast, maxSeen: [...]int64{clockAxis: distantFuture, eventAxis: distantPast, rowAxis: 0}[axis]}
}

// windowRule is one rule's windows over a sharedAggregate. Its hook runs closeDue between cycles or, for a trailing
// window, fireTouched after each cycle's rows.
type windowRule struct {
	progress
	*output
	shared               *sharedAggregate
	space                *keyspace.Space
	hook                 *runtime.Hook
	openWindows          *keyspace.Gauge
	recount              recount
	id                   uint64
	size, lateness, idle int64
	columns              []*column
	sources              [][]*column // for each of the output's calls

	inSet       []bool // by ruleSet: whether this rule is in it
	active      bool   // it takes the events of this batch
	lastRefused uint64 // the number of the last event that it found late or could not evaluate
	hasNewSlice bool   // since its hook last ran, an event may have begun a slice, so the timer may be wrong
	// oldest is the first slice of the open windows that has events, or distantFuture.
	oldest  int64
	ranking ranking
	touched sorter // in a trailing window, the groups that this cycle gave an event
	results []change.Value
}

func (w *windowRule) start() {
	w.findOldest()
	w.recount.start()
	w.hook.Schedule() // lateness or idle may have been edited
}

// now is the watermark: a window closes when it reaches the window's end plus lateness.
func (w *windowRule) now() int64 {
	if w.shared.axis == rowAxis {
		return w.maxSeen
	}
	return min(w.maxSeen, w.shared.runtime.Clock.UnixMicro())
}

// reached is how far windows may close, when now is at that time.
func (w *windowRule) reached(now int64) int64 { return w.shared.scale.unitOf(now - w.lateness) }

// earliest is the first timestamp that an open window holds. An event before it is late.
func (w *windowRule) earliest() int64 { return w.closed + w.shared.advance - w.size }

// slides reports whether the windows that the rule closes overlap.
func (w *windowRule) slides() bool { return !w.shared.trailing && w.size > w.shared.advance }

// retainFrom is the first timestamp that the rule may read. A sliding close also reads the slices that have just left.
func (w *windowRule) retainFrom() int64 {
	if w.slides() {
		return w.closed - w.size
	}
	return w.earliest()
}

func timeAt(timestamp int64) change.Value { return change.TimeValue(time.UnixMicro(timestamp)) }

func (w *windowRule) lateError(timestamp int64) error {
	remedy := "raise lateness to wait longer"
	if w.shared.trailing {
		remedy = "raise size to take older events"
	} else if w.idle > 0 {
		remedy = "idle closes a window at any lull that long, so raise or remove it, or else raise lateness"
	}
	return fmt.Errorf("the event is late: its time is %s, and the open windows begin at %s; %s", timeAt(timestamp), timeAt(w.shared.scale.startOf(w.earliest())), remedy)
}

func (w *windowRule) findOldest() {
	first := w.shared.firstFrom(w.earliest())
	w.oldest = first.slice
	if w.inSet[first.ruleSet] || first.slice == distantFuture {
		return
	}
	w.oldest = distantFuture
	w.shared.groupIndex.scan(w.earliest(), distantFuture, func(_ []byte, chunk indexChunk) bool {
		if w.inSet[chunk.ruleSet] {
			w.oldest = chunk.slice
		}
		return w.oldest == distantFuture
	})
}

// nextEnd returns the end of the next window that needs closing. Without one, it is beyond distantFuture.
func (w *windowRule) nextEnd() int64 {
	if w.mustCloseNext {
		return w.closed + w.shared.advance
	}
	return max(w.closed, floorTo(w.oldest, w.shared.advance)) + w.shared.advance
}

// skipEmpty closes, in one step, the empty windows that now has passed.
func (w *windowRule) skipEmpty() {
	switch reached := w.reached(w.now()); {
	case w.recount.holds || reached < w.closed+w.shared.advance:
	case w.shared.trailing:
		w.closed = reached
	default:
		w.closed = min(floorTo(reached, w.shared.advance), w.nextEnd()-w.shared.advance)
	}
}

// needsHook reports whether a window may be due, or the timer may be set too late.
func (w *windowRule) needsHook(clock int64) bool {
	now := w.maxSeen
	if w.shared.axis == clockAxis {
		now = clock
	}
	return w.hasNewSlice || w.reached(now) >= w.closed+w.shared.advance ||
		w.idle > 0 && w.hasTimer && w.timer.Due().UnixMicro() > clock+w.idle
}

// due returns when on the clock the next window closes, if no more events come.
func (w *windowRule) due() int64 {
	if w.recount.holds {
		return distantFuture
	}
	due, end := distantFuture, w.shared.scale.startOf(w.nextEnd())
	if end < distantFuture && end+w.lateness <= w.maxSeen {
		if w.shared.axis == rowAxis {
			return distantPast
		}
		due = end + w.lateness
	}
	if w.idle > 0 && w.oldest < distantFuture {
		idled := w.lastEvent + w.idle
		if begins := w.shared.scale.startOf(floorTo(w.oldest, w.shared.advance)); begins > w.maxSeen {
			idled = max(idled, begins) // an event from the future waits for the clock
		}
		due = min(due, idled)
	}
	return due
}

// closeDue closes the windows whose time has come, and sets the timer for the next.
func (w *windowRule) closeDue() {
	if w.elsewhere {
		w.withdraw()
		return
	}
	s, due := w.shared, w.due()
	for due <= s.runtime.Clock.UnixMicro() && s.runtime.State.Err() == nil {
		w.closed = w.nextEnd()
		if start := w.closed - w.size; s.scale.startOf(start) < s.scale.startOf(w.closed) { // a zone may skip a whole day
			w.mustCloseNext = w.oldest < w.closed && (w.rule.OnClose != nil || w.hasFor)
			w.close(start, w.closed)
		}
		if w.oldest < w.earliest() {
			w.findOldest()
		} else if w.isQuiet() {
			w.skipUnchanged()
		}
		s.pool.Trim()
		due = w.due()
	}
	w.skipEmpty()
	w.wakeAt(w.space, due)
	var open int64
	if w.oldest < distantFuture {
		open = max(1, (floorTo(s.scale.unitOf(w.now())+w.size, s.advance)-w.nextEnd())/s.advance+1)
	}
	w.finishHook(open)
}

// isQuiet reports whether the last close fired nothing, and whether another over the same events would not either.
func (w *windowRule) isQuiet() bool {
	r := &w.ranking
	return w.rule.Paused() || r.valid && len(r.leaders) == 0 && r.cutoff == nil && w.rule.OnClose == nil
}

// skipUnchanged passes over the windows that are due and hold the same events as the last, but for the last of them.
// With a size of 30d and an advance of 1ms, one event is in billions.
func (w *windowRule) skipUnchanged() {
	s, closed, clock := w.shared, w.closed, w.shared.runtime.Clock.UnixMicro()
	if w.oldest >= closed || w.due() > clock {
		return
	}
	unchanged := floorTo(min(w.oldest+w.size, s.firstFrom(closed).slice), s.advance)
	// The first is due if the rule is idle, or now has passed it.
	for _, last := range []int64{unchanged, min(unchanged, floorTo(w.reached(w.now()), s.advance))} {
		w.closed = max(closed, last-s.advance)
		if w.due() <= clock {
			w.ranking.end = w.closed
			return
		}
	}
	w.closed = closed
}

func (w *windowRule) finishHook(open int64) {
	if more := open - w.openWindows.Value(); more != 0 {
		w.openWindows.Add(more)
	}
	w.hasNewSlice, w.shared.changed = false, true
	w.shared.expiryHook.Schedule()
}

func (w *windowRule) onTimer(time.Time, []byte) {
	w.hasTimer = false
	w.hook.Schedule()
}

// fireTouched fires a trailing window for the groups that the cycle has given an event.
func (w *windowRule) fireTouched() {
	if w.elsewhere {
		w.withdraw()
		return
	}
	s := w.shared
	s.endBatch()
	w.skipEmpty()
	open := w.openWindows.Value()
	w.begin(w.closed-w.size, w.closed)
	w.touched.drain(func(touched *item) bool {
		open = 1
		group := s.peekGroup(touched.key)
		if group == nil {
			return true
		}
		if end := w.trailingEnd(&group.Value, touched); w.compute(&group.Value, end-w.size+1, end+1) {
			if s.axis == eventAxis {
				w.setBounds(timeAt(end-w.size), timeAt(end))
			}
			w.offer(&item{key: touched.key, values: w.results})
		}
		s.pool.Trim()
		return s.runtime.State.Err() == nil
	})
	due := distantFuture
	if s.axis == clockAxis && open > 0 {
		// A timer frees the slices once the last of them has expired.
		due = w.lastEvent + w.size + s.bucketSize
		if due <= w.closed {
			open, due = 0, distantFuture
		}
	}
	w.wakeAt(w.space, due)
	w.finishHook(open)
}

// compute sets results to a group's values and aggregates over [start, end), and reports whether it has events there.
func (w *windowRule) compute(group *node, start, end int64) bool {
	rows := w.collectPartial(group, start, end)
	if rows > 0 {
		w.finishResults(group, rows, end)
	}
	return rows > 0
}

func (w *windowRule) collectPartial(group *node, start, end int64) (rows int64) {
	partial := w.shared.scratch.collected
	for _, c := range w.columns {
		clear(partial[c.at : c.at+c.measure.width()])
	}
	return w.collect(group, start, end, partial, w.columns)
}

func (w *windowRule) finishResults(group *node, rows, end int64) {
	partial := w.shared.scratch.collected
	w.results = append(w.results[:0], group.group...)
	for i, columns := range w.sources {
		result := resultOf(&w.calls[i], columns, partial, rows)
		if len(columns) > 0 && columns[0].measure == runCounts {
			result = change.IntValue(countOf(result) + w.runsAcross(group, columns[0], end))
		}
		w.results = append(w.results, result)
	}
}

// runsAcross counts the runs that begin before a timestamp, and end at it or later.
func (w *windowRule) runsAcross(group *node, c *column, timestamp int64) int64 {
	ahead := w.shared.scratch.blank
	w.collect(group, timestamp, distantFuture, ahead, []*column{c})
	across := countOf(ahead[c.at+runEnds]) - countOf(ahead[c.at+runStarts])
	clear(ahead[c.at : c.at+runCounts.width()])
	return across
}
