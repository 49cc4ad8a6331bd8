package shardhost

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"ecad/internal/backoff"
	"ecad/internal/daemon"
	"ecad/internal/journal"
	"ecad/internal/kafkaclient"
	"ecad/internal/shard"
	"ecad/internal/shardlog"
	"ecad/sinks"
)

const (
	// readBytes is about what one request to Kafka holds.
	readBytes = 1 << 20
	// surveyEvery is how often the reader looks at the topic's retention and at the shards' places, if nothing waits for that.
	surveyEvery = 10 * time.Second
	// surveyPause is that while something does.
	surveyPause = 200 * time.Millisecond
)

// Ship sends a reader's chunks to the log topic and keeps its Layout up to date, until stop is called. It does nothing for another daemon.
func (h *Host) Ship(d *daemon.Daemon) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var shipping sync.WaitGroup
	if d.Layout() != nil {
		shipping.Go(func() { (&shipper{Host: h, reader: d}).run(ctx) })
		shipping.Go(func() { h.settleLayout(ctx, d) })
	}
	return func() {
		cancel()
		shipping.Wait()
	}
}

// shipper moves chunks from the reader's queue to the log topic.
type shipper struct {
	*Host
	reader *daemon.Daemon
	batch  kafkaclient.Batch
	next   uint64 // the sequence to read from

	// limit is the size to which the log may grow, as of surveyedAt, since slowest still needs what is before it.
	limit      uint64
	slowest    shard.ID
	retention  int64
	surveyedAt time.Time
}

func (s *shipper) run(ctx context.Context) {
	for failures := 0; ctx.Err() == nil; {
		if err := s.ship(ctx); err == nil {
			failures = 0
			s.reader.NoteUnshipped("")
		} else if failures++; ctx.Err() == nil {
			s.reader.NoteUnshipped(err.Error())
			backoff.Sleep(ctx, retry.After(failures))
		}
	}
}

func (s *shipper) ship(ctx context.Context) error {
	queue := s.reader.LogQueue()
	chunks, err := queue.Read(s.next, readBytes)
	if err != nil {
		return err
	}
	if len(chunks) == 0 {
		select {
		case <-queue.Arrived():
		case <-ctx.Done():
		}
		return nil
	}
	if time.Since(s.surveyedAt) > surveyEvery || s.isPastLimit(chunks[len(chunks)-1]) {
		if err := s.survey(ctx); err != nil {
			return err
		}
	}
	if past := slices.IndexFunc(chunks, s.isPastLimit); past == 0 {
		return fmt.Errorf("%s is so far behind that the topic %s, which keeps %s, would soon drop what it needs; see to that shard, or raise the topic's retention.bytes",
			s.slowest, s.log.Name(), humanize.IBytes(uint64(s.retention)))
	} else if past > 0 {
		chunks = chunks[:past]
	}
	sent, err := s.log.Send(ctx, &s.batch, chunks)
	if sent == 0 {
		return err
	}
	s.next = chunks[sent-1].Sequence + 1
	return queue.Delivered(chunks[:sent])
}

func (s *shipper) isPastLimit(queued sinks.Action) bool {
	chunk, _ := shardlog.ParseChunk(queued.Body) // the store has checked it
	return chunk.Before.Bytes > s.limit
}

func (s *shipper) survey(ctx context.Context) error {
	if s.surveyedAt.IsZero() {
		if err := s.log.Create(ctx); err != nil {
			return err
		}
	}
	s.surveyedAt = time.Time{} // after a failure, the topic may be missing
	retention, err := s.log.Retention(ctx)
	if err != nil {
		return err
	}
	s.limit, s.retention = math.MaxUint64, retention.Bytes
	layout := s.reader.Layout()
	for index := 0; index < layout.Count && retention.Bytes >= 0; index++ {
		id := shard.ID{Index: index, Count: layout.Count}
		needed, err := s.neededFrom(ctx, id, layout)
		if err != nil {
			return err
		}
		// The margin is for chunks that were sent twice, and for the last one that is let through.
		if limit := needed.Bytes + uint64(retention.Bytes)/5*4; limit < s.limit {
			s.limit, s.slowest = limit, id
		}
	}
	s.surveyedAt = time.Now()
	return nil
}

// neededFrom returns where a shard would go on after a crash.
func (h *Host) neededFrom(ctx context.Context, id shard.ID, layout *shard.Layout) (shard.Link, error) {
	head, err := h.topic(id).Peek(ctx)
	if err == nil && !head.HasState() && layout.Parents > 0 {
		head, err = h.topic(id.Parent(layout.Parents)).Peek(ctx)
	}
	switch {
	case head.Shard != nil && head.Shard.Log == layout.Log:
		return head.Shard.Place.Frame, err
	case layout.Restart != nil:
		return *layout.Restart, err
	}
	return shard.Link{}, err
}

// settleLayout notes that all shards have begun, or have passed the Restart, when they have.
func (h *Host) settleLayout(ctx context.Context, reader *daemon.Daemon) {
	for layout := reader.Layout(); (!layout.Begun || layout.Restart != nil) && backoff.Sleep(ctx, surveyPause); layout = reader.Layout() {
		hasBegun, hasRestarted := true, layout.Restart != nil
		for index := 0; index < layout.Count && hasBegun; index++ {
			head, err := h.topic(shard.ID{Index: index, Count: layout.Count}).Peek(ctx)
			hasBegun = err == nil && head.HasState() && head.Shard.Log == layout.Log
			hasRestarted = hasRestarted && hasBegun && head.Shard.HasPassed(*layout.Restart)
		}
		if !hasBegun || layout.Begun && !hasRestarted {
			continue
		}
		if layout.Parents > 0 {
			h.deleteParents(ctx, layout.Parents)
		}
		_ = reader.EditLayout(ctx, func(layout *shard.Layout) { // it fails only at the end of the term
			if layout.Begun, layout.Parents = true, 0; hasRestarted {
				layout.Restart = nil
			}
		})
	}
}

func (h *Host) deleteParents(ctx context.Context, count int) {
	ctx, cancel := context.WithTimeout(ctx, journal.Patience)
	defer cancel()
	name := journal.ShardsTopicName(h.name, count)
	_, _ = h.options.Client.DeleteGroup(ctx, name) // it has no offsets, so Kafka soon drops it anyway
	if _, err := h.options.Client.DeleteTopic(ctx, name); err != nil {
		h.options.Log.Warn("a topic that is no longer needed stays; delete it", "topic", name, "error", err.Error())
	}
	h.options.Log.Info("all shards have their state", "shards", h.count)
}
