package window

import (
	"cmp"
	"math"
	"slices"

	"ecad/change"
	"ecad/rules/internal/core"
	"ecad/rules/internal/window/cache"
)

// A position is a time in Unix microseconds, or an event's number. These two are beyond all, with room for arithmetic.
const (
	distantPast   int64 = math.MinInt64 / 2
	distantFuture int64 = math.MaxInt64 / 2
)

// axis is what gives events their positions.
type axis uint8

const (
	clockAxis axis = iota
	eventAxis
	rowAxis
)

// The first byte of a share's keys. They are stored in data_dir: never reuse one.
const (
	layoutKey       = 'l'
	progressKey     = 'p'
	audienceKeys    = 'a'
	groupKeys       = 'g'
	pageKeys        = 'b'
	valueKeys       = 'v'
	groupRosterKeys = 'G'
	valueRosterKeys = 'V'
)

// share holds the partial aggregates of the rules that have one input, grouping and advance.
type share struct {
	*input
	runtime  *core.Runtime
	space    *core.Space
	pool     *cache.Pool
	axis     axis
	trailing bool  // advance: each, where every position is a slice
	advance  int64 // 1 if trailing
	members  []*member
	// cuts lists the offsets from a multiple of advance at which a member's windows begin or end, highest first.
	cuts  []int64
	grain int64 // how many positions the rosters list as one

	columns     []*column
	columnsByID map[uint64]*column
	width       int
	audiences   audiences
	groups      *cache.Table[node]
	pages       *cache.Table[node]
	values      *cache.Table[[]run]
	groupCount  *core.Gauge
	groupRoster roster
	valueRoster roster

	layout                      layout
	serial, lastPage, lastChunk uint64
	changed                     bool // since the last flush

	round            round
	recent           recent
	settling, expiry *core.Hook
	scratch          struct {
		page                [8]byte
		value, progress     []byte
		partial, withdrawal []change.Value
		held                int // the memory that partial points to
	}
}

func (s *share) claim(m *member, name string) {
	s.space = m.rule.Space(core.SpaceClaim{Name: name})
	s.members = append(s.members, m)
	if len(s.members) > 1 {
		return
	}
	s.groupCount = s.space.Gauge("groups")
	s.groups = cache.NewTable(s.pool, s.runtime, s.space, groupKeys, s.groupCount, s.nodeFormat())
	s.pages = cache.NewTable(s.pool, s.runtime, s.space, pageKeys, nil, s.nodeFormat())
	s.groupRoster = roster{share: s, prefix: groupRosterKeys, floor: distantPast}
	s.valueRoster = roster{share: s, prefix: valueRosterKeys, floor: distantPast}
}

// column returns the column that holds this, adding it if need be.
func (s *share) column(m *member, wanted column) *column {
	if wanted.measure == runs {
		wanted.key += "\x00" + m.rule.Name // runs depend on the rule's size, and on which events it took
	}
	at := slices.IndexFunc(s.columns, func(c *column) bool { return c.key == wanted.key })
	if at < 0 {
		wanted.at, s.width = s.width, s.width+wanted.measure.width()
		at, s.columns = len(s.columns), append(s.columns, &wanted)
	}
	c := s.columns[at]
	if !slices.Contains(c.readers, m) {
		c.readers, m.columns = append(c.readers, m), append(m.columns, c)
	}
	return c
}

// finish subscribes the share, once all its members are known.
func (s *share) finish() {
	s.scratch.partial, s.scratch.withdrawal = make([]change.Value, s.width), make([]change.Value, s.width)
	s.values = cache.NewTable(s.pool, s.runtime, s.space, valueKeys, s.space.Gauge("distinct_values"), runsFormat)
	leader := s.members[0].rule
	s.cuts = []int64{0}
	for _, m := range s.members {
		if r := m.rule; r.Enabled && (!leader.Enabled || r.Priority > leader.Priority) {
			leader = r
		}
		s.cuts = append(s.cuts, -m.size-floorTo(-m.size, s.advance))
		m.partial = make([]change.Value, s.width)
	}
	slices.SortFunc(s.cuts, func(a, b int64) int { return cmp.Compare(b, a) })
	s.cuts = slices.Compact(s.cuts)
	s.settling, s.expiry = leader.NewHook(core.AfterRows, s.settle), leader.NewHook(core.Between, s.expire)
	for _, m := range s.members {
		if m.rule == leader {
			// Time passes for a paused rule too, or it would keep the others' slices from expiring.
			s.selector.Listen(leader, core.Listening{
				Handle: func(o *core.Occurrence) { s.take(o, nil) }, EvenPaused: leader.Enabled && s.axis != rowAxis, Guard: s.guard,
			})
		} else if s.selector.Event != "" {
			s.selector.Listen(m.rule, core.Listening{Handle: func(*core.Occurrence) {}}) // so that a cycle is found
		}
	}
	s.runtime.OnFlush(s.flush)
}

func floorTo(position, step int64) int64 {
	rest := position % step
	if rest < 0 {
		rest += step
	}
	return position - rest
}

func (s *share) sliceOf(position int64) int64 {
	base := floorTo(position, s.advance)
	for _, cut := range s.cuts {
		if base+cut <= position {
			return base + cut
		}
	}
	return base
}

// bucket is the slice under which the rosters list one.
func (s *share) bucket(slice int64) int64 { return floorTo(slice, s.grain) }

// expire drops what no member will read again.
func (s *share) expire() {
	s.recent.forget()
	horizon := distantFuture
	for _, m := range s.members {
		horizon = min(horizon, m.horizon())
	}
	s.groupRoster.expire(s.bucket(horizon), s.groups.AllInMemory(), func(key []byte) {
		if group := s.groups.Edit(key); s.dropBefore(&group.Value, horizon) || len(group.Value.entries) == 0 {
			s.groups.Changed(group)
		}
		s.pool.Trim()
	})
	s.valueRoster.expire(s.bucket(horizon), s.values.AllInMemory(), func(key []byte) {
		s.expireValue(key, horizon)
		s.pool.Trim()
	})
}
