package channel

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"time"

	"ecad/internal/codec"
	"ecad/internal/config"
	"ecad/internal/state"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/runtime"
)

const (
	defaultRetain = 24 * time.Hour
	// The retention period is divided into about this many buckets, each of which is discarded whole.
	bucketsPerRetention = 8
	// A page of results ends once it has this many bytes.
	maxPageBytes = 1 << 20
)

// What follows a bucket's number in a key.
const (
	bodyKeys    = 'b' // sequence: a result
	pointerKeys = 'p' // subscription, sequence
	markKeys    = 'm' // sequence; see pruneBucket
)

var bucketListKey = []byte{0}

// resultStore keeps results for subscribers to fetch. It stores each result once, and a pointer for each subscriber.
type resultStore struct {
	rule       *runtime.Rule
	space      *keyspace.Space
	count      *keyspace.Gauge
	retention  time.Duration
	forBrokers bool
	bucketList
	dirty bool
	key   []byte
}

// bucketList is stored under bucketListKey.
type bucketList struct {
	Last    uint64   `json:"last"` // the sequence number of the last result
	Opened  uint64   `json:"opened"`
	Buckets []bucket `json:"buckets"`
}

type bucket struct {
	Number  uint64    `json:"number"`
	Until   time.Time `json:"until"`
	Last    uint64    `json:"last"`
	Results int64     `json:"results"`
}

func (s *resultStore) claim(c *Channel) {
	s.rule, s.retention = c.rule, defaultRetain
	if retain := c.source.Retain; retain != nil {
		s.retention, s.forBrokers = config.Length(retain), retain.Value > 0
	}
	s.space = c.rule.Space(keyspace.Claim{Name: "channel/kept/" + c.rule.Name, Fingerprint: "1"})
	s.count = s.space.Gauge("kept_results")
	s.space.OnTimer = func(_ time.Time, key []byte) { s.onTimer(key) }
	s.space.PruneTimer = c.pruneTimer
	c.rule.Runtime.OnFlush(s.flush)
}

func (s *resultStore) start() {
	if stored := s.space.Get(bucketListKey); stored != nil {
		s.rule.Runtime.Damaged("the kept results of "+s.rule.Name, json.Unmarshal(stored, &s.bucketList))
	}
	s.expire()
}

func (s *resultStore) flush() {
	if s.dirty {
		stored, _ := json.Marshal(s.bucketList) // it has nothing that could fail
		s.space.Set(bucketListKey, stored)
		s.dirty = false
	}
}

func (b *bucket) prefix(dst []byte) []byte { return binary.AppendUvarint(dst, b.Number) }

func (b *bucket) bodyKey(dst []byte, sequence uint64) []byte {
	return binary.BigEndian.AppendUint64(append(b.prefix(dst), bodyKeys), sequence)
}

func (b *bucket) pointers(dst, id []byte) []byte {
	return codec.AppendBytes(append(b.prefix(dst), pointerKeys), id)
}

func (s *resultStore) expire() {
	for len(s.Buckets) > 0 && !s.Buckets[0].Until.Add(s.retention).After(s.rule.Runtime.Clock) {
		s.space.Discard(s.Buckets[0].prefix(nil))
		s.count.Add(-s.Buckets[0].Results)
		s.Buckets, s.dirty = s.Buckets[1:], true
	}
}

// onTimer expires the bucket with that prefix. If retain was raised after the timer was set, it sets the timer again.
func (s *resultStore) onTimer(prefix []byte) {
	s.expire()
	number, _ := binary.Uvarint(prefix)
	if at := slices.IndexFunc(s.Buckets, func(b bucket) bool { return b.Number == number }); at >= 0 {
		s.space.SetTimer(s.Buckets[at].Until.Add(s.retention), prefix)
	}
}

func (s *resultStore) openBucket() *bucket {
	now := s.rule.Runtime.Clock
	if len(s.Buckets) == 0 || !now.Before(s.Buckets[len(s.Buckets)-1].Until) {
		s.expire()
		s.Opened++
		b := bucket{Number: s.Opened, Until: now.Add(max(s.retention/bucketsPerRetention, time.Second)).Truncate(time.Second)}
		s.Buckets = append(s.Buckets, b)
		s.space.SetTimer(b.Until.Add(s.retention).Add(time.Microsecond), b.prefix(nil))
	}
	return &s.Buckets[len(s.Buckets)-1]
}

func (s *resultStore) add(sequence uint64, n notification, partition string, ids [][]byte) {
	rt, b := s.rule.Runtime, s.openBucket()
	body := binary.AppendVarint(binary.AppendVarint(nil, rt.Clock.UnixMicro()), rt.Cycle.Commit.Time.UnixMicro())
	body = append(codec.AppendString(codec.AppendString(body, kindNames[n.kind]), partition), n.text...)
	s.space.Set(b.bodyKey(s.key[:0], sequence), body)
	for _, id := range ids {
		s.key = binary.BigEndian.AppendUint64(b.pointers(s.key[:0], id), sequence)
		s.space.Set(s.key, nil)
		if rt.Kept != nil {
			rt.Kept(s.rule.Name, id)
		}
	}
	s.Last, b.Last, b.Results, s.dirty = sequence, sequence, b.Results+int64(len(ids)), true
	s.count.Add(int64(len(ids)))
}

// Sequence numbers a result as its action is numbered. In JSON it has the same fixed width.
type Sequence uint64

func (s Sequence) String() string { return fmt.Sprintf("%020d", uint64(s)) }

// MarshalText implements encoding.TextMarshaler.
func (s Sequence) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Result is a kept result, as a subscriber fetches it.
type Result struct {
	Sequence Sequence        `json:"sequence"`
	Time     time.Time       `json:"time"`
	Key      string          `json:"key"`
	Change   string          `json:"change"`
	Result   json.RawMessage `json:"result"`
}

// Results returns a page of a subscription's kept results that follow a sequence number, and whether there are more.
// The latest may not be durable yet.
func (c *Channel) Results(id string, after Sequence, limit int) (results []Result, more bool) {
	s, size := &c.results, 0
	subscription, _, found := c.find(id)
	if !found || after == math.MaxUint64 {
		return nil, false
	}
	first, oldest := max(uint64(after), subscription.since)+1, c.rule.Runtime.Clock.Add(-s.retention).UnixMicro()
	for _, b := range s.Buckets {
		if b.Last < first || more {
			continue
		}
		prefix := slices.Clip(b.pointers(nil, []byte(id)))
		s.space.Scan(binary.BigEndian.AppendUint64(prefix, first), state.PrefixEnd(prefix), func(key, _ []byte) bool {
			more = len(results) >= limit || size >= maxPageBytes
			if more {
				return false
			}
			sequence := binary.BigEndian.Uint64(key[len(prefix):])
			body := codec.NewReader(s.space.Get(b.bodyKey(nil, sequence)))
			keptAt := body.Varint()
			r := Result{Sequence: Sequence(sequence), Time: time.UnixMicro(body.Varint()).UTC(), Change: body.String(), Key: body.String(), Result: body.Rest()}
			if keptAt > oldest {
				results, size = append(results, r), size+len(r.Result)
			}
			return !c.rule.Runtime.Damaged("a kept result", body.Err())
		})
	}
	return results, more
}

// Keeps reports whether results are kept for a subscription with that broker. Any goroutine may call it.
func (c *Channel) Keeps(broker string) bool {
	return c.results.retention > 0 && (broker == "" || c.results.forBrokers)
}
