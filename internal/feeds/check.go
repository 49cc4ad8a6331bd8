package feeds

import (
	"context"
	"slices"
	"sync"

	"ecad/internal/config"
	"ecad/internal/kafkaclient"
	"ecad/replication"
)

// Mistakes returns those in the feeds' connections. It connects to nothing.
func Mistakes(settings *config.Config) (mistakes config.Errors) {
	for _, feed := range settings.Feeds {
		if len(feed.Kafka.Brokers) == 0 { // reported already
			continue
		}
		if err := useTopic(&feed, func(*topic) error { return nil }); err != nil {
			mistakes.Add(feed.At, "the feed of %s: %v", feed.ID(), err)
		}
	}
	return mistakes
}

// Check returns a warning for each feed whose topic cannot be read. ecad starts all the same.
func Check(ctx context.Context, settings *config.Config) []*replication.Problem {
	warnings := make([]*replication.Problem, len(settings.Feeds))
	var asking sync.WaitGroup
	for i, feed := range settings.Feeds {
		asking.Go(func() {
			if err := useTopic(&feed, func(t *topic) error { return t.tryReading(ctx) }); err != nil {
				warnings[i] = warningOf(feed.ID(), err)
			}
		})
	}
	asking.Wait()
	return slices.DeleteFunc(warnings, func(warning *replication.Problem) bool { return warning == nil })
}

// tryReading fetches, since a survey takes only the permission to describe.
func (t *topic) tryReading(ctx context.Context) error {
	found, err := t.survey(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, t.patience)
	defer cancel()
	_, err = t.client.Fetch(ctx, t.partition(0), found.partitions[0].Stable, 0, func(*kafkaclient.Record) error { return nil })
	return err
}

func warningOf(id config.FeedID, err error) *replication.Problem {
	about := aboutFeed(id, err)
	return &replication.Problem{Severity: replication.Warning, Cause: about.Cause.Error(), Remedy: about.Remedy}
}
