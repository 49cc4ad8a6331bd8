package window

import (
	"math"
	"slices"

	"ecad/change"
)

// ranking is the first groups of a rule's last close, in firing order. The next close looks at those and at the groups
// that have changed, and at all groups only if too few are left. It is not stored, since a search can rebuild it.
type ranking struct {
	pruning
	valid   bool
	end     int64
	leaders []string // their keys
	// cutoff is what all other groups that can fire come after. It is nil if there are none.
	cutoff *item
	// spare is how many leaders follow those that fire, and spareReads how often such were read since it last changed.
	spare, spareReads int
	// outOfOrderSeen is how much of the changeTracker's outOfOrder list the last close covered.
	outOfOrderSeen int
}

func (r *ranking) maxLeaders() int { return min(r.wanted, math.MaxInt/2) + r.spare }

// adjustSpare balances the cost of reading spare leaders at each close against that of the searches that they prevent.
func (r *ranking) adjustSpare(ranOut bool, groups int64) {
	r.spareReads += r.spare
	switch {
	case ranOut:
		r.spare, r.spareReads = min(2*r.spare+1, int(groups)), 0
	case int64(r.spareReads) > 2*groups:
		r.spare, r.spareReads = max(r.spare/2, limits.spareLeaders), 0
	}
}

// closing is a close under way. It takes groups in firing order: it fires for the first, and makes the first the leaders.
type closing struct {
	*windowRule
	wanted int // how many more may fire
	room   int // bytes for more leaders
	// full means that a group was left out of the leaders, of which last is the last.
	full bool
	last item
}

func (c *closing) take(group *item) (more bool) {
	r := &c.ranking
	c.room -= len(group.key) + stringOverhead
	c.full = c.full || len(r.leaders) >= r.maxLeaders() || group.bytes() > c.room // it may become the cutoff
	if !c.full {
		r.leaders, c.last = append(r.leaders, group.key), *group
	}
	if c.wanted > 0 && c.offerAtClose(group) {
		c.wanted--
	}
	return (c.wanted > 0 || !c.full) && c.shared.runtime.State.Err() == nil
}

// close fires for the window [start, end).
func (w *windowRule) close(start, end int64) {
	r := &w.ranking
	if w.rule.Paused() {
		r.valid, r.leaders, r.cutoff = false, nil, nil
		return
	}
	if !r.ready {
		r.pruning, r.spare = w.newPruning(), limits.spareLeaders
	}
	w.begin(w.shared.scale.startOf(start), w.shared.scale.startOf(end))
	c := closing{windowRule: w, wanted: r.wanted, room: w.shared.budget.leaderBytes, full: !r.reusable}
	best := w.sorter(r.maxLeaders())
	refreshed := w.refresh(start, end, &best)
	r.leaders = slices.Delete(r.leaders, 0, len(r.leaders))
	best.drain(c.take)
	after, complete := best.cutoff, refreshed && best.cutoff == nil || !refreshed && w.oldest >= end
	keep := 0
	if w.rank != nil {
		r.adjustSpare(refreshed && c.wanted > 0 && !complete, w.shared.groupCount.Value())
		keep = r.maxLeaders()
	}
	// With top, a search for the leaders is usually enough. If having refuses too many, a second one sorts all other groups.
	for ; c.wanted > 0 && !complete && w.shared.runtime.State.Err() == nil; keep = 0 {
		best = w.sorter(keep)
		w.eachGroup(start, end, func(group *record) { w.consider(group, start, end, after, &best) })
		best.drain(c.take)
		after, complete = best.cutoff, best.cutoff == nil
	}
	r.valid, r.end, r.cutoff = true, end, nil
	if c.full || after != nil && after.bytes() > c.room {
		after, r.valid = &c.last, len(r.leaders) > 0
	}
	if r.valid && after != nil {
		r.cutoff = &item{values: change.ListValue(after.values[:w.groups]).Clone().Items(), rank: after.rank.Clone(), rankFailed: after.rankFailed}
	}
	r.outOfOrderSeen = w.shared.tracker.noteClose(end)
	if w.hasFor {
		w.offerLapsed(start, end)
	}
	if w.rule.OnClose != nil {
		w.rule.OnClose()
	}
}

// refresh gives best the previous window's leaders, and the changed groups that may join them. It reports whether it could.
func (w *windowRule) refresh(start, end int64, best *sorter) bool {
	s, r := w.shared, &w.ranking
	outOfOrder, known := s.tracker.outOfOrderSince(r.outOfOrderSeen)
	if !r.valid || r.end != end-s.advance || !known {
		return false
	}
	best.cutoff, best.items = r.cutoff, make([]item, 0, len(r.leaders)+limits.spareLeaders)
	consider := func(group *record) {
		if root, thisClose := &group.Value, s.tracker.closes+1; root.consideredAtClose != thisClose {
			root.consideredAtClose = thisClose
			w.consider(group, start, end, nil, best)
		}
	}
	for _, keys := range [][]string{r.leaders, outOfOrder} {
		for _, key := range keys {
			if group := s.peekGroup(key); group != nil {
				consider(group)
			}
		}
	}
	if r.onlyShrinks() {
		w.eachChanged(r.end, end, r.boundsToBeat(best.cutoff), start, consider)
	} else {
		w.eachChanged(r.end, end, nil, start, consider)
		w.eachChanged(start-s.advance, start, nil, start, consider)
	}
	return true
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
				s.pool.Trim()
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
	return sorter{runtime: w.shared.runtime, space: w.space, budget: w.shared.budget, groups: w.groups, keep: keep}
}

// boundsToBeat returns the bounds that a group must meet to pass having and rank before the cutoff.
func (p *pruning) boundsToBeat(cutoff *item) []lowerBound {
	if cutoff == nil || p.rank == nil || math.IsNaN(cutoff.rank.Float()) {
		return p.havingBounds
	}
	return append(slices.Clip(p.havingBounds), lowerBound{p.rank.column, cutoff.rank.Float()})
}
