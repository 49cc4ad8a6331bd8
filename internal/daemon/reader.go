package daemon

import (
	"context"
	"fmt"
	"slices"
	"time"

	"ecad/internal/backoff"
	"ecad/internal/evaluator"
	"ecad/internal/monitor"
	"ecad/internal/shard"
	"ecad/internal/shardlog"
	"ecad/internal/store"
	"ecad/replication"
)

// reading is what the daemon of the shards' reader knows beyond its evaluator.
type reading struct {
	unshipped note // why chunks are not being sent
	awaited   note // the shard that a run which is meant to end waits for
}

// Layout is nil unless this is the shards' reader.
func (d *Daemon) Layout() *shard.Layout { return d.loop.View().Layout }

func (d *Daemon) wireReader() error {
	switch layout := d.Layout(); {
	case layout == nil:
		return nil
	case d.options.Member == nil:
		return &replication.Problem{
			Cause:  fmt.Sprintf("data_dir is that of a cluster with %d shards, and the rules' state is in the shards", layout.Count),
			Remedy: "put cluster back; one member can run all shards",
		}
	}
	d.Backfills.AwaitShards = func(ctx context.Context) error {
		_, err := d.options.Member.AskShards(ctx, Question{Chunks: d.Chunks()})
		return err
	}
	// Shards may have outlived the reader's state, and then do not know that it has begun anew.
	isNew := d.loop.View().Position == nil
	if d.options.Member.Lease == nil || !isNew && !d.options.AcceptLogGap && !d.options.AcceptLostStore {
		return nil
	}
	return d.loop.Write(context.Background(), func(e *evaluator.Evaluator) error {
		e.Restate()
		return nil
	})
}

func (d *Daemon) askShards(chunks uint64, description []byte) ([]evaluator.Holdings, error) {
	return d.options.Member.AskShards(context.Background(), Question{chunks, description})
}

// EditLayout returns once the change is durable.
func (d *Daemon) EditLayout(ctx context.Context, edit func(*shard.Layout)) error {
	return d.loop.Write(ctx, func(e *evaluator.Evaluator) error {
		layout := *e.View().Layout
		edit(&layout)
		e.SetLayout(layout)
		return nil
	})
}

// LogQueue has the chunks that the log topic may lack.
func (d *Daemon) LogQueue() *store.Queue { return d.store.Queue(shardlog.Queue) }

// NoteUnshipped takes why those are not being sent, or "".
func (d *Daemon) NoteUnshipped(cause string) {
	if cause != "" && d.reading.unshipped.get() == "" {
		d.options.Log.Warn("the shards get nothing new", "cause", cause)
	}
	d.reading.unshipped.set(cause)
}

func (d *Daemon) shippingWarnings() []monitor.Warning {
	if cause := d.reading.unshipped.get(); cause != "" {
		return []monitor.Warning{{Cause: "the shards get nothing new: " + cause, Remedy: "see to that before max_outbox fills, and reading stops"}}
	}
	return nil
}

// shardPoll is how often a run that is meant to end asks the shards whether they have finished.
const shardPoll = 20 * time.Millisecond

// awaitShardsDelivered is Sinks.AwaitDelivered for all of them. It also sees a raise through, unless a paused sink holds that up.
func (d *Daemon) awaitShardsDelivered(ctx context.Context) error {
	for d.Layout() != nil {
		each, err := d.options.Member.AskShards(ctx, Question{Chunks: d.Chunks()})
		cause, hasHeld := "", false
		for _, held := range each {
			hasHeld = hasHeld || len(held.Queues) > 0
			if at := slices.IndexFunc(held.Queues, func(q evaluator.QueuedActions) bool { return !q.IsHeld }); at >= 0 {
				cause = fmt.Sprintf("the sink %s has %d actions to deliver on %s", held.Queues[at].Sink, held.Queues[at].Actions, held.Shard)
			}
		}
		switch {
		case ctx.Err() != nil && d.reading.awaited.get() != "": // which says more than a question that was cut off
		case err != nil:
			d.reading.awaited.set(err.Error())
		case cause != "":
			d.reading.awaited.set(cause)
		case d.Layout().Begun || hasHeld:
			return nil
		default:
			d.reading.awaited.set("the shards are being divided")
		}
		if !backoff.Sleep(ctx, shardPoll) {
			return context.Cause(ctx)
		}
	}
	return nil
}
