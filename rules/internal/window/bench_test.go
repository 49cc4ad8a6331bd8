package window_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"ecad/change"
	"ecad/internal/store"
	"ecad/netdelta"
	"ecad/replication"
	"ecad/rules"
	"ecad/txnassembler"
)

// bench feeds transactions of 1,000 rows to an engine on a store on disk, and commits after each.
type bench struct {
	b         *testing.B
	engine    *rules.Engine
	writer    *store.Writer
	assembler *txnassembler.Assembler
	folder    *netdelta.Folder
	group     func() uint64
	gap       time.Duration // between rows
	rows      int
	heap      uint64 // the most that the process has had
	// spent is the processor time of the whole process while it evaluated and committed.
	spent     time.Duration
	latencies []time.Duration // of the transactions that fired, until their commit began
}

const benchRows = 1000

func newBench(b *testing.B, ruleList string, rowsPerSecond int) *bench {
	disk, err := store.Open(b.TempDir(), store.Options{})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() { _ = disk.Close() })
	settings := parse(b, ruleList)
	engine, mistakes := rules.Compile(settings, schemaOf(settings))
	if len(mistakes) > 0 {
		b.Fatal(mistakes)
	}
	for _, table := range engine.MissingCopies(disk.Writer()) {
		engine.LoadCopy(disk.Writer(), table).Finish("", noon)
	}
	engine.AdoptCopies(disk.Writer(), false)
	engine.Start(rules.Host{State: disk.Writer(), Outbox: disk.Writer(), Started: noon})
	return &bench{
		b: b, engine: engine, writer: disk.Writer(), assembler: txnassembler.New(txnassembler.Options{}), folder: netdelta.New(netdelta.Options{}),
		group: rand.NewZipf(rand.New(rand.NewPCG(1, 1)), 1.1, 1, 99_999).Uint64, gap: time.Second / time.Duration(rowsPerSecond),
	}
}

func (x *bench) check(err error) {
	if err != nil {
		x.b.Fatal(err)
	}
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // cannot fail for this process
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func (x *bench) transaction() {
	var at time.Time
	for range benchRows {
		x.rows++
		at = noon.Add(time.Duration(x.rows) * x.gap)
		row := rowOf(events, strconv.Itoa(x.rows), "/pages/"+strconv.FormatUint(x.group(), 10), strconv.Itoa(x.rows%97)+".50", at.Format(time.RFC3339Nano))
		_, err := x.assembler.Add(&replication.Event{Kind: replication.Write, Change: change.Change{Op: change.Insert, Table: events, New: row}})
		x.check(err)
	}
	txn, err := x.assembler.Add(&replication.Event{Kind: replication.Commit, Commit: change.Commit{Position: strconv.Itoa(x.rows), Time: at}})
	x.check(err)
	effect, err := x.folder.Fold(txn)
	x.check(err)
	began, used, sequence := time.Now(), processorTime(), x.writer.Sequence()
	for x.engine.FireTimer(at) {
	}
	x.check(x.engine.Transaction(txn, effect))
	if x.writer.Sequence() != sequence {
		x.latencies = append(x.latencies, time.Since(began))
	}
	x.engine.Flush()
	x.check(x.writer.Commit(nil))
	x.spent += processorTime() - used
	x.check(x.assembler.Done(txn))
	if x.rows%(100*benchRows) == 0 {
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		x.heap = max(x.heap, memory.HeapSys)
	}
}

// run measures the transactions that follow some rows.
func (x *bench) run(warmRows int) {
	for x.rows < warmRows {
		x.transaction()
	}
	x.spent, x.latencies = 0, nil
	for x.b.Loop() {
		x.transaction()
	}
	x.b.ReportMetric(0, "ns/op")
	x.b.ReportMetric(float64(x.spent)/float64(x.rows-warmRows), "cpu-ns/row")
	slices.Sort(x.latencies)
	if len(x.latencies) > 0 {
		x.b.ReportMetric(x.latencies[len(x.latencies)/2].Seconds()*1000, "ms/firing-txn")
	}
	x.b.ReportMetric(float64(x.heap>>20), "peak-heap-MiB")
}

func topTen(name, size, aggregate string) string {
	return rule(name, "time: new.at, advance: 10s, group_by: {url: new.g}, top: {n: 10, by: hits}, size: "+size+", aggregate: {hits: "+aggregate+"}", "")
}

// BenchmarkWindows has 100,000 Zipf groups and 10,000 rows a slice, and starts with full windows.
func BenchmarkWindows(b *testing.B) {
	const perSecond = 1000
	var sizes, alike string
	for i := range 100 {
		sizes += topTen(fmt.Sprint("r", i), fmt.Sprint(10*(i+6), "s"), "count()")
		alike += topTen(fmt.Sprint("r", i), "1m", "count()")
	}
	for _, c := range []struct {
		name, rules string
		seconds     int
	}{
		{"row-rule", "- {name: r, on: {table: t}, do: {sink: out}}", 60},
		{"top-1m", topTen("r", "1m", "count()"), 60},
		{"top-1h", topTen("r", "1h", "count()"), 3600},
		{"top-10s", topTen("r", "10s", "count()"), 60},
		{"top-sum-1m", topTen("r", "1m", "sum(new.v)"), 60},
		{"top-avg-1m", topTen("r", "1m", "avg(new.v)"), 60},
		{"top-distinct-1m", topTen("r", "1m", "distinct(new.v)"), 60},
		{"100-sizes", sizes, 1050},
		{"100-alike", alike, 60},
		{"each", rule("r", "size: 10m, advance: each, group_by: {g: new.g}, aggregate: {n: count()}, having: n == 7", ""), 600},
		{"standing", rule("r", "size: all, group_by: {g: row.g}, aggregate: {n: count(), sum: sum(row.v)}, having: n == 7", ""), 60},
	} {
		b.Run(c.name, func(b *testing.B) { newBench(b, c.rules, perSecond).run(c.seconds * perSecond) })
	}
}

// BenchmarkBusyClose has a million rows a slice.
func BenchmarkBusyClose(b *testing.B) {
	for _, size := range []string{"10s", "50s"} {
		b.Run(size, func(b *testing.B) { newBench(b, topTen("r", size, "count()"), 100_000).run(0) })
	}
}

// BenchmarkManyGroups gives each row a group of its own, and closes a million of them at a time.
func BenchmarkManyGroups(b *testing.B) {
	x := newBench(b, rule("r", "time: new.at, size: 10s, group_by: {g: new.g}, aggregate: {n: count()}", ""), 100_000)
	x.group = func() uint64 { return uint64(x.rows) * 2654435761 % (1 << 32) }
	x.run(0)
}
