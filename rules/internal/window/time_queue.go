package window

import (
	"encoding/binary"

	"ecad/rules/internal/keyspace"
)

// timeQueue lists keys in the store by a timestamp. It is for event time, which the clock's timers cannot follow.
type timeQueue struct {
	space  *keyspace.Space
	prefix byte
	// soonest is the first timestamp, or distantFuture. Scans begin there, so that they do not pass over deleted keys.
	soonest int64
}

const timestampBytes = 8

// appendTimestamp writes bytes that sort as the timestamps do.
func appendTimestamp(dst []byte, timestamp int64) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(timestamp)^1<<63)
}

func readTimestamp(stored []byte) int64 { return int64(binary.BigEndian.Uint64(stored) ^ 1<<63) }

// present is the value of a key that says all by itself.
var present = []byte{1}

func (q *timeQueue) key(timestamp int64) []byte { return appendTimestamp([]byte{q.prefix}, timestamp) }

func (q *timeQueue) add(timestamp int64, key string) {
	q.space.Set(append(q.key(timestamp), key...), present)
	q.soonest = min(q.soonest, timestamp)
}

// takeThrough removes and visits the keys up to a timestamp, in order. visit may add later ones.
func (q *timeQueue) takeThrough(last int64, visit func(key []byte)) {
	from := q.soonest
	if from > last {
		return
	}
	q.soonest = distantFuture
	q.space.Scan(q.key(from), q.key(distantFuture), func(stored, _ []byte) bool {
		if timestamp := readTimestamp(stored[1:]); timestamp > last {
			q.soonest = min(q.soonest, timestamp)
			return false
		}
		q.space.Delete(stored)
		visit(stored[1+timestampBytes:])
		return true
	})
}
