package daemon

import (
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"ecad/internal/backoff"
	"ecad/internal/evaluator"
)

// ErrSealed means that a shard takes no more steps, and that its children can copy it.
var ErrSealed = errors.New("the shard is sealed")

// A parent stands still for as long as its queues shrink. After sealPatience without that it replays for as long, so
// that a sink which is down does not stop all rules.
const sealPatience = 5 * time.Second

// seal waits for empty queues, since a child must not deliver a key's actions ahead of those that its parent has made.
func (d *Daemon) seal(ctx context.Context) error {
	for {
		d.loop.AwaitView(ctx, func(view *evaluator.View) bool { return view.Started })
		if err := d.trySeal(ctx); err != nil {
			return err
		}
		backoff.Sleep(ctx, sealPatience)
	}
}

func (d *Daemon) trySeal(ctx context.Context) error {
	release, err := d.loop.Hold(ctx)
	defer release()
	if err == nil {
		err = d.loop.Commit(ctx)
	}
	if err != nil {
		return err
	}
	for before := int64(math.MaxInt64); d.store.OutboxBytes() < before && ctx.Err() == nil; {
		before = d.store.OutboxBytes()
		delivering, cancel := context.WithTimeout(ctx, sealPatience)
		_ = d.Sinks.AwaitDelivered(delivering) // the queues are looked at below
		cancel()
	}
	err = d.loop.Write(ctx, func(e *evaluator.Evaluator) error {
		held, err := e.Holdings(nil)
		if len(held.Queues) > 0 {
			d.replaying.unsealed.set(fmt.Sprintf("%s must first deliver %d actions to the sink %s", held.Shard, held.Queues[0].Actions, held.Queues[0].Sink))
		}
		if err != nil || len(held.Queues) > 0 || !e.View().Started {
			return err
		}
		for _, queue := range d.store.Queues() { // or the children would find them undelivered
			e.Writer().Fail(queue.RemoveSettled())
		}
		e.Seal()
		return nil
	})
	if err != nil || !d.loop.View().Shard.Sealed {
		return err
	}
	if letters := d.store.Letters().Total; letters > 0 {
		d.options.Log.Warn("dead letters stay with this shard, though their keys may now be another's; before you retry an upsert among them, look at its row", "letters", letters)
	}
	return ErrSealed
}

// WhyUnsealed is empty unless a parent waits for a sink.
func (d *Daemon) WhyUnsealed() string { return d.replaying.unsealed.get() }
