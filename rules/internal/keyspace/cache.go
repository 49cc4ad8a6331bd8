package keyspace

import (
	"slices"
	"strings"
)

const (
	// cachedOverhead is what a record takes beside its key and value: a cached, the rounding of its key, and a slot in a
	// map that has just doubled.
	cachedOverhead = 48 + 16 + 64
	// maxDirtyBytes bounds the writes that are held back. The store must see its batch grow, to commit it in time.
	maxDirtyBytes = 512 << 10
)

// cache is a write-back cache of the records of all spaces. A record that is written many times between two commits
// reaches the state once, and one that is created and deleted between them never does.
type cache struct {
	records                     map[string]*cached
	dirty                       []*cached
	bytes, dirtyBytes, maxBytes int
}

type cached struct {
	key    string
	value  []byte // nil for no record
	dirty  bool
	stored bool // the state may have the key, so removing it takes a delete
}

// Records reads and writes a space's keys through the cache. Those keys must not also be used directly on the Space.
type Records struct{ space *Space }

// Records returns the space's cached view.
func (s *Space) Records() Records { return Records{s} }

func (r Records) find(key []byte) (full []byte, record *cached) {
	full = r.space.fullKey(key)
	return full, r.space.store.cache.records[string(full)]
}

// Get returns the value, which must not be changed, or nil.
func (r Records) Get(key []byte) []byte {
	s := r.space.store
	full, record := r.find(key)
	if record == nil {
		value := s.state.Get(full)
		record = s.remember(full, value, value != nil)
	}
	return record.value
}

// Set keeps the value, which must not be changed afterwards.
func (r Records) Set(key, value []byte) { r.write(key, value, true) }

// Create is Set for a key that has never been used. Deleting it before the next commit then costs no write.
func (r Records) Create(key, value []byte) { r.write(key, value, false) }

// Delete removes a key.
func (r Records) Delete(key []byte) { r.write(key, nil, true) }

func (r Records) write(key, value []byte, maybeStored bool) {
	s := r.space.store
	full, record := r.find(key)
	if record == nil {
		record = s.remember(full, nil, maybeStored)
	}
	s.cache.bytes += cap(value) - cap(record.value)
	record.value = value
	if !record.dirty {
		record.dirty = true
		s.cache.dirty = append(s.cache.dirty, record)
		s.cache.dirtyBytes += len(record.key) + len(value)
		if s.cache.dirtyBytes > maxDirtyBytes {
			s.saveCache()
		}
	}
	s.trimCache()
}

// ScanPrefix is Space.ScanPrefix. It first writes the whole cache to the state, so keep it off the hot path.
func (r Records) ScanPrefix(prefix []byte, visit func(key, value []byte) bool) {
	r.space.store.saveCache()
	r.space.ScanPrefix(prefix, visit)
}

// ScanInParts is Space.ScanInParts. It too first writes the whole cache to the state.
func (r Records) ScanInParts(prefix []byte, pause func(), visit func(key, value []byte)) {
	r.space.store.saveCache()
	r.space.ScanInParts(prefix, pause, visit)
}

func (s *Store) remember(key, value []byte, stored bool) *cached {
	s.trimCache()
	record := &cached{key: string(key), value: value, stored: stored}
	s.cache.records[record.key] = record
	s.cache.bytes += len(key) + cap(value) + cachedOverhead
	return record
}

func (s *Store) trimCache() {
	if s.cache.bytes > s.cache.maxBytes {
		s.saveCache()
		s.cache.records, s.cache.bytes = map[string]*cached{}, 0 // clearing would keep the slots, which are no longer counted
	}
}

func (s *Store) saveCache() {
	dirty := s.cache.dirty
	slices.SortFunc(dirty, func(a, b *cached) int { return strings.Compare(a.key, b.key) }) // the store is quicker in order
	var key []byte
	for _, record := range dirty {
		key = append(key[:0], record.key...)
		if record.value != nil {
			s.state.Set(key, record.value)
		} else if record.stored {
			s.state.Delete(key)
		}
		record.dirty, record.stored = false, record.value != nil
	}
	clear(dirty)
	s.cache.dirty, s.cache.dirtyBytes = dirty[:0], 0
}
