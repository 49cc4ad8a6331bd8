package window

import (
	"math"
	"slices"
)

// ranking is the first groups of a rule's last close, in firing order. The next close looks at those and at the groups
// that have changed, and at all groups only if too few are left. It is not stored, since search can rebuild it.
type ranking struct {
	pruning
	valid   bool
	end     int64
	leaders []item
	spare   []item // the previous leaders' memory, to use again
	// complete means that no other group can fire. Otherwise they all come after cutoff, if there is one.
	complete bool
	cutoff   *item
	// outOfOrderSeen is how much of the changeTracker's outOfOrder list the last close covered.
	outOfOrderSeen int
}

// close fires for the window [start, end).
func (w *windowRule) close(start, end int64) {
	r := &w.ranking
	if w.rule.Paused() {
		r.valid = false
		return
	}
	if !r.ready {
		r.pruning = w.newPruning()
	}
	w.begin(start, end)
	if !w.refresh(start, end) {
		r.leaders, r.complete, r.cutoff = nil, w.oldest >= end, nil
	}
	wanted := r.wanted
	for i := 0; i < len(r.leaders) && wanted > 0; i++ {
		if w.offerAtClose(&r.leaders[i]) {
			wanted--
		}
	}
	if wanted > 0 && !r.complete {
		w.search(start, end, wanted)
	}
	r.valid, r.end = r.reusable, end
	r.outOfOrderSeen = w.shared.tracker.noteClose(end)
	if !r.valid {
		r.leaders = nil
	}
	if w.hasFor {
		w.offerLapsed(start, end)
	}
	if w.rule.OnClose != nil {
		w.rule.OnClose()
	}
}

// refresh updates the previous window's ranking for this one, from the groups that changed. It reports whether it could.
func (w *windowRule) refresh(start, end int64) bool {
	s, r := w.shared, &w.ranking
	outOfOrder, known := s.tracker.outOfOrderSince(r.outOfOrderSeen)
	if !r.valid || r.end != end-s.advance || !known || !r.complete && r.cutoff == nil {
		return false
	}
	entering, leaving, shrinks := s.changedIn(r.end, end), &changedGroups{}, r.onlyShrinks()
	if !shrinks {
		leaving = s.changedIn(start-s.advance, start)
	}
	if entering == nil || leaving == nil {
		return false
	}
	best := w.sorter(r.maxLeaders)
	best.items = r.spare
	if !r.complete {
		best.cutoff = r.cutoff
	}
	leaders := make(map[string]struct{}, len(r.leaders))
	consider := func(group *record) {
		if _, done := leaders[group.Key]; !done {
			w.consider(group, start, end, nil, &best)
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
	for _, key := range outOfOrder {
		peek(key)
	}
	var bounds []lowerBound
	if shrinks {
		bounds = r.boundsToBeat(best.cutoff)
	}
	entering.eachAbove(s, bounds, start, consider)
	leaving.eachAbove(s, nil, start, consider)
	best.sort()
	clear(r.leaders)
	r.spare, r.leaders, r.cutoff, r.complete = r.leaders[:0], best.items, best.cutoff, best.cutoff == nil
	return true
}

// search reads all groups, fires for those after the cutoff, and adds the first of them to the leaders.
func (w *windowRule) search(start, end int64, wanted int) {
	r, full := &w.ranking, false
	after, keep := r.cutoff, 0
	if r.wanted < r.maxLeaders {
		keep = r.maxLeaders // usually enough; if having refuses too many, the second pass keeps all
	}
	for wanted > 0 && !r.complete {
		best := w.sorter(keep)
		keep = 0
		w.eachGroup(start, end, func(group *record) { w.consider(group, start, end, after, &best) })
		best.drain(func(next *item) bool {
			kept := *next
			full = full || len(r.leaders) >= r.maxLeaders
			if !full {
				r.leaders, r.cutoff = append(r.leaders, kept), &kept
			}
			after = &kept
			if wanted > 0 && w.offerAtClose(next) {
				wanted--
			}
			return (wanted > 0 || !full) && w.shared.runtime.State.Err() == nil
		})
		if best.cutoff == nil {
			r.complete = !full
			return
		}
	}
}

// eachGroup visits at least the groups that have events in [start, end), some maybe twice.
func (w *windowRule) eachGroup(start, end int64, visit func(*record)) {
	s := w.shared
	if s.groupIndex.listsMoreThan(start, end, s.groupCount.Value()/2) {
		s.groups.Each(visit)
		return
	}
	s.groupIndex.scan(start, end, func(_ []byte, chunk indexChunk) bool {
		if w.inSet[chunk.ruleSet] {
			s.groupIndex.eachKey(chunk, func(key []byte) {
				if group := s.groups.Peek(key); group != nil {
					visit(group)
				}
			})
		}
		return true
	})
}

// consider adds a group to best if it may fire, and it ranks between after and best's cutoff.
func (w *windowRule) consider(group *record, start, end int64, after *item, best *sorter) {
	if !w.compute(&group.Value, start, end) {
		return
	}
	it := item{key: group.Key, values: w.results}
	it.rank, it.rankFailed = w.rankOf(w.results)
	if after != nil && best.compare(&it, after) <= 0 || best.cutoff != nil && best.compare(&it, best.cutoff) > 0 {
		return
	}
	if !w.ranking.prefilter || w.mayHold(w.results) {
		it.values = slices.Clone(w.results)
		best.add(it)
	}
}

func (w *windowRule) sorter(keep int) sorter {
	return sorter{runtime: w.shared.runtime, space: w.space, groups: w.groups, keep: keep}
}

// boundsToBeat returns the bounds that a group must meet to pass having and rank before the cutoff.
func (p *pruning) boundsToBeat(cutoff *item) []lowerBound {
	if cutoff == nil || p.rank == nil || math.IsNaN(cutoff.rank.Float()) {
		return p.havingBounds
	}
	return append(slices.Clip(p.havingBounds), lowerBound{p.rank.column, cutoff.rank.Float()})
}
