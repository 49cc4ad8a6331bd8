package group

import (
	"context"
	"fmt"

	"ecad/internal/failover"
	"ecad/replication"
)

// lease keeps a shard from going to another member until it is released or lost.
type lease struct {
	group *Group
	shard int
	lost  chan struct{}
}

var _ failover.Lease = (*lease)(nil)

// Lock returns the lease of a shard whose duty is Lead, which is also a failover.Lease. It returns replication.ErrLocked
// for any other duty, while the last lease is held, and from its release until the coordinator has answered again.
func (g *Group) Lock(shard int) (replication.Lease, error) {
	g.lock()
	defer g.mu.Unlock()
	s := &g.shards[shard]
	if s.duty != Lead || s.lease != nil || s.awaitedBeat > g.session.answeredBeat {
		return nil, replication.ErrLocked
	}
	s.lease, s.isWarm = &lease{group: g, shard: shard, lost: make(chan struct{})}, false
	return s.lease, nil
}

func (l *lease) isHeld() bool { return l.group.shards[l.shard].lease == l }

// Lost is closed once the shard may be another member's: when the session ends, or on Release.
func (l *lease) Lost() <-chan struct{} {
	l.group.lock() // for the sake of an overdue session
	defer l.group.mu.Unlock()
	return l.lost
}

// Release lets the shard move on, if it is to. It may be called more than once.
func (l *lease) Release() {
	g := l.group
	g.lock()
	defer g.mu.Unlock()
	if !l.isHeld() {
		return
	}
	s := &g.shards[l.shard]
	s.endLease()
	if s.duty == Lead {
		s.awaitedBeat = g.askForBeat()
		g.changed.raise()
	} else {
		g.askForRound()
	}
}

// Confirm returns nil once a heartbeat that was sent after the call has shown that the shard is still this member's.
func (l *lease) Confirm(ctx context.Context) error {
	g := l.group
	g.lock()
	beat := g.askForBeat()
	g.mu.Unlock()
	var isHeld bool
	if !g.await(ctx, func() bool { isHeld = l.isHeld(); return !isHeld || g.session.answeredBeat >= beat }) {
		return fmt.Errorf("the coordinator of the group %s has not confirmed shard %d: %w", g.options.Name, l.shard, ctx.Err())
	}
	if !isHeld {
		return endedError{l.shard}
	}
	return nil
}

// endedError is a failover.ErrLockLost that does not speak of the database.
type endedError struct{ shard int }

func (e endedError) Error() string        { return fmt.Sprintf("the lease of shard %d has ended", e.shard) }
func (e endedError) Is(target error) bool { return target == failover.ErrLockLost }
