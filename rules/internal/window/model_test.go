package window_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"strings"
)

// The model keeps every event, looks at every window, and has arithmetic of its own. Times are seconds after noon.

type event struct {
	group    string
	tenths   *int64
	at       int64
	position int64
}

// figures is what the model knows of a group.
type figures struct {
	n, large, filled, distinct, sum int64
	least, most, first, last        *int64
}

func figuresOf(rows []event) figures {
	f, seen := figures{n: int64(len(rows))}, map[int64]bool{}
	for i, e := range slices.SortedStableFunc(slices.Values(rows), func(a, b event) int { return cmp.Compare(a.position, b.position) }) {
		f.last = e.tenths
		if i == 0 {
			f.first = e.tenths
		}
		if e.tenths == nil {
			continue
		}
		v := *e.tenths
		seen[v], f.filled, f.sum = true, f.filled+1, f.sum+v
		if v > 20 {
			f.large++
		}
		if f.least == nil || v < *f.least {
			f.least = e.tenths
		}
		if f.most == nil || v > *f.most {
			f.most = e.tenths
		}
	}
	f.distinct = int64(len(seen))
	return f
}

func ratio(a, b int64) *big.Rat {
	if b == 0 {
		return nil
	}
	return big.NewRat(a, b)
}

func tenths(v *int64) *big.Rat {
	if v == nil {
		return nil
	}
	return big.NewRat(*v, 10)
}

type aggregate struct {
	source string
	stored bool // it is a column's value, which keeps its scale
	of     func(figures) *big.Rat
}

func (a aggregate) text(f figures) string {
	switch value := a.of(f); {
	case value == nil:
		return "null"
	case a.stored:
		return value.FloatString(1)
	default:
		return strings.TrimSuffix(strings.TrimRight(value.FloatString(18), "0"), ".")
	}
}

// fragile fails for an event whose v is 1.3.
const fragile = "count(1 / (new.v - 1.3) != 0)"

var aggregates = []aggregate{
	{"count()", false, func(f figures) *big.Rat { return ratio(f.n, 1) }},
	{"sum(new.v)", false, func(f figures) *big.Rat { return ratio(f.sum, 10) }},
	{"count(new.v > 2)", false, func(f figures) *big.Rat { return ratio(f.large, 1) }},
	{"distinct(new.v)", false, func(f figures) *big.Rat { return ratio(f.distinct, 1) }},
	{"avg(new.v)", false, func(f figures) *big.Rat { return ratio(f.sum, 10*f.filled) }},
	{"min(new.v)", true, func(f figures) *big.Rat { return tenths(f.least) }},
	{"max(new.v)", true, func(f figures) *big.Rat { return tenths(f.most) }},
	{"first(new.v)", true, func(f figures) *big.Rat { return tenths(f.first) }},
	{"last(new.v)", true, func(f figures) *big.Rat { return tenths(f.last) }},
	{"sum(new.v) - count()", false, func(f figures) *big.Rat { return ratio(f.sum-10*f.n, 10) }},
	{fragile, false, func(f figures) *big.Rat { return ratio(f.n, 1) }},
}

// model is one rule. Its having and top are about its first aggregate.
type model struct {
	name                          string
	axis                          string // event, clock or rows
	size, advance, lateness, idle int64  // an advance of 0 is each
	aggregates                    []aggregate
	having                        string // "", "> 2", "< 3", or "impure" for > 2 in a form that reads window
	top                           int

	paused, timed           bool
	events                  []event
	seen, closed, lastEvent int64
	fired                   []string
	compared                int
}

func (m *model) aggregateSource() string {
	var named []string
	for i, a := range m.aggregates {
		named = append(named, fmt.Sprintf("a%d: %q", i, a.source))
	}
	return "group_by: {g: new.g}, aggregate: {" + strings.Join(named, ", ") + "}"
}

func (m *model) source() string {
	unit, data := "s", `(window.end - timestamp("2026-03-01T12:00:00Z")) / duration("1s")`
	if m.axis == "rows" {
		unit, data = " rows", "window.end"
	}
	window := fmt.Sprintf("size: %d%s, advance: %d%[2]s", m.size, unit, m.advance)
	if m.advance == 0 {
		window = fmt.Sprintf("size: %d%s, advance: each", m.size, unit)
	}
	add := func(given bool, format string, value any) {
		if given {
			window += ", " + fmt.Sprintf(format, value)
		}
	}
	add(m.axis == "event", "time: %s", "new.at")
	add(m.lateness > 0, "lateness: %ds", m.lateness)
	add(m.idle > 0, "idle: %ds", m.idle)
	add(m.having != "", "having: a0 %s", strings.Replace(m.having, "impure", "> 2 && window.end != null", 1))
	add(m.top > 0, "top: {n: %d, by: a0}", m.top)
	data += ", g"
	for i := range m.aggregates {
		data += fmt.Sprintf(", a%d", i)
	}
	return rule(m.name, window+", "+m.aggregateSource(), "["+data+"]", "when: new.g != 'skip'")
}

func floorTo(n, step int64) int64 { return n - ((n%step)+step)%step }

// longAgo is before every event.
const longAgo = -600

func (m *model) restart() { m.events, m.timed, m.seen, m.closed = nil, false, 0, longAgo }

func (m *model) now(clock int64) int64 {
	switch {
	case m.axis == "rows":
		return m.seen
	case m.axis == "clock":
		return clock
	case !m.timed:
		return longAgo
	}
	return min(m.seen, clock)
}

func (m *model) fire(start, end, shown int64, only map[string]bool) {
	groups := map[string][]event{}
	for _, e := range m.events {
		if !m.paused && start <= e.position && e.position < end && (only == nil || only[e.group]) {
			groups[e.group] = append(groups[e.group], e)
		}
	}
	known := map[string]figures{}
	for name, rows := range groups {
		f := figuresOf(rows)
		v := m.aggregates[0].of(f)
		if m.having == "" || v != nil && (m.having == "< 3" && v.Cmp(ratio(3, 1)) < 0 || m.having != "< 3" && v.Cmp(ratio(2, 1)) > 0) {
			known[name] = f
		}
	}
	names := slices.Sorted(maps.Keys(known))
	if m.top > 0 {
		rank := func(name string) *big.Rat { return cmp.Or(m.aggregates[0].of(known[name]), ratio(-1e9, 1)) }
		slices.SortStableFunc(names, func(a, b string) int { return rank(b).Cmp(rank(a)) })
		names = names[:min(m.top, len(names))]
	}
	for _, name := range names {
		line := fmt.Sprintf("[%d,%q", shown, name)
		for _, a := range m.aggregates {
			line += "," + a.text(known[name])
		}
		m.fired = append(m.fired, line+"]")
	}
}

// tick closes what is due at one reading of the clock.
func (m *model) tick(clock int64) {
	if m.advance == 0 {
		return
	}
	due := m.now(clock) - m.lateness
	for _, e := range m.events {
		if m.idle > 0 && clock >= m.lastEvent+m.idle && (m.timed && floorTo(e.position, m.advance) <= m.seen || floorTo(e.position, m.advance) <= clock) {
			due = max(due, floorTo(e.position+m.size, m.advance))
		}
	}
	for end := floorTo(m.closed, m.advance) + m.advance; end <= due; end += m.advance {
		m.fire(end-m.size, end, end, nil)
		m.closed = end
	}
	m.events = slices.DeleteFunc(m.events, func(e event) bool { return floorTo(e.position+m.size, m.advance) <= m.closed })
}

func (m *model) transaction(clock int64, rows []event) {
	touched, before := map[string]bool{}, m.now(clock)
	own := map[string]int64{} // each group's latest time, but for the far future
	for _, e := range rows {
		if e.group == "skip" || m.paused && m.axis == "rows" {
			continue
		}
		e.position, m.lastEvent = map[string]int64{"event": e.at, "clock": clock, "rows": m.seen}[m.axis], clock
		if m.axis == "event" && e.at <= clock+60 && (!m.timed || e.at > m.seen) {
			m.seen, m.timed = e.at, true
		}
		late := m.axis == "event" && (m.advance == 0 && e.at <= before-m.size || m.advance > 0 && floorTo(e.at+m.size, m.advance) <= m.closed)
		fails := e.tenths != nil && *e.tenths == 13 && slices.ContainsFunc(m.aggregates, func(a aggregate) bool { return a.source == fragile })
		switch {
		case m.paused:
		case late || fails:
			m.fired = append(m.fired, "dead")
		default:
			m.events, touched[e.group] = append(m.events, e), true
			if m.axis == "rows" {
				m.seen++
			}
			if last, known := own[e.group]; e.at <= clock+60 && (!known || e.at > last) {
				own[e.group] = e.at
			}
		}
	}
	switch now := m.now(clock); {
	case m.advance > 0:
		m.tick(clock)
	case m.axis == "rows":
		m.fire(now-m.size, now, now, touched)
	default:
		for _, group := range slices.Sorted(maps.Keys(touched)) {
			end := now
			for _, e := range m.events {
				if last, near := own[group]; m.axis == "event" && near && e.group == group && e.at <= m.seen && e.at-m.size < last {
					end = max(end, e.at)
				}
			}
			m.fire(end-m.size+1, end+1, end, map[string]bool{group: true})
		}
	}
}
