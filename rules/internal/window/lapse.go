package window

import (
	"encoding/binary"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/rules/internal/tablecopy/ordered"
)

// holderKeys is the first byte of a rule's keys that list the groups that passed its last close. A rule with for must
// hear of those that the next close leaves out, whether for having, for top or for want of events.
const holderKeys = 'h'

// pass offers one of a close's groups.
func (m *member) pass(group *item) bool {
	holds := m.offer(group)
	if holds && m.waits {
		values := change.ListValue(group.values[:m.groups])
		m.space.Set(ordered.Append([]byte{holderKeys}, values), m.rule.Runtime.AppendValue(binary.AppendVarint(nil, m.closed), values))
	}
	return holds
}

func (m *member) offerLapsed(start, end int64) {
	rt := m.rule.Runtime
	m.space.ScanPrefix([]byte{holderKeys}, func(stored, value []byte) bool {
		r := codec.NewReader(value)
		passed, values := r.Varint(), rt.ReadValue(r).Clone().Items()
		if rt.Damaged("a window's groups", r.Err()) || passed == end {
			return r.Err() == nil
		}
		m.space.Delete(stored)
		key, root := groupKey(values), &node{group: values}
		if group := m.share.groups.Peek(key); group != nil {
			root = &group.Value
		}
		m.finishResults(root, m.collectAnew(root, start, end), end)
		_ = m.bind(m.results) // resolve fails if it reads that
		m.occurrence.Lapsed = true
		m.offerBound(string(key), nil)
		return true
	})
}

func groupKey(values []change.Value) (key []byte) {
	for _, value := range values {
		key = value.AppendHashKey(key)
	}
	return key
}
