package sinktest

import (
	"context"
	"errors"
	"sync"
	"syscall"
	"testing"
	"time"

	"ecad/sinks"
)

// Measure delivers b.N actions, going round the samples, and reports the rate and this process's CPU time.
func Measure(b *testing.B, sink sinks.Sink, samples []sinks.Action) {
	ctx, cancel := context.WithCancel(b.Context())
	defer cancel()
	queue := &backlog{samples: samples, settled: make([]bool, b.N), left: b.N, drained: cancel}
	b.ReportAllocs()
	b.ResetTimer()
	before := cpuTime(b)
	Must(b, sinks.NewDispatcher("benchmark", sink, queue, sinks.Options{MaxAttempts: 1}).Run(ctx))
	b.StopTimer()
	b.ReportMetric(float64(cpuTime(b)-before)/float64(b.N), "cpu-ns/op")
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "actions/s")
}

func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	Must(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// backlog is a queue that costs next to nothing.
type backlog struct {
	samples []sinks.Action
	drained func()

	mu      sync.Mutex
	settled []bool
	left    int
}

func (q *backlog) Read(from uint64, maxBytes int) ([]sinks.Action, error) {
	actions := make([]sinks.Action, 0, maxBytes/len(q.samples[0].Body)+1)
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := int(from); i < len(q.settled) && len(actions) < cap(actions); i++ {
		if !q.settled[i] {
			actions = append(actions, q.samples[i%len(q.samples)])
			actions[len(actions)-1].Sequence = uint64(i)
		}
	}
	return actions, nil
}

func (*backlog) Arrived() <-chan struct{} { return nil }

func (q *backlog) Delivered(actions []sinks.Action) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i := range actions {
		q.settled[actions[i].Sequence] = true
	}
	q.left -= len(actions)
	if q.left == 0 {
		q.drained()
	}
	return nil
}

func (*backlog) Bury(_ sinks.Action, cause string) error { return errors.New(cause) }
