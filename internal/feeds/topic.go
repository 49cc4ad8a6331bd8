package feeds

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"ecad/internal/config"
	"ecad/internal/kafkaclient"
	"ecad/internal/remedy"
)

// defaultPatience is how long Kafka may take to answer before a feed counts as held, and the clock goes on without it.
const defaultPatience = 5 * time.Second

// topic is the Kafka side of a feed.
type topic struct {
	client   *kafkaclient.Client
	name     string
	patience time.Duration
}

// openTopic makes no connection.
func openTopic(feed *config.Feed) (*topic, error) {
	client, err := kafkaclient.New(feed.Kafka.KafkaConnection, kafkaclient.Options{})
	return &topic{client, feed.Kafka.Topic.Value, feed.Kafka.Timeout.Or(defaultPatience)}, err
}

func useTopic(feed *config.Feed, use func(*topic) error) error {
	t, err := openTopic(feed)
	if err != nil {
		return err
	}
	defer t.client.Close()
	return use(t)
}

func (t *topic) partition(index int) kafkaclient.Partition {
	return kafkaclient.Partition{Topic: t.name, Index: int32(index)}
}

func (t *topic) identify(ctx context.Context) (kafkaclient.Identity, error) {
	ctx, cancel := context.WithTimeout(ctx, t.patience)
	defer cancel()
	return t.client.Identify(ctx, t.name)
}

func (t *topic) offsets(ctx context.Context, partition int) (kafkaclient.Offsets, error) {
	ctx, cancel := context.WithTimeout(ctx, t.patience)
	defer cancel()
	return t.client.Offsets(ctx, t.partition(partition))
}

// survey is what Kafka says of a topic.
type survey struct {
	id         string
	partitions []kafkaclient.Offsets
}

// errReplaced is a passing failure: the next survey shows what has happened.
var errReplaced = errors.New("the topic is being replaced")

func (t *topic) survey(ctx context.Context) (survey, error) {
	identity, err := t.identify(ctx)
	if err != nil {
		return survey{}, err
	}
	found := survey{identity.ID, make([]kafkaclient.Offsets, identity.Partitions)}
	err = eachPartition(ctx, identity.Partitions, func(ctx context.Context, partition int) (err error) {
		found.partitions[partition], err = t.offsets(ctx, partition)
		return err
	})
	if err == nil {
		identity, err = t.identify(ctx)
	}
	if err == nil && identity.ID != found.id {
		err = errReplaced
	}
	return found, err
}

// eachPartition asks about a few at a time, and stops at the first error.
func eachPartition(ctx context.Context, count int, ask func(ctx context.Context, partition int) error) error {
	const atOnce = 8
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var asking sync.WaitGroup
	for first := range min(count, atOnce) {
		asking.Go(func() {
			for partition := first; partition < count && ctx.Err() == nil; partition += atOnce {
				if err := ask(ctx, partition); err != nil {
					stop(err)
				}
			}
		})
	}
	asking.Wait()
	return context.Cause(ctx)
}

// explain splits a feed's error into its cause and its remedy.
func explain(err error) (cause, fix string) {
	if known, ok := errors.AsType[*remedy.Error](err); ok {
		return known.Cause.Error(), known.Remedy
	}
	if errors.Is(err, kafkaclient.ErrNoTopic) {
		return err.Error(), "create the topic, or correct its name in the feed"
	}
	return err.Error(), "see that Kafka is up and that the feed's settings for it are right; the feed then goes on by itself"
}

// aboutFeed names the feed in its error, and gives that a remedy.
func aboutFeed(id config.FeedID, err error) *remedy.Error {
	cause, fix := explain(err)
	return &remedy.Error{Cause: fmt.Errorf("the feed of %s is held: %s", id, cause), Remedy: fix}
}
