package gate_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"ecad/internal/testing/story"
)

func TestFor(t *testing.T)                 { story.CheckFile(t, "testdata/for.txt") }
func TestDebounceAndThrottle(t *testing.T) { story.CheckFile(t, "testdata/debounce.txt") }

// model is a gate that looks at every key every second. Lengths are in seconds, and -1 is none.
type model struct {
	hold, debounce, maxWait, throttle int
	now, serial                       int
	keys                              map[int]*pending
	quietUntil                        map[int]int
	outputs                           []string
}

type pending struct {
	since, last, serial int
	old, new            string
	fired               bool
}

func (m *model) send(id int, what, old, new string) {
	m.outputs = append(m.outputs, fmt.Sprintf(`%s %d ["%s",%s,%s]`, time.Duration(m.now)*time.Second, id, what, old, new))
}

func (m *model) change(id int, old, new string) {
	p, holds := m.keys[id], new != "null" && new != "0"
	m.serial++
	switch {
	case m.hold < 0 && m.debounce < 0:
		if holds && m.now >= m.quietUntil[id] {
			m.send(id, "do", old, new)
			m.quietUntil[id] = m.now + m.throttle
		}
	case m.hold >= 0 && !holds:
		delete(m.keys, id)
		if p != nil && p.fired {
			m.send(id, "resolve", old, new)
		}
	case p == nil:
		m.keys[id] = &pending{since: m.now, last: m.now, serial: m.serial, old: old, new: new}
	case m.hold >= 0:
		p.old, p.new = old, new
	case p.old == new:
		delete(m.keys, id)
	default:
		p.last, p.serial, p.new = m.now, m.serial, new
	}
	m.fireDue()
}

func (m *model) fireDue() {
	for _, id := range slices.SortedFunc(maps.Keys(m.keys), func(a, b int) int { return cmp.Compare(m.keys[a].serial, m.keys[b].serial) }) {
		p := m.keys[id]
		due := m.hold >= 0 && m.now >= p.since+m.hold || m.debounce >= 0 && m.now >= p.last+m.debounce || m.maxWait >= 0 && m.now >= p.since+m.maxWait
		if due && !p.fired && m.now >= m.quietUntil[id] {
			m.send(id, "do", p.old, p.new)
			p.fired, m.quietUntil[id] = true, m.now+m.throttle
			if m.hold < 0 {
				delete(m.keys, id)
			}
		}
	}
}

func TestRandomStreamsEqualTheModel(t *testing.T) {
	seeds := uint64(4)
	if testing.Short() {
		seeds = 2
	}
	const resolve = `, when: new.v > 0, resolve: {sink: out, data: "['resolve', old.v, new.v]"}`
	gates := map[string]model{
		"for: 0s" + resolve: {hold: 0, debounce: -1, maxWait: -1}, "for: 4s" + resolve: {hold: 4, debounce: -1, maxWait: -1},
		"for: 2s, throttle: 9s" + resolve: {hold: 2, debounce: -1, maxWait: -1, throttle: 9},
		"debounce: 3s":                    {hold: -1, debounce: 3, maxWait: -1}, "debounce: 3s, max_wait: 5s": {hold: -1, debounce: 3, maxWait: 5},
		"debounce: 2s, max_wait: 4s, throttle: 7s": {hold: -1, debounce: 2, maxWait: 4, throttle: 7},
		"throttle: 5s, when: new.v > 0":            {hold: -1, debounce: -1, maxWait: -1, throttle: 5},
	}
	for gate, empty := range gates {
		for seed := range seeds {
			m, random, rows := empty, rand.New(rand.NewPCG(seed, 6)), map[int]string{}
			m.keys, m.quietUntil = map[int]*pending{}, map[int]int{}
			// Each second has one change at most. Where a throttle postpones a firing, its place among those of
			// the same time is not promised, so there is one key.
			ids := 3
			if m.throttle > 0 && max(m.hold, m.debounce) >= 0 {
				ids = 1
			}
			var lines []string
			for range 150 {
				id, new := random.IntN(ids), []string{"null", "0", "1", "2", "3", "4"}[random.IntN(6)]
				if old := cmp.Or(rows[id], "null"); old != new && random.IntN(4) > 0 {
					lines = append(lines, fmt.Sprintf("set a %d k %s", id, new))
					if new == "null" {
						lines[len(lines)-1] = fmt.Sprintf("del a %d", id)
					}
					rows[id] = new
					m.change(id, old, new)
				}
				lines, m.now = append(lines, "+1s"), m.now+1
				m.fireDue()
			}
			if len(m.outputs) < 5 {
				t.Fatalf("%s hardly fires", gate)
			}
			story.Check(t, `{name: r, on: {table: a}, do: {sink: out, data: "['do', old.v, new.v]"}, `+gate+"}", lines, nil, m.outputs)
		}
	}
}

func TestTruncateResolvesMoreKeysThanTheCacheHolds(t *testing.T) {
	w := story.New(t, `{name: r, on: {table: a}, for: 0s, do: {emit: e}, resolve: {sink: out, data: row.id}}`, story.Setting{Cache: 4096, Spill: 4096})
	defer w.Close()
	var writes []string
	for id := range 2000 {
		writes = append(writes, fmt.Sprintf("set a %d k 0", id))
	}
	w.Play(strings.Join(writes, ";"))
	if listed := len(w.Play("waiting r")); listed != 100 {
		t.Errorf("%d keys are listed", listed)
	}
	w.Play("truncate a")
	if outputs := slices.Compact(slices.Sorted(slices.Values(w.Outputs()))); len(outputs) != len(writes) || w.Play("holding")[0] != "[]" {
		t.Errorf("%d keys were resolved, and %s are left", len(outputs), w.Play("holding"))
	}
}
