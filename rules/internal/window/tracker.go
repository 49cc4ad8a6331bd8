package window

import (
	"ecad/change"
)

// changeTracker tells a sharedAggregate's rules which groups have changed since their last close. If those are too
// many to remember it says so, and the rules read all groups.
type changeTracker struct {
	// outOfOrder lists the groups that got an event from before lastEnd, the latest end of a closed window.
	outOfOrder []string
	dropped    int // how many were dropped from the front of that list
	closes     uint64
	lastEnd    int64
	// changes and firsts cache reads of the group index, so that many rules make one. Editing a group clears them.
	changes []*changedGroups
	firsts  map[int64]indexChunk
}

func (r *changeTracker) noteOutOfOrder(group *record, slice int64) {
	if r.closes == 0 || slice >= r.lastEnd || group.Value.notedAtClose == r.closes {
		return
	}
	if len(r.outOfOrder) >= limits.changedGroups {
		r.outOfOrder, r.dropped = nil, r.dropped+len(r.outOfOrder)
	}
	group.Value.notedAtClose, r.outOfOrder = r.closes, append(r.outOfOrder, group.Key)
}

// noteClose returns a count to pass to outOfOrderSince at the next close.
func (r *changeTracker) noteClose(end int64) int {
	r.closes++
	if r.closes == 1 || end > r.lastEnd {
		r.lastEnd = end
	}
	return r.dropped + len(r.outOfOrder)
}

func (r *changeTracker) outOfOrderSince(count int) (keys []string, known bool) {
	if count < r.dropped {
		return nil, false
	}
	return r.outOfOrder[count-r.dropped:], true
}

func (r *changeTracker) clearCache() { r.changes, r.firsts = nil, nil }

// maxCachedFirsts is enough for rules of that many different sizes.
const maxCachedFirsts = 256

// firstFrom returns the first slice with events from a timestamp on, or distantFuture, and one of its rule sets.
func (s *sharedAggregate) firstFrom(timestamp int64) indexChunk {
	r := &s.tracker
	first, known := r.firsts[timestamp]
	if known {
		return first
	}
	first.slice = distantFuture
	s.groupIndex.scan(timestamp, distantFuture, func(_ []byte, chunk indexChunk) bool {
		first.slice, first.ruleSet = chunk.slice, chunk.ruleSet
		return false
	})
	if r.firsts == nil || len(r.firsts) == maxCachedFirsts {
		r.firsts = map[int64]indexChunk{}
	}
	r.firsts[timestamp] = first
	return first
}

// changedGroups is the groups that have events in the slices of [from, to).
type changedGroups struct {
	from, to int64
	groups   []*record
	// upperBounds holds, by column and then by group, the most that any window can sum to. Under nil it counts rows.
	upperBounds map[*column][]float64
}

// maxCachedChanges is enough for the slices that enter the windows, and those that leave windows of a few sizes.
const maxCachedChanges = 4

// changedIn returns nil if the slices in [from, to) have too many groups.
func (s *sharedAggregate) changedIn(from, to int64) *changedGroups {
	r := &s.tracker
	for _, known := range r.changes {
		if known.from == from && known.to == to {
			return known
		}
	}
	c, listed := &changedGroups{from: from, to: to, upperBounds: map[*column][]float64{}}, 0
	s.groupIndex.scan(from, to, func(_ []byte, chunk indexChunk) bool {
		listed += int(chunk.count)
		if listed > limits.changedGroups {
			return false
		}
		s.groupIndex.eachKey(chunk, func(key []byte) {
			if group := s.groups.Peek(key); group != nil {
				c.groups = append(c.groups, group)
			}
		})
		return true
	})
	if listed > limits.changedGroups {
		return nil
	}
	if len(r.changes) == maxCachedChanges {
		r.changes = r.changes[:1]
	}
	r.changes = append(r.changes, c)
	return c
}

// upperBound sums the root's entries that reach from or later, without reading a page. A nil column counts rows.
func (s *sharedAggregate) upperBound(root *node, of *column, from int64) float64 {
	var rows int64
	sum := change.IntValue(0)
	for i := len(root.entries) - 1; i >= 0 && root.entries[i].last >= from; i-- {
		rows += root.entries[i].rows
		if of != nil {
			addTo(&sum, s.partial(root, i)[of.at])
		}
	}
	if of == nil {
		return float64(rows)
	}
	return sum.Float()
}

// eachAbove visits the groups that may meet every bound in a window that begins at start.
func (c *changedGroups) eachAbove(s *sharedAggregate, bounds []lowerBound, start int64, visit func(*record)) {
	uppers := make([][]float64, len(bounds))
	for i, f := range bounds {
		if c.upperBounds[f.column] == nil {
			c.upperBounds[f.column] = make([]float64, len(c.groups))
			for j, group := range c.groups {
				c.upperBounds[f.column][j] = s.upperBound(&group.Value, f.column, distantPast)
			}
		}
		uppers[i] = c.upperBounds[f.column]
	}
groups:
	for j, group := range c.groups {
		for i, f := range bounds {
			if uppers[i][j] < f.minimum || s.upperBound(&group.Value, f.column, start) < f.minimum {
				continue groups
			}
		}
		visit(group)
	}
}
