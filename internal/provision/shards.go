package provision

import (
	"context"
	"fmt"

	"ecad/internal/config"
	"ecad/internal/journal"
	"ecad/internal/kafkaclient"
	"ecad/internal/logtopic"
	"ecad/internal/shard"
	"ecad/replication"
)

// CheckShards refuses a number of shards that cannot take the place of a layout's, which may be nil.
func CheckShards(layout *shard.Layout, count int) error {
	switch {
	case layout == nil, layout.Count == count:
		return nil
	case count%layout.Count != 0:
		return &replication.Problem{
			Cause:  fmt.Sprintf("this member has cluster.shards: %d, and the cluster has %d, so it does not join", count, layout.Count),
			Remedy: fmt.Sprintf("set cluster.shards to %d; it can only be raised, to a multiple such as %d", layout.Count, 2*layout.Count),
		}
	case layout.Parents > 0:
		return ShardsNotBegun(layout, count)
	}
	return nil
}

// ShardsNotBegun refuses a raise while only some shards have a state.
func ShardsNotBegun(layout *shard.Layout, count int) error {
	return &replication.Problem{
		Cause:  fmt.Sprintf("this member has cluster.shards: %d, and not all of the cluster's %d shards have begun", count, layout.Count),
		Remedy: fmt.Sprintf("run with cluster.shards: %d until ecad status shows each shard running; then raise it", layout.Count),
	}
}

func shardTopics(settings *config.Config, checkOwner func(context.Context, *kafkaclient.Client, replication.Source) error) []ownTopic {
	name, first := settings.Source.Name.Value, shard.ID{Count: settings.Shards()}
	if first.IsAll() {
		return nil
	}
	awaitsRaise := func(ctx context.Context, client *kafkaclient.Client) bool {
		head, _ := journal.NewTopic(client, name).Peek(ctx) // the state topic's own check reports a failure
		return head.Layout == nil && head.HasState() || head.Layout != nil && head.Layout.Count != first.Count
	}
	return []ownTopic{{
		name: logtopic.Name(name), owner: "cluster", kafka: settings.Cluster.Kafka, checkOwner: checkOwner, awaitsRaise: awaitsRaise,
		create: func(ctx context.Context, client *kafkaclient.Client) error {
			return logtopic.New(client, name).Create(ctx)
		},
		check: func(ctx context.Context, client *kafkaclient.Client, _ replication.Source) []error {
			return faultsOf(logtopic.New(client, name).Check(ctx))
		},
	}, {
		name: journal.ShardsTopicName(name, first.Count), owner: "cluster", kafka: settings.Cluster.Kafka, checkOwner: checkOwner, awaitsRaise: awaitsRaise, hasGroup: true,
		create: func(ctx context.Context, client *kafkaclient.Client) error {
			return journal.NewShardTopic(client, name, first).Create(ctx)
		},
		check: func(ctx context.Context, client *kafkaclient.Client, _ replication.Source) []error {
			return faultsOf(journal.NewShardTopic(client, name, first).CheckWriting(ctx))
		},
	}}
}

// storedShardTopics returns those of the shards that the cluster has, which need not be the config's.
func storedShardTopics(ctx context.Context, settings *config.Config) (topics []ownTopic) {
	if settings.Cluster == nil {
		return nil
	}
	client, err := OpenClusterKafka(settings, kafkaclient.Options{})
	if err != nil {
		return nil // the config's own topics report it
	}
	defer client.Close()
	name, own := settings.Source.Name.Value, clusterTopics(settings)[0]
	head, err := journal.NewTopic(client, name).Peek(ctx)
	if err != nil || head.Layout == nil {
		return nil
	}
	for _, count := range []int{head.Layout.Count, head.Layout.Parents} {
		if count != 0 && count != settings.Shards() {
			own.name, own.hasGroup = journal.ShardsTopicName(name, count), true
			topics = append(topics, own)
		}
	}
	if settings.Shards() == 1 {
		own.name, own.hasGroup = logtopic.Name(name), false
		topics = append(topics, own)
	}
	return topics
}
