package keyspace

import (
	"encoding/binary"
	"slices"
	"sync/atomic"
	"time"

	"ecad/internal/state"
)

// Claim is an operator's request for a Space.
type Claim struct {
	// Name is stable across restarts, such as "pattern/" and the rule's name. Claims of one name share a space.
	Name string
	// Fingerprint covers the config that gives the stored state its meaning. If it changes, the space starts empty.
	Fingerprint string
	// Former, if set, is the Fingerprint that an earlier release gave this config. Its state is kept too.
	Former string
	// Version covers config whose edit keeps the state, but must be noticed; see Space.Edited.
	Version string
	// Pending means that the state cannot be rebuilt. An edit that would discard it is refused while any of the
	// space's gauges is above zero.
	Pending bool
}

// Space is an operator's own keys and timers. It can be used once the Store is open.
type Space struct {
	Claim
	// Fresh means that the space was made at this start.
	Fresh bool
	// Edited means that the state was stored under another Version, until this start.
	Edited bool
	// OnTimer gets each of the space's timers when it is due, as a cycle of its own.
	OnTimer func(due time.Time, key []byte)
	// PruneTimer, if set, gets each timer's key from PruneTimers. It reports whether it has dropped what the timer is for.
	PruneTimer func(key []byte) (dropped bool)
	// Placement says which shard has which keys. It is stored only with shards, where a change then drops the state: each
	// has a part, which fits no other placement. Without them the state is complete, and can be pruned to fit any.
	Placement string

	store  *Store
	owners []string // the rules that claimed it
	rank   int      // of the first owner
	number uint64
	prefix []byte
	key    []byte
	gauges []*Gauge
	timers *Gauge
	dirty  bool
	saved  bool // its record has been written since Open
}

// Claim returns the space of that name, and makes the rule one of its owners. Call it before Open.
func (s *Store) Claim(rule string, claim Claim) *Space {
	space := s.spaces.byName[claim.Name]
	if space == nil {
		space = &Space{Claim: claim, store: s}
		space.timers = space.Gauge("timers")
		s.spaces.byName[claim.Name] = space
		s.spaces.all = append(s.spaces.all, space)
	}
	space.owners = append(space.owners, rule)
	return space
}

// IsShared reports whether several rules have claimed it.
func (s *Space) IsShared() bool { return len(s.owners) > 1 }

// spacePrefix begins a space's keys. No uvarint is a prefix of another, so spaces cannot overlap.
func spacePrefix(number uint64) []byte { return binary.AppendUvarint(state.Operators.Key(), number) }

func (s *Space) fullKey(key []byte) []byte {
	s.key = append(append(s.key[:0], s.prefix...), key...)
	return s.key
}

// Get returns a copy of the value, or nil.
func (s *Space) Get(key []byte) []byte { return s.store.state.Get(s.fullKey(key)) }

// Set copies both slices.
func (s *Space) Set(key, value []byte) { s.store.state.Set(s.fullKey(key), value) }

// Delete removes a key. Its tombstone slows scans until it is compacted, so begin scans past deleted keys.
func (s *Space) Delete(key []byte) { s.store.state.Delete(s.fullKey(key)) }

// Discard removes all keys with a prefix at the next commit. The prefix must never be used again.
func (s *Space) Discard(prefix []byte) { s.store.state.Discard(s.fullKey(prefix)) }

func (s *Space) bounds(from, to []byte) (lower, upper []byte) {
	lower = append(s.prefix[:len(s.prefix):len(s.prefix)], from...)
	if to == nil {
		return lower, state.PrefixEnd(s.prefix)
	}
	return lower, append(s.prefix[:len(s.prefix):len(s.prefix)], to...)
}

// Scan visits the keys in [from, to), as state.Store does. A nil to is the end of the space.
func (s *Space) Scan(from, to []byte, visit func(key, value []byte) bool) {
	lower, upper := s.bounds(from, to)
	s.store.state.Scan(lower, upper, func(key, value []byte) bool { return visit(key[len(s.prefix):], value) })
}

// ScanBack is Scan from the last key to the first.
func (s *Space) ScanBack(from, to []byte, visit func(key, value []byte) bool) {
	lower, upper := s.bounds(from, to)
	s.store.state.ScanBack(lower, upper, func(key, value []byte) bool { return visit(key[len(s.prefix):], value) })
}

// ScanPrefix visits the keys that have the prefix.
func (s *Space) ScanPrefix(prefix []byte, visit func(key, value []byte) bool) {
	s.Scan(prefix, state.PrefixEnd(prefix), visit)
}

// ScanStored is ScanPrefix for use before Open. It visits the keys that the space would have if opened on that store.
func (s *Space) ScanStored(store state.Store, prefix []byte, visit func(key, value []byte) bool) {
	var record spaceRecord
	if state.Load(store, state.Spaces.Key(s.Name), &record) && s.store.stillClaims(s.Name, record) {
		own := spacePrefix(record.Number)
		state.ScanPrefix(store, append(own, prefix...), func(key, value []byte) bool { return visit(key[len(own):], value) })
	}
}

// Gauge is a stored count of what a space holds. Status and metrics show it.
type Gauge struct {
	name  string
	space *Space
	value atomic.Int64
	saved int64
}

// Gauge declares a count while compiling. The name is plural, like open_matches.
func (s *Space) Gauge(name string) *Gauge {
	at := slices.IndexFunc(s.gauges, func(g *Gauge) bool { return g.name == name })
	if at < 0 {
		at, s.gauges = len(s.gauges), append(s.gauges, &Gauge{name: name, space: s})
	}
	return s.gauges[at]
}

// Add changes the count.
func (g *Gauge) Add(n int64) {
	g.value.Add(n)
	if s := g.space; !s.dirty {
		s.dirty = true
		s.store.spaces.dirty = append(s.store.spaces.dirty, s)
	}
}

// Value may be called from any goroutine.
func (g *Gauge) Value() int64 { return g.value.Load() }

// AddGauges adds the space's gauges to sums, by name. Any goroutine may call it.
func (s *Space) AddGauges(sums map[string]int64) {
	for _, gauge := range s.gauges {
		sums[gauge.name] += gauge.Value()
	}
}
