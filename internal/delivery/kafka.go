package delivery

import (
	"context"
	"fmt"

	"ecad/internal/config"
	"ecad/internal/exactlyonce"
	"ecad/internal/failover"
	"ecad/internal/kafkacursor"
	"ecad/internal/state"
	"ecad/sinks"
)

func (rs *Runners) newKafkaRunner(settings *config.Config, sink kafkacursor.Sink, queue *cutQueue, options sinks.Options) *exactlyonce.Runner {
	h := host{rs, queue.Sink()}
	backend := sink.ExactlyOnce(kafkacursor.Options{
		Name: h.sink, Cursor: kafkacursor.For(settings, h.sink, rs.Source).OfShard(options.Shard.Index),
		Queue: queue, Host: h, Log: rs.Log, Inherited: rs.Store.Published(),
	})
	return exactlyonce.NewRunner(h.sink, backend, queue, exactlyonce.Options{
		Options: options, Store: rs.Loop.View().Lineage.Identity, DataDir: h, Reached: h.reached, Letters: h,
	})
}

func (h host) ConfirmLock(ctx context.Context) error {
	h.mu.Lock()
	lease := h.lease
	h.mu.Unlock()
	if err := failover.Confirm(ctx, lease); err != nil {
		return fmt.Errorf("confirming the lock in the database: %w", err)
	}
	return nil
}

func (h host) HasHadCursor() (has bool, err error) {
	err = h.Store.Update(func(stored state.Store) error {
		has = stored.Get(state.Cursors.Key(h.sink)) != nil
		return nil
	})
	return has, err
}

func (h host) Sync() error {
	if err := h.Store.Queue(h.sink).RemoveSettled(); err != nil {
		return err
	}
	return h.Store.Update(func(stored state.Store) error {
		stored.Set(state.Cursors.Key(h.sink), []byte{1})
		return nil
	})
}
