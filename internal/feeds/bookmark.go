package feeds

import (
	"encoding/binary"
	"strings"
	"time"

	"ecad/internal/codec"
	"ecad/internal/config"
	"ecad/internal/evaluator"
	"ecad/internal/state"
)

// bookmark is a feed's place in its topic. The JSON is stored under the feed's key, and each offset under its own, where
// the evaluator moves it.
type bookmark struct {
	// Undecided means that Kafka has not answered since the feed was first loaded. The feed then starts at the first
	// record stamped at or after Since, or if that is zero, at the oldest.
	Undecided bool      `json:"undecided,omitempty"`
	Since     time.Time `json:"since,omitzero"`
	// TopicID is empty until the topic has been seen, and on brokers that have none.
	TopicID string `json:"topic_id,omitempty"`
	// Incarnation goes into action ids. It changes only with the topic, and so not when brokers begin to give ids.
	Incarnation string `json:"incarnation,omitempty"`
	// Shrunk has, by partition, an end that was seen before the offset. It is stored since the partition may grow again.
	Shrunk map[int]int64 `json:"shrunk,omitempty"`

	offsets []int64
}

func loadBookmark(store state.Store, id config.FeedID) (b bookmark, found bool) {
	key := evaluator.FeedKey(id)
	state.ScanPrefix(store, key, func(stored, value []byte) bool {
		if len(stored) == len(key) {
			found = state.Decode(store, stored, value, &b)
			return found
		}
		r := codec.NewReader(value)
		b.offsets = append(b.offsets, r.Varint())
		store.Fail(r.Err())
		return true
	})
	return b, found
}

func (b *bookmark) save(store state.Store, id config.FeedID) {
	forget(store, id)
	state.Save(store, evaluator.FeedKey(id), b)
	for partition, offset := range b.offsets {
		store.Set(evaluator.FeedOffsetKey(id, int32(partition)), binary.AppendVarint(nil, offset))
	}
}

func forget(store state.Store, id config.FeedID) {
	state.ScanPrefix(store, evaluator.FeedKey(id), func(key, _ []byte) bool {
		store.Delete(key)
		return true
	})
}

// storedFeeds includes those that the config no longer has.
func storedFeeds(store state.Store) (ids []config.FeedID) {
	state.ScanPrefix(store, state.Feeds.Key(), func(key, _ []byte) bool {
		event, rest, _ := strings.Cut(string(key[1:]), "\x00")
		if topic, partition, _ := strings.Cut(rest, "\x00"); partition == "" {
			ids = append(ids, config.FeedID{Event: event, Topic: topic})
		}
		return true
	})
	return ids
}
