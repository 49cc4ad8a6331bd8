package loop

import (
	"context"
	"slices"
	"sync"

	"ecad/internal/evaluator"
)

// views holds the evaluator's last View, and those who wait for a later one.
type views struct {
	mu      sync.Mutex
	last    evaluator.View
	waiters []*waiter
}

type waiter struct {
	holds func(*evaluator.View) bool
	done  chan struct{}
}

func (v *views) publish(view evaluator.View) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.last = view
	v.waiters = slices.DeleteFunc(v.waiters, func(w *waiter) bool {
		holds := w.holds(&v.last)
		if holds {
			close(w.done)
		}
		return holds
	})
}

// View returns the evaluator's state after its last round, request or commit. It never waits.
func (l *Loop) View() evaluator.View {
	l.views.mu.Lock()
	defer l.views.mu.Unlock()
	return l.views.last
}

// AwaitView returns once a quick test holds of the View, or ctx ends.
func (l *Loop) AwaitView(ctx context.Context, holds func(*evaluator.View) bool) {
	v, own := &l.views, &waiter{holds, make(chan struct{})}
	v.mu.Lock()
	if holds(&v.last) {
		v.mu.Unlock()
		return
	}
	v.waiters = append(v.waiters, own)
	v.mu.Unlock()
	select {
	case <-own.done:
	case <-ctx.Done():
		v.mu.Lock()
		defer v.mu.Unlock()
		v.waiters = slices.DeleteFunc(v.waiters, func(w *waiter) bool { return w == own })
	}
}
