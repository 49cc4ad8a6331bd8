package shardhost

import (
	"context"
	"errors"
	"time"

	"ecad/internal/daemon"
	"ecad/internal/refusal"
	"ecad/internal/shard"
)

// ErrNotBegun means that a shard has no state yet, and that none is kept for it.
var ErrNotBegun = errors.New("the shard has not begun")

// borrowTimeout outlasts the group's memory of a member that has died.
const borrowTimeout = 15 * time.Second

// Try runs a command's function on a daemon that can change nothing. It takes no lease, and fences nobody.
func (h *Host) Try(ctx context.Context, index int, do func(context.Context, *daemon.Daemon) error) error {
	return h.withState(ctx, index, func(s *slot) error {
		data, err := s.replica.Open(nil)
		if err != nil {
			return err
		}
		return s.use(ctx, data, nil, do)
	})
}

// Borrow runs a command's function in a term of its own. This process stays in the group until Close.
func (h *Host) Borrow(ctx context.Context, index int, do func(context.Context, *daemon.Daemon) error) error {
	return h.withState(ctx, index, func(s *slot) error {
		dealer, timeout := h.joinGroup(s.id.Count), time.After(borrowTimeout)
		for {
			_, changed := dealer.Duty(index)
			if lease, err := dealer.Lock(index); err == nil {
				defer lease.Release()
				return s.hold(ctx, lease, do)
			}
			select {
			case <-changed:
			case <-dealer.ended:
				return dealer.err
			case <-timeout:
				return refusal.New(refusal.ErrBusy, "%s is dealt to a member that this command cannot reach; see ecad status, and try again", s.id)
			case <-ctx.Done():
				return context.Cause(ctx)
			}
		}
	})
}

// withState brings a shard's folder up to date for a function. Until a child has begun, the heir stands for the parent.
func (h *Host) withState(ctx context.Context, index int, do func(*slot) error) (err error) {
	layout := h.Layout()
	if layout == nil {
		return ErrNotBegun
	}
	s := h.slot(shard.ID{Index: index, Count: layout.Count})
	release, err := s.take(ctx)
	if err != nil {
		return err
	}
	defer release()
	defer func() { err = errors.Join(err, s.close()) }() // or a command would hold every shard's memory at once
	if err := s.locate(ctx); err != nil {
		return err
	}
	if s.followed.Index != index || !s.follower.Head().HasState() {
		return ErrNotBegun
	}
	if err := s.catchUp(ctx); err != nil {
		return err
	}
	return do(s)
}
