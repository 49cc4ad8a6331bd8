package window

import (
	"ecad/change"
	"ecad/rules/internal/core"
)

// trailingEnd returns the last position of a touched group's window. That is now, unless the group has events a
// little ahead of the clock: then it is the latest that leaves the transaction's own in the window. Now itself stays,
// so nothing expires or is late any sooner.
func (m *member) trailingEnd(group *node, touched *item) int64 {
	if m.share.axis != eventAxis || m.seen <= m.closed {
		return m.closed
	}
	own := whole(touched.values[m.groups])
	return m.latestIn(group, m.closed, min(m.seen, own+m.size-1))
}

// latestIn returns the position of the member's last event in (after, upTo], or else after.
func (m *member) latestIn(n *node, after, upTo int64) int64 {
	for i := len(n.entries) - 1; i >= 0 && n.entries[i].last > after; i-- {
		switch e := &n.entries[i]; {
		case e.first > upTo:
		case e.page != 0:
			page := m.share.peekPage(e.page)
			if page == nil {
				return after
			}
			after = m.latestIn(&page.Value, after, upTo)
		case e.rows > 0 && m.hears[e.audience]:
			return e.first
		}
	}
	return after
}

// emptied reports whether all events of an earlier firing's group have left the trailing window.
func (m *member) emptied(o *core.Occurrence) bool {
	values := make([]change.Value, m.groups)
	for i := range values {
		values[i], _ = o.Fields.Field(m.names[i])
	}
	group := m.share.groups.Peek(groupKey(values))
	return group == nil || m.collectAnew(&group.Value, m.now()-m.size+1, m.seen+1) == 0
}
