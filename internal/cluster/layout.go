package cluster

import (
	"context"
	"crypto/rand"
	"fmt"

	"ecad/internal/evaluator"
	"ecad/internal/failover"
	"ecad/internal/journal"
	"ecad/internal/shard"
	"ecad/internal/store"
	"ecad/replication"
)

// checkCount refuses a config whose shards cannot take the place of a layout's, which may be nil.
func checkCount(layout *shard.Layout, count int) error {
	switch {
	case layout == nil, layout.Count == count:
		return nil
	case count%layout.Count != 0:
		return &replication.Problem{
			Cause:  fmt.Sprintf("this member has cluster.shards: %d, and the cluster has %d, so it does not join", count, layout.Count),
			Remedy: fmt.Sprintf("set cluster.shards to %d; it can only be raised, to a multiple such as %d", layout.Count, 2*layout.Count),
		}
	case !layout.Begun && layout.Parents > 0:
		return &replication.Problem{
			Cause:  fmt.Sprintf("this member has cluster.shards: %d, and the raise from %d to %d has not finished", count, layout.Parents, layout.Count),
			Remedy: fmt.Sprintf("run with cluster.shards: %d until ecad status shows each shard running; then raise it again", layout.Count),
		}
	}
	return nil
}

// wouldRaise reports whether a term of this member's would divide a state among more shards.
func (r *run) wouldRaise() bool {
	return r.follower.Head().HasState() && r.Config().Shards() != r.Shards()
}

// agreeOnShards keeps a member out whose shards are not the cluster's, unless it is the first to start with more.
func (r *run) agreeOnShards() error {
	own, count := r.Config().Shards(), r.Shards()
	if err := checkCount(r.shards.Layout(), own); err != nil || !r.wouldRaise() {
		return err
	}
	for _, other := range r.roster.Members() {
		if other.ID != r.id && max(other.ShardCount, 1) == count && r.roster.HasHeard(other.ID) {
			return &replication.Problem{
				Cause:  fmt.Sprintf("this member has cluster.shards: %d, and %s runs with %d, so it does not join", own, other.ID, count),
				Remedy: fmt.Sprintf("set cluster.shards to %d; or, to raise it, stop all members and then start them with %d", count, own),
			}
		}
	}
	return nil
}

// openForTerm opens data_dir, and gives it the Layout that the config asks for. Only a daemon changes that of a state
// which has begun.
func (m *Member) openForTerm(ctx context.Context, writer *journal.Writer, lease replication.Lease, purpose Purpose) (*store.Store, error) {
	head, count := writer.Head(), m.Config().Shards()
	old, isEmpty := head.Layout, head.Position == ""
	if count == m.Shards() || purpose == Write || purpose == Setup && !isEmpty {
		return m.replica.Open(writer)
	}
	if err := checkCount(old, count); err != nil {
		return nil, err
	}
	layout := shard.Layout{Log: rand.Text(), Count: count}
	switch {
	case old != nil: // if the old shards have not all begun, none has replayed what the log has lost
		layout = *old
		if layout.Count, layout.Begun = count, false; old.Begun {
			layout.Parents = old.Count
		}
	case !isEmpty:
		layout.Parents = 1
		if err := m.seedParent(ctx, lease); err != nil {
			return nil, err
		}
	}
	if layout.Parents > 0 {
		m.log.Info("dividing the state among more shards", "from", layout.Parents, "to", count)
	}
	data, err := m.replica.Open(writer)
	if err != nil {
		return nil, err
	}
	if err := evaluator.MakeReader(data, layout); err != nil {
		_ = data.Close() // the first error says more
		return nil, err
	}
	return data, nil
}

// seedParent copies the state, with its queues, to the one shard that the first shards descend from.
func (m *Member) seedParent(ctx context.Context, lease replication.Lease) error {
	topic := journal.NewShardTopic(m.client, m.Config().Source.Name.Value, shard.ID{Count: 1})
	if err := topic.Create(ctx); err != nil {
		return kafkaFailure(err)
	}
	if err := failover.Confirm(ctx, lease); err != nil {
		return databaseFailure(err)
	}
	producer, err := topic.Fence(ctx)
	if err != nil {
		return kafkaFailure(err)
	}
	if err := failover.Confirm(ctx, lease); err != nil {
		return databaseFailure(err)
	}
	return kafkaFailure(topic.Seed(ctx, producer, m.replica))
}
