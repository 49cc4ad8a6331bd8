// Package backoff spaces out the tries of something that keeps failing.
package backoff

import (
	"context"
	"math/rand/v2"
	"time"
)

// Policy is a delay that doubles with each failure, from First up to Max.
type Policy struct{ First, Max time.Duration }

// After returns the delay after so many failures in a row. It takes off up to a quarter at random, so that callers
// who failed together drift apart.
func (p Policy) After(failures int) time.Duration {
	delay := min(p.First<<min(max(failures-1, 0), 20), p.Max)
	return delay - rand.N(delay/4+1)
}

// Sleep waits, and reports whether ctx is still live.
func Sleep(ctx context.Context, delay time.Duration) bool {
	select {
	case <-time.After(delay):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
