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
	// Results are kept in about so many buckets, each of which is discarded whole.
	bucketsKept = 8
	// A page of results ends once it has this many bytes.
	pageBytes = 1 << 20
)

// What follows a bucket's number in a key.
const (
	bodyKeys    = 'b' // sequence: a result
	pointerKeys = 'p' // subscription, sequence
)

var shelvingKey = []byte{0}

// kept holds results for subscribers to fetch: each once, and a pointer for each subscriber.
type kept struct {
	rule       *runtime.Rule
	space      *keyspace.Space
	count      *keyspace.Gauge
	period     time.Duration
	forBrokers bool
	shelving
	dirty bool
	key   []byte
}

// shelving is stored under shelvingKey.
type shelving struct {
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

func (k *kept) claim(c *Channel) {
	k.rule, k.period = c.rule, defaultRetain
	if retain := c.source.Retain; retain != nil {
		k.period, k.forBrokers = config.Length(retain), retain.Value > 0
	}
	k.space = c.rule.Space(keyspace.Claim{Name: "channel/kept/" + c.rule.Name, Fingerprint: "1"})
	k.count = k.space.Gauge("kept_results")
	k.space.OnTimer = func(_ time.Time, key []byte) { k.review(key) }
	c.rule.Runtime.OnFlush(k.flush)
}

func (k *kept) start() {
	if stored := k.space.Get(shelvingKey); stored != nil {
		k.rule.Runtime.Damaged("the kept results of "+k.rule.Name, json.Unmarshal(stored, &k.shelving))
	}
	k.expire()
}

func (k *kept) flush() {
	if k.dirty {
		stored, _ := json.Marshal(k.shelving) // it has nothing that could fail
		k.space.Set(shelvingKey, stored)
		k.dirty = false
	}
}

func (b *bucket) prefix(dst []byte) []byte { return binary.AppendUvarint(dst, b.Number) }

func (b *bucket) bodyKey(dst []byte, sequence uint64) []byte {
	return binary.BigEndian.AppendUint64(append(b.prefix(dst), bodyKeys), sequence)
}

func (b *bucket) pointers(dst, id []byte) []byte {
	return codec.AppendBytes(append(b.prefix(dst), pointerKeys), id)
}

func (k *kept) expire() {
	for len(k.Buckets) > 0 && !k.Buckets[0].Until.Add(k.period).After(k.rule.Runtime.Clock) {
		k.space.Discard(k.Buckets[0].prefix(nil))
		k.count.Add(-k.Buckets[0].Results)
		k.Buckets, k.dirty = k.Buckets[1:], true
	}
}

// review is the timer of the bucket with that prefix. It comes too early if retain has been raised since.
func (k *kept) review(prefix []byte) {
	k.expire()
	number, _ := binary.Uvarint(prefix)
	if at := slices.IndexFunc(k.Buckets, func(b bucket) bool { return b.Number == number }); at >= 0 {
		k.space.SetTimer(k.Buckets[at].Until.Add(k.period), prefix)
	}
}

func (k *kept) openBucket() *bucket {
	now := k.rule.Runtime.Clock
	if len(k.Buckets) == 0 || !now.Before(k.Buckets[len(k.Buckets)-1].Until) {
		k.expire()
		k.Opened++
		b := bucket{Number: k.Opened, Until: now.Add(max(k.period/bucketsKept, time.Second)).Truncate(time.Second)}
		k.Buckets = append(k.Buckets, b)
		k.space.SetTimer(b.Until.Add(k.period).Add(time.Microsecond), b.prefix(nil))
	}
	return &k.Buckets[len(k.Buckets)-1]
}

func (k *kept) add(sequence uint64, told news, partition string, ids [][]byte) {
	rt, b := k.rule.Runtime, k.openBucket()
	body := binary.AppendVarint(binary.AppendVarint(nil, rt.Clock.UnixMicro()), rt.Cycle.Commit.Time.UnixMicro())
	body = append(codec.AppendString(codec.AppendString(body, kindNames[told.kind]), partition), told.text...)
	k.space.Set(b.bodyKey(k.key[:0], sequence), body)
	for _, id := range ids {
		k.key = binary.BigEndian.AppendUint64(b.pointers(k.key[:0], id), sequence)
		k.space.Set(k.key, nil)
		if rt.Kept != nil {
			rt.Kept(k.rule.Name, id)
		}
	}
	k.Last, b.Last, b.Results, k.dirty = sequence, sequence, b.Results+int64(len(ids)), true
	k.count.Add(int64(len(ids)))
}

// Sequence numbers a result as its action is numbered. In JSON it has the same fixed width.
type Sequence uint64

func (s Sequence) String() string { return fmt.Sprintf("%020d", uint64(s)) }

// MarshalText implements encoding.TextMarshaler.
func (s Sequence) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// Result is what a subscription was told.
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
	k, size := &c.kept, 0
	subscription, _, found := c.find(id)
	if !found || after == math.MaxUint64 {
		return nil, false
	}
	first, oldest := max(uint64(after), subscription.since)+1, c.rule.Runtime.Clock.Add(-k.period).UnixMicro()
	for _, b := range k.Buckets {
		if b.Last < first || more {
			continue
		}
		prefix := slices.Clip(b.pointers(nil, []byte(id)))
		k.space.Scan(binary.BigEndian.AppendUint64(prefix, first), state.PrefixEnd(prefix), func(key, _ []byte) bool {
			more = len(results) >= limit || size >= pageBytes
			if more {
				return false
			}
			sequence := binary.BigEndian.Uint64(key[len(prefix):])
			body := codec.NewReader(k.space.Get(b.bodyKey(nil, sequence)))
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
	return c.kept.period > 0 && (broker == "" || c.kept.forBrokers)
}
