package lookup_test

import (
	"math/rand/v2"
	"runtime"
	"strconv"
	"syscall"
	"testing"

	"ecad/change"
	"ecad/internal/authoring/sandbox"
)

// BenchmarkFiring measures a firing with a lookup of a random row among a million, and one without.
func BenchmarkFiring(b *testing.B) {
	const size, batch = 1_000_000, 1000
	for _, c := range []struct {
		name, config string
		cacheBytes   int
	}{
		{"plain", placed("", "new.customer_id"), 0},
		{"by key", placed(customer, "customer.tier"), 0},
		{"by key, uncached", placed(customer, "customer.tier"), 1},
		{"by index", placed("c: {row: customers, where: it.password == string(new.customer_id)}", "c.tier"), 0},
	} {
		b.Run(c.name, func(b *testing.B) {
			rows := make([]change.Row, size)
			for i := range rows {
				rows[i] = row(customers, strconv.Itoa(i), "silver", strconv.Itoa(i))
			}
			w := start(b, c.config, sandbox.Options{CopyCacheBytes: c.cacheBytes}, shop, rows...)
			w.check(w.Commit())
			w.rows, w.Emit = nil, func(output sandbox.Output) {
				if output.Letter != nil {
					b.Fatal(output.Letter.Cause)
				}
			}
			writes := make([]change.Change, size)
			for i := range writes {
				writes[i] = order(i, rand.IntN(size))
			}
			runtime.GC()
			at, began := 0, processorTime(b)
			for b.Loop() {
				w.commit(writes[at : at+batch]...)
				at = (at + batch) % size
			}
			b.ReportMetric(float64(processorTime(b)-began)/float64(b.N*batch), "cpu-ns/firing")
		})
	}
}

// processorTime, unlike the wall clock, means something on a busy machine.
func processorTime(b *testing.B) int64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		b.Fatal(err)
	}
	return usage.Utime.Nano() + usage.Stime.Nano()
}
