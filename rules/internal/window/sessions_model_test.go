package window_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// sessionModel keeps every open event, and sorts them into sessions anew whenever it looks. size is its gap.
type sessionModel struct {
	model
	ended map[string]int64 // by group, the end of its last closed session
}

func (m *sessionModel) source() string {
	return strings.Replace(m.model.source(), fmt.Sprintf("size: %ds, advance: %[1]ds", m.size), fmt.Sprintf("gap: %ds", m.size), 1)
}

func (m *sessionModel) restart() {
	m.model.restart()
	m.ended = map[string]int64{}
}

// sessions come in firing order.
func (m *sessionModel) sessions() (all [][]event) {
	for _, e := range slices.SortedStableFunc(slices.Values(m.events), func(a, b event) int {
		return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.position, b.position))
	}) {
		if len(all) == 0 || lastOf(all[len(all)-1]).group != e.group || e.position-lastOf(all[len(all)-1]).position >= m.size {
			all = append(all, nil)
		}
		all[len(all)-1] = append(all[len(all)-1], e)
	}
	slices.SortStableFunc(all, func(a, b []event) int { return cmp.Compare(lastOf(a).position, lastOf(b).position) })
	return all
}

func lastOf(session []event) event { return session[len(session)-1] }

func (m *sessionModel) tick(clock int64) {
	m.closed = max(m.closed, m.now(clock)-m.lateness-m.size)
	for _, e := range m.events {
		if m.idle > 0 && clock >= m.lastEvent+m.idle && e.position > m.closed && (e.position <= m.seen && m.timed || e.position <= clock) {
			m.closed = e.position
			if m.timed {
				m.closed = max(m.closed, m.seen)
			}
		}
	}
	for _, session := range m.sessions() {
		if first, last := session[0], lastOf(session); last.position <= m.closed {
			m.ended[last.group] = last.position + m.size
			m.fire(first.position, last.position+1, last.position+m.size, map[string]bool{last.group: true})
			m.events = slices.DeleteFunc(m.events, func(e event) bool { return e.group == last.group && e.position <= last.position })
		}
	}
}

func (m *sessionModel) isLate(e event) bool {
	if end, known := m.ended[e.group]; known && e.position < end {
		return true
	}
	return e.position <= m.closed && !slices.ContainsFunc(m.sessions(), func(session []event) bool {
		return session[0].group == e.group && session[0].position <= e.position
	})
}

func (m *sessionModel) transaction(clock int64, rows []event) {
	for _, e := range rows {
		if e.group == "skip" {
			continue
		}
		e.position, m.lastEvent = map[string]int64{"event": e.at, "clock": clock}[m.axis], clock
		if m.axis == "event" && e.at <= clock+60 && (!m.timed || e.at > m.seen) {
			m.seen, m.timed = e.at, true
		}
		fails := e.tenths != nil && *e.tenths == 13 && slices.ContainsFunc(m.aggregates, func(a aggregate) bool { return a.source == fragile })
		switch {
		case m.paused:
		case fails || m.isLate(e):
			m.fired = append(m.fired, "dead")
		default:
			m.events = append(m.events, e)
		}
	}
	m.tick(clock)
}

func playSessions(t *testing.T, seed uint64, s setting) map[string][]sentAction {
	r, chance := rand.New(rand.NewPCG(seed, 3)), rand.New(rand.NewPCG(seed, 4))
	gap := pick[int64](r, 1, 3, 7, 20)
	m := &sessionModel{model: model{
		name: "r", axis: pick(r, "event", "event", "event", "clock"), size: gap, advance: gap, lateness: pick[int64](r, 0, 3, 40),
		aggregates: append(randomAggregates(r), aggregates[3]), having: pick(r, "", "", "> 2", "impure"),
	}}
	if m.axis == "event" {
		m.idle = pick[int64](r, 0, 9)
	}
	m.restart()
	w := newWorld(t).start(m.source(), s.options)
	groups, lag := pick(r, 1, 6, 30), pick[int64](r, -20, 0, 100)
	var got []sentAction
	var clock int64
	for step := range 200 {
		switch {
		case r.IntN(60) == 0 || m.paused && r.IntN(3) == 0:
			m.paused = !m.paused
			w.pause(m.name, m.paused)
		case r.IntN(200) == 0:
			m.restart()
			w.check(w.Reset(m.name))
		}
		for range pick(r, 0, 1, 1, 1, 2, 2, pick(r, 1, 1, 1, 5, 12, pick(r, 1, 1, 70))) {
			clock++
			m.tick(clock)
		}
		rows := make([]event, pick(r, 1, 1, 3, 8))
		for i := range rows {
			rows[i] = randomEvent(r, groups, 0, clock-lag)
			w.lastID++
			w.put(events, w.lastID, rows[i].cells()...)
		}
		w.commitAt(noon.Add(time.Duration(clock) * time.Second))
		m.transaction(clock, rows)
		s.disturb(w, chance)
		got = append(got, w.take()...)
		compareWithModel(t, step, &m.model, got)
		if open, want := w.Engine.Status()[0].Holding["open_windows"], len(m.sessions()); open != int64(want) {
			t.Fatalf("at step %d, %d sessions are open, want %d", step, open, want)
		}
	}
	return map[string][]sentAction{m.name: got}
}

func TestSessionsEqualARecomputation(t *testing.T) {
	seeds := uint64(60)
	if testing.Short() {
		seeds = 10
	}
	inEverySetting(t, seeds, playSessions)
}
