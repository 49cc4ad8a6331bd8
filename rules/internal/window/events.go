package window

import (
	"slices"
	"time"

	"ecad/change"
	"ecad/rules/internal/action"
	"ecad/rules/internal/eval"
)

// maxClockSkew is how far past the clock an event's time may be and still move now.
const maxClockSkew = int64(time.Minute / time.Microsecond)

// eventBatch is the events that a sharedAggregate takes with no close between them. What depends on the rules is
// worked out once for the batch, so the work for an event does not grow with their number.
type eventBatch struct {
	open    bool
	only    *windowRule // in a backfill, the one rule that takes the events
	ruleSet ruleSet
	// lateBelow is the timestamp from which no rule finds an event late.
	lateBelow int64
	maxSeen   int64
}

func (r *eventBatch) includes(w *windowRule) bool {
	return !w.elsewhere && (r.only == nil || r.only == w)
}

func (s *sharedAggregate) beginBatch(only *windowRule) {
	r := eventBatch{open: true, only: only, ruleSet: s.batch.ruleSet, lateBelow: distantPast, maxSeen: distantPast}
	same := r.ruleSet != noRules
	for _, w := range s.rules {
		w.active = r.includes(w) && !w.rule.Paused()
		same = same && w.active == w.inSet[r.ruleSet]
		w.skipEmpty()
		if w.active {
			r.lateBelow = max(r.lateBelow, w.earliest())
		}
		if s.trailing && r.includes(w) {
			w.hook.Schedule()
		}
	}
	if !same {
		r.ruleSet = s.ruleSets.of(func(w *windowRule) bool { return w.active })
	}
	s.batch, s.changed = r, true
	s.forgetReads()
	s.batchHook.Schedule()
}

// endBatch moves each rule's progress on, and runs the hooks of those that may have a window to close.
func (s *sharedAggregate) endBatch() {
	if !s.batch.open {
		return
	}
	s.batch.open = false
	s.context.Bind(nil)
	clock := s.runtime.Clock.UnixMicro()
	for _, w := range s.rules {
		if s.batch.includes(w) {
			w.maxSeen, w.lastEvent = max(w.maxSeen, s.batch.maxSeen), clock
			if !s.trailing && w.needsHook(clock) {
				w.hook.Schedule()
			}
		}
	}
}

// addEvent adds an event to its slice, for all rules or only one.
func (s *sharedAggregate) addEvent(o *eval.Occurrence, only *windowRule) {
	if len(s.owners) == 0 {
		return
	}
	s.context.Bind(o)
	holds, err := s.context.Holds("when", s.when)
	var timestamp int64
	if holds {
		if !s.batch.open {
			s.beginBatch(only)
		}
		if timestamp, err = s.timestamp(); err == nil {
			err = s.evaluateGroup()
		}
	}
	if err != nil {
		for _, w := range s.rules {
			if only == nil || w == only {
				w.rule.FailOnFirst(o, err)
			}
		}
	}
	if !holds || err != nil || s.batch.ruleSet == noRules {
		return
	}
	s.lastEventNumber++
	kept := s.keeps(s.group)
	switch set := s.evaluateColumns(o, timestamp, kept); {
	case set == noRules:
	case kept:
		s.addPartial(timestamp, set)
	default:
		s.passOver(timestamp, set)
	}
}

func (s *sharedAggregate) timestamp() (timestamp int64, err error) {
	clock := s.runtime.Clock.UnixMicro()
	switch s.axis {
	case clockAxis:
		return clock, nil
	case rowAxis:
		timestamp = max(s.batch.maxSeen, s.rules[0].maxSeen)
		if s.trailing {
			timestamp++ // trailing windows include their end
		}
		return timestamp, nil
	}
	if timestamp, err = s.evaluateTime(); err == nil && timestamp <= clock+maxClockSkew {
		s.batch.maxSeen = max(s.batch.maxSeen, timestamp)
	}
	return timestamp, err
}

// evaluateColumns fills the scratch partial, and returns the rules for which the event is not late and did not fail.
func (s *sharedAggregate) evaluateColumns(o *eval.Occurrence, timestamp int64, kept bool) ruleSet {
	refused := false
	refuse := func(w *windowRule, cause error) {
		if w.active && w.lastRefused != s.lastEventNumber {
			if w.owns(s.group) {
				w.rule.Fail(o, cause)
			}
			refused, w.lastRefused = true, s.lastEventNumber
		}
	}
	if unit := s.scale.unitOf(timestamp); unit < s.batch.lateBelow {
		for _, w := range s.rules {
			if unit < w.earliest() {
				refuse(w, w.lateError(timestamp))
			}
		}
	}
	partial := s.scratch.partial
	s.scratch.heldBytes = 0
	columns := s.columns
	if !kept && s.asksForColumns {
		columns = nil
	}
	for _, c := range columns {
		value, err := c.evaluate(s.context.Frame)
		if err != nil {
			for _, w := range c.readers {
				refuse(w, err)
			}
		}
		switch {
		case !kept:
			continue
		case c.measure == sumOf && !c.nonMonotonic && !value.IsNull() && (value.Kind() != change.NumberKind || change.Compare(value, change.IntValue(0)) < 0):
			c.nonMonotonic = true
			s.layout.NonMonotonic = append(s.layout.NonMonotonic, c.id)
			s.saveLayout()
		case c.measure.isExtreme() && value.Kind() >= change.TextKind:
			s.scratch.heldBytes += value.Size(action.MaxBytes)
		}
		c.set(partial, value, timestamp, s.lastEventNumber)
	}
	if !refused {
		return s.batch.ruleSet
	}
	return s.ruleSets.of(func(w *windowRule) bool { return w.active && w.lastRefused != s.lastEventNumber })
}

// addPartial merges the scratch partial into the bound event's group, and notes that the group has changed.
func (s *sharedAggregate) addPartial(timestamp int64, set ruleSet) {
	slice := s.sliceOf(s.scale.unitOf(timestamp))
	e, group := entry{first: slice, last: slice, rows: 1, ruleSet: set}, s.groups.Edit(s.key)
	root, listed := &group.Value, false
	if len(root.entries) == 0 {
		*root = node{group: s.cloneGroup(), heldBytes: len(s.key)}
	} else if s.trailing {
		newest := &root.entries[len(root.entries)-1]
		listed = s.bucket(newest.last) == s.bucket(slice)
	}
	for _, c := range s.columns {
		if c.measure == runCounts {
			s.noteDistinct(c, group, &e, s.scratch.partial)
		}
	}
	isNew := s.insert(root, &addition{e, s.scratch.partial, s.columns})
	s.groups.Changed(group)
	if isNew && !listed && s.groupIndex.add(s.bucket(slice), set, group.Key) {
		s.noteSlice(slice, set)
	}
	if s.trailing {
		touched := item{key: group.Key, values: root.group}
		if s.axis == eventAxis {
			if timestamp > s.runtime.Clock.UnixMicro()+maxClockSkew {
				timestamp = distantPast // too far ahead to move the window's end
			}
			touched.values = append(slices.Clip(root.group), change.IntValue(timestamp))
		}
		for _, w := range s.rules {
			if w.inSet[set] {
				w.touched.add(touched)
			}
		}
	} else {
		s.tracker.noteOutOfOrder(group, slice)
	}
	s.countRow()
	s.pool.Trim()
}

// noteSlice tells a set's rules of a slice that may have had no events until now.
func (s *sharedAggregate) noteSlice(slice int64, set ruleSet) {
	for _, w := range s.rules {
		if w.inSet[set] {
			w.oldest, w.hasNewSlice = min(w.oldest, slice), true
		}
	}
}

func (s *sharedAggregate) countRow() {
	if s.axis == rowAxis {
		s.batch.maxSeen = max(s.batch.maxSeen, s.rules[0].maxSeen) + 1
	}
}
