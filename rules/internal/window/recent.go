package window

import (
	"ecad/change"
)

// recent tells a share's members which groups have changed since their last close. Where that is too many to
// remember, it says so, and they look at all groups.
type recent struct {
	// stragglers are the groups that got an event before the end of a closed window.
	stragglers []string
	dropped    int // how many came before those
	closes     uint64
	frontier   int64
	// These are kept while no group is edited, so that many members read a roster once.
	changes []*changed
	firsts  map[int64]rosterChunk
}

func (r *recent) noteStraggler(group *record, slice int64) {
	if r.closes == 0 || slice >= r.frontier || group.Value.noted == r.closes {
		return
	}
	if len(r.stragglers) >= limits.changedGroups {
		r.stragglers, r.dropped = nil, r.dropped+len(r.stragglers)
	}
	group.Value.noted, r.stragglers = r.closes, append(r.stragglers, group.Key)
}

// noteClose returns the number of stragglers so far.
func (r *recent) noteClose(end int64) int {
	r.closes++
	if r.closes == 1 || end > r.frontier {
		r.frontier = end
	}
	return r.dropped + len(r.stragglers)
}

func (r *recent) stragglersSince(count int) (keys []string, known bool) {
	if count < r.dropped {
		return nil, false
	}
	return r.stragglers[count-r.dropped:], true
}

func (r *recent) forget() { r.changes, r.firsts = nil, nil }

// rememberedFirsts allows for members of so many sizes.
const rememberedFirsts = 256

// firstFrom returns the first slice with events from a position on, or distantFuture, and one audience of it.
func (s *share) firstFrom(position int64) rosterChunk {
	r := &s.recent
	first, known := r.firsts[position]
	if known {
		return first
	}
	first.slice = distantFuture
	s.groupRoster.scan(position, distantFuture, func(_ []byte, chunk rosterChunk) bool {
		first.slice, first.audience = chunk.slice, chunk.audience
		return false
	})
	if r.firsts == nil || len(r.firsts) == rememberedFirsts {
		r.firsts = map[int64]rosterChunk{}
	}
	r.firsts[position] = first
	return first
}

// changed is the groups that have events in some slices.
type changed struct {
	from, to int64
	groups   []*record
	// ceilings holds for each group the most that any window can have of a total, or under nil, of rows.
	ceilings map[*column][]float64
}

// rememberedChanges allows for the slices that enter, and a few sets that leave.
const rememberedChanges = 4

// changedIn returns nil if the slices in [from, to) have too many groups.
func (s *share) changedIn(from, to int64) *changed {
	r := &s.recent
	for _, known := range r.changes {
		if known.from == from && known.to == to {
			return known
		}
	}
	c, listed := &changed{from: from, to: to, ceilings: map[*column][]float64{}}, 0
	s.groupRoster.scan(from, to, func(_ []byte, chunk rosterChunk) bool {
		listed += int(chunk.count)
		if listed > limits.changedGroups {
			return false
		}
		s.groupRoster.eachKey(chunk, func(key []byte) {
			if group := s.groups.Peek(key); group != nil {
				c.groups = append(c.groups, group)
			}
		})
		return true
	})
	if listed > limits.changedGroups {
		return nil
	}
	if len(r.changes) == rememberedChanges {
		r.changes = r.changes[:1]
	}
	r.changes = append(r.changes, c)
	return c
}

// ceiling sums what a root holds from a position on, without reading a page.
func (s *share) ceiling(root *node, of *column, from int64) float64 {
	var rows int64
	sum := change.IntValue(0)
	for i := len(root.entries) - 1; i >= 0 && root.entries[i].last >= from; i-- {
		rows += root.entries[i].rows
		if of != nil {
			add(&sum, s.partial(root, i)[of.at])
		}
	}
	if of == nil {
		return float64(rows)
	}
	return sum.Float()
}

// eachAbove visits the groups that may reach every floor in a window that begins at start.
func (c *changed) eachAbove(s *share, floors []floor, start int64, visit func(*record)) {
	ceilings := make([][]float64, len(floors))
	for i, f := range floors {
		if c.ceilings[f.column] == nil {
			c.ceilings[f.column] = make([]float64, len(c.groups))
			for j, group := range c.groups {
				c.ceilings[f.column][j] = s.ceiling(&group.Value, f.column, distantPast)
			}
		}
		ceilings[i] = c.ceilings[f.column]
	}
groups:
	for j, group := range c.groups {
		for i, f := range floors {
			if ceilings[i][j] < f.least || s.ceiling(&group.Value, f.column, start) < f.least {
				continue groups
			}
		}
		visit(group)
	}
}
