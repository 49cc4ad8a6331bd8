package window

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/compile"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/lookup"
	"ecad/rules/internal/runtime"
	"ecad/rules/internal/window/cache"
)

// sessions is a window with gap. Time is cut into slices of that length, and a group has a stretch for each slice with
// events. A stretch's events are less than gap apart, so a session is a chain of neighbouring stretches, and an event
// joins two sessions just by being near both. With gap: 30m:
//
//	slice    10:00         10:30         11:00
//	events   10:05, 10:25  10:50         11:25      sessions [10:05, 11:20) and [11:25, 11:55)
//
// An event at 10:58 would make them one. So an event costs the same however many sessions its group has open. A stretch
// is due once the horizon reaches its last event: it then passes its partial on to the next of its chain, or fires.
type sessions struct {
	sessionProgress
	*output
	*input
	runtime             *runtime.Runtime
	space               *keyspace.Space
	budget              *budget
	hook                *runtime.Hook
	recount             recount
	gap, lateness, idle int64
	columns             []*column   // in the order of their keys, which no rename changes
	sources             [][]*column // for each of the output's calls
	width               int         // of a partial
	hasDistinct         bool

	stretches *cache.Table[stretch]
	// open lists each open stretch by a time up to its last event, and closed each closed one by its session's end.
	open, closed timeQueue
	openSessions *keyspace.Gauge

	cycleSeen int64 // what maxSeen becomes at the end of the cycle
	changed   bool  // the progress, since the last flush
	partial   []change.Value
	scratch   []byte
}

// sessionProgress is the stored part of sessions.
type sessionProgress struct {
	// horizon is the latest time at which a session that has no later event is closed.
	horizon int64
	// maxSeen and lastEvent are as in progress. latest is the greatest time that was counted, however far ahead.
	maxSeen, lastEvent, latest int64
	lastEventNumber            uint64
	alarm
}

func (all *Set) compileSessions(scope *compile.Scope, rule *runtime.Rule, source *config.Rule, with *lookup.With, gap int64) {
	rt := rule.Runtime
	in := compileInput(scope.Compiler, rt, source, with)
	s := &sessions{
		input: in.input, output: compileOutput(scope, rule, source, in), runtime: rt, budget: &all.budget, gap: gap,
		lateness: source.Window.Grace().Microseconds(), idle: time.Duration(source.Window.Idle.Value).Microseconds(),
	}
	rule.Kind, s.timed, s.closes = "window", true, true
	fingerprint := fmt.Sprintf("%q %q %d", s.selector.Fingerprint(), s.fingerprint(), gap)
	for _, c := range s.layColumns() {
		fingerprint += fmt.Sprintf(" %q", c.key)
	}
	s.space = rule.Space(keyspace.Claim{Name: "sessions/" + rule.Name, Fingerprint: fingerprint, Pending: true})
	s.stretches = cache.NewTable(all.budget.pool, rt, s.space, stretchKeys, nil, s.stretchFormat())
	s.open, s.closed = timeQueue{space: s.space, prefix: openStretchKeys}, timeQueue{space: s.space, prefix: closedStretchKeys}
	s.openSessions, s.hook = s.space.Gauge("open_windows"), rule.NewHook(runtime.AtEnd, s.closeDue)
	s.space.OnTimer = func(time.Time, []byte) {
		s.hasTimer = false
		s.hook.Schedule()
	}
	// Time passes for a paused rule too.
	rule.Listen(s.selector, runtime.ListenOptions{Handle: s.addEvent, EvenPaused: rule.Enabled, Prefilter: s.prefilter})
	s.recount = recount{rule: rule, space: s.space, closeDue: s.hook, discard: s.discard}
	s.recount.takeBackfills(s.input, false, s.addEvent)
	rule.Inspectors = append(rule.Inspectors, s.inspect)
	rt.OnStart(s.start)
	rt.OnFlush(s.flush)
	rt.OnPrune(s.prune)
}

func (s *sessions) layColumns() []*column {
	s.sources = make([][]*column, len(s.calls))
	for i := range s.calls {
		for _, wanted := range columnsOf(&s.calls[i], s.labels[i]) {
			at, found := slices.BinarySearchFunc(s.columns, wanted.key, func(c *column, key string) int { return strings.Compare(c.key, key) })
			if !found {
				s.columns = slices.Insert(s.columns, at, &wanted)
			}
			s.sources[i] = append(s.sources[i], s.columns[at])
		}
	}
	for _, c := range s.columns {
		c.at, s.width = s.width, s.width+c.measure.width()
		s.hasDistinct = s.hasDistinct || c.measure == runCounts
	}
	s.partial = make([]change.Value, s.width)
	return s.columns
}

func (s *sessions) start() {
	s.elsewhere = s.rule.IsElsewhere()
	s.rewind()
	s.loadProgress()
	s.recount.start()
	s.hook.Schedule() // lateness or idle may have been edited
}

// rewind is for a rule that holds nothing.
func (s *sessions) rewind() {
	s.horizon, s.latest, s.maxSeen, s.cycleSeen = distantPast, distantPast, distantPast, distantPast
	if s.time == nil {
		s.maxSeen = distantFuture
	}
	s.open.soonest, s.closed.soonest = distantFuture, distantFuture
}

// reached returns where now has put the horizon.
func (s *sessions) reached() int64 {
	if s.recount.holds {
		return s.horizon
	}
	return max(s.horizon, min(s.maxSeen, s.runtime.Clock.UnixMicro())-s.lateness-s.gap)
}

func (s *sessions) addEvent(o *eval.Occurrence) {
	if s.elsewhere {
		return
	}
	s.context.Bind(o)
	holds, err := s.context.Holds("when", s.when)
	var timestamp int64
	if holds {
		timestamp, err = s.locate()
	}
	if err != nil {
		s.rule.FailOnFirst(o, err)
	} else if holds && !s.rule.Paused() && s.owns(s.group) {
		if err := s.count(timestamp); err != nil {
			s.rule.Fail(o, err)
		}
	}
}

// locate finds the time and the group of the bound event, which has passed when, and lets it move now.
func (s *sessions) locate() (timestamp int64, err error) {
	s.hook.Schedule()
	clock := s.runtime.Clock.UnixMicro()
	timestamp = clock
	s.lastEvent, s.horizon = clock, min(s.reached(), s.open.soonest-1)
	if s.time != nil {
		if timestamp, err = s.evaluateTime(); err != nil {
			return 0, err
		}
	}
	if timestamp <= clock+maxClockSkew {
		s.cycleSeen = max(s.cycleSeen, timestamp)
	}
	return timestamp, s.evaluateGroup()
}

// count adds the bound event to its group.
func (s *sessions) count(timestamp int64) error {
	slice, opened, err := s.place(timestamp)
	if err != nil {
		return err
	}
	s.lastEventNumber++
	for _, c := range s.columns {
		value, err := c.evaluate(s.context.Frame)
		if err != nil {
			return err
		}
		c.set(s.partial, value, timestamp, s.lastEventNumber)
	}
	s.noteValues(timestamp)
	record := s.stretches.Edit(s.stretchKey(s.key, slice))
	if record.Value.rows == 0 {
		record.Value = stretch{first: timestamp, last: timestamp, group: s.cloneGroup(), partial: make([]change.Value, s.width)}
		s.open.add(timestamp, record.Key)
	}
	s.merge(&record.Value, &stretch{first: timestamp, last: timestamp, rows: 1, partial: s.partial})
	s.stretches.Changed(record)
	s.latest = max(s.latest, timestamp)
	s.openSessions.Add(opened)
	s.budget.pool.Trim()
	return nil
}

// place returns the slice whose stretch takes an event of the bound group, and by how many the open sessions grow.
func (s *sessions) place(timestamp int64) (slice, opened int64, err error) {
	if timestamp <= s.horizon {
		// Its own stretch may have been passed on. The one that has it now is in one of these two slices.
		for _, slice := range [...]int64{s.sliceOf(s.horizon), s.sliceOf(s.horizon) + s.gap} {
			if found := s.peek(s.key, slice); found != nil && !found.closed && found.first <= timestamp {
				return slice, 0, nil
			}
		}
		return 0, 0, fmt.Errorf("the event is late: its time is %s, its group has no open session there, and a new one must begin after %s; raise lateness to wait longer",
			timeAt(timestamp), timeAt(s.horizon))
	}
	slice = s.sliceOf(timestamp)
	own := s.peek(s.key, slice)
	if own != nil && own.closed {
		return 0, 0, s.closedError(timestamp, own)
	}
	if own == nil {
		opened++
	}
	if own == nil || timestamp < own.first {
		switch before := s.peek(s.key, slice-s.gap); {
		case before == nil || timestamp-before.last >= s.gap:
		case before.closed:
			return 0, 0, s.closedError(timestamp, before)
		case own == nil || !s.chains(before, own):
			opened--
		}
	}
	if (own == nil || timestamp > own.last) && s.latest >= slice+s.gap {
		if after := s.peek(s.key, slice+s.gap); after != nil && after.first-timestamp < s.gap && (own == nil || !s.chains(own, after)) {
			opened--
		}
	}
	return slice, opened, nil
}

func (s *sessions) closedError(timestamp int64, end *stretch) error {
	return fmt.Errorf("the event is late: its time is %s, and its group's session that ended at %s has closed; raise lateness, and any idle, to wait longer",
		timeAt(timestamp), timeAt(end.last+s.gap))
}

// due returns when on the clock the next stretch may be due, if no more events come.
func (s *sessions) due() int64 {
	due, soonest := distantFuture, s.open.soonest
	if soonest == distantFuture || s.recount.holds {
		return due
	}
	if closes := soonest + s.gap + s.lateness; closes <= s.maxSeen {
		due = closes
	}
	return min(due, s.idleAt())
}

// idleAt returns when idle closes the next stretch. An event from the future waits for the clock.
func (s *sessions) idleAt() int64 {
	switch soonest := s.open.soonest; {
	case s.idle == 0 || soonest == distantFuture || s.recount.holds:
		return distantFuture
	case soonest > s.maxSeen:
		return max(s.lastEvent+s.idle, soonest)
	}
	return s.lastEvent + s.idle
}

// closeDue closes the sessions whose time has come, and sets the timer for the next.
func (s *sessions) closeDue() {
	if s.elsewhere { // the state may be from when it was here
		s.wakeAt(s.space, distantFuture)
		s.changed = true
		return
	}
	s.context.Bind(nil)
	s.maxSeen, s.changed = max(s.maxSeen, s.cycleSeen), true
	before := s.openSessions.Value()
	s.closeThrough(s.reached(), s.fire)
	for s.idleAt() <= s.runtime.Clock.UnixMicro() && s.runtime.State.Err() == nil {
		s.closeThrough(max(s.maxSeen, s.open.soonest), s.fire)
	}
	if s.openSessions.Value() < before && s.rule.OnClose != nil && !s.rule.Paused() {
		s.rule.OnClose()
	}
	s.wakeAt(s.space, s.due())
}

// closeThrough moves the horizon, and visits the sessions that close: by their ends, and then by their groups.
func (s *sessions) closeThrough(horizon int64, visit func(group []byte, session *stretch)) {
	s.horizon = horizon
	due := sorter{runtime: s.runtime, space: s.space, budget: s.budget, groups: s.groups}
	s.open.takeThrough(horizon, func(key []byte) {
		switch record := s.peekListed(key); {
		case record == nil:
		case record.Value.last > horizon:
			s.open.add(record.Value.last, record.Key)
		default:
			due.add(item{key: record.Key, values: record.Value.group, rank: change.IntValue(-record.Value.last)})
		}
		s.budget.pool.Trim()
	})
	due.drain(func(next *item) bool {
		s.closeStretch([]byte(next.key), visit)
		s.budget.pool.Trim()
		return s.runtime.State.Err() == nil
	})
	s.closed.takeThrough(horizon, func(key []byte) {
		record := s.stretches.Edit(key)
		record.Value = stretch{}
		s.stretches.Changed(record)
		s.budget.pool.Trim()
	})
}

// closeStretch passes a stretch on, or visits its session. With a nil visit, the session leaves no trace.
func (s *sessions) closeStretch(key []byte, visit func(group []byte, session *stretch)) {
	record, group := s.stretches.Edit(key), groupOfStretch(key)
	own, nextSlice := record.Value, s.sliceOf(record.Value.last)+s.gap
	record.Value = stretch{}
	if next := s.peek(group, nextSlice); next != nil && s.chains(&own, next) {
		s.stretches.Changed(record)
		record = s.stretches.Edit(s.stretchKey(group, nextSlice))
		s.merge(&record.Value, &own)
		s.stretches.Changed(record)
		return
	}
	if end := own.last + s.gap; visit != nil && s.time != nil && end > s.horizon {
		record.Value = stretch{first: own.last, last: own.last, closed: true}
		s.closed.add(end, record.Key)
	}
	s.stretches.Changed(record)
	s.openSessions.Add(-1)
	s.countValues(group, &own, true)
	if visit != nil {
		visit(group, &own)
	}
}

// results prepares the firing for a session whose distinct values have been counted.
func (s *sessions) results(session *stretch) []change.Value {
	s.begin(session.first, session.last+s.gap)
	results := append(make([]change.Value, 0, s.groups+len(s.calls)), session.group...)
	for i, columns := range s.sources {
		results = append(results, resultOf(&s.calls[i], columns, session.partial, session.rows))
	}
	return results
}

func (s *sessions) fire(group []byte, session *stretch) {
	if s.rule.Paused() {
		return
	}
	key := string(group)
	if !s.offer(&item{key: key, values: s.results(session)}) && s.hasFor && !s.occurrence.Lapsed {
		s.occurrence.Lapsed = true // which ends the wait that an earlier session of the group has started
		s.offerBound(key, nil)
	}
}

// discard drops every session without firing.
func (s *sessions) discard() {
	s.closeThrough(distantFuture-1, func([]byte, *stretch) {})
	s.rewind()
}
