package netdelta

import (
	"fmt"
	"runtime"
	"runtime/metrics"
	"strconv"
	"strings"
	"testing"
	"time"

	"ecad/change"
	"ecad/internal/scratch"
	"ecad/replication"
	"ecad/txnassembler"
)

var (
	benchKeyed   = newShape("t *id n a b c d e f g h")
	benchKeyless = newShape("t id n a b c d e f g h")
	benchFiller  = newRow(nil, "2026-03-01T09:30:00.123", "2026-03-01T09:30:00.123", "2026-03-01T09:30:00.123", "2026-03-01T09:30:00.123",
		"twenty-two characters.", "twenty-two characters.", "twenty-two characters.", "twenty-two characters.").Data
)

// benchRow returns about 200 bytes in ten columns.
func benchRow(shape *change.Table, id, version int) change.Row {
	var digits [20]byte
	data := change.AppendCell(make([]byte, 0, 208), strconv.AppendInt(digits[:0], int64(id), 10))
	data = change.AppendCell(data, strconv.AppendInt(digits[:0], int64(version), 10))
	return change.Row{Table: shape, Data: append(data, benchFiller...)}
}

// workloads give write i of n, and how many net changes n writes leave.
var workloads = []struct {
	name  string
	write func(i, n int) (old, new change.Row)
	net   func(n int) int
}{
	{"inserts", func(i, _ int) (old, new change.Row) { return old, benchRow(benchKeyed, i, 0) }, func(n int) int { return n }},
	{"keyless", func(i, _ int) (old, new change.Row) { return old, benchRow(benchKeyless, i, 0) }, func(n int) int { return n }},
	{"equal-rows", func(_, _ int) (old, new change.Row) { return old, benchRow(benchKeyless, 0, 0) }, func(n int) int { return n }},
	{"one-key", func(i, _ int) (old, new change.Row) {
		return benchRow(benchKeyed, 0, i), benchRow(benchKeyed, 0, i+1)
	}, func(int) int { return 1 }},
	{"each-twice", func(i, n int) (old, new change.Row) {
		if i < n/2 {
			return old, benchRow(benchKeyed, i, 0)
		}
		return benchRow(benchKeyed, i-n/2, 0), benchRow(benchKeyed, i-n/2, 1)
	}, func(n int) int { return n / 2 }},
}

func countNet(b *testing.B, stages *stages, events []replication.Event) (count int) {
	effect, err := stages.fold(events)
	if err == nil {
		err = effect.Each(func(step *Step) error {
			count += len(step.Net)
			return nil
		})
	}
	if err != nil {
		b.Fatal(err)
	}
	return count
}

func BenchmarkOneRow(b *testing.B) {
	stages, events := newStages(0), []replication.Event{writeEvent(benchRow(benchKeyed, 1, 0), benchRow(benchKeyed, 1, 1))}
	b.ReportAllocs()
	for b.Loop() {
		countNet(b, stages, events)
	}
}

func BenchmarkThousandRows(b *testing.B) {
	const rows = 1000
	for _, workload := range workloads {
		b.Run(workload.name, func(b *testing.B) {
			stages, events := newStages(0), make([]replication.Event, rows)
			for i := range events {
				events[i] = writeEvent(workload.write(i, rows))
			}
			b.ReportAllocs()
			for b.Loop() {
				countNet(b, stages, events)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rows), "ns/row")
		})
	}
}

// BenchmarkHuge spills to real files, and includes making the rows. Run it with -benchtime 1x.
func BenchmarkHuge(b *testing.B) {
	for _, workload := range workloads {
		for _, rows := range []int{500_000, 5_000_000} {
			b.Run(fmt.Sprint(workload.name, "/", rows), func(b *testing.B) {
				stages := stagesOnDisk(b)
				peak := watchLiveHeap()
				for b.Loop() {
					for i := range rows {
						event := writeEvent(workload.write(i, rows))
						if _, err := stages.assembler.Add(&event); err != nil {
							b.Fatal(err)
						}
					}
					if got := countNet(b, stages, nil); got != workload.net(rows) {
						b.Fatalf("%d net changes", got)
					}
				}
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*rows), "ns/row")
				b.ReportMetric(float64(peak())/1e6, "peak-live-MB")
			})
		}
	}
}

// watchLiveHeap samples what each garbage collection found alive, until its result is called.
func watchLiveHeap() (stop func() uint64) {
	runtime.GC()
	result := make(chan uint64)
	go func() {
		var peak uint64
		sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
		for tick := time.Tick(5 * time.Millisecond); ; {
			metrics.Read(sample)
			peak = max(peak, sample[0].Value.Uint64())
			select {
			case result <- peak:
				return
			case <-tick:
			}
		}
	}()
	return func() uint64 { return <-result }
}

// BenchmarkHugeValue shows in B/op how often a value of 100 MB is copied.
func BenchmarkHugeValue(b *testing.B) {
	huge := writeEvent(change.Row{}, newRow(newShape("docs *id body"), "1", strings.Repeat("x", 100e6)))
	small := writeEvent(change.Row{}, benchRow(benchKeyed, 1, 0))
	for name, events := range map[string][]replication.Event{"alone": {huge}, "last": {small, huge}, "first": {huge, small}} {
		b.Run(name, func(b *testing.B) {
			stages := stagesOnDisk(b)
			b.ReportAllocs()
			for b.Loop() {
				countNet(b, stages, events)
			}
		})
	}
}

func stagesOnDisk(b *testing.B) *stages {
	files, err := scratch.Open(b.TempDir())
	if err != nil {
		b.Fatal(err)
	}
	s := &stages{assembler: txnassembler.New(txnassembler.Options{Scratch: files}), folder: New(Options{Scratch: files})}
	b.Cleanup(s.assembler.Close)
	b.Cleanup(s.folder.Close)
	return s
}
