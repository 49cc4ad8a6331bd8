// Package keyspace lays out the rules' state in a state.Store. Each operator (a trigger, a gate or a part of a channel)
// has a Space of keys, timers and gauges. The package also caches their records, and encodes rows and values. Its keys
// and records are part of data_dir's format.
package keyspace

import (
	"encoding/binary"
	"fmt"
	"time"

	"ecad/internal/codec"
	"ecad/internal/state"
)

// Store is the state of one compiled config. Claim the spaces, then Open it, and Flush before each commit. It
// belongs to the runtime's goroutine.
type Store struct {
	// Sharded has Open store each space's Placement.
	Sharded bool

	state  state.Store
	spaces spaces
	timers timers
	cache  cache
	shapes shapes
	buffer [16 << 10]byte
	// saved is the header as it was last written.
	header, saved header
}

// Progress is the rules' clock and position.
type Progress struct {
	Clock    time.Time
	Position string // of the last transaction
}

// header is the state that belongs to no rule.
type header struct {
	clock     int64 // Unix microseconds
	position  string
	lastTimer uint64
	lastSpace uint64
}

// NewStore returns a store with no claims.
func NewStore() *Store {
	s := &Store{spaces: spaces{byName: map[string]*Space{}, byNumber: map[uint64]*Space{}}}
	s.cache.records = map[string]*cached{}
	s.timers.store = s
	s.shapes.store = s
	return s
}

// Open drops the spaces that nobody claims, and returns the stored progress, or initial for an empty state. Timers
// of one due time fire by their rules' ranks. With cacheBytes 0, the cache has its default size.
func (s *Store) Open(store state.Store, initial Progress, ranks map[string]int, cacheBytes int) Progress {
	s.state = store
	s.cache.maxBytes = cacheBytes
	s.header = header{clock: initial.Clock.UnixMicro(), position: initial.Position}
	if stored := store.Get(state.Engine.Key()); stored != nil {
		r := codec.NewReader(stored)
		s.header = header{clock: r.Varint(), position: r.String(), lastTimer: r.Uvarint(), lastSpace: r.Uvarint()}
		s.saved = s.header
		s.Damaged("the clock", r.Err())
	}
	s.openSpaces(ranks)
	return Progress{time.UnixMicro(s.header.clock).UTC(), s.header.position}
}

// Flush writes what is only in memory to the state.
func (s *Store) Flush(progress Progress) {
	s.saveCache()
	s.saveSpaces()
	h := &s.header
	h.clock, h.position = progress.Clock.UnixMicro(), progress.Position
	if *h == s.saved {
		return
	}
	stored := codec.AppendString(binary.AppendVarint(nil, h.clock), h.position)
	s.state.Set(state.Engine.Key(), binary.AppendUvarint(binary.AppendUvarint(stored, h.lastTimer), h.lastSpace))
	s.saved = *h
}

// Damaged reports whether err, from decoding a stored record, is set. If so, it fails the state, which stops commits.
func (s *Store) Damaged(what string, err error) bool {
	if err != nil {
		s.state.Fail(fmt.Errorf("reading %s: %w", what, err))
	}
	return err != nil
}

// StoredClock returns the clock as of the last Flush, or the zero time.
func StoredClock(store state.Store) time.Time {
	if stored := store.Get(state.Engine.Key()); stored != nil {
		return time.UnixMicro(codec.NewReader(stored).Varint()).UTC()
	}
	return time.Time{}
}
