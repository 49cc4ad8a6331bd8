package pattern_test

import (
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"ecad/change"
	"ecad/internal/deadletter"
	"ecad/internal/store"
	"ecad/internal/testing/story"
	"ecad/netdelta"
	"ecad/replication"
	"ecad/rules"
	"ecad/sinks"
	"ecad/txnassembler"
)

const unpaid = `{name: r, do: {sink: out, data: order.new.id}, on: {within: 1d, sequence: [
	{as: order, table: a, op: insert, by: new.id}, {table: b, op: insert, by: new.v, absent: true}]}}`

type counter struct{ actions uint64 }

func (c *counter) NextSequence() uint64          { return c.actions }
func (c *counter) Enqueue(string, *sinks.Action) { c.actions++ }
func (c *counter) Bury(*deadletter.Letter)       {}

// onDisk is the engine on a real store.
type onDisk struct {
	*rules.Engine
	b         *testing.B
	store     *store.Store
	assembler *txnassembler.Assembler
	folder    *netdelta.Folder
	outbox    counter
}

func (d *onDisk) must(err error) {
	if err != nil {
		d.b.Fatal(err)
	}
}

func open(b *testing.B, dir string) *onDisk {
	d := &onDisk{b: b, assembler: txnassembler.New(txnassembler.Options{}), folder: netdelta.New(netdelta.Options{})}
	settings, schema, err := story.Parse(unpaid)
	d.must(err)
	d.store, err = store.Open(dir, store.Options{})
	d.must(err)
	d.Engine, _ = rules.Compile(settings, schema)
	d.must(d.Conflicts(d.store.Writer(), "").Err())
	d.Start(rules.Host{State: d.store.Writer(), Outbox: &d.outbox, Started: story.Start})
	return d
}

func (d *onDisk) commit() {
	d.Flush()
	d.must(d.store.Writer().Commit(nil))
}

const rowsEach = 1000

// insert commits the nth transaction, n seconds after the start.
func (d *onDisk) insert(table string, n int) {
	shape := story.Tables[table]
	for i := range rowsEach {
		id := strconv.AppendInt(nil, int64(n*rowsEach+i), 10)
		row := change.Row{Table: shape, Data: change.AppendCell(change.AppendCell(change.AppendCell(nil, id), []byte("a customer's name")), id)}
		_, err := d.assembler.Add(&replication.Event{Kind: replication.Write, Change: change.Change{Op: change.Insert, Table: shape, New: row}})
		d.must(err)
	}
	commit := change.Commit{Position: table + strconv.Itoa(n), Time: story.Start.Add(time.Duration(n) * time.Second)}
	txn, err := d.assembler.Add(&replication.Event{Kind: replication.Commit, Commit: commit})
	d.must(err)
	effect, err := d.folder.Fold(txn)
	d.must(err)
	d.must(d.Transaction(txn, effect))
	d.must(d.assembler.Done(txn))
	d.commit()
}

// BenchmarkPendingTimers opens b.N matches, restarts, and fires the first. Run it alone, with -benchtime 5000000x.
func BenchmarkPendingTimers(b *testing.B) {
	dir := b.TempDir() + "/data"
	d := open(b, dir)
	transactions := (b.N + rowsEach - 1) / rowsEach
	for n := range transactions {
		d.insert("a", n)
	}
	b.StopTimer()
	d.must(d.store.Close())

	began := time.Now()
	d = open(b, dir)
	due, _ := d.NextDue()
	b.ReportMetric(time.Since(began).Seconds()*1000, "restart-ms")
	if timers := d.Status()[0].Holding["timers"]; timers != int64(transactions*rowsEach) {
		b.Fatalf("%d timers are pending", timers)
	}
	began = time.Now()
	d.FireTimer(due)
	d.commit()
	d.store.Writer().Wait()
	b.ReportMetric(time.Since(began).Seconds()*1000, "first-firing-ms")
	if d.outbox.actions != 1 {
		b.Fatalf("%d actions", d.outbox.actions)
	}
	began = time.Now()
	for n := 0; n < 100_000 && d.FireTimer(due.Add(24*time.Hour)); n++ {
		if n%rowsEach == 0 {
			d.commit()
		}
	}
	b.ReportMetric(float64(d.outbox.actions)/time.Since(began).Seconds(), "firings/s")
	d.must(d.store.Close())
	if status, err := os.ReadFile("/proc/self/status"); err == nil { // the store's cache is not on Go's heap
		kilobytes, _ := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
		b.ReportMetric(kilobytes/1000, "peak-MB")
	}
}

// BenchmarkChurn opens a match and drops it in a later commit, b.N times.
func BenchmarkChurn(b *testing.B) {
	d := open(b, b.TempDir()+"/data")
	for n := range (b.N + rowsEach - 1) / rowsEach {
		d.insert("a", n)
		d.insert("b", n)
		if _, pending := d.NextDue(); pending {
			b.Fatal("a timer is left")
		}
	}
	d.must(d.store.Close())
}
