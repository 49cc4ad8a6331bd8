package window

import (
	"slices"
	"time"

	"ecad/change"
	"ecad/rules/internal/core"
)

// tolerance is how far past the clock an event's time may be and still move now.
const tolerance = int64(time.Minute / time.Microsecond)

// round is the events that a share takes with no close between them. It keeps the work per event independent of
// the number of members.
type round struct {
	open     bool
	only     *member // in a backfill
	audience audience
	// lateBelow is the position from which no member finds an event late.
	lateBelow int64
	seen      int64
}

func (r *round) includes(m *member) bool { return r.only == nil || r.only == m }

func (s *share) beginRound(only *member) {
	r := round{open: true, only: only, audience: s.round.audience, lateBelow: distantPast, seen: distantPast}
	same := r.audience != nobody
	for _, m := range s.members {
		m.active = r.includes(m) && !m.rule.Paused()
		same = same && m.active == m.hears[r.audience]
		m.skipEmpty()
		if m.active {
			r.lateBelow = max(r.lateBelow, m.earliest())
		}
		if s.trailing && r.includes(m) {
			m.hook.Touch()
		}
	}
	if !same {
		r.audience = s.audiences.of(func(m *member) bool { return m.active })
	}
	s.round, s.changed = r, true
	s.recent.forget()
	s.settling.Touch()
}

// settle ends a round, and has the members look at their windows where that may be of use.
func (s *share) settle() {
	if !s.round.open {
		return
	}
	s.round.open = false
	s.context.Bind(nil)
	clock := s.runtime.Clock.UnixMicro()
	for _, m := range s.members {
		if s.round.includes(m) {
			m.seen, m.lastEvent = max(m.seen, s.round.seen), clock
			if !s.trailing && m.needsAttention(clock) {
				m.hook.Touch()
			}
		}
	}
}

// take adds an event to its slice, for all members or only one.
func (s *share) take(o *core.Occurrence, only *member) {
	s.context.Bind(o)
	holds, err := s.context.Holds("when", s.when)
	var position int64
	if holds {
		if !s.round.open {
			s.beginRound(only)
		}
		if position, err = s.position(); err == nil {
			err = s.evaluateGroup()
		}
	}
	if err != nil {
		for _, m := range s.members {
			if only == nil || m == only {
				m.rule.Fail(o, err)
			}
		}
	}
	if !holds || err != nil || s.round.audience == nobody {
		return
	}
	s.serial++
	if heard := s.evaluateColumns(o, position); heard != nobody {
		s.add(position, heard)
	}
}

func (s *share) position() (position int64, err error) {
	clock := s.runtime.Clock.UnixMicro()
	switch s.axis {
	case clockAxis:
		return clock, nil
	case rowAxis:
		position = max(s.round.seen, s.members[0].seen)
		if s.trailing {
			position++ // trailing windows include their end
		}
		return position, nil
	}
	if position, err = s.evaluateTime(); err == nil && position <= clock+tolerance {
		s.round.seen = max(s.round.seen, position)
	}
	return position, err
}

// evaluateColumns fills the scratch partial, and returns the members for which the event is neither late nor faulty.
func (s *share) evaluateColumns(o *core.Occurrence, position int64) audience {
	var refused []*member
	refuse := func(m *member, cause error) {
		if m.active && !slices.Contains(refused, m) {
			m.rule.Fail(o, cause)
			refused = append(refused, m)
		}
	}
	if position < s.round.lateBelow {
		for _, m := range s.members {
			if position < m.earliest() {
				refuse(m, m.lateError(position))
			}
		}
	}
	partial := s.scratch.partial
	s.scratch.held = 0
	for _, c := range s.columns {
		value, err := c.evaluate(s.context.Frame)
		if err != nil {
			for _, m := range c.readers {
				refuse(m, err)
			}
		}
		switch {
		case c.measure == total && !c.erratic && !value.IsNull() && (value.Kind() != change.NumberKind || change.Compare(value, change.IntValue(0)) < 0):
			c.erratic, s.layout.Erratic = true, append(s.layout.Erratic, c.id)
			s.saveLayout()
		case c.measure >= least && c.measure <= latest && value.Kind() >= change.TextKind:
			s.scratch.held += value.Size(core.MaxActionBytes)
		}
		if c.measure != runs {
			value = value.Clone()
		}
		partial[c.at] = value
		if c.measure == earliest || c.measure == latest {
			partial[c.at], partial[c.at+1], partial[c.at+2] = change.IntValue(position), change.IntValue(int64(s.serial)), value
		}
	}
	if refused == nil {
		return s.round.audience
	}
	return s.audiences.of(func(m *member) bool { return m.active && !slices.Contains(refused, m) })
}

func (s *share) add(position int64, heard audience) {
	slice := s.sliceOf(position)
	e, group := entry{first: slice, last: slice, rows: 1, audience: heard}, s.groups.Edit(s.key)
	root, listed := &group.Value, false
	if len(root.entries) == 0 {
		*root = node{group: s.cloneGroup(), held: len(s.key)}
	} else if newest := &root.entries[len(root.entries)-1]; s.trailing {
		listed = s.bucket(newest.last) == s.bucket(slice)
	}
	for _, c := range s.columns {
		if c.measure == runs {
			s.noteDistinct(c, group, &e, s.scratch.partial)
		}
	}
	isNew := s.insert(root, &e, s.scratch.partial)
	s.groups.Changed(group)
	if isNew && !listed && s.groupRoster.add(s.bucket(slice), heard, group.Key) {
		for _, m := range s.members {
			if m.hears[heard] {
				m.oldest, m.stirred = min(m.oldest, slice), true
			}
		}
	}
	if s.trailing {
		touched := item{key: group.Key, values: root.group}
		if s.axis == eventAxis {
			if position > s.runtime.Clock.UnixMicro()+tolerance {
				position = distantPast // it moves no window's end
			}
			touched.values = append(slices.Clip(root.group), change.IntValue(position))
		}
		for _, m := range s.members {
			if m.hears[heard] {
				m.touched.add(touched)
			}
		}
	} else {
		s.recent.noteStraggler(group, slice)
	}
	if s.axis == rowAxis {
		s.round.seen = max(s.round.seen, s.members[0].seen) + 1
	}
	s.pool.Trim()
}
