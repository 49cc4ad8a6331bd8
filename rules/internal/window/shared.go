package window

import (
	"math"
	"slices"

	"ecad/change"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/runtime"
	"ecad/rules/internal/window/cache"
)

// A timestamp is a time in Unix microseconds or, in a row window, an event's number. These two lie beyond every real
// one, and leave room for arithmetic.
const (
	distantPast   int64 = math.MinInt64 / 2
	distantFuture int64 = math.MaxInt64 / 2
)

// axis is where timestamps come from: the log's clock, the window's time expression, or the count of rows.
type axis uint8

const (
	clockAxis axis = iota
	eventAxis
	rowAxis
)

// The first byte of a sharedAggregate's keys. They are stored in data_dir: never reuse one.
const (
	layoutKey      = 'l'
	progressKey    = 'p'
	ruleSetKeys    = 'a'
	groupKeys      = 'g'
	pageKeys       = 'b'
	valueKeys      = 'v'
	groupIndexKeys = 'G'
	valueIndexKeys = 'V'
)

// sharedAggregate holds the partial aggregates of the rules that have the same input, grouping and advance.
//
// While compiling, each rule calls addRule and column; then come finish, and open at the start. In each cycle addEvent
// takes the events, endBatch follows the last, the rules close what is due, and expire drops the old slices.
type sharedAggregate struct {
	*input
	runtime  *runtime.Runtime
	space    *keyspace.Space
	pool     *cache.Pool
	budget   *budget
	axis     axis
	trailing bool  // advance: each, where every timestamp is a slice
	advance  int64 // 1 if trailing
	scale    *calendarScale
	rules    []*windowRule
	// owners has one rule for each different set of groups that the rules own on this shard.
	owners []*output
	// asksForColumns means that an aggregate's argument reads a query or a get, which only the group's shard may ask.
	asksForColumns bool
	// sliceOffsets lists where slices begin, from a multiple of advance, in order: where any rule's windows begin or end.
	sliceOffsets []int64
	bucketSize   int64 // how many timestamps a sliceIndex lists as one slice

	columns     []*column
	columnsByID map[uint64]*column
	width       int // of a partial, in values
	ruleSets    ruleSets
	groups      *cache.Table[node] // each group's root
	pages       *cache.Table[node]
	values      *cache.Table[[]run] // for distinct: the runs of each value
	groupCount  *keyspace.Gauge
	groupIndex  sliceIndex
	valueIndex  sliceIndex

	layout                               layout
	lastEventNumber, lastPage, lastChunk uint64
	changed                              bool // since the last flush

	batch                 eventBatch
	tracker               changeTracker
	reads                 indexReads
	batchHook, expiryHook *runtime.Hook
	scratch               struct {
		page                 [8]byte
		key, value, progress []byte
		// Partials: the bound event's, a window's, and one that is all null between its uses.
		partial, collected, blank []change.Value
		heldBytes                 int // the memory that partial points to
	}
}

func (s *sharedAggregate) addRule(w *windowRule, name string) {
	s.space = w.rule.Space(keyspace.Claim{Name: name})
	s.rules = append(s.rules, w)
	if len(s.rules) > 1 {
		return
	}
	s.groupCount = s.space.Gauge("groups")
	s.groups = cache.NewTable(s.pool, s.runtime, s.space, groupKeys, s.groupCount, s.nodeFormat())
	s.pages = cache.NewTable(s.pool, s.runtime, s.space, pageKeys, nil, s.nodeFormat())
	s.groupIndex = sliceIndex{shared: s, prefix: groupIndexKeys, lowest: distantPast}
	s.valueIndex = sliceIndex{shared: s, prefix: valueIndexKeys, lowest: distantPast}
}

// column returns the column that computes the same as wanted, adding it if need be, and notes that the rule reads it.
func (s *sharedAggregate) column(w *windowRule, wanted column) *column {
	if wanted.measure == runCounts {
		wanted.key += "\x00" + w.rule.Name // runs depend on the rule's size, and on which events it took
	}
	at := slices.IndexFunc(s.columns, func(c *column) bool { return c.key == wanted.key })
	if at < 0 {
		wanted.at = s.width
		s.width += wanted.measure.width()
		at, s.columns = len(s.columns), append(s.columns, &wanted)
	}
	c := s.columns[at]
	if !slices.Contains(w.columns, c) {
		c.readers, w.columns = append(c.readers, w), append(w.columns, c)
	}
	return c
}

// finish subscribes to the events, once all the rules are known. It does so through the enabled rule of highest priority.
func (s *sharedAggregate) finish() {
	s.scratch.partial, s.scratch.collected, s.scratch.blank = make([]change.Value, s.width), make([]change.Value, s.width), make([]change.Value, s.width)
	s.values = cache.NewTable(s.pool, s.runtime, s.space, valueKeys, s.space.Gauge("distinct_values"), runsFormat)
	leader := s.rules[0].rule
	s.sliceOffsets = []int64{0}
	for _, w := range s.rules {
		if r := w.rule; r.Enabled && (!leader.Enabled || r.Priority > leader.Priority) {
			leader = r
		}
		s.sliceOffsets = append(s.sliceOffsets, -w.size-floorTo(-w.size, s.advance))
	}
	slices.Sort(s.sliceOffsets)
	s.sliceOffsets = slices.Compact(s.sliceOffsets)
	s.batchHook, s.expiryHook = leader.NewHook(runtime.AfterRows, s.endBatch), leader.NewHook(runtime.AtEnd, s.expire)
	for _, w := range s.rules {
		if w.rule == leader {
			// Time passes for a paused rule too, or it would keep the others' slices from expiring.
			leader.Listen(s.selector, runtime.ListenOptions{
				Handle: func(o *eval.Occurrence) { s.addEvent(o, nil) }, EvenPaused: leader.Enabled && s.axis != rowAxis, Prefilter: s.prefilter,
			})
		} else if s.selector.Event != "" {
			// As a listener, this rule too gets the dead letter for a message in the log that is not JSON.
			w.rule.Listen(s.selector, runtime.ListenOptions{Handle: func(*eval.Occurrence) {}})
		}
	}
	s.runtime.OnFlush(s.flush)
	s.runtime.OnPrune(s.prune)
}

func floorTo(timestamp, step int64) int64 {
	rest := timestamp % step
	if rest < 0 {
		rest += step
	}
	return timestamp - rest
}

func (s *sharedAggregate) sliceOf(timestamp int64) int64 {
	base := floorTo(timestamp, s.advance)
	at, isOffset := slices.BinarySearch(s.sliceOffsets, timestamp-base)
	if !isOffset {
		at--
	}
	return base + s.sliceOffsets[at]
}

func (s *sharedAggregate) peekGroup(key string) *record {
	s.scratch.key = append(s.scratch.key[:0], key...)
	return s.groups.Peek(s.scratch.key)
}

// bucket returns the slice under which a sliceIndex lists this one. They differ only in a trailing window.
func (s *sharedAggregate) bucket(slice int64) int64 { return floorTo(slice, s.bucketSize) }

// expire drops the slices that no rule will read again.
func (s *sharedAggregate) expire() {
	s.forgetReads()
	retainFrom, seen := distantFuture, s.tracker.count()
	for _, w := range s.rules {
		if w.elsewhere {
			continue
		}
		retainFrom = min(retainFrom, w.retainFrom())
		if w.ranking.valid {
			seen = min(seen, w.ranking.outOfOrderSeen)
		}
	}
	s.tracker.dropUpTo(seen)
	s.groupIndex.expire(s.bucket(retainFrom), s.groups.HasRetired(), func(key []byte) {
		group := s.groups.Edit(key)
		if s.dropBefore(&group.Value, retainFrom) || len(group.Value.entries) == 0 {
			s.groups.Changed(group)
		}
		s.pool.Trim()
	})
	s.valueIndex.expire(s.bucket(retainFrom), s.values.HasRetired(), func(key []byte) {
		s.expireValue(key, retainFrom)
		s.pool.Trim()
	})
}
