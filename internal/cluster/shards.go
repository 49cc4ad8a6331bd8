package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"ecad/internal/backoff"
	"ecad/internal/daemon"
	"ecad/internal/evaluator"
	"ecad/internal/monitor"
	"ecad/internal/shardhost"
)

// Shards returns how many the state is divided into, as far as this member has read it. 1 means that it is not.
func (m *Member) Shards() int {
	if layout := m.shards.Layout(); layout != nil {
		return layout.Count
	}
	return 1
}

// Parents returns how many shards there were, while a raise is under way; and else 0.
func (m *Member) Parents() int {
	if layout := m.shards.Layout(); layout != nil && !layout.Begun {
		return layout.Parents
	}
	return 0
}

// IfLeads is IfActive for a shard. While shards are raised, the daemon may be that of the shard's parent.
func (m *Member) IfLeads(ctx context.Context, index int, do func(context.Context, *daemon.Daemon)) bool {
	return m.shards.IfLeads(ctx, index, do)
}

// Leaders returns the other members that say that they run a shard, the latest to begin first. Any may have died.
func (m *Member) Leaders(index int) []monitor.MemberStatus {
	since := func(member monitor.MemberStatus) time.Time {
		for _, held := range member.Shards {
			if held.Index == index && held.State == monitor.ShardRunning && member.ID != m.id {
				return held.Since
			}
		}
		return time.Time{}
	}
	members := slices.DeleteFunc(m.roster.Members(), func(member monitor.MemberStatus) bool { return since(member).IsZero() })
	slices.SortFunc(members, func(a, b monitor.MemberStatus) int { return since(b).Compare(since(a)) })
	return members
}

// UseShard is Use for a shard that no member runs. Its error may be shardhost.ErrNotBegun.
func (m *Member) UseShard(ctx context.Context, index int, purpose Purpose, do func(context.Context, *daemon.Daemon) error) error {
	if purpose == Read {
		return m.shards.Try(ctx, index, do)
	}
	return m.shards.Borrow(ctx, index, do)
}

// Courier takes a question to a shard on another member.
type Courier func(ctx context.Context, to monitor.MemberStatus, index int, question daemon.Question) (evaluator.Holdings, error)

// SetCourier must come before Run.
func (m *Member) SetCourier(courier Courier) { m.courier = courier }

// askTimeout is how long a shard may take to answer. The reader stands still meanwhile.
const askTimeout = 10 * time.Second

// askShards leaves out the shards that have no state yet, since a parent answers for all of its children.
func (m *Member) askShards(ctx context.Context, question daemon.Question, isTrial bool) (each []evaluator.Holdings, err error) {
	count := m.Shards()
	if isTrial {
		question.Chunks = 0 // those that a trial adds are never sent
	}
	for index := range count {
		if slices.ContainsFunc(each, func(held evaluator.Holdings) bool { return index%held.Shard.Count == held.Shard.Index }) {
			continue
		}
		held, err := m.askShard(ctx, index, question, !m.IsRunning() || count != m.Config().Shards())
		if errors.Is(err, shardhost.ErrNotBegun) {
			continue
		} else if err != nil {
			return each, fmt.Errorf("shard %d does not answer (%s); %w", index, err.Error(), evaluator.ErrNoAnswer)
		}
		each = append(each, held)
	}
	return each, nil
}

// askShard can read the shard's stored state, for when nobody can be expected to run it.
func (m *Member) askShard(ctx context.Context, index int, question daemon.Question, readsState bool) (held evaluator.Holdings, err error) {
	if readsState {
		err = m.shards.Try(ctx, index, func(ctx context.Context, d *daemon.Daemon) (err error) {
			if d.Chunks() < question.Chunks {
				return errors.New("it has not read its log to the end, and no member runs it")
			}
			held, err = d.Answer(ctx, question)
			return err
		})
		return held, err
	}
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	for failure := error(nil); ; failure = err {
		err = errors.New("no member runs it")
		isHere := m.IfLeads(ctx, index, func(ctx context.Context, d *daemon.Daemon) { held, err = d.Answer(ctx, question) })
		if leaders := m.Leaders(index); !isHere && len(leaders) > 0 {
			held, err = m.courier(ctx, leaders[0], index, question)
		}
		if err == nil {
			return held, nil
		}
		if wasCut := ctx.Err() != nil; !backoff.Sleep(ctx, lockEvery) {
			if wasCut {
				err = cmp.Or(failure, err)
			}
			return held, err
		}
	}
}
