package channel

import (
	"ecad/internal/codec"
	"ecad/internal/shard"
)

// Each shard has the subscriptions whose ids it owns, and the results that are kept for them. All else in a channel is
// derived from the copies, and is the same on every shard.

func (c *Channel) owns(id []byte) bool { return c.rule.Runtime.Shard.Owns(id) }

// isOnReader reports whether the channel will never have a subscription.
func (c *Channel) isOnReader() bool { return c.rule.Runtime.Shard == shard.Reader }

// pruneTimer is a Space's PruneTimer. A channel's timers serve all of its subscriptions.
func (c *Channel) pruneTimer([]byte) (dropped bool) { return c.isOnReader() }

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
			r.recency.space.ScanInParts([]byte{byRow}, pause, func(key, _ []byte) { r.recency.forget(key) })
		}
	}
}

func (c *Channel) pruneSubscriptions(from *subscriptionStore, pause func()) {
	from.space.ScanInParts([]byte{recordKeys}, pause, func(key, _ []byte) {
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
	s.space.ScanInParts(pointers, pause, func(key, _ []byte) {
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
	s.space.ScanInParts(bodies, pause, func(key, _ []byte) {
		if mark := markOf(key[len(bodies):]); s.space.Get(mark) != nil {
			s.space.Delete(mark)
		} else {
			s.space.Delete(key)
		}
	})
}
