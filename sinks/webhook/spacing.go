package webhook

import (
	"context"
	"sync"
	"time"

	"ecad/internal/backoff"
)

// spacingMargin stretches the interval by a fortieth. That is less than the dispatcher does, so a backlog here drains.
const spacingMargin = 40

// spacing keeps the rate among requests that have waited for a token. The dispatcher started them one by one, but they
// all get it at once.
type spacing struct {
	mu   sync.Mutex
	next time.Time
}

func (s *spacing) wait(ctx context.Context, interval time.Duration) error {
	s.mu.Lock()
	now := time.Now()
	delay := max(0, s.next.Sub(now))
	s.next = now.Add(delay + interval + interval/spacingMargin)
	s.mu.Unlock()
	backoff.Sleep(ctx, delay)
	return ctx.Err()
}
