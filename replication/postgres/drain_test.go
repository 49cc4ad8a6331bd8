package postgres

import (
	"context"
	"errors"
	"os/exec"
	"testing"
	"time"

	"ecad/replication"
)

// BenchmarkDrain reads one backlog with the source and with pg_recvlogical.
func BenchmarkDrain(b *testing.B) {
	const fill = `insert into t select n, repeat('x', 180) from generate_series(i * 1000, i * 1000 + 999) n`
	for _, load := range []struct {
		name, loop string
		rows       int
	}{
		{"bulk", `for i in 1..200 loop ` + fill, 200_000},
		{"oltp", `for i in 1..50000 loop update t set v = lpad(i::text, 180) where id = i % 1000`, 50_000},
	} {
		b.Run(load.name, func(b *testing.B) {
			f := newTimedFixture(b, New, simpleTable+`; insert into t select n, repeat('x', 180) from generate_series(0, 999) n`)
			start := f.Setup("t")
			f.Exec(`do $$ begin ` + load.loop + `; commit; end loop; end $$`)
			end, drained := f.Head(), errors.New("drained")
			var ours, theirs time.Duration
			for b.Loop() {
				f.Eventually("the slot is free", func() bool { return slotField(f, "active") == "false" })
				f.Exec(`select pg_copy_logical_replication_slot('` + f.Name + `', 'baseline')`)
				began := time.Now()
				f.Must(exec.Command(f.Server.Program("pg_recvlogical"), "-d", f.Server.URL(f.Name), "-S", "baseline", "--start", "-E", end.String(),
					"-o", "proto_version=1", "-o", "publication_names="+f.Name, "-f", "/dev/null", "-F", "0").Run())
				theirs, began = theirs+time.Since(began), time.Now()
				rows := 0
				err := f.Source.Stream(f.Context(), replication.StreamRequest{From: start, Tables: f.Tables("t"),
					Emit: func(_ context.Context, event *replication.Event) error {
						if event.Kind == replication.Write {
							rows++
						} else if event.End.Reached(end) {
							return drained
						}
						return nil
					}})
				ours += time.Since(began)
				if !errors.Is(err, drained) || rows != load.rows {
					b.Fatalf("after %d rows: %v", rows, err)
				}
				f.Exec(`select pg_drop_replication_slot('baseline')`)
			}
			b.ReportMetric(float64(b.N*load.rows)/ours.Seconds(), "rows/s")
			b.ReportMetric(float64(b.N*load.rows)/theirs.Seconds(), "pg_recvlogical-rows/s")
		})
	}
}
