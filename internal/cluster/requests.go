package cluster

import (
	"context"
	"time"

	"ecad/internal/daemon"
	"ecad/internal/monitor"
)

// beginTerm lets requests in. end turns them away, and returns once those under way have.
func (m *Member) beginTerm(d *daemon.Daemon) (end func()) {
	term := daemon.NewTerm(d)
	m.mu.Lock()
	m.term = term
	m.status.Terms++
	if m.status.OtherRules {
		m.log.Warn("this member's config has other rules or tables than those that were in force, and takes their place", "member", m.id)
	}
	m.status.OtherRules = false
	m.setRole(monitor.RoleActive)
	m.mu.Unlock()
	return func() {
		m.mu.Lock()
		m.term, m.settings, m.status.Cause = nil, d.Config(), "its term has ended"
		m.setRole(monitor.RoleStandby)
		m.mu.Unlock()
		term.End()
	}
}

// IfActive runs a function on the term's daemon, and reports whether there is one. The function's context ends with the term.
func (m *Member) IfActive(ctx context.Context, do func(context.Context, *daemon.Daemon)) bool {
	m.mu.Lock()
	term := m.term
	m.mu.Unlock()
	return term.Use(ctx, do)
}

// confirmTimeout is how long a request waits for the database to confirm the lock.
const confirmTimeout = 2 * time.Second

// IfConfirmedActive is IfActive, but first asks the database whether the lock is still held. A member that wakes from
// a pause may have been replaced. Kafka refuses its writes, but it would answer "not found" for what its successor has stored.
func (m *Member) IfConfirmedActive(ctx context.Context, do func(context.Context, *daemon.Daemon)) (isConfirmed bool) {
	m.IfActive(ctx, func(ctx context.Context, d *daemon.Daemon) {
		asking, cancel := context.WithTimeout(ctx, confirmTimeout)
		defer cancel()
		if isConfirmed = d.ConfirmLease(asking) == nil; isConfirmed {
			do(ctx, d)
		}
	})
	return isConfirmed
}
