package daemon

import (
	"context"
	"sync"

	"ecad/internal/failover"
)

// Term lends a member's daemon to requests, for as long as the member holds its lease.
type Term struct {
	Daemon *Daemon

	ending   context.Context
	end      context.CancelFunc
	mu       sync.Mutex
	requests sync.WaitGroup
}

// NewTerm lets requests in.
func NewTerm(d *Daemon) *Term {
	t := &Term{Daemon: d}
	t.ending, t.end = context.WithCancel(context.Background())
	return t
}

// End turns requests away, and returns once those under way have.
func (t *Term) End() {
	t.mu.Lock()
	t.end()
	t.mu.Unlock()
	t.requests.Wait()
}

// Use runs a function, whose context ends with the term. It returns false if the Term is nil or has ended.
func (t *Term) Use(ctx context.Context, do func(context.Context, *Daemon)) bool {
	if t == nil || !t.admit() {
		return false
	}
	defer t.requests.Done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(t.ending, cancel)()
	do(ctx, t.Daemon)
	return true
}

func (t *Term) admit() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.ending.Err() != nil {
		return false
	}
	t.requests.Add(1)
	return true
}

// ConfirmLease asks whoever has granted a member's lease whether it still holds.
func (d *Daemon) ConfirmLease(ctx context.Context) error {
	return failover.Confirm(ctx, d.options.Member.Lease)
}
