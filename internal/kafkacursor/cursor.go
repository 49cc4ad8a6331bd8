// Package kafkacursor keeps the progress of exactly-once Kafka sinks in a compacted topic, ecad.SOURCE.cursors.
//
// The topic's partition 0 has a record for each sink and shard. Its key is the sink's transactional id,
// ecad.SOURCE.sink.SINK.SHARD, and its value is a Record in JSON. Every transaction of the sink writes it. Later
// releases must read it: a change that an earlier one could misread needs a higher format.
package kafkacursor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"ecad/internal/config"
	"ecad/internal/exactlyonce"
	"ecad/internal/failover"
	"ecad/internal/kafkaclient"
	"ecad/internal/remedy"
	"ecad/replication"
	"ecad/sinks"
)

const (
	format = 1
	// segmentBytes bounds what compaction leaves alone. It is the least that hosted services allow.
	segmentBytes = "52428800"
)

// Record is a cursor's value.
type Record struct {
	Format int `json:"format"`
	// Database is the name in source.url. Server is the token of the end of its log when the sink was last claimed,
	// which names the server and its timeline.
	Database string `json:"database"`
	Server   string `json:"server"`
	exactlyonce.Progress
}

// Topic returns the name of a source's topic of cursors.
func Topic(sourceName string) string { return "ecad." + sourceName + ".cursors" }

// Cursor is one sink's. It connects to nothing by itself.
type Cursor struct {
	Partition       kafkaclient.Partition
	TransactionalID string

	source   replication.Source
	database string
	idPrefix string // of every shard's TransactionalID
	shards   int
}

// For returns the cursor of one of a config's sinks, without shards or on the first.
func For(settings *config.Config, sink string, source replication.Source) Cursor {
	name := settings.Source.Name.Value
	return Cursor{
		Partition: kafkaclient.Partition{Topic: Topic(name)}, source: source, database: settings.Source.URL.Value.Database(),
		idPrefix: fmt.Sprintf("ecad.%s.sink.%s.", name, sink), shards: settings.Shards(),
	}.OfShard(0)
}

// OfShard returns the same sink's cursor for the shard of an index. The count is no part of it, so it outlasts a raise.
func (c Cursor) OfShard(index int) Cursor {
	c.TransactionalID = c.idPrefix + strconv.Itoa(index)
	return c
}

// CreateTopic does nothing if the topic exists.
func (c Cursor) CreateTopic(ctx context.Context, client *kafkaclient.Client) error {
	_, err := client.CreateOwnTopic(ctx, c.Partition.Topic, 1, map[string]string{"cleanup.policy": "compact", "segment.bytes": segmentBytes})
	return err
}

// CheckPolicy refuses a topic that would forget the cursor of a sink that has been quiet.
func (c Cursor) CheckPolicy(ctx context.Context, client *kafkaclient.Client) error {
	settings, err := client.TopicSettings(ctx, c.Partition.Topic)
	if policy := settings["cleanup.policy"]; err == nil && policy != "compact" {
		return Hold(fmt.Errorf("the topic %s has cleanup.policy=%s, so Kafka may delete a cursor", c.Partition.Topic, policy),
			client.AlterCommand(c.Partition.Topic, "cleanup.policy=compact"))
	}
	return err
}

// Hold returns an error that holds the sink until a person has applied the remedy.
func Hold(cause error, fix string) error {
	return &sinks.Failure{Fault: sinks.BadSink, Err: &remedy.Error{Cause: cause, Remedy: fix, OneLine: true}}
}

// Read returns the last Record that was committed, or nil if there is none. The error holds failover.ErrOtherDatabase
// or failover.ErrSuperseded if this ecad may not use it.
func (c Cursor) Read(ctx context.Context, client *kafkaclient.Client) (*Record, error) {
	stored, err := client.Last(ctx, c.Partition, []byte(c.TransactionalID), client.Timeout())
	if err != nil || stored == nil || stored.Value == nil {
		return nil, err
	}
	var record Record
	err = json.Unmarshal(stored.Value, &record)
	switch {
	case record.Format > format:
		return nil, Hold(fmt.Errorf("%s has format %d, and this ecad reads format %d", c, record.Format, format), "run the newer ecad that wrote it")
	case err != nil || record.Format < 1:
		return nil, Hold(fmt.Errorf("%s is not one that ecad wrote", c), "stop whatever else writes to the topic; then "+c.startAnew())
	}
	if err := c.checkOwner(ctx, &record); err != nil {
		return nil, err
	}
	return &record, nil
}

func (c Cursor) checkHistory(ctx context.Context, record *Record) error {
	if record.Database != c.database {
		return fmt.Errorf("%w: %q, where source.url names %q", failover.ErrOtherDatabase, record.Database, c.database)
	}
	return failover.CheckHistory(ctx, c.source, record.Server)
}

func (c Cursor) checkOwner(ctx context.Context, record *Record) error {
	switch err := c.checkHistory(ctx, record); {
	case errors.Is(err, failover.ErrOtherDatabase):
		return &remedy.Error{
			Cause:  fmt.Errorf("%s cannot be used: %w", c, err),
			Remedy: "correct source.url, or give this ecad a source.name of its own; if that database is gone for good, " + c.startAnew(),
		}
	case errors.Is(err, failover.ErrSuperseded):
		return Hold(fmt.Errorf("%s cannot be used: %w", c, err), "point source.url at the primary; if this server is to take its place for good, "+c.startAnew())
	case err != nil:
		return fmt.Errorf("asking the database about %s: %w", c, err)
	}
	return nil
}

func (c Cursor) startAnew() string {
	return "delete the topic " + c.Partition.Topic + ", and run ecad setup"
}

func (c Cursor) String() string {
	return fmt.Sprintf("the cursor %s in the topic %s", c.TransactionalID, c.Partition.Topic)
}

// Claimed returns the Record with which this ecad takes a cursor over.
func (c Cursor) Claimed(ctx context.Context, progress exactlyonce.Progress) (Record, error) {
	head, err := c.source.Head(ctx)
	if err != nil {
		return Record{}, fmt.Errorf("asking the database for its position: %w", err)
	}
	return Record{Format: format, Database: c.database, Server: head.Position.Token(), Progress: progress}, nil
}

// Write adds a Record to the producer's transaction. Of several in one, the last counts.
func (c Cursor) Write(ctx context.Context, producer *kafkaclient.Producer, record *Record) error {
	value, _ := json.Marshal(record) // it holds only strings and numbers
	var batch kafkaclient.Batch
	batch.Add([]byte(c.TransactionalID), value)
	_, err := producer.Send(ctx, c.Partition, &batch)
	return err
}

// ErrLost returns the error for a cursor that is gone while actions are queued that may have been sent.
func (c Cursor) ErrLost(sink string) error {
	return Hold(fmt.Errorf("%s is gone, as if the topic had been made anew, so ecad cannot tell which of the queued actions Kafka has", c),
		"to send them all, some perhaps again, set exactly_once: false and reload, and set it back once they are delivered; to discard them, run: ecad reset sink "+sink)
}
