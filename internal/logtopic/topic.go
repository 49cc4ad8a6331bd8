// Package logtopic carries the shards' log through Kafka, in the one partition of ecad.SOURCE.log.
//
// A chunk is sent only once the reader's state holds it, and never changes. So the topic needs no transactions, and no
// fencing: all that a former reader can add is a chunk that is there already.
package logtopic

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"ecad/internal/kafkaclient"
	"ecad/replication"
)

// patience bounds one request, with its retries.
const patience = 5 * time.Second

// Name names the log topic of a source.
func Name(sourceName string) string { return "ecad." + sourceName + ".log" }

// settings are those that the topic is made with. Its retention goes by size, since the reader can keep that from
// passing a shard by stopping, and could do nothing against time.
var settings = map[string]string{
	"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": strconv.Itoa(10 << 30), "segment.bytes": strconv.Itoa(256 << 20),
	"unclean.leader.election.enable": "false",
}

// Topic is safe for concurrent use.
type Topic struct {
	client    *kafkaclient.Client
	partition kafkaclient.Partition
}

// New connects to nothing.
func New(client *kafkaclient.Client, sourceName string) *Topic {
	return &Topic{client, kafkaclient.Partition{Topic: Name(sourceName)}}
}

// Name is the topic's.
func (t *Topic) Name() string { return t.partition.Topic }

// Create makes the topic if it is missing.
func (t *Topic) Create(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 4*patience)
	defer cancel()
	_, err := t.client.CreateOwnTopic(ctx, t.Name(), 1, settings)
	return err
}

// Retention is how much of the log Kafka keeps at the least. A negative field sets no bound.
type Retention struct {
	Bytes int64
	Time  time.Duration
}

// Retention reads the settings that are in force.
func (t *Topic) Retention(ctx context.Context) (Retention, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	inForce, err := t.client.TopicSettings(ctx, t.Name())
	if err != nil {
		return Retention{}, err
	}
	if policy := inForce["cleanup.policy"]; policy != "delete" {
		return Retention{}, fmt.Errorf("the log topic %s has cleanup.policy=%s, so Kafka would drop parts of it; run: %s",
			t.Name(), policy, t.client.AlterCommand(t.Name(), "cleanup.policy=delete"))
	}
	bound := func(name string) int64 {
		if value, err := strconv.ParseInt(inForce[name], 10, 64); err == nil {
			return value
		}
		return -1
	}
	const century = 100 * 365 * 24 * time.Hour // keeps the product from overflowing
	return Retention{bound("retention.bytes"), time.Duration(min(bound("retention.ms"), century.Milliseconds())) * time.Millisecond}, nil
}

// Check returns what keeps the topic from being used, or could make a gap in it.
func (t *Topic) Check(ctx context.Context) error {
	if err := t.client.CheckAccess(ctx, t.partition); err != nil {
		return err
	}
	retention, err := t.Retention(ctx)
	if err != nil || retention.Time < 0 {
		return err
	}
	return &replication.Problem{
		Severity: replication.Warning, Remedy: t.client.AlterCommand(t.Name(), "retention.ms=-1"),
		Cause: fmt.Sprintf("the log topic %s drops what is older than %s, so a shard that is down for longer has a gap", t.Name(), retention.Time),
	}
}
