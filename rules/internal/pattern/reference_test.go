package pattern_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"ecad/internal/testing/story"
)

type event struct {
	table, key string
	id, v, at  int
}

type step struct {
	table  string
	times  int
	absent bool
	test   string // "", "own", or an operator that compares v with the first step's
}

type match struct {
	key    string
	first  event
	events [][]event // by step
}

// reference keeps a list of matches, and tries each event on all of them.
type reference struct {
	ordered, keyed bool
	within         int
	steps          []step
	matches        []*match
	vetoes         []event // of this transaction
	outputs        []string
}

func randomPattern(random *rand.Rand) *reference {
	r := &reference{ordered: random.IntN(3) > 0, keyed: random.IntN(3) > 0, within: 3 + random.IntN(8)}
	for i := range 2 + random.IntN(3) {
		s := step{table: string(rune('a' + random.IntN(3))), times: 1, test: []string{"", "", "own", "==", ">="}[random.IntN(5)]}
		if i == 0 || !r.ordered {
			s.test = []string{"", "own"}[random.IntN(2)]
		}
		s.absent = i > 0 && random.IntN(3) == 0
		if i > 0 && !s.absent && random.IntN(4) == 0 {
			s.times = 2
		}
		r.steps = append(r.steps, s)
	}
	if random.IntN(6) == 0 {
		r.ordered, r.steps = true, []step{{table: "a", times: 2 + random.IntN(3)}}
	}
	return r
}

func (r *reference) rule() string {
	var steps, data []string
	for i, s := range r.steps {
		text := fmt.Sprintf("as: s%d, table: %s, absent: %t", i, s.table, s.absent)
		if r.keyed {
			text += ", by: new.k"
		}
		if s.test == "own" {
			text += ", when: new.v > 0"
		} else if s.test != "" {
			text += ", when: new.v " + s.test + " s0.new.v"
		}
		if s.times > 1 {
			text, data = fmt.Sprint(text, ", times: ", s.times), append(data, fmt.Sprintf("map(s%d, .new.id)", i))
		} else if !s.absent {
			data = append(data, fmt.Sprintf("[s%d.new.id]", i))
		}
		steps = append(steps, "{"+text+"}")
	}
	return fmt.Sprintf(`{name: r, do: {sink: out, data: "[%s]"}, on: {within: %ds, %s: [%s]}}`,
		strings.Join(data, ","), r.within, map[bool]string{true: "sequence", false: "all"}[r.ordered], strings.Join(steps, ","))
}

func (r *reference) fits(m *match, i int, e event) bool {
	s := r.steps[i]
	return s.table == e.table && m.key == e.key &&
		(s.test == "" || s.test == "own" && e.v > 0 || s.test == "==" && e.v == m.first.v || s.test == ">=" && e.v >= m.first.v)
}

func (r *reference) lacks(m *match, from, to int) bool {
	for i := from; i < to; i++ {
		if !r.steps[i].absent && len(m.events[i]) < r.steps[i].times {
			return true
		}
	}
	return false
}

func (r *reference) vetoed(m *match, e event) bool {
	for i, s := range r.steps {
		next := i + slices.IndexFunc(r.steps[i:], func(s step) bool { return !s.absent })
		inGap := !r.ordered || !r.lacks(m, 0, i) && (next < i || r.lacks(m, next, next+1))
		if s.absent && inGap && r.fits(m, i, e) {
			return true
		}
	}
	return false
}

func (r *reference) fire(m *match, now int) {
	var lists []string
	for i, events := range m.events {
		var ids []string
		for _, e := range events {
			ids = append(ids, fmt.Sprint(e.id))
		}
		if !r.steps[i].absent {
			lists = append(lists, "["+strings.Join(ids, ",")+"]")
		}
	}
	r.outputs = append(r.outputs, fmt.Sprintf("%s %s [%s]", time.Duration(now)*time.Second, cmp.Or(m.key, "r"), strings.Join(lists, ",")))
}

func (r *reference) take(e event) {
	r.matches = slices.DeleteFunc(r.matches, func(m *match) bool { return r.vetoed(m, e) })
	fresh := &match{key: e.key, first: e, events: make([][]event, len(r.steps))}
	for _, m := range append(slices.Clip(r.matches), fresh) {
		for i := range r.steps {
			if !r.lacks(m, i, i+1) || r.ordered && r.lacks(m, 0, i) || !r.fits(m, i, e) {
				continue
			}
			m.events[i] = append(m.events[i], e)
			if m == fresh {
				r.matches = append(r.matches, m)
			}
			over := slices.ContainsFunc(r.vetoes, func(veto event) bool { return r.vetoed(m, veto) })
			if !over && !r.lacks(m, 0, len(r.steps)) && !r.steps[len(r.steps)-1].absent {
				r.fire(m, e.at)
				over = true
			}
			r.matches = slices.DeleteFunc(r.matches, func(other *match) bool { return over && other == m })
			return
		}
	}
	r.vetoes = append(r.vetoes, e)
}

func (r *reference) tick(now int) {
	r.matches = slices.DeleteFunc(r.matches, func(m *match) bool {
		for m.first.at+r.within <= now {
			if !r.lacks(m, 0, len(r.steps)) {
				r.fire(m, now)
			}
			if r.steps[0].times == 1 || len(m.events[0]) == 1 {
				return true
			}
			m.events[0] = m.events[0][1:]
			m.first = m.events[0][0]
		}
		return false
	})
}

func TestRandomStreamsEqualTheReference(t *testing.T) {
	fired := 0
	for seed := range uint64(80) {
		random := rand.New(rand.NewPCG(seed, 7))
		r, now, id := randomPattern(random), 0, 0
		var lines []string
		for range 50 {
			r.vetoes = nil
			lines = append(lines, transaction(1+random.IntN(4), func(int) string {
				id++
				e := event{table: string(rune('a' + random.IntN(3))), id: id, v: random.IntN(3), at: now}
				key := string(rune('p' + random.IntN(3)))
				if r.keyed {
					e.key = key
				}
				r.take(e)
				return fmt.Sprintf("set %s %d %s %d", e.table, e.id, key, e.v)
			}))
			if pause := random.IntN(4) * random.IntN(2); pause > 0 {
				lines = append(lines, fmt.Sprintf("+%ds", pause))
				for range pause {
					now++
					r.tick(now)
				}
			}
		}
		fired += len(r.outputs)
		story.Check(t, r.rule(), append(lines, "holding"), []string{holding(len(r.matches))}, r.outputs)
	}
	if fired < 500 {
		t.Errorf("only %d matches fired, which tests little", fired)
	}
}

func holding(matches int) string {
	if matches == 0 {
		return "[]"
	}
	return fmt.Sprintf("[open_matches:%d timers:%[1]d]", matches)
}
