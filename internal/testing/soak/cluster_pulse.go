package soak

import (
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"ecad/internal/shard"
	"ecad/internal/testing/testdaemon"
)

// pulseRule sends an action under each of some keys, at each of the oracle's commits.
const pulseRule = `  - name: pulse
    on: {table: turns, op: update}
    do: {sink: out, for_each: "[%s]", key: each, data: new.serial}
`

// pulse shows how far each shard has delivered.
type pulse struct {
	// keys has one for each shard, and so at least one for each of fewer shards.
	keys []string
	// newest has, for each key, the commit time in microseconds of the last action that a read_committed consumer got.
	newest []atomic.Int64
}

func newPulse(shards int) *pulse {
	p := &pulse{keys: make([]string, shards), newest: make([]atomic.Int64, shards)}
	for n := 0; slices.Contains(p.keys, ""); n++ {
		key := strconv.Itoa(n)
		p.keys[shard.Of([]byte(key), shards)] = key
	}
	return p
}

// note is for one goroutine.
func (p *pulse) note(action testdaemon.Action) {
	newest := &p.newest[shard.Of([]byte(action.PartitionKey), len(p.keys))]
	newest.Store(max(newest.Load(), action.Time.UnixMicro()))
}

// silent returns the shards that have delivered no write since a time.
func (p *pulse) silent(since time.Time) (shards []int) {
	for index := range p.newest {
		if p.newest[index].Load() <= since.UnixMicro() {
			shards = append(shards, index)
		}
	}
	return shards
}
