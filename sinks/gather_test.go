package sinks_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"ecad/internal/shard"
	"ecad/sinks"
	. "ecad/sinks/internal/sinktest"
)

// recorder is a sink with a lane for each key that notes every request, and answers it after 20 ms.
type recorder struct {
	keyed
	limits sinks.Limits
	answer func(sequences []uint64) error // nil accepts all

	mu       sync.Mutex
	requests [][]uint64
	times    []time.Time
	got      [][]byte
}

func gathering(answer func([]uint64) error) *recorder {
	return &recorder{limits: sinks.Limits{InFlight: 64, Gather: 100, BatchBytes: 1 << 20}, answer: answer}
}

func (r *recorder) Limits() sinks.Limits { return r.limits }

func (r *recorder) Send(_ context.Context, _ sinks.Lane, batch []sinks.Action) (int, error) {
	defer time.Sleep(20 * time.Millisecond)
	r.mu.Lock()
	defer r.mu.Unlock()
	var sequences []uint64
	for _, action := range batch {
		sequences = append(sequences, action.Sequence)
	}
	r.requests, r.times = append(r.requests, sequences), append(r.times, time.Now())
	if r.answer != nil {
		if err := r.answer(sequences); err != nil {
			return 0, err
		}
	}
	for _, action := range batch {
		r.got = append(r.got, action.Body)
	}
	return len(batch), nil
}

func failOn(sequence uint64, failure error) func([]uint64) error {
	return func(sequences []uint64) error {
		if slices.Contains(sequences, sequence) {
			return failure
		}
		return nil
	}
}

var errRefused = &sinks.Failure{Fault: sinks.BadAction, Refused: true, Err: errors.New("refused"), Detail: "; private"}

func TestGathering(t *testing.T) {
	for name, keys := range map[string]int{"one key": 1, "a few keys": 7, "a key each": 300} {
		inFakeTime(t, "batches are full with "+name, func(t *testing.T) {
			sink := gathering(nil)
			Start(t, sink, 0).Drain(Actions(1, 300, keys)...)
			WantOnce(t, Actions(1, 300, keys), sink.got)
			if len(sink.requests) > 5 {
				t.Errorf("%d requests", len(sink.requests))
			}
		})
		inFakeTime(t, "a refused batch is halved down to the bad action with "+name, func(t *testing.T) {
			sink, actions := gathering(failOn(38, errRefused)), Actions(1, 100, keys)
			run := Start(t, sink, 1)
			run.Drain(actions...)
			WantOnce(t, slices.Delete(actions, 37, 38), sink.got)
			if dead := run.Dead(); len(dead) != 1 || dead[0].Cause != "refused; private" || len(sink.requests) > 20 {
				t.Errorf("%d requests, dead letters %v", len(sink.requests), dead)
			}
			if strings.Contains(run.Log()+run.Dispatcher.Status().LastError, "private") {
				t.Error("the detail is in the log or the status")
			}
		})
		inFakeTime(t, "max_attempts gives up only on the action at fault with "+name, func(t *testing.T) {
			sink, actions := gathering(failOn(38, errors.New("500"))), Actions(1, 100, keys)
			run := Start(t, sink, 3)
			run.Drain(actions...)
			WantOnce(t, slices.Delete(actions, 37, 38), sink.got)
			tries := slices.DeleteFunc(sink.requests, func(request []uint64) bool { return !slices.Contains(request, 38) })
			if dead := run.Dead(); len(dead) != 1 || len(tries) > 3+7 { // seven halvings at most
				t.Errorf("%d tries, %d dead letters", len(tries), len(dead))
			}
		})
		for retryAfter, least := range map[time.Duration]time.Duration{time.Minute: time.Minute, 0: 3 * time.Second} {
			inFakeTime(t, "halves back off with "+name, func(t *testing.T) {
				sink := gathering(func([]uint64) error { return &sinks.Failure{RetryAfter: retryAfter, Err: errors.New("503")} })
				run := Start(t, sink, 0, Actions(1, 100, keys)...)
				time.Sleep(10 * time.Minute)
				run.Stop()
				half := slices.IndexFunc(sink.requests, func(request []uint64) bool { return len(request) < 100 })
				if wait := sink.times[half].Sub(sink.times[half-1]); wait < least {
					t.Errorf("a half was sent after %s", wait)
				}
			})
		}
	}
	inFakeTime(t, "a retry is the same batch", func(t *testing.T) {
		sink := gathering(nil)
		sink.answer = func([]uint64) error {
			if len(sink.requests) < 6 {
				return errors.New("down")
			}
			return nil
		}
		Start(t, sink, 0).Drain(Actions(1, 50, 20)...)
		if distinct := slices.CompactFunc(sink.requests, slices.Equal); len(distinct) != 1 || len(distinct[0]) != 50 {
			t.Errorf("the requests were %v", distinct)
		}
	})
	inFakeTime(t, "an outage leaves batches large", func(t *testing.T) {
		end := time.Now().Add(time.Hour)
		sink := gathering(func([]uint64) error {
			if time.Now().Before(end) {
				return errors.New("down")
			}
			return nil
		})
		run := Start(t, sink, 0, Actions(1, 100, 100)...)
		time.Sleep(time.Hour)
		blocked := run.Dispatcher.Status().BlockedKeys
		run.Drain()
		if smallest := len(slices.MinFunc(sink.requests, func(a, b []uint64) int { return len(a) - len(b) })); smallest < 25 || blocked != 100 {
			t.Errorf("a batch had %d actions, and %d keys were blocked", smallest, blocked)
		}
	})
	inFakeTime(t, "an action that always gets a server error holds back only its key", func(t *testing.T) {
		run := Start(t, gathering(failOn(38, errors.New("500"))), 0, Actions(1, 100, 50)...)
		time.Sleep(time.Minute)
		if status := run.Dispatcher.Status(); run.Unsettled() != 2 || status.BlockedKeys != 1 {
			t.Errorf("%d unsettled, %+v", run.Unsettled(), status)
		}
	})
	inFakeTime(t, "a receiver that refuses everything holds the queue", func(t *testing.T) {
		sink := gathering(func([]uint64) error { return errRefused })
		sink.limits.MaxRefusals = 5
		run := Start(t, sink, 0, Actions(1, 100, 100)...)
		time.Sleep(time.Minute)
		if state := run.Dispatcher.Status().State; state != sinks.Held || len(run.Dead()) != 5 {
			t.Errorf("%s, with %d dead letters", state, len(run.Dead()))
		}
	})
}

func TestRate(t *testing.T) {
	for name, gather := range map[string]int{"single actions": 0, "batches": 4} {
		inFakeTime(t, "retries and halves count, with "+name, func(t *testing.T) {
			sink := &recorder{limits: sinks.Limits{InFlight: 64, Gather: gather, BatchBytes: gather << 10, Interval: 200 * time.Millisecond}}
			sink.answer = func(sequences []uint64) error {
				if len(sink.requests)%5 == 0 {
					return errors.New("try again")
				}
				return failOn(9, errRefused)(sequences)
			}
			run := Start(t, sink, 0)
			run.Drain(Actions(1, 60, 60)...)
			time.Sleep(time.Minute) // saves up nothing
			run.Drain(Actions(61, 60, 60)...)
			run.Stop()
			for i := 5; i < len(sink.times); i++ {
				if span := sink.times[i].Sub(sink.times[i-5]); span < 1030*time.Millisecond {
					t.Fatalf("six requests within %s", span)
				}
			}
			if span := sink.times[10].Sub(sink.times[0]); span > 2100*time.Millisecond {
				t.Errorf("ten requests took %s", span)
			}
		})
	}
}

func TestShardsKeepARateTogether(t *testing.T) {
	inFakeTime(t, "although all have work at once", func(t *testing.T) {
		const shards, each = 8, 6
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		var recorders [shards]*recorder
		var queues [shards]*Queue
		for i := range shards {
			recorders[i], queues[i] = gathering(func([]uint64) error { return nil }), NewQueue()
			recorders[i].limits = sinks.Limits{InFlight: 64, Interval: shards * 200 * time.Millisecond}
			dispatcher := sinks.NewDispatcher("s", recorders[i], queues[i], sinks.Options{Shard: shard.ID{Index: i, Count: shards}})
			running.Go(func() { _ = dispatcher.Run(ctx) })
		}
		for _, first := range []int{1, 1 + each} {
			for _, queue := range queues {
				queue.Add(Actions(first, each, each)...)
			}
			time.Sleep(time.Minute + 77*time.Millisecond)
		}
		stop()
		running.Wait()
		var times []time.Time
		for _, sink := range recorders {
			times = append(times, sink.times...)
		}
		slices.SortFunc(times, time.Time.Compare)
		if len(times) != 2*shards*each {
			t.Fatalf("%d requests", len(times))
		}
		for i := 1; i < len(times); i++ {
			if gap := times[i].Sub(times[i-1]); gap < 200*time.Millisecond || gap > 220*time.Millisecond && i != shards*each {
				t.Fatalf("request %d came %s after the last", i, gap)
			}
		}
	})
}

func TestAMendedFailureHasOneFreeRetry(t *testing.T) {
	inFakeTime(t, "then it holds", func(t *testing.T) {
		sink := gathering(func([]uint64) error {
			return &sinks.Failure{Fault: sinks.BadSink, Mended: true, Err: errors.New("401")}
		})
		run := Start(t, sink, 1, Actions(1, 3, 3)...)
		run.AwaitState(sinks.Held)
		run.Stop()
		if len(sink.times) != 2 || sink.times[1].Sub(sink.times[0]) != 20*time.Millisecond || len(run.Dead()) > 0 {
			t.Errorf("requests at %v, dead letters %v", sink.times, run.Dead())
		}
	})
}
