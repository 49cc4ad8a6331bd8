package journal

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"ecad/internal/kafkaclient"
	"ecad/internal/shard"
	"ecad/replication"
)

// Patience is how long ecad waits for Kafka to answer. An active member that has waited so long lets the lock go.
const Patience = 5 * time.Second

// TopicName names the state topic of a source.
func TopicName(sourceName string) string { return "ecad." + sourceName + ".state" }

// settings are those that the topic is made with. Kafka never compacts the segment that is being written, so segments
// are small. Tombstones are kept briefly, since a rebuild has to read them all.
var settings = map[string]string{
	"cleanup.policy": "compact", "delete.retention.ms": "3600000", "segment.bytes": "67108864", "segment.ms": "600000",
	"unclean.leader.election.enable": "false",
}

// ShardsTopicName names the topic with the state of so many shards, a partition for each.
func ShardsTopicName(sourceName string, count int) string {
	return fmt.Sprintf("ecad.%s.shards-%d", sourceName, count)
}

// Topic is the partition that holds one store: the active member's, or a shard's. It is safe for concurrent use.
type Topic struct {
	client    *kafkaclient.Client
	partition kafkaclient.Partition
	shard     shard.ID // zero for the active member's
}

// NewTopic connects to nothing.
func NewTopic(client *kafkaclient.Client, sourceName string) *Topic {
	return &Topic{client: client, partition: kafkaclient.Partition{Topic: TopicName(sourceName)}}
}

// NewShardTopic is NewTopic for a shard.
func NewShardTopic(client *kafkaclient.Client, sourceName string, id shard.ID) *Topic {
	return &Topic{client, kafkaclient.Partition{Topic: ShardsTopicName(sourceName, id.Count), Index: int32(id.Index)}, id}
}

func (t *Topic) isShards() bool { return t.shard.Count > 0 }

// Name is the topic's.
func (t *Topic) Name() string { return t.partition.Topic }

// Fence makes sure that the topic's last writer can commit nothing more. It always wins, so it does not elect: call
// it only with the database's lock, and confirm that afterwards.
func (t *Topic) Fence(ctx context.Context) (*kafkaclient.Producer, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	return t.client.Fence(ctx, t.transactionalID())
}

// AwaitCoordinator is for a topic that nobody has written to. A Kafka that has never had a transaction must first make and
// load a topic of its own for them, which can take longer than Fence waits. It fences nobody.
func (t *Topic) AwaitCoordinator(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 6*Patience)
	defer cancel()
	return t.CheckWriting(ctx)
}

func (t *Topic) transactionalID() string { return fmt.Sprintf("%s.%d", t.Name(), t.partition.Index) }

// CheckWriting returns an error with a remedy if an ACL would keep a term from beginning. It fences nobody.
func (t *Topic) CheckWriting(ctx context.Context) error {
	return t.client.CheckTransactions(ctx, t.transactionalID(), t.partition)
}

// summary is what can be known of a topic without reading it through.
type summary struct {
	exists bool
	kafkaclient.Offsets
	// head is zero in a topic without records.
	head       Head
	headOffset int64
	// tombstones is how long Kafka keeps a deletion.
	tombstones time.Duration
}

func (s summary) hasState() bool { return s.head.HasState() }

// Head returns the last one, which is zero if the topic is missing or has no records.
func (t *Topic) Head(ctx context.Context) (Head, error) {
	s, err := t.summarize(ctx)
	return s.head, err
}

// Peek is Head without its checks of the topic, and so is cheaper.
func (t *Topic) Peek(ctx context.Context) (Head, error) {
	last, err := t.client.Last(ctx, t.partition, []byte(headKey), Patience)
	switch {
	case errors.Is(err, kafkaclient.ErrNoTopic):
		return Head{}, nil
	case err != nil || last == nil:
		return Head{}, err
	}
	return t.decodeHead(last)
}

func (t *Topic) summarize(unbounded context.Context) (s summary, err error) {
	ctx, cancel := context.WithTimeout(unbounded, Patience)
	defer cancel()
	if s.Offsets, err = t.client.Offsets(ctx, t.partition); errors.Is(err, kafkaclient.ErrNoTopic) {
		return s, nil
	} else if err != nil {
		return s, err
	}
	s.exists = true
	if s.tombstones, err = t.checkSettings(ctx); err != nil {
		return s, err
	}
	first, err := t.firstRecord(ctx, s.Start)
	switch {
	case err != nil, first == nil && s.Start == 0:
		return s, err
	case first == nil || string(first.Key) != originKey:
		return s, t.problem("has lost its oldest records, or was not written by ecad", "delete the topic, or give this ecad another source.name; "+refill)
	}
	last, err := t.client.Last(unbounded, t.partition, []byte(headKey), Patience)
	if err != nil {
		return s, err
	} else if last == nil {
		return s, t.foreignRecord(first)
	}
	s.headOffset = last.Offset
	s.head, err = t.decodeHead(last)
	return s, err
}

// checkSettings returns how long tombstones are kept.
func (t *Topic) checkSettings(ctx context.Context) (time.Duration, error) {
	inForce, err := t.client.TopicSettings(ctx, t.Name())
	if err != nil {
		return 0, err
	}
	if policy := inForce["cleanup.policy"]; policy != "compact" {
		return 0, t.problem(fmt.Sprintf("has cleanup.policy=%s, so Kafka would delete state that is still needed", policy),
			t.client.AlterCommand(t.Name(), "cleanup.policy=compact"))
	}
	milliseconds, err := strconv.ParseInt(inForce["delete.retention.ms"], 10, 64)
	if err != nil {
		return 0, t.problem("does not tell its delete.retention.ms", "use a Kafka that compacts topics")
	}
	const year = 365 * 24 * time.Hour // keeps the product from overflowing
	return time.Duration(min(milliseconds, year.Milliseconds())) * time.Millisecond, nil
}

var errFound = errors.New("found")

// firstRecord returns the offset and the key of the first committed record, or nil.
func (t *Topic) firstRecord(ctx context.Context, from int64) (first *kafkaclient.Record, _ error) {
	for {
		fetched, err := t.client.Fetch(ctx, t.partition, from, 0, func(record *kafkaclient.Record) error {
			first = &kafkaclient.Record{Offset: record.Offset, Key: append([]byte{}, record.Key...)}
			return errFound
		})
		if first != nil {
			return first, nil
		} else if err != nil || fetched.Next >= fetched.Stable {
			return nil, err
		}
		from = fetched.Next
	}
}

// refill is the way on for a topic that no longer holds the state.
const refill = "then, on the member that was active last, run ecad run --accept-gap store, which fills the topic from that data_dir"

// RefillShards is that for the shards' topic.
const RefillShards = "stop all members, and copy each folder under data_dir/shards from the member that ran it to one member;" +
	"\n  there run ecad run --accept-gap store, which fills the topic from those folders, and begins any other shard empty"

func (t *Topic) problem(cause, remedy string) *replication.Problem {
	if t.isShards() {
		cause = fmt.Sprintf("(partition %d) %s", t.partition.Index, cause)
	}
	return &replication.Problem{Cause: "the state topic " + t.Name() + " " + cause, Remedy: remedy}
}

func (t *Topic) foreignRecord(record *kafkaclient.Record) *replication.Problem {
	return t.problem(fmt.Sprintf("has a record at offset %d that ecad did not write", record.Offset),
		"let only ecad write to it; stop all members and delete the topic; "+refill)
}
