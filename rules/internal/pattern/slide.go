package pattern

import (
	"cmp"
	"slices"

	"ecad/rules/internal/eval"
)

func (m *match) onlyFirstStep() bool {
	return !slices.ContainsFunc(m.events, func(e event) bool { return e.step != 0 })
}

// slide goes on with a match that has run out, from its oldest event that has not. It makes up for the events that
// its first step has lost with those of a match that has too few, so any N events that are recent enough count.
func (p *pattern) slide(m *match, now int64) {
	m.events = slices.DeleteFunc(m.events, func(e event) bool { return e.deadline <= now })
	if len(m.events) == 0 {
		return
	}
	first := p.steps[0]
	var donor *match
	p.each(append(queuePrefix(m.by), 0), func(other *match) bool {
		if other.events[0].deadline > now { // else it is about to slide itself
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
			p.settle(donor, p.opener(donor))
		}
	}
	p.settle(m, p.opener(m))
}

func (p *pattern) opener(m *match) *eval.Occurrence {
	return p.decode(p.steps[m.events[0].step], m.events[0].content)
}
