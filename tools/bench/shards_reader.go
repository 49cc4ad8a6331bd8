package main

import (
	"fmt"
	"time"

	"ecad/internal/logtopic"
	"ecad/internal/testing/shardtest"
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
		defer get(shardtest.Hold(s.broker.Brokers(), in.Config.Name, shards))()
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
