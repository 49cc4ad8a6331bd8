package window

import (
	"fmt"
	"time"

	"ecad/change"
	"ecad/rules/internal/core"
)

// progress is how far a member has got.
type progress struct {
	// closed is the end of the last closed window; for a trailing one, its last now.
	closed int64
	// seen is the greatest event time within the tolerance, or the number of rows.
	seen      int64
	lastEvent int64 // on the clock
	// shown means that somebody must hear of the next close, even if its window is empty.
	shown    bool
	hasTimer bool
	timer    core.Timer
}

// member is one rule's windows over a share.
type member struct {
	progress
	*output
	share                *share
	space                *core.Space
	hook                 *core.Hook
	openWindows          *core.Gauge
	id                   uint64
	size, lateness, idle int64
	columns              []*column
	sources              [][]*column // for each of the output's calls

	hears   []bool // by audience
	active  bool   // in this round
	stirred bool   // by a slice that may be new
	// oldest is the first slice of the open windows that has events, or distantFuture.
	oldest  int64
	ranking ranking
	touched sorter // of a trailing window
	partial []change.Value
	results []change.Value
}

func (m *member) start() {
	m.findOldest()
	m.hook.Touch() // lateness or idle may have been edited
}

func (m *member) now() int64 {
	if m.share.axis == rowAxis {
		return m.seen
	}
	return min(m.seen, m.share.runtime.Clock.UnixMicro())
}

// earliest is the first position that an open window holds.
func (m *member) earliest() int64 { return m.closed + m.share.advance - m.size }

// horizon is the first position that the member may read. A sliding window looks at what has just left it.
func (m *member) horizon() int64 {
	if m.share.trailing || m.size == m.share.advance {
		return m.earliest()
	}
	return m.closed - m.size
}

func timeAt(position int64) change.Value { return change.TimeValue(time.UnixMicro(position)) }

func (m *member) lateError(position int64) error {
	remedy := "raise lateness to wait longer"
	if m.share.trailing {
		remedy = "raise size to take older events"
	}
	return fmt.Errorf("the event is late: its time is %s, and the open windows begin at %s; %s", timeAt(position), timeAt(m.earliest()), remedy)
}

func (m *member) findOldest() {
	first := m.share.firstFrom(m.earliest())
	m.oldest = first.slice
	if m.hears[first.audience] || first.slice == distantFuture {
		return
	}
	m.oldest = distantFuture
	m.share.groupRoster.scan(m.earliest(), distantFuture, func(_ []byte, chunk rosterChunk) bool {
		if m.hears[chunk.audience] {
			m.oldest = chunk.slice
		}
		return m.oldest == distantFuture
	})
}

// nextEnd returns the end of the next window that needs closing. Without one, it is past all times.
func (m *member) nextEnd() int64 {
	if m.shown {
		return m.closed + m.share.advance
	}
	return max(m.closed, floorTo(m.oldest, m.share.advance)) + m.share.advance
}

// skipEmpty closes, in one step, the empty windows that now has passed.
func (m *member) skipEmpty() {
	switch reached := m.now() - m.lateness; {
	case reached < m.closed+m.share.advance:
	case m.share.trailing:
		m.closed = reached
	default:
		m.closed = min(floorTo(reached, m.share.advance), m.nextEnd()-m.share.advance)
	}
}

func (m *member) needsAttention(clock int64) bool {
	reached := m.seen
	if m.share.axis == clockAxis {
		reached = clock
	}
	return m.stirred || reached-m.lateness >= m.closed+m.share.advance ||
		m.idle > 0 && m.hasTimer && m.timer.Due().UnixMicro() > clock+m.idle
}

// due returns when on the clock the next window closes, if no more events come.
func (m *member) due() int64 {
	due, end := distantFuture, m.nextEnd()
	if end < distantFuture && end+m.lateness <= m.seen {
		if m.share.axis == rowAxis {
			return distantPast
		}
		due = end + m.lateness
	}
	if m.idle > 0 && m.oldest < distantFuture {
		idled := m.lastEvent + m.idle
		if begins := floorTo(m.oldest, m.share.advance); begins > m.seen {
			idled = max(idled, begins) // an event from the future waits for the clock
		}
		due = min(due, idled)
	}
	return due
}

// closeDue closes the windows whose time has come, and sets the timer for the next.
func (m *member) closeDue() {
	s, due := m.share, m.due()
	for ; due <= s.runtime.Clock.UnixMicro() && s.runtime.State.Err() == nil; due = m.due() {
		m.closed = m.nextEnd()
		m.shown = m.oldest < m.closed && (m.rule.OnClose != nil || m.waits)
		m.close(m.closed-m.size, m.closed)
		if m.oldest < m.earliest() {
			m.findOldest()
		}
		s.pool.Trim()
	}
	m.skipEmpty()
	m.wakeAt(due)
	var open int64
	if m.oldest < distantFuture {
		open = max(1, (floorTo(m.now()+m.size, s.advance)-m.nextEnd())/s.advance+1)
	}
	m.done(open)
}

func (m *member) done(open int64) {
	if more := open - m.openWindows.Value(); more != 0 {
		m.openWindows.Add(more)
	}
	m.stirred, m.share.changed = false, true
	m.share.expiry.Touch()
}

// wakeAt leaves an earlier timer alone, so that the events of a busy rule cost none.
func (m *member) wakeAt(due int64) {
	if m.hasTimer && (due == distantFuture || due < m.timer.Due().UnixMicro()) {
		m.space.CancelTimer(m.timer)
		m.hasTimer = false
	}
	if !m.hasTimer && due != distantFuture {
		m.timer, m.hasTimer = m.space.SetTimer(time.UnixMicro(due), nil), true
	}
}

func (m *member) onTimer(time.Time, []byte) {
	m.hasTimer = false
	m.hook.Touch()
}

// fireTouched is a trailing window's firing.
func (m *member) fireTouched() {
	s := m.share
	s.settle()
	m.skipEmpty()
	open := m.openWindows.Value()
	m.begin(m.closed-m.size, m.closed)
	m.touched.drain(func(touched *item) bool {
		open = 1
		group := s.groups.Peek([]byte(touched.key))
		if group == nil {
			return true
		}
		if end := m.trailingEnd(&group.Value, touched); m.compute(&group.Value, end-m.size+1, end+1) {
			if s.axis == eventAxis {
				m.setBounds(timeAt(end-m.size), timeAt(end))
			}
			m.offer(&item{key: touched.key, values: m.results})
		}
		return true
	})
	due := distantFuture
	if s.axis == clockAxis && open > 0 {
		// A timer frees the slices once the last of them has expired.
		due = m.lastEvent + m.size + s.grain
		if due <= m.closed {
			open, due = 0, distantFuture
		}
	}
	m.wakeAt(due)
	m.done(open)
}

// compute sets results to a group's values and aggregates over [start, end), and reports whether it has events there.
func (m *member) compute(group *node, start, end int64) bool {
	rows := m.collectAnew(group, start, end)
	if rows > 0 {
		m.finishResults(group, rows, end)
	}
	return rows > 0
}

func (m *member) collectAnew(group *node, start, end int64) (rows int64) {
	for _, c := range m.columns {
		clear(m.partial[c.at : c.at+c.measure.width()])
	}
	return m.collect(group, start, end, m.partial)
}

func (m *member) finishResults(group *node, rows, end int64) {
	partial := m.partial
	m.results = append(m.results[:0], group.group...)
	for i, columns := range m.sources {
		call, result := &m.calls[i], change.IntValue(rows)
		if len(columns) > 0 {
			result = partial[columns[0].at]
		}
		switch call.Function {
		case "count":
			result = change.IntValue(whole(result))
		case "sum":
			result = finishSum(result, call)
		case "avg":
			result = finishAverage(result, whole(partial[columns[1].at]))
		case "first", "last":
			result = partial[columns[0].at+2]
		case "distinct":
			result = change.IntValue(whole(result) + m.runsAcross(group, columns[0], end))
		}
		m.results = append(m.results, result)
	}
}

// runsAcross counts the runs that begin before a position, and end at it or later.
func (m *member) runsAcross(group *node, c *column, position int64) int64 {
	ahead := m.share.scratch.withdrawal
	clear(ahead)
	m.collect(group, position, distantFuture, ahead)
	return whole(ahead[c.at+runEnds]) - whole(ahead[c.at+runStarts])
}
