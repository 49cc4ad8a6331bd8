package window

import (
	"fmt"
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

// inspectGroups describes the groups that are asked for, or else the first in order for which describe has an answer.
func inspectGroups[T any](o *output, table *cache.Table[T], keys []change.Value, describe func(*T) (runtime.Waiting, bool)) (found []runtime.Waiting) {
	add := func(key []byte) {
		if group := table.Peek(key); group != nil {
			if waiting, ok := describe(&group.Value); ok {
				_ = o.bind(o.values) // what fails shows as null
				waiting.Data = o.occurrence.DataJSON()
				if o.groups > 0 {
					waiting.Key = string(action.AppendKeyText(nil, o.occurrence.By, true))
				}
				found = append(found, waiting)
			}
		}
	}
	for _, key := range keys {
		add(o.keyOf(key))
	}
	if keys == nil {
		first := sorter{groups: o.groups, keep: runtime.MaxWaiting}
		table.Each(func(group *cache.Record[T]) {
			if _, ok := describe(&group.Value); ok {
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
		w.begin(end-w.size, end)
		w.values = w.results
		switch w.shared.axis {
		case rowAxis:
			waiting.For = fmt.Sprintf("%d more rows", end-w.maxSeen)
		case clockAxis:
			waiting.For, waiting.Until = "the window to end", time.UnixMicro(end+w.lateness).UTC()
		case eventAxis:
			waiting.For = fmt.Sprintf("an event with a time from %s on", timeAt(end+w.lateness))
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
