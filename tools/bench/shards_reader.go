package main

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"ecad/internal/config"
	"ecad/internal/group"
	"ecad/internal/journal"
	"ecad/internal/kafkaclient"
	"ecad/internal/logtopic"
	"ecad/internal/testing/testdaemon"
)

// readerRate compares the reader alone, as on a machine of its own, with a plain rule that sends to the same broker.
func readerRate(s *site) {
	const shards = 2
	s.createEvents("events")
	warmUp, plain, rows := s.instance(plainRule), s.trial(plainRule), s.size(bulkRows)
	var readers []*instance
	for range s.runs {
		readers = append(readers, s.shardedMember("", shards, plainRule))
	}
	s.insertBulk("events", 0, rows, rowsPerEventSecond)
	var end string
	must(s.db.QueryRow("select pg_current_wal_lsn()").Scan(&end))
	warmUp.drain(rows) // for the broker's JVM

	var logBytes int64
	costs := s.interleave(func(run int) (took cost) {
		in := readers[run]
		defer in.keepShards(shards)()
		began, size := time.Now(), int64(0)
		daemon := get(in.Spawn("run"))
		defer daemon.Kill()
		// The slot is confirmed a while after the log topic has all, so the time is that of the topic's last growth.
		must(daemon.Await("the slot to be confirmed", func() (isConfirmed bool) {
			time.Sleep(20 * time.Millisecond)
			now := in.topicBytes(logtopic.Name(in.Config.Name))
			if now > size+10_000 { // a tick is smaller
				took = cost{time.Since(began), testdaemon.CPU(daemon.PID()), daemon.PeakMemory()}
			}
			size, logBytes = now, now
			must(s.db.QueryRow("select bool_and(confirmed_flush_lsn >= $1) from pg_replication_slots where slot_name like '%' || $2", end, in.Config.Name).Scan(&isConfirmed))
			return isConfirmed
		}))
		if delivered := in.delivered(); delivered > 0 || size < int64(rows) {
			must(fmt.Errorf("the log topic has %d bytes, and a shard has delivered %d actions", size, delivered))
		}
		return took
	}, draining(plain, rows))
	reportRate(fmt.Sprintf("The reader, from Postgres to the log topic, at %d bytes a row", logBytes/int64(rows)), rows, costs[0], "a plain rule", costs[1], 1)
}

// keepShards joins a cluster's group before any member, and holds all its shards without running them.
func (in *instance) keepShards(count int) (release func()) {
	client := get(kafkaclient.New(config.KafkaConnection{Brokers: in.site.broker.Brokers()}, kafkaclient.Options{}))
	holder := group.New(group.Options{
		Client: client, Name: journal.ShardsTopicName(in.Config.Name, count), Member: "bench", Count: count, Log: slog.New(slog.DiscardHandler),
	})
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- holder.Run(ctx) }()
	for index := range count {
		must(testdaemon.Await("a shard's lease", time.Minute, func() (bool, error) {
			_, err := holder.Lock(index)
			return err == nil, nil
		}))
	}
	return func() {
		cancel()
		must(<-ended)
		client.Close()
	}
}
