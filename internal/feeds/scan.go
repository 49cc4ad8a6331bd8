package feeds

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"ecad/internal/config"
	"ecad/internal/kafkaclient"
	"ecad/internal/remedy"
)

// scanBytes is how much a Scan fetches of one partition at a time.
const scanBytes = 128 << 10

// Record is one of a feed's topic.
type Record struct {
	Feed      config.FeedID
	Partition int32
	Offset    int64
	Time      time.Time
	Value     []byte // nil for a tombstone
}

// Scan reads feeds for a command that only looks: it stores no offset, and runs no goroutine between calls.
// Its zero value has no feeds.
type Scan struct{ feeds []*scannedFeed }

type scannedFeed struct {
	*topic
	feed    config.Feed
	topicID string
	cursors []cursor // by partition
}

// cursor reads a partition up to the end that was last seen.
type cursor struct {
	next, end int64
	fetched   []Record
	// surveyed is the database's time when the end was seen, so no record before it can be from later.
	surveyed time.Time
}

// Add begins a feed at its first records that are stamped since a time, or with a zero time after its last.
// isCut means that Kafka has deleted records that may be from after that time.
func (s *Scan) Add(ctx context.Context, feed config.Feed, since time.Time) (isCut bool, err error) {
	t, err := openTopic(&feed)
	if err != nil {
		return false, err
	}
	found, err := t.survey(ctx)
	from := bookmarkAtEdge(found, true)
	if err == nil && !since.IsZero() {
		from, err = t.decide(ctx, found, since)
	}
	if err != nil {
		t.client.Close()
		return false, err
	}
	scanned := &scannedFeed{topic: t, feed: feed, topicID: found.id}
	for i, offset := range from.offsets {
		scanned.cursors = append(scanned.cursors, cursor{next: offset, end: offset})
		isCut = isCut || !since.IsZero() && offset > 0 && offset == found.partitions[i].Start
	}
	s.feeds = append(s.feeds, scanned)
	return isCut, nil
}

// IsEmpty reports that no feed was added.
func (s *Scan) IsEmpty() bool { return len(s.feeds) == 0 }

// Survey lets Next go on to the present ends of the topics. now reads the database's clock.
func (s *Scan) Survey(ctx context.Context, now func() time.Time) error {
	for _, f := range s.feeds {
		found, err := f.survey(ctx)
		if err != nil {
			return f.failure(err)
		} else if found.id != f.topicID || len(found.partitions) < len(f.cursors) {
			return f.failure(errors.New("the topic was recreated"))
		}
		for i, bounds := range found.partitions {
			if i == len(f.cursors) {
				f.cursors = append(f.cursors, cursor{next: bounds.Start})
			}
			f.cursors[i].end, f.cursors[i].surveyed = bounds.Stable, now()
		}
	}
	return nil
}

// Next returns the earliest of the partitions' next records, or nil if none is stamped by that time.
func (s *Scan) Next(ctx context.Context, by time.Time) (*Record, error) {
	var first *cursor
	for _, f := range s.feeds {
		for i := range f.cursors {
			c := &f.cursors[i]
			for len(c.fetched) == 0 && c.next < c.end {
				if err := f.fetch(ctx, i); err != nil {
					return nil, f.failure(err)
				}
			}
			if len(c.fetched) > 0 && !c.fetched[0].Time.After(by) {
				first, by = c, c.fetched[0].Time
			}
		}
	}
	if first == nil {
		return nil, nil
	}
	record := &first.fetched[0]
	first.fetched = first.fetched[1:]
	return record, nil
}

func (f *scannedFeed) fetch(ctx context.Context, partition int) error {
	ctx, cancel := context.WithTimeout(ctx, pollWait+f.patience)
	defer cancel()
	c := &f.cursors[partition]
	fetched, err := f.client.FetchAtMost(ctx, f.partition(partition), c.next, pollWait, scanBytes, func(record *kafkaclient.Record) error {
		if record.Offset >= c.end {
			return errBatchFull
		}
		stamped := record.Time.UTC()
		if stamped.UnixMilli() <= 0 || stamped.After(c.surveyed) {
			stamped = c.surveyed
		}
		if record.Value != nil || !f.feed.SkipsTombstones() {
			c.fetched = append(c.fetched, Record{f.feed.ID(), int32(partition), record.Offset, stamped, bytes.Clone(record.Value)})
		}
		return nil
	})
	if errors.Is(err, kafkaclient.ErrOutOfRange) {
		return fmt.Errorf("partition %d no longer has the offset %d", partition, c.next)
	} else if err != nil && !errors.Is(err, errBatchFull) {
		return err
	}
	c.next = fetched.Next
	return nil
}

func (f *scannedFeed) failure(err error) error {
	cause, _ := explain(err)
	return &remedy.Error{Cause: fmt.Errorf("reading the feed of %s: %s", f.feed.ID(), cause), Remedy: "see that Kafka is up and has the topic, and start again"}
}

// Close frees the connections.
func (s *Scan) Close() {
	for _, f := range s.feeds {
		f.client.Close()
	}
}
