// Package shard says which shard a key belongs to.
package shard

import (
	"fmt"

	"github.com/cespare/xxhash/v2"
)

// MaxCount bounds cluster.shards.
const MaxCount = 1024

// ID names a part of the rules' work. The zero value is all of it, as without shards.
type ID struct {
	Index int `json:"index"`
	Count int `json:"count"`
}

// Reader has no part of the work. Its rules only keep the copies, and note which backfills have begun.
var Reader = ID{Index: -1, Count: 1}

// Of returns the index of a key's shard. The key is written as in an action.
//
// Stored state is divided by it, so it must never change. Under a multiple of the count, the index leaves the earlier
// one as its remainder: each new shard takes its keys from one old shard.
func Of(key []byte, count int) int { return int(xxhash.Sum64(key) % uint64(count)) }

// IsAll reports whether it has every key.
func (id ID) IsAll() bool { return id.Index == 0 && id.Count <= 1 }

// IsFirst reports whether it has the work that cannot be divided.
func (id ID) IsFirst() bool { return id.Index == 0 }

// Owns reports whether a key is its own.
func (id ID) Owns(key []byte) bool {
	if id.Count <= 1 {
		return id.Index == 0
	}
	return Of(key, id.Count) == id.Index
}

// Parent returns the shard that had its keys when there were so many, which must divide Count.
func (id ID) Parent(count int) ID { return ID{Index: id.Index % count, Count: count} }

func (id ID) String() string { return fmt.Sprintf("shard %d of %d", id.Index, id.Count) }
