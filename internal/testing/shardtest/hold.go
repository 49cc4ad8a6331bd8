// Package shardtest keeps a cluster's shards from running, so that its reader can be seen by itself.
package shardtest

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"ecad/internal/config"
	"ecad/internal/group"
	"ecad/internal/journal"
	"ecad/internal/kafkaclient"
	"ecad/internal/testing/testdaemon"
)

// Hold joins the shards' group while no member runs, and keeps every lease until release is called.
func Hold(brokers []string, sourceName string, count int) (release func(), err error) {
	client, err := kafkaclient.New(config.KafkaConnection{Brokers: brokers}, kafkaclient.Options{})
	if err != nil {
		return nil, err
	}
	holder := group.New(group.Options{
		Client: client, Name: journal.ShardsTopicName(sourceName, count), Member: "holder", Count: count, Log: slog.New(slog.DiscardHandler),
	})
	ctx, cancel := context.WithCancel(context.Background())
	var holding sync.WaitGroup
	holding.Go(func() { _ = holder.Run(ctx) }) // a failure shows as a lease that never comes
	release = sync.OnceFunc(func() {
		cancel()
		holding.Wait()
		client.Close()
	})
	for index := 0; index < count && err == nil; index++ {
		err = testdaemon.Await("a shard's lease", time.Minute, func() (bool, error) {
			_, err := holder.Lock(index)
			return err == nil, nil
		})
	}
	if err != nil {
		release()
	}
	return release, err
}
