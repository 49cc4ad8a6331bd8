package cluster

import (
	"context"
	"crypto/rand"
	"fmt"

	"ecad/internal/evaluator"
	"ecad/internal/failover"
	"ecad/internal/journal"
	"ecad/internal/logtopic"
	"ecad/internal/provision"
	"ecad/internal/shard"
	"ecad/internal/store"
	"ecad/replication"
)

// wouldRaise reports whether a term of this member's would divide a state among more shards.
func (r *run) wouldRaise() bool {
	return r.follower.Head().HasState() && r.Config().Shards() != r.Shards()
}

// agreeOnShards keeps a member out whose shards are not the cluster's, unless it is the first to start with more.
func (r *run) agreeOnShards() error {
	own, count := r.Config().Shards(), r.Shards()
	if err := provision.CheckShards(r.shards.Layout(), own); err != nil || !r.wouldRaise() {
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
	if old == nil && count == 1 || old != nil && count == old.Count || purpose == Write || purpose == Setup && !isEmpty {
		return m.replica.Open(writer)
	}
	if err := provision.CheckShards(old, count); err != nil {
		return nil, err
	}
	layout := shard.Layout{Log: rand.Text(), Count: count}
	switch {
	case old != nil && old.Begun:
		layout = *old
		layout.Count, layout.Begun, layout.Parents = count, false, old.Count
	case old != nil:
		if err := m.dropUnbegun(ctx, old, count); err != nil {
			return nil, err
		}
		layout = *old
		layout.Count = count
	case !isEmpty:
		layout.Parents = 1
		if err := m.seedParent(ctx, lease); err != nil {
			return nil, err
		}
	}
	if err := logtopic.New(m.client, m.Config().Source.Name.Value).Create(ctx); err != nil { // the shards look for it at once
		return nil, kafkaFailure(err)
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

// dropUnbegun is for a cluster that has been set up and has never run. Its new shards can read the log from the start.
func (m *Member) dropUnbegun(ctx context.Context, old *shard.Layout, count int) error {
	name := m.Config().Source.Name.Value
	for index := range old.Count {
		head, err := journal.NewShardTopic(m.client, name, shard.ID{Index: index, Count: old.Count}).Peek(ctx)
		if err != nil {
			return kafkaFailure(err)
		} else if head.HasState() {
			return provision.ShardsNotBegun(old, count)
		}
	}
	_, err := m.client.DeleteTopic(ctx, journal.ShardsTopicName(name, old.Count))
	return kafkaFailure(err)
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
