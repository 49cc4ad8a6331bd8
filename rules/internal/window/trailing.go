package window

import (
	"ecad/change"
	"ecad/rules/internal/eval"
)

// trailingEnd returns where a touched group's window ends: now, unless the group has events slightly ahead of the
// clock. Then it ends at the latest of those that keeps the transaction's last event inside. With a size of 30s,
// events at :20 and :40, and a new one at :02, it ends at :20. Now does not move, so nothing expires or is late sooner.
func (w *windowRule) trailingEnd(group *node, touched *item) int64 {
	if w.shared.axis != eventAxis || w.maxSeen <= w.closed {
		return w.closed
	}
	lastEvent := countOf(touched.values[w.groups])
	return w.latestIn(group, w.closed, min(w.maxSeen, lastEvent+w.size-1))
}

// latestIn returns the timestamp of the rule's last event in (after, upTo], or else after.
func (w *windowRule) latestIn(n *node, after, upTo int64) int64 {
	for i := len(n.entries) - 1; i >= 0 && n.entries[i].last > after; i-- {
		switch e := &n.entries[i]; {
		case e.first > upTo:
		case e.page != 0:
			page := w.shared.peekPage(e.page)
			if page == nil {
				return after
			}
			after = w.latestIn(&page.Value, after, upTo)
		case e.rows > 0 && w.inSet[e.ruleSet]:
			return e.first
		}
	}
	return after
}

// emptied reports whether all events of an earlier firing's group have left the trailing window.
func (w *windowRule) emptied(o *eval.Occurrence) bool {
	values := make([]change.Value, w.groups)
	for i := range values {
		values[i], _ = o.Fields.Field(w.names[i])
	}
	group := w.shared.groups.Peek(groupKey(values))
	return group == nil || w.collectPartial(&group.Value, w.now()-w.size+1, w.maxSeen+1) == 0
}
