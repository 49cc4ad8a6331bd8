package window

import (
	"math"
	"slices"
)

// ranking is the head of a member's last close. The next close looks only at that and at the groups that have
// changed, and at all groups only if too few are left. It is never stored, since it can be found again.
type ranking struct {
	plan
	valid   bool
	end     int64
	leaders []item
	spare   []item // the leaders before those, whose room is used again
	// complete means that no other group can fire. Otherwise they all come after cutoff, if there is one.
	complete bool
	cutoff   *item
	// stragglers is how many of the share's it has seen.
	stragglers int
}

// close fires for the window [start, end).
func (m *member) close(start, end int64) {
	r := &m.ranking
	if m.rule.Paused() {
		r.valid = false
		return
	}
	if !r.made {
		r.plan = m.makePlan()
	}
	m.begin(start, end)
	if !m.refresh(start, end) {
		r.leaders, r.complete, r.cutoff = nil, m.oldest >= end, nil
	}
	wanted := r.wanted
	for i := 0; i < len(r.leaders) && wanted > 0; i++ {
		if m.pass(&r.leaders[i]) {
			wanted--
		}
	}
	if wanted > 0 && !r.complete {
		m.search(start, end, wanted)
	}
	r.valid, r.end, r.stragglers = r.reusable, end, m.share.recent.noteClose(end)
	if !r.valid {
		r.leaders = nil
	}
	if m.waits {
		m.offerLapsed(start, end)
	}
	if m.rule.OnClose != nil {
		m.rule.OnClose()
	}
}

// refresh brings the ranking from the window before to this one, if it can.
func (m *member) refresh(start, end int64) bool {
	s, r := m.share, &m.ranking
	stragglers, known := s.recent.stragglersSince(r.stragglers)
	if !r.valid || r.end != end-s.advance || !known || !r.complete && r.cutoff == nil {
		return false
	}
	entering, leaving, shrinks := s.changedIn(r.end, end), &changed{}, r.onlyShrinks()
	if !shrinks {
		leaving = s.changedIn(start-s.advance, start)
	}
	if entering == nil || leaving == nil {
		return false
	}
	best := m.sorter(r.room)
	best.items = r.spare
	if !r.complete {
		best.bar = r.cutoff
	}
	leaders := make(map[string]struct{}, len(r.leaders))
	consider := func(group *record) {
		if _, done := leaders[group.Key]; !done {
			m.consider(group, start, end, nil, &best)
		}
	}
	peek := func(key string) {
		if group := s.groups.Peek([]byte(key)); group != nil {
			consider(group)
		}
	}
	for _, leader := range r.leaders {
		peek(leader.key)
		leaders[leader.key] = struct{}{}
	}
	for _, key := range stragglers {
		peek(key)
	}
	var floors []floor
	if shrinks {
		floors = r.floorsUnder(best.bar)
	}
	entering.eachAbove(s, floors, start, consider)
	leaving.eachAbove(s, nil, start, consider)
	best.sort()
	clear(r.leaders)
	r.spare, r.leaders, r.cutoff, r.complete = r.leaders[:0], best.items, best.bar, best.bar == nil
	return true
}

// search fires for the groups after the cutoff, and adds the first of them to the leaders.
func (m *member) search(start, end int64, wanted int) {
	r, full := &m.ranking, false
	after, keep := r.cutoff, 0
	if r.wanted < r.room {
		keep = r.room // mostly enough, unless having refuses them
	}
	for ; wanted > 0 && !r.complete; keep = 0 {
		best := m.sorter(keep)
		m.eachGroup(start, end, func(group *record) { m.consider(group, start, end, after, &best) })
		best.drain(func(next *item) bool {
			kept := *next
			full = full || len(r.leaders) >= r.room
			if !full {
				r.leaders, r.cutoff = append(r.leaders, kept), &kept
			}
			after = &kept
			if wanted > 0 && m.pass(next) {
				wanted--
			}
			return (wanted > 0 || !full) && m.share.runtime.State.Err() == nil
		})
		if best.bar == nil {
			r.complete = !full
			return
		}
	}
}

// eachGroup visits at least the groups that have events in [start, end), some maybe twice.
func (m *member) eachGroup(start, end int64, visit func(*record)) {
	s := m.share
	if s.groupRoster.listsOver(start, end, s.groupCount.Value()/2) {
		s.groups.Each(visit)
		return
	}
	s.groupRoster.scan(start, end, func(_ []byte, chunk rosterChunk) bool {
		if m.hears[chunk.audience] {
			s.groupRoster.eachKey(chunk, func(key []byte) {
				if group := s.groups.Peek(key); group != nil {
					visit(group)
				}
			})
		}
		return true
	})
}

// consider adds a group to best if it may fire, and its place is between after and best's bar.
func (m *member) consider(group *record, start, end int64, after *item, best *sorter) {
	if !m.compute(&group.Value, start, end) {
		return
	}
	it := item{key: group.Key, values: m.results}
	it.rank, it.unranked = m.rankOf(m.results)
	if after != nil && best.compare(&it, after) <= 0 || best.bar != nil && best.compare(&it, best.bar) > 0 {
		return
	}
	if !m.ranking.filters || m.mayHold(m.results) {
		it.values = slices.Clone(m.results)
		best.add(it)
	}
}

func (m *member) sorter(keep int) sorter {
	return sorter{runtime: m.share.runtime, space: m.space, groups: m.groups, keep: keep}
}

// floorsUnder adds what a group needs in order to come before the bar.
func (p *plan) floorsUnder(bar *item) []floor {
	if bar == nil || p.rank == nil || math.IsNaN(bar.rank.Float()) {
		return p.floors
	}
	return append(slices.Clip(p.floors), floor{p.rank.column, bar.rank.Float()})
}
