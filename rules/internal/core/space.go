package core

import (
	"encoding/binary"
	"sync/atomic"
	"time"

	"ecad/internal/state"
)

// SpaceClaim says which state an operator needs.
type SpaceClaim struct {
	// Name is stable across restarts, such as "pattern/" and the rule's name. Claims of one name share a space.
	Name string
	// Fingerprint covers all that the stored state's meaning depends on. If it changes, the space starts empty.
	Fingerprint string
	// Pending means that the state cannot be rebuilt. An edit that would discard it is refused while any of the
	// space's gauges is above zero.
	Pending bool
}

// Space is an operator's own keys and timers. It can be used from the Runtime's start on.
type Space struct {
	SpaceClaim
	// Fresh means that the space was made at this start.
	Fresh bool
	// OnTimer gets each of the space's timers when it is due, as a moment of its own.
	OnTimer func(due time.Time, key []byte)

	runtime *Runtime
	rules   []*Rule
	number  uint64
	prefix  []byte
	key     []byte
	gauges  map[string]*Gauge
	timers  *Gauge
	dirty   bool
}

// Space claims state for a rule.
func (r *Rule) Space(claim SpaceClaim) *Space {
	space := r.Runtime.Space(claim)
	space.rules, r.spaces = append(space.rules, r), append(r.spaces, space)
	return space
}

// Space claims state that belongs to no rule, and so outlives a reset.
func (rt *Runtime) Space(claim SpaceClaim) *Space {
	if known := rt.spaces.byName[claim.Name]; known != nil {
		return known
	}
	if rt.spaces.byName == nil {
		rt.spaces.byName = map[string]*Space{}
	}
	space := &Space{SpaceClaim: claim, runtime: rt, gauges: map[string]*Gauge{}}
	space.timers = space.Gauge("timers")
	rt.spaces.byName[claim.Name], rt.spaces.all = space, append(rt.spaces.all, space)
	return space
}

// spacePrefix is a prefix of no other, since a uvarint is.
func spacePrefix(number uint64) []byte { return binary.AppendUvarint(state.Operators.Key(), number) }

func (s *Space) full(key []byte) []byte {
	s.key = append(append(s.key[:0], s.prefix...), key...)
	return s.key
}

// Get returns a copy of the value, or nil.
func (s *Space) Get(key []byte) []byte { return s.runtime.State.Get(s.full(key)) }

// Set copies both slices.
func (s *Space) Set(key, value []byte) { s.runtime.State.Set(s.full(key), value) }

// Delete removes a key. Scans pay for deleted keys in their range for a while, so begin them past those.
func (s *Space) Delete(key []byte) { s.runtime.State.Delete(s.full(key)) }

// Discard removes all keys with a prefix at the next commit. The prefix must never be used again.
func (s *Space) Discard(prefix []byte) { s.runtime.State.Discard(s.full(prefix)) }

func (s *Space) bounds(from, to []byte) (lower, upper []byte) {
	lower = append(s.prefix[:len(s.prefix):len(s.prefix)], from...)
	if to == nil {
		return lower, state.PrefixEnd(s.prefix)
	}
	return lower, append(s.prefix[:len(s.prefix):len(s.prefix)], to...)
}

// Scan is state.Store's. A nil to is the end of the space.
func (s *Space) Scan(from, to []byte, visit func(key, value []byte) bool) {
	lower, upper := s.bounds(from, to)
	s.runtime.State.Scan(lower, upper, func(key, value []byte) bool { return visit(key[len(s.prefix):], value) })
}

// ScanBack is Scan from the last key to the first.
func (s *Space) ScanBack(from, to []byte, visit func(key, value []byte) bool) {
	lower, upper := s.bounds(from, to)
	s.runtime.State.ScanBack(lower, upper, func(key, value []byte) bool { return visit(key[len(s.prefix):], value) })
}

// ScanPrefix visits the keys that have the prefix.
func (s *Space) ScanPrefix(prefix []byte, visit func(key, value []byte) bool) {
	s.Scan(prefix, state.PrefixEnd(prefix), visit)
}

// Gauge is a stored count of what a space holds. Status and metrics show it.
type Gauge struct {
	space *Space
	value atomic.Int64
}

// Gauge declares a count while compiling. The name is plural, like open_matches.
func (s *Space) Gauge(name string) *Gauge {
	if s.gauges[name] == nil {
		s.gauges[name] = &Gauge{space: s}
	}
	return s.gauges[name]
}

// Add changes the count.
func (g *Gauge) Add(n int64) {
	g.value.Add(n)
	if s := g.space; !s.dirty {
		s.dirty, s.runtime.spaces.dirty = true, append(s.runtime.spaces.dirty, s)
	}
}

// Value may be called from any goroutine.
func (g *Gauge) Value() int64 { return g.value.Load() }

// Gauges sums the gauges of a rule's spaces by name. It may be called from any goroutine.
func (r *Rule) Gauges() map[string]int64 {
	sums := map[string]int64{}
	for _, space := range r.spaces {
		for name, gauge := range space.gauges {
			sums[name] += gauge.Value()
		}
	}
	return sums
}
