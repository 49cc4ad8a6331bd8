package core

import (
	"cmp"
	"slices"
	"strings"
)

const (
	defaultCacheBytes = 16 << 20
	cachedOverhead    = 96
	// mostDirtyBytes lets the store see a batch grow, so that it is committed before it has to spill.
	mostDirtyBytes = 512 << 10
)

// cache holds the records that all spaces have used lately. A record that is written many times between two
// commits reaches the state once, and one that comes and goes never does.
type cache struct {
	records           map[string]*cached
	dirty             []*cached
	bytes, dirtyBytes int
}

type cached struct {
	key           string
	value         []byte // nil for no record
	dirty, stored bool
}

// Records is a part of a space that is read and written through the cache. Its keys must not be used otherwise.
type Records struct{ space *Space }

// Records returns the space's cached view.
func (s *Space) Records() Records { return Records{s} }

func (r Records) find(key []byte) (full []byte, record *cached) {
	full = r.space.full(key)
	return full, r.space.runtime.cache.records[string(full)]
}

// Get returns the value, which must not be changed, or nil.
func (r Records) Get(key []byte) []byte {
	rt := r.space.runtime
	full, record := r.find(key)
	if record == nil {
		value := rt.State.Get(full)
		record = rt.remember(full, value, value != nil)
	}
	return record.value
}

// Set keeps the value, which must not be changed afterwards.
func (r Records) Set(key, value []byte) { r.write(key, value, true) }

// Create is Set for a key that has never been used.
func (r Records) Create(key, value []byte) { r.write(key, value, false) }

// Delete removes a key.
func (r Records) Delete(key []byte) { r.write(key, nil, true) }

func (r Records) write(key, value []byte, maybeStored bool) {
	rt := r.space.runtime
	full, record := r.find(key)
	if record == nil {
		record = rt.remember(full, nil, maybeStored)
	}
	rt.cache.bytes += cap(value) - cap(record.value)
	record.value = value
	if !record.dirty {
		record.dirty, rt.cache.dirty = true, append(rt.cache.dirty, record)
		rt.cache.dirtyBytes += len(record.key) + len(value)
		if rt.cache.dirtyBytes > mostDirtyBytes {
			rt.saveCache()
		}
	}
	rt.trimCache()
}

// ScanPrefix is the space's. It first writes the whole cache to the state, so keep it off the usual path.
func (r Records) ScanPrefix(prefix []byte, visit func(key, value []byte) bool) {
	r.space.runtime.saveCache()
	r.space.ScanPrefix(prefix, visit)
}

func (rt *Runtime) remember(key, value []byte, stored bool) *cached {
	rt.trimCache()
	if rt.cache.records == nil {
		rt.cache.records = map[string]*cached{}
	}
	record := &cached{key: string(key), value: value, stored: stored}
	rt.cache.records[record.key] = record
	rt.cache.bytes += len(key) + cap(value) + cachedOverhead
	return record
}

func (rt *Runtime) trimCache() {
	if rt.cache.bytes > cmp.Or(rt.CacheBytes, defaultCacheBytes) {
		rt.saveCache()
		clear(rt.cache.records)
		rt.cache.bytes = 0
	}
}

func (rt *Runtime) saveCache() {
	dirty := rt.cache.dirty
	slices.SortFunc(dirty, func(a, b *cached) int { return strings.Compare(a.key, b.key) }) // the store is quicker in order
	var key []byte
	for _, record := range dirty {
		key = append(key[:0], record.key...)
		if record.value != nil {
			rt.State.Set(key, record.value)
		} else if record.stored {
			rt.State.Delete(key)
		}
		record.dirty, record.stored = false, record.value != nil
	}
	clear(dirty)
	rt.cache.dirty, rt.cache.dirtyBytes = dirty[:0], 0
}
