package window

import (
	"fmt"
	"slices"
	"time"

	"ecad/change"
	"ecad/rules/internal/action"
	"ecad/rules/internal/runtime"
	"ecad/rules/internal/window/cache"
)

// keyOf turns a key that a user gave, a map of the group's names or its one value, into the group's stored key.
func (o *output) keyOf(given change.Value) []byte {
	if o.groups == 1 && (given.Kind() != change.MapKind || given.Len() != 1) {
		return given.AppendHashKey(nil)
	}
	values := make([]change.Value, o.groups)
	for i := range values {
		var found bool
		values[i], found = given.Field(o.names[i])
		if !found {
			return given.AppendHashKey(nil)
		}
	}
	return groupKey(values)
}

// withGroup adds the key and the data of the group in o.values.
func (o *output) withGroup(waiting runtime.Waiting) runtime.Waiting {
	_ = o.bind(o.values) // what fails shows as null
	waiting.Data = o.occurrence.DataJSON()
	if o.groups > 0 {
		waiting.Key = string(action.AppendKeyText(nil, o.occurrence.By, true))
	}
	return waiting
}

// inspectGroups describes the groups that are asked for, or else the first in order for which describe has an answer.
func inspectGroups[T any](o *output, table *cache.Table[T], keys []change.Value, describe func(*T) (runtime.Waiting, bool)) (found []runtime.Waiting) {
	add := func(key []byte) {
		if group := table.Peek(key); group != nil {
			if waiting, ok := describe(&group.Value); ok && o.owns(o.values) {
				found = append(found, o.withGroup(waiting))
			}
		}
	}
	for _, key := range keys {
		add(o.keyOf(key))
	}
	if keys == nil {
		first := sorter{groups: o.groups, keep: runtime.MaxWaiting}
		table.Each(func(group *cache.Record[T]) {
			if _, ok := describe(&group.Value); ok && o.owns(o.values) {
				first.add(item{key: group.Key, values: append([]change.Value(nil), o.values[:o.groups]...)})
			}
		})
		first.drain(func(group *item) bool {
			add([]byte(group.key))
			return true
		})
	}
	return found
}

func (w *windowRule) inspect(keys []change.Value) []runtime.Waiting {
	return inspectGroups(w.output, w.shared.groups, keys, func(root *node) (runtime.Waiting, bool) {
		waiting := runtime.Waiting{State: "open", For: "an event of the group"}
		if w.shared.trailing {
			now := max(w.closed, w.now())
			w.begin(now-w.size, now)
			found := w.compute(root, now-w.size+1, now+1)
			w.values = w.results
			return waiting, found
		}
		end := w.nextEnd()
		for i := 0; !w.compute(root, end-w.size, end); i++ {
			if i == len(root.entries) {
				return waiting, false
			}
			end = max(end, floorTo(root.entries[i].last, w.shared.advance)+w.shared.advance)
		}
		scale := w.shared.scale
		w.begin(scale.startOf(end-w.size), scale.startOf(end))
		w.values = w.results
		switch closes := scale.startOf(end) + w.lateness; {
		case w.recount.holds:
			waiting.For = backfillToEnd
		case w.shared.axis == rowAxis:
			waiting.For = fmt.Sprintf("%d more rows", end-w.maxSeen)
		case w.shared.axis == clockAxis:
			waiting.For, waiting.Until = "the window to end", time.UnixMicro(closes).UTC()
		default:
			waiting.For = fmt.Sprintf("an event with a time from %s on", timeAt(closes))
			if due := w.due(); end == w.nextEnd() && due != distantFuture {
				waiting.For, waiting.Until = waiting.For+", or the clock", time.UnixMicro(due).UTC()
			}
		}
		return waiting, true
	})
}

func (s *standing) inspect(keys []change.Value) []runtime.Waiting {
	return inspectGroups(s.output, s.totals, keys, func(t *totals) (runtime.Waiting, bool) {
		s.values = s.results(t)
		return runtime.Waiting{State: "standing", For: "a change to the group"}, true
	})
}

// inspect describes each group's oldest open session.
func (s *sessions) inspect(keys []change.Value) (found []runtime.Waiting) {
	asked := map[string]bool{}
	for _, key := range keys {
		asked[string(s.keyOf(key))] = true
	}
	oldest := sorter{groups: s.groups, timed: true, keep: runtime.MaxWaiting}
	s.stretches.Each(func(record *cache.Record[stretch]) {
		if group, st := groupOfStretch(record.Key), &record.Value; !st.closed && (keys == nil || asked[group]) {
			oldest.add(item{key: group, values: append(slices.Clip(st.group), change.IntValue(-st.last))})
		}
	})
	oldest.drain(func(first *item) bool {
		group, slice := []byte(first.key), s.sliceOf(-countOf(first.values[s.groups]))
		session := *s.peek(group, slice)
		session.partial = slices.Clone(session.partial)
		for next := s.peek(group, slice+s.gap); next != nil && s.chains(&session, next); next = s.peek(group, slice+s.gap) {
			s.merge(&session, next)
			slice += s.gap
		}
		s.countValues(group, &session, false)
		s.values = s.results(&session)
		found = append(found, s.withGroup(s.waitingOf(&session)))
		return true
	})
	return found
}

func (s *sessions) waitingOf(session *stretch) runtime.Waiting {
	waiting, closes := runtime.Waiting{State: "open"}, session.last+s.gap+s.lateness
	switch {
	case s.recount.holds:
		waiting.For = backfillToEnd
	case closes <= s.maxSeen:
		waiting.For, waiting.Until = "the session to end", time.UnixMicro(closes).UTC()
	default:
		waiting.For = fmt.Sprintf("an event with a time from %s on", timeAt(closes))
		if s.idle > 0 {
			waiting.For, waiting.Until = waiting.For+", or the clock", time.UnixMicro(max(s.idleAt(), session.last)).UTC()
		}
	}
	return waiting
}
