package main

import (
	"fmt"

	"ecad/internal/monitor"
)

func Example_statusOfAThousandCopies() {
	status := monitor.Status{Source: monitor.SourceStatus{Name: "shop", URL: "postgres://db/shop", State: monitor.Streaming}}
	for i := range 1001 {
		status.Copies = append(status.Copies, monitor.CopyStatus{Table: fmt.Sprint("s.t", i), State: monitor.CopyCurrent, Rows: 2})
	}
	status.Copies[500].State = monitor.CopyStale
	status.Copies[600] = monitor.CopyStatus{Table: "s.t600", State: monitor.CopyTaking, Tables: 400, TablesDone: 7}
	status.Reload.State = monitor.ReloadCopying
	for i := range 200 {
		status.Source.Warnings = append(status.Source.Warnings, monitor.Warning{Cause: fmt.Sprintf("s.k%d has no key", i), Remedy: "add one", LikePrevious: i > 0})
	}
	status.Source.Warnings = append(status.Source.Warnings, monitor.Warning{Cause: "the disk is full", Remedy: "make room"})
	printSource(status)
	// Output:
	// source   postgres://db/shop as shop
	// state    streaming
	// warning  s.k0 has no key; fix: add one
	// warning  … and 199 more like this; see: ecad status --json
	// warning  the disk is full; fix: make room
	// outbox   0 B of 0 B
	// reload   copying s.t600, 0 rows (table 8 of 400)
	// copies   999 current, 1 stale, 1 taking, with 2,000 rows in all
	// copy     s.t500: stale, 2 rows
	// copy     s.t600: taking, 0 rows (table 8 of 400)
}

func Example_statusWithoutAnActiveMember() {
	printStatus(monitor.Status{
		Source: monitor.SourceStatus{Name: "shop", URL: "postgres://db/shop", State: monitor.Standby, Cause: "the database is away"},
		Cluster: &monitor.ClusterStatus{Member: "a", Members: []monitor.MemberStatus{
			{ID: "a", URL: "http://10.0.0.5:8417", Role: monitor.RoleStandby, Ready: true, LagRecords: 1, LagSeconds: 0.12},
			{ID: "b", Role: monitor.RoleRebuilding, Progress: 0.999, LagRecords: 1200, LagSeconds: 42, Cause: "two\nlines"},
		}},
	})
	// Output:
	// source  postgres://db/shop as shop
	// state   standby: the database is away
	//
	// MEMBER  ROLE            FOR  LAG                 URL                   READY
	// a       standby         -    1 record, 100ms     http://10.0.0.5:8417  yes
	// b       rebuilding 99%  -    1,200 records, 42s  -                     no: two lines
	//
	// Rules and sinks are shown once an active member answers.
}

func Example_statusOfShards() {
	printShards([]monitor.ShardStatus{
		{Index: 0, Member: "a", State: monitor.Streaming, DeadLetters: 2},
		{Index: 1, Member: "b", State: monitor.Blocked, Cause: "the outbox is full", LagChunks: 412, LagSeconds: 31, Queued: 52118},
		{Index: 2, State: monitor.Away, Cause: "no member runs it"},
	})
	// Output:
	// SHARD  MEMBER  LAG              QUEUED  DEAD  STATE
	// 0      a       0 chunks, 0s     0       2     streaming
	// 1      b       412 chunks, 31s  52,118  0     blocked: the outbox is full
	// 2      -       -                -       -     away: no member runs it
}
