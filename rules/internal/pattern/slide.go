package pattern

import (
	"cmp"
	"slices"

	"ecad/rules/internal/eval"
)

func (m *match) onlyFirstStep() bool {
	return !slices.ContainsFunc(m.events, func(e event) bool { return e.step != 0 })
}

// slide continues a match that has timed out, so that any N events inside the time limit count. It drops the expired
// events, and refills the first step from the next incomplete match (the donor). With times: 3 and within: 10m, events
// at 09:00, 09:08 and 09:11 do not fire, but the last two fire with one at 09:12.
func (p *pattern) slide(m *match, now int64) {
	m.events = slices.DeleteFunc(m.events, func(e event) bool { return e.deadline <= now })
	if len(m.events) == 0 {
		return
	}
	first := p.steps[0]
	var donor *match
	p.eachMatch(append(queuePrefix(m.by), 0), func(other *match) bool {
		if other.events[0].deadline > now { // otherwise it has timed out too, and slides next
			donor = other
		}
		return donor == nil
	})
	if donor != nil && donor.onlyFirstStep() && m.count(first) < first.times {
		p.remove(donor)
		for len(donor.events) > 0 && m.count(first) < first.times && p.admits(m, first, donor.events[0], nil) {
			m.events, donor.events = append(m.events, donor.events[0]), donor.events[1:]
		}
		slices.SortFunc(m.events, func(a, b event) int { return cmp.Compare(a.serial, b.serial) })
		if len(donor.events) > 0 {
			p.update(donor, p.firstOccurrence(donor))
		}
	}
	p.update(m, p.firstOccurrence(m))
}

func (p *pattern) firstOccurrence(m *match) *eval.Occurrence {
	return p.decode(p.steps[m.events[0].step], m.events[0].content)
}
