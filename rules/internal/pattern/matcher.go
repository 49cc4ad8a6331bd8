package pattern

import (
	"encoding/binary"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/keyspace"
)

// offer is a step that the present event may fill, or veto with.
type offer struct {
	step  *step
	by    change.Value
	queue []byte
}

// takeAny fires for the first step that the event fits.
func (p *pattern) takeAny(o *eval.Occurrence, steps []*step) {
	p.failed = 0
	for _, s := range steps {
		if by, ok := p.considers(s, o); ok {
			data := p.byName(func(other *step) change.Value {
				if other != s {
					return change.Value{}
				}
				return eventValue(o)
			})
			identity := p.rule.IDOf(o)
			p.rule.Offer(&eval.Occurrence{Fields: data, Data: data, By: by, HasBy: s.by != nil, Identity: identity[:]})
			return
		}
	}
}

// take lets an event drop the matches that it vetoes, and then advance the oldest that it fits, or else open one.
func (p *pattern) take(o *eval.Occurrence, steps []*step) {
	p.failed, p.offers = 0, p.offers[:0]
	for _, s := range steps {
		if !s.absent && p.rule.Paused() {
			continue
		}
		if by, ok := p.considers(s, o); ok {
			p.offers = append(p.offers, offer{s, by, p.appendQueue(queuePrefix(by), s, s.eventFields, nil, o)})
		}
	}
	for _, veto := range p.offers {
		if veto.step.absent {
			p.drop(veto, o)
		}
	}
	// An event that fills a step vetoes nothing later in its transaction, or two heartbeats would cancel each other.
	if p.fill(o) {
		return
	}
	for _, veto := range p.offers {
		if veto.step.absent && veto.step.needs == 0 {
			p.vetoes.add(veto.queue, nil)
		} else if veto.step.absent {
			p.vetoes.add(veto.queue, p.encode(o))
		}
	}
}

// each visits a queue's matches, oldest first, until visit returns false. visit may change the queue.
func (p *pattern) each(queue []byte, visit func(*match) bool) {
	for id := uint64(0); p.open.Value() > 0; {
		id = p.queues.first(queue, id+1)
		if id == 0 {
			return
		}
		if m := p.load(id); m == nil || !visit(m) {
			return
		}
	}
}

func (p *pattern) drop(veto offer, o *eval.Occurrence) {
	p.each(veto.queue, func(m *match) bool {
		if veto.step.needs == 0 || p.holds(veto.step, m, o) {
			p.remove(m)
		}
		return true
	})
}

func (p *pattern) fill(o *eval.Occurrence) bool {
	at := slices.IndexFunc(p.offers, func(f offer) bool { return !f.step.absent })
	if at < 0 {
		return false
	}
	now := p.rule.Runtime.Clock
	e := event{content: p.encode(o), at: now.UnixMicro(), deadline: now.Add(p.within).UnixMicro()}
	var oldest *match
	for _, f := range p.offers {
		// Only a first step with times leaves a match of a sequence waiting for it.
		if f.step.absent || p.ordered && f.step.index == 0 && !p.slides {
			continue
		}
		p.each(f.queue, func(m *match) bool {
			if oldest != nil && oldest.id <= m.id {
				return false
			}
			if !p.admits(m, f.step, e, o) {
				return true
			}
			oldest, e.step = m, f.step.index
			return false
		})
	}
	if oldest == nil {
		opener := p.offers[at]
		if p.ordered && opener.step.index != 0 {
			return false
		}
		oldest, e.step = &match{by: opener.by}, opener.step.index
	}
	e.serial = p.nextSerial()
	if oldest.id == 0 || p.slides {
		identity := p.rule.IDOf(o)
		e.identity = identity[:]
	}
	oldest.events = append(oldest.events, e)
	p.settle(oldest, o)
	return true
}

// filled returns the steps that have all their events.
func (p *pattern) filled(m *match) (set stepSet) {
	for _, s := range p.steps {
		if m.count(s) == s.times {
			set |= s.bit()
		}
	}
	return set
}

// admits tests the conditions that relate an event to a match. In all, a condition that reads a step which is
// still to come is tested when that comes.
func (p *pattern) admits(m *match, s *step, e event, o *eval.Occurrence) bool {
	if s.needs != 0 && s.needs&^p.filled(m) == 0 && !p.holds(s, m, o) {
		return false
	}
	if p.ordered {
		return true
	}
	e.step = s.index
	with := &match{events: append(slices.Clip(m.events), e)}
	filled := p.filled(with)
	for _, earlier := range m.events {
		if other := p.steps[earlier.step]; other.needs&s.bit() != 0 && other.needs&^filled == 0 &&
			!p.holds(other, with, p.decode(other, earlier.content)) {
			return false
		}
	}
	return true
}

// awaited returns the steps that can fill or veto a match. It is complete if it lacks no event.
func (p *pattern) awaited(m *match) (steps []*step, complete bool) {
	filled, complete := p.filled(m), true
	for _, s := range p.steps {
		switch {
		case filled&s.bit() != 0:
			if p.ordered {
				steps = steps[:0]
			}
		case s.absent:
			steps = append(steps, s)
		case p.ordered:
			return append(steps, s), false
		default:
			steps, complete = append(steps, s), false
		}
	}
	return steps, complete
}

// settle fires, drops or stores a match whose events have changed. cause is blamed for what fails.
func (p *pattern) settle(m *match, cause *eval.Occurrence) {
	steps, complete := p.awaited(m)
	queues := make([][]byte, len(steps))
	for i, s := range steps {
		queues[i] = p.appendQueue(nil, s, s.matchFields, m, cause)
		if s.absent && p.vetoes.any() && p.vetoes.find(append(queuePrefix(m.by), queues[i]...), func(content []byte) bool {
			return s.needs == 0 || p.holds(s, m, p.decode(s, content))
		}) {
			p.remove(m)
			return
		}
	}
	if complete && !p.steps[len(p.steps)-1].absent {
		p.remove(m)
		p.fire(m)
	} else {
		p.save(m, queues)
	}
}

func (p *pattern) fire(m *match) {
	data := p.data(m)
	p.rule.Offer(&eval.Occurrence{Fields: data, Data: data, By: m.by, HasBy: p.steps[0].by != nil, Identity: m.events[0].identity})
}

func (p *pattern) onTimer(due time.Time, key []byte) {
	if len(key) != idSize {
		p.damaged(codec.ErrCorrupt)
		return
	}
	m := p.load(binary.BigEndian.Uint64(key))
	if m == nil {
		return
	}
	p.failed, m.timer = 0, keyspace.Timer{}
	p.remove(m)
	if _, complete := p.awaited(m); complete {
		p.fire(m)
	} else if p.slides && (!p.ordered || m.onlyFirstStep()) {
		p.slide(m, due.UnixMicro())
	}
}
