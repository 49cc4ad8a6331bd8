package window

import (
	"encoding/binary"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/rules/internal/tablecopy/ordered"
)

// passedKeys is the first byte of the keys that list the groups that passed a rule's last close. A rule with for must
// resolve those that the next close leaves out, whether by having, by top or because they have no events.
const passedKeys = 'h'

// offerAtClose offers a group, and lists it if it passes and the rule has for.
func (w *windowRule) offerAtClose(group *item) bool {
	holds := w.offer(group)
	if holds && w.hasFor {
		values := change.ListValue(group.values[:w.groups])
		w.space.Set(ordered.Append([]byte{passedKeys}, values), w.rule.Runtime.AppendValue(binary.AppendVarint(nil, w.closed), values))
	}
	return holds
}

// offerLapsed ends the waits of the groups that passed the previous close, and not this one.
func (w *windowRule) offerLapsed(start, end int64) {
	w.space.ScanPrefix([]byte{passedKeys}, func(stored, value []byte) bool {
		passed, values, ok := w.readPassed(value)
		if !ok || passed == end {
			return ok
		}
		w.space.Delete(stored)
		key, root := groupKey(values), &node{group: values}
		if group := w.shared.groups.Peek(key); group != nil {
			root = &group.Value
		}
		w.finishResults(root, w.collectPartial(root, start, end), end)
		_ = w.bind(w.results) // resolve fails in turn if it reads the aggregate that failed
		w.occurrence.Lapsed = true
		w.offerBound(string(key), nil)
		return true
	})
}

// readPassed returns a listed group, and the end of the window that it passed.
func (w *windowRule) readPassed(stored []byte) (end int64, group []change.Value, ok bool) {
	rt, r := w.rule.Runtime, codec.NewReader(stored)
	end, group = r.Varint(), rt.ReadValue(r).Clone().Items()
	return end, group, !rt.Damaged("a window's groups", r.Err())
}

func groupKey(values []change.Value) (key []byte) {
	for _, value := range values {
		key = value.AppendHashKey(key)
	}
	return key
}
