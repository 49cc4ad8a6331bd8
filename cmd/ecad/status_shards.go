package main

import (
	"fmt"
	"strconv"

	"github.com/dustin/go-humanize"

	"ecad/internal/monitor"
)

func printShards(shards []monitor.ShardStatus) {
	fmt.Println()
	t := newTable("SHARD", "MEMBER", "LAG", "QUEUED", "DEAD", "STATE")
	defer t.Flush()
	for _, shard := range shards {
		lag, queued, dead, state := "-", "-", "-", string(shard.State)
		if shard.State != monitor.Away {
			lag, queued, dead = plural(int64(shard.LagChunks), "chunk")+", "+secondsSpan(shard.LagSeconds), humanize.Comma(shard.Queued), humanize.Comma(shard.DeadLetters)
		}
		if shard.Cause != "" {
			state += ": " + shard.Cause
		}
		t.row(strconv.Itoa(shard.Index), orDash(shard.Member), lag, queued, dead, state)
	}
}
