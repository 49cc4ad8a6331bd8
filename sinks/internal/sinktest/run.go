package sinktest

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"ecad/sinks"
)

// Run is a dispatcher at work on a Queue.
type Run struct {
	*Queue
	Dispatcher *sinks.Dispatcher
	// Stop ends the run and waits for it. The end of the test does so too.
	Stop func()

	t   testing.TB
	log lockedBuffer
}

// Start delivers actions to a sink in the background.
func Start(t testing.TB, sink sinks.Sink, maxAttempts int, actions ...sinks.Action) *Run {
	return Resume(t, sink, maxAttempts, NewQueue(actions...))
}

// Resume is Start for a queue that an earlier run has left.
func Resume(t testing.TB, sink sinks.Sink, maxAttempts int, queue *Queue) *Run {
	r := &Run{Queue: queue, t: t}
	logger := slog.New(slog.NewTextHandler(&r.log, nil))
	r.Dispatcher = sinks.NewDispatcher("test", sink, r.Queue, sinks.Options{MaxAttempts: maxAttempts, Logger: logger})
	ctx, cancel := context.WithCancelCause(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := r.Dispatcher.Run(ctx); err != nil {
			t.Errorf("the dispatcher failed: %v", err)
		}
	})
	r.Stop = func() { cancel(sinks.ErrAbort); running.Wait() }
	t.Cleanup(r.Stop)
	return r
}

// Await waits for a condition, and fails the test with the dispatcher's status if it does not come.
func (r *Run) Await(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(45 * time.Second); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("gave up waiting for %s: %d unsettled, status %+v", what, r.Unsettled(), r.Dispatcher.Status())
		}
	}
}

// Drain adds actions, and waits until all are settled.
func (r *Run) Drain(actions ...sinks.Action) {
	r.t.Helper()
	r.Add(actions...)
	r.Await("an empty queue", func() bool { return r.Unsettled() == 0 && r.Dispatcher.Status().InFlight == 0 })
}

// AwaitState waits for a state, and returns the last error.
func (r *Run) AwaitState(state sinks.State) string {
	r.t.Helper()
	r.Await("the state "+string(state), func() bool { return r.Dispatcher.Status().State == state })
	return r.Dispatcher.Status().LastError
}

// Log returns what the dispatcher has logged.
func (r *Run) Log() string {
	r.log.mu.Lock()
	defer r.log.mu.Unlock()
	return r.log.buffer.String()
}

type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(text []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(text)
}

// Must fails the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Closing returns a function that checks a constructor's results, and closes the sink at the end of the test.
func Closing(t testing.TB) func(sinks.Sink, error) sinks.Sink {
	return func(sink sinks.Sink, err error) sinks.Sink {
		t.Helper()
		Must(t, err)
		t.Cleanup(func() { Must(t, sink.Close()) })
		return sink
	}
}

// WantFault checks how a dispatcher would take an error, and that its text holds a phrase.
func WantFault(t testing.TB, err error, want sinks.Fault, phrase string) {
	t.Helper()
	got := sinks.Transient
	if failure, ok := errors.AsType[*sinks.Failure](err); ok {
		got = failure.Fault
	}
	if err == nil || got != want || !strings.Contains(err.Error(), phrase) {
		t.Fatalf("got fault %d, %v\nwant fault %d with %q", got, err, want, phrase)
	}
}

// WantOnce checks that a consumer got every action once, in its key's order.
func WantOnce(t testing.TB, want []sinks.Action, got [][]byte) {
	t.Helper()
	if repeats, err := Compare(want, got); err != nil || repeats > 0 {
		t.Fatalf("%d repeats, %v", repeats, err)
	}
}
