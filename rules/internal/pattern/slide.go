package pattern

import (
	"cmp"
	"slices"

	"ecad/rules/internal/eval"
)

func (m *match) onlyFirstStep() bool {
	return !slices.ContainsFunc(m.events, func(e event) bool { return e.step != 0 }) &&
		!slices.ContainsFunc(m.archives, func(a archive) bool { return a.step != 0 })
}

// slide continues a match that has timed out, so that any N events inside the time limit count. It drops the expired
// events, and refills the first step from the next incomplete match (the donor). With times: 3 and within: 10m, events
// at 09:00, 09:08 and 09:11 do not fire, but the last two fire with one at 09:12.
func (p *pattern) slide(m *match, now int64) {
	p.unlink(m)
	p.dropExpired(m, now)
	if m.isEmpty() {
		return
	}
	first, queue := p.steps[0], append(queuePrefix(m.by), 0)
	if m.count(first) < first.times {
		if donor := p.findDonor(queue, now); donor != nil && donor.onlyFirstStep() {
			p.refill(m, donor)
		}
	}
	p.update(m, p.firstOccurrence(m))
	// After an edit of within, m may be due later and yet have an id that findDonor would skip.
	if m.id != 0 && m.id <= p.timedOut.through[string(queue)] {
		delete(p.timedOut.through, string(queue))
	}
}

// timedOut keeps thousands of matches that time out together from each passing over all the others. No result depends on it.
type timedOut struct {
	at      int64
	through map[string]uint64 // by queue: no match with this id or a lower one is due after at
}

const maxTimedOutQueues = 4096

// findDonor returns a queue's oldest match that is due after now, or nil. The others slide next.
func (p *pattern) findDonor(queue []byte, now int64) (donor *match) {
	known := &p.timedOut
	if known.at != now || len(known.through) > maxTimedOutQueues {
		*known = timedOut{at: now}
	}
	p.eachMatchAfter(queue, known.through[string(queue)], func(other *match) bool {
		if other.timer.Due().UnixMicro() > now {
			donor = other
			return false
		}
		if known.through == nil {
			known.through = map[string]uint64{}
		}
		known.through[string(queue)] = other.id
		return true
	})
	return donor
}

// refill moves the donor's oldest events to the first step of m.
func (p *pattern) refill(m, donor *match) {
	first, hasArchives := p.steps[0], len(m.archives)+len(donor.archives) > 0
	p.unlink(donor)
	for !donor.isEmpty() && m.count(first) < first.times {
		oldest := p.firstEvent(donor)
		if !p.admits(m, first, oldest, nil) {
			break
		}
		p.takeEvent(donor, oldest)
		m.events = append(m.events, oldest)
	}
	slices.SortFunc(m.events, func(a, b event) int { return cmp.Compare(a.serial, b.serial) })
	if hasArchives { // the donor's events may be older than archived ones, or have records of their own
		p.archiveEvents(m)
	}
	if !donor.isEmpty() {
		p.update(donor, p.firstOccurrence(donor))
	}
}

func (p *pattern) firstOccurrence(m *match) *eval.Occurrence {
	first := p.firstEvent(m)
	return p.decode(p.steps[first.step], first.content)
}
