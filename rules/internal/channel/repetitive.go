package channel

import (
	"encoding/binary"
	"fmt"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/shard"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/runtime"
	"ecad/rules/internal/schedule"
	"ecad/rules/internal/tablecopy"
)

func (c compiler) compileRepetitive() {
	rt, period := c.rule.Runtime, config.Length(c.source.Every)
	c.notify[current] = true
	c.data.deps.cycle = true // no watcher clears its cache when a lookup changes
	for i, r := range c.from {
		if length, limited := c.source.Recent.Get(r.name); limited {
			r.recency = newRecency(c.rule, r, time.Duration(length))
			if c.fromOrders == nil {
				c.planFrom(i)
			}
		}
	}
	if c.fromOrders == nil {
		for i := range c.from {
			c.planFrom(i)
		}
		c.planFromParams()
	}
	ticks := c.rule.Space(keyspace.Claim{Name: "channel/ticks/" + c.rule.Name, Fingerprint: period.String()})
	ticks.OnTimer = func(due time.Time, _ []byte) {
		ticks.SetTimer(schedule.NextMultiple(due, period), nil)
		c.tick(due)
	}
	ticks.PruneTimer = c.pruneTimer
	rt.OnStart(func() {
		if ticks.Fresh && !c.isOnReader() {
			ticks.SetTimer(schedule.NextMultiple(rt.ScheduleStart(), period), nil)
		}
	})
}

func (c *Channel) tick(due time.Time) {
	for _, r := range c.from {
		if r.recency != nil {
			r.recency.expire(due)
		}
	}
	if !c.rule.Paused() && c.subscriptions.members.Len() > 0 {
		c.walk(after, nil, c.joinAll)
	}
}

// The first byte of a key in a recency's space. A row is named by its id in the copy, and its ordinal.
const (
	byRow  = 'm' // row: the time of its last write
	byTime = 't' // that time, row
)

// recency stores which rows of a table were written within recent. A tick fires before any write with the same time, so
// at a tick every row that has not expired counts.
type recency struct {
	runtime  *runtime.Runtime
	space    *keyspace.Space
	count    *keyspace.Gauge
	relation *relation
	length   time.Duration
	// oldest lets scans begin past the deleted keys.
	oldest []byte
}

func newRecency(rule *runtime.Rule, of *relation, length time.Duration) *recency {
	space := rule.Space(keyspace.Claim{Name: fmt.Sprintf("channel/recent/%s/%s", rule.Name, of.name), Fingerprint: of.copy.Name.String()})
	r := &recency{runtime: rule.Runtime, space: space, count: space.Gauge("recent_rows"), relation: of, length: length, oldest: []byte{byTime}}
	if of.copy.Shape != nil && !of.copy.Unique() {
		of.copy.ReadsAll() // so that ids outlast an edit
	}
	of.copy.Listen(tablecopy.Listener{Before: r.before, After: r.after})
	return r
}

func (r *recency) rowKey(row change.Row, ordinal int) []byte {
	return binary.BigEndian.AppendUint32(r.relation.copy.AppendID([]byte{byRow}, row), uint32(ordinal))
}

func timeKey(at time.Time) []byte {
	return binary.BigEndian.AppendUint64([]byte{byTime}, uint64(at.UnixMicro())^1<<63)
}

var timeKeyLength, afterTimes = len(timeKey(time.Time{})), []byte{byTime + 1}

func (r *recency) before(c *change.Change) {
	if r.runtime.Shard == shard.Reader {
		return
	}
	if c.Op == change.Truncate {
		r.forgetUpTo(afterTimes)
	} else if c.Old.Exists() {
		r.forget(r.rowKey(c.Old, r.relation.lastOrdinal(c.Old)))
	}
}

func (r *recency) forget(rowKey []byte) {
	if written := r.space.Get(rowKey); written != nil {
		r.space.Delete(rowKey)
		r.space.Delete(append(written, rowKey[1:]...))
		r.count.Add(-1)
	}
}

func (r *recency) after(c *change.Change) {
	if !c.New.Exists() || r.runtime.Shard == shard.Reader {
		return
	}
	key, written := r.rowKey(c.New, r.relation.lastOrdinal(c.New)), timeKey(r.runtime.Clock)
	if c.Op == change.Insert {
		r.forget(key) // in case a new snapshot dropped an earlier row with this id
	}
	r.space.Set(key, written)
	r.space.Set(append(written, key[1:]...), nil)
	r.count.Add(1)
}

func (r *recency) forgetUpTo(end []byte) {
	r.space.Scan(r.oldest, end, func(key, _ []byte) bool {
		r.space.Delete(key)
		r.space.Delete(append([]byte{byRow}, key[timeKeyLength:]...))
		r.count.Add(-1)
		return true
	})
}

func (r *recency) expire(tick time.Time) {
	end := timeKey(tick.Add(-r.length))
	r.forgetUpTo(end)
	r.oldest = end
}

// admits reports whether a row is recent. A nil recency admits every row.
func (r *recency) admits(row change.Row, ordinal int) bool {
	return r == nil || r.space.Get(r.rowKey(row, ordinal)) != nil
}

func (r *recency) each(visit func(row change.Row, ordinal int)) {
	r.space.Scan(r.oldest, afterTimes, func(key, _ []byte) bool {
		end := len(key) - 4
		ordinal := int(binary.BigEndian.Uint32(key[end:]))
		if row, count := r.relation.copy.Get(key[timeKeyLength:end]); ordinal < count {
			visit(row, ordinal)
		}
		return true
	})
}
