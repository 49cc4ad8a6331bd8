package sinks

import (
	"time"

	"ecad/internal/shard"
)

const (
	// rateMargin stretches Limits.Interval by a twentieth. Requests take unequal times on the way, so at the exact rate
	// a receiver would often count one too many in its window.
	rateMargin = 20
	// maxCatchUp is how much lateness the next requests may make up for. Without it, slow timers would lower a high rate.
	maxCatchUp = 10 * time.Millisecond
)

// rateLimit spaces requests evenly. It allows no burst, so it suits a receiver's fixed window, sliding window or token bucket alike.
//
// Shards that each kept their own pace could all send at once. So they take turns, by the wall clock.
type rateLimit struct {
	shard shard.ID
	next  time.Time
	// isAwaited means that a request waits for next. It keeps that turn even if its timer is late.
	isAwaited bool
}

func (l *rateLimit) launched(now time.Time, interval time.Duration) {
	switch {
	case interval <= 0:
	case l.shard.Count > 1:
		l.next, l.isAwaited = l.turnFrom(later(l.next.Add(interval/2), now.Add(-maxCatchUp)), interval), false
	default:
		l.next = later(l.next, now.Add(-maxCatchUp)).Add(interval + interval/rateMargin)
	}
}

// skipMissedTurns keeps a shard that has had nothing to send from sending in another's turn.
func (l *rateLimit) skipMissedTurns(now time.Time, interval time.Duration) {
	if earliest := now.Add(-maxCatchUp); interval > 0 && l.shard.Count > 1 && !l.isAwaited && l.next.Before(earliest) {
		l.next = l.turnFrom(earliest, interval)
	}
}

// turnFrom returns the shard's first turn at or after a time.
func (l *rateLimit) turnFrom(from time.Time, interval time.Duration) time.Time {
	period := interval + interval/rateMargin
	own := period / time.Duration(l.shard.Count) * time.Duration(l.shard.Index)
	return from.Add((own + period - time.Duration(from.UnixNano())%period) % period)
}

func (r *run) nextRequestAt() time.Time { return later(r.rate.next, r.throttle.nextRequestAt()) }
