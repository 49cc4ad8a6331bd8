package channel

import (
	"slices"

	"ecad/internal/codec"
	"ecad/internal/shard"
	"ecad/internal/state"
	"ecad/rules/internal/keyspace"
)

// Each shard has the subscriptions whose ids it owns, and the results that are kept for them. All else in a channel is
// derived from the copies, and is the same on every shard.

func (c *Channel) owns(id []byte) bool { return c.rule.Runtime.Shard.Owns(id) }

// isOnReader reports whether the channel will never have a subscription.
func (c *Channel) isOnReader() bool { return c.rule.Runtime.Shard == shard.Reader }

// prune drops what is stored for other shards' subscriptions. The start has not loaded them.
func (c *Channel) prune(pause func()) {
	c.pruneSubscriptions(c.subscriptions.fromAPI, pause)
	if c.table != nil {
		c.pruneSubscriptions(c.table.store, pause)
	}
	for i := range c.results.Buckets {
		c.pruneBucket(&c.results.Buckets[i], pause)
	}
	for _, r := range c.from {
		if r.recency != nil && c.isOnReader() {
			scanInParts(r.recency.space, []byte{byRow}, pause, func(key, _ []byte) { r.recency.forget(key) })
		}
	}
}

func (c *Channel) pruneSubscriptions(from *subscriptionStore, pause func()) {
	scanInParts(from.space, []byte{recordKeys}, pause, func(key, _ []byte) {
		if id := key[1:]; !c.owns(id) {
			from.delete(id)
		}
	})
}

// pruneBucket drops other shards' pointers, and then the results to which none is left. The results that stay are marked
// in the store, since memory may not hold a list of them.
func (c *Channel) pruneBucket(b *bucket, pause func()) {
	s := &c.results
	pointers, bodies := append(b.prefix(nil), pointerKeys), append(b.prefix(nil), bodyKeys)
	markOf := func(sequence []byte) []byte { return append(append(b.prefix(nil), markKeys), sequence...) }
	scanInParts(s.space, pointers, pause, func(key, _ []byte) {
		r := codec.NewReader(key[len(pointers):])
		switch id, sequence := r.Bytes(), r.Rest(); {
		case c.rule.Runtime.Damaged("a kept result", r.Err()):
		case c.owns(id):
			s.space.Set(markOf(sequence), []byte{1})
		default:
			s.space.Delete(key)
			s.count.Add(-1)
			b.Results, s.dirty = b.Results-1, true
		}
	})
	scanInParts(s.space, bodies, pause, func(key, _ []byte) {
		if mark := markOf(key[len(bodies):]); s.space.Get(mark) != nil {
			s.space.Delete(mark)
		} else {
			s.space.Delete(key)
		}
	})
}

// keysPerPart is how many keys a prune visits between two pauses.
const keysPerPart = 1024

// scanInParts visits the keys that have the prefix. It ends its scan for each pause, since no scan outlasts a commit.
func scanInParts(space *keyspace.Space, prefix []byte, pause func(), visit func(key, value []byte)) {
	for next := prefix; next != nil; pause() {
		from, left := next, keysPerPart
		next = nil
		space.Scan(from, state.PrefixEnd(prefix), func(key, value []byte) bool {
			if left == 0 {
				next = slices.Clone(key)
				return false
			}
			left--
			visit(key, value)
			return true
		})
	}
}
