package sinks

import "time"

const (
	// rateMargin stretches Limits.Interval by a twentieth. Requests take unequal times on the way, so at the exact rate
	// a receiver would often count one too many in its window.
	rateMargin = 20
	// maxCatchUp is how much lateness the next requests may make up for. Without it, slow timers would lower a high rate.
	maxCatchUp = 10 * time.Millisecond
)

// rateLimit spaces requests evenly. It allows no burst, so it suits a receiver's fixed window, sliding window or token bucket alike.
type rateLimit struct{ next time.Time }

func (l *rateLimit) launched(now time.Time, interval time.Duration) {
	if interval > 0 {
		l.next = later(l.next, now.Add(-maxCatchUp)).Add(interval + interval/rateMargin)
	}
}

func (r *run) nextRequestAt() time.Time { return later(r.rate.next, r.throttle.nextRequestAt()) }
