package mysql

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	binlog "github.com/go-mysql-org/go-mysql/replication"

	"ecad/change"
	"ecad/replication"
)

const (
	wideTable = `create table wide (id bigint primary key, n int, price decimal(12,2), ratio double, ok boolean,
		name varchar(40), note varchar(200), at timestamp(6), day date, doc json)`
	wideRows = `insert into wide with recursive s (i) as (select 1 union all select i + 1 from s where i < 1000)
		select %d + i, i, i / 7, i / 3, true, concat('name ', i), repeat('n', 110), now(6), curdate(), json_object('a', i) from s`
)

var errEnough = errors.New("enough")

// record returns the packets that the server sends until it has no more.
func record(f *fixture, from *position) (packets []byte, d *dump) {
	d, err := f.Source.(*source).openDump(f.Context(), from)
	f.Must(err)
	defer d.close()
	for commits := 0; ; {
		event, err := d.next()
		f.Must(err)
		switch binlog.EventType(event[4]) {
		case binlog.XID_EVENT:
			commits++
		case binlog.HEARTBEAT_EVENT:
			if commits > 0 {
				return packets, d
			}
		}
		size := len(event) + 1
		packets = append(append(packets, byte(size), byte(size>>8), byte(size>>16), 0, 0), event...)
	}
}

func countingRequest(f *fixture, from change.Position, rows int) replication.StreamRequest {
	return replication.StreamRequest{From: from, Tables: f.Tables("wide"), Emit: func(_ context.Context, event *replication.Event) error {
		if event.Kind == replication.Write {
			rows--
			if rows == 0 {
				return errEnough
			}
		}
		return nil
	}}
}

// BenchmarkRead measures decoding alone, a stream from the server, and mysqlbinlog on the same backlog.
func BenchmarkRead(b *testing.B) {
	const rows = 50_000
	f := mySQL.fixture(b)
	f.Exec(wideTable, "create procedure singly() begin declare i int default 1; while i <= 50000 do update wide set n = n + 1 where id = i; set i = i + 1; end while; end")
	var bulk strings.Builder
	for i := 0; i < rows; i += 1000 {
		fmt.Fprintf(&bulk, wideRows+";", i)
	}
	for _, workload := range [][2]string{{"bulk", bulk.String()}, {"oltp", "call singly()"}} {
		f.Must(f.server.RotateLog())
		from := f.Setup("wide").(*position)
		f.Exec(workload[1])
		packets, d := record(f, from)
		measure := func(name string, read func() error) {
			b.Run(workload[0]+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if err := read(); err != nil && !errors.Is(err, errEnough) {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(b.N*rows)/b.Elapsed().Seconds(), "rows/s")
			})
		}
		measure("decode", func() error {
			out := &emitter{ctx: b.Context(), at: *from, request: countingRequest(f, from, rows)}
			shapes := newShapes(out.request.Tables, false, false, d.charsets, emptyCatalog{})
			return newDecoder(out, from.file.server, shapes, slog.Default()).follow(newPacketReader(bytes.NewReader(packets)))
		})
		measure("stream", func() error { return f.Source.Stream(b.Context(), countingRequest(f, from, rows)) })
		measure("mysqlbinlog", func() error {
			host, port, _ := strings.Cut(f.server.Address(), ":")
			return exec.Command(f.server.Program("mysqlbinlog"), "--no-defaults", "--read-from-remote-server", "-v", "-uroot", "-h"+host, "-P"+port, from.file.name).Run()
		})
	}
}

// BenchmarkCompressedTransaction reports the heap while one transaction of 300 MB is read.
func BenchmarkCompressedTransaction(b *testing.B) {
	const rows = 300_000
	f := mySQL.fixture(b)
	f.Exec("create table wide (b blob) engine = blackhole")
	from := f.Setup("wide")
	f.alone("set binlog_transaction_compression = on, cte_max_recursion_depth = 1000000", fmt.Sprintf(
		"insert into wide with recursive s (i) as (select 1 union all select i + 1 from s where i < %d) select repeat(random_bytes(250), 4) from s", rows))
	var peak uint64
	for b.Loop() {
		request, seen := countingRequest(f, from, rows), 0
		count := request.Emit
		request.Emit = func(ctx context.Context, event *replication.Event) error {
			seen++
			if seen%10_000 == 0 {
				var memory runtime.MemStats
				runtime.ReadMemStats(&memory)
				peak = max(peak, memory.HeapInuse)
			}
			return count(ctx, event)
		}
		if err := f.Source.Stream(b.Context(), request); !errors.Is(err, errEnough) {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(peak)/1e6, "peak-MB")
}
