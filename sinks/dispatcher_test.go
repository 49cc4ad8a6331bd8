package sinks_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"ecad/sinks"
	. "ecad/sinks/internal/sinktest"
)

// keyed is a sink with a lane for each key, like a webhook.
type keyed func(context.Context, *sinks.Action) error

func (keyed) Limits() sinks.Limits                        { return sinks.Limits{InFlight: 64} }
func (keyed) Route(action *sinks.Action) ([]byte, uint32) { return action.Key, 0 }
func (keyed) Probe(context.Context) error                 { return nil }
func (keyed) Close() error                                { return nil }

func (k keyed) Send(ctx context.Context, _ sinks.Lane, batch []sinks.Action) (int, error) {
	if err := k(ctx, &batch[0]); err != nil {
		return 0, err
	}
	return 1, nil
}

// inFakeTime runs a test on a clock that moves only when every goroutine waits.
func inFakeTime(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func TestRetries(t *testing.T) {
	inFakeTime(t, "max_attempts counts each action's tries", func(t *testing.T) {
		var tries atomic.Int64
		run := Start(t, keyed(func(context.Context, *sinks.Action) error { tries.Add(1); return errors.New("refused") }), 3)
		run.Drain(Actions(1, 2, 1)...)
		if dead := run.Dead(); tries.Load() != 6 || len(dead) != 2 || dead[0].Cause != "gave up at attempt 3 (max_attempts): refused" {
			t.Fatalf("%d tries, dead letters %v", tries.Load(), dead)
		}
	})
	inFakeTime(t, "giving up on every action is not a recovery", func(t *testing.T) {
		run := Start(t, keyed(func(_ context.Context, action *sinks.Action) error {
			if action.Sequence <= 2 {
				return errors.New("down")
			}
			return nil
		}), 3)
		run.Drain(Actions(1, 2, 1)...)
		if log := run.Log(); !strings.Contains(log, "being retried") || strings.Contains(log, "recovered") {
			t.Fatalf("with only dead letters, the log is:\n%s", log)
		}
		run.Drain(Actions(3, 2, 1)...)
		if log := run.Log(); strings.Count(log, "recovered") != 1 {
			t.Fatalf("after a delivery, the log is:\n%s", log)
		}
	})

	inFakeTime(t, "a hold outlasts max_attempts, slowly and with one line of log", func(t *testing.T) {
		var mended atomic.Bool
		run := Start(t, keyed(func(context.Context, *sinks.Action) error {
			if mended.Load() {
				return nil
			}
			return &sinks.Failure{Fault: sinks.BadSink, AllLanes: true, Err: errors.New("forbidden")}
		}), 1, Actions(1, 500, 500)...)
		time.Sleep(time.Hour)
		if status := run.Dispatcher.Status(); status.State != sinks.Held || status.FailedAttempts > 64+3600 || run.Unsettled() != 500 {
			t.Fatalf("%d unsettled, %+v", run.Unsettled(), status)
		}
		mended.Store(true)
		run.Drain()
		if log := run.Log(); strings.Count(log, "is held") != 1 || strings.Count(log, "recovered") != 1 || len(run.Dead()) > 0 {
			t.Fatalf("%d dead letters, log:\n%s", len(run.Dead()), log)
		}
	})
	inFakeTime(t, "a sink that is down gets one try for each key, then a trickle", func(t *testing.T) {
		run := Start(t, keyed(func(context.Context, *sinks.Action) error { return errors.New("down") }), 0, Actions(1, 5000, 5000)...)
		time.Sleep(time.Minute)
		if failed := run.Dispatcher.Status().FailedAttempts; failed < 5000+60 || failed > 5000+64+60*20 {
			t.Fatalf("%d requests in a minute", failed)
		}
	})
	inFakeTime(t, "Retry-After for all lanes holds back new keys too", func(t *testing.T) {
		began := time.Now()
		run := Start(t, keyed(func(context.Context, *sinks.Action) error {
			if since := time.Since(began); since == 0 {
				return &sinks.Failure{Err: errors.New("slow down"), RetryAfter: 20 * time.Second, AllLanes: true}
			} else if since < 20*time.Second {
				t.Errorf("a request after %s", since)
			}
			return nil
		}), 0, Actions(1, 1, 9)...)
		time.Sleep(time.Second)
		run.Drain(Actions(2, 5, 9)...)
	})
	inFakeTime(t, "many failing keys leave a healthy one its pace", func(t *testing.T) {
		run := Start(t, keyed(func(_ context.Context, action *sinks.Action) error {
			time.Sleep(10 * time.Millisecond)
			if string(action.Key) == "healthy" {
				return nil
			}
			return errors.New("500")
		}), 0, Actions(1, 1000, 1000)...)
		time.Sleep(2 * time.Minute)
		for i := range 50 {
			began := time.Now()
			run.Add(Action(2000+i, "healthy", "1"))
			run.Await("the healthy key", func() bool { return run.Unsettled() == 1000 })
			if time.Since(began) > 100*time.Millisecond {
				t.Fatalf("action %d took %s", i, time.Since(began))
			}
			time.Sleep(time.Duration(i) * 20 * time.Millisecond)
		}
	})
	inFakeTime(t, "a healthy key does not wait for a burst of failing ones to be tried slowly", func(t *testing.T) {
		began := time.Now()
		run := Start(t, keyed(func(_ context.Context, action *sinks.Action) error {
			time.Sleep(10 * time.Millisecond)
			if string(action.Key) == "healthy" {
				return nil
			}
			return errors.New("500")
		}), 0, append(Actions(1, 400, 400), Action(401, "healthy", "1"))...)
		run.Await("the healthy key", func() bool { return run.Unsettled() == 400 })
		if time.Since(began) > 100*time.Millisecond {
			t.Fatalf("it took %s", time.Since(began))
		}
	})
}

func TestAnIdleDispatcherAddsNoDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		run := Start(t, keyed(func(context.Context, *sinks.Action) error { return nil }), 0)
		time.Sleep(time.Hour)
		run.Add(Actions(1, 3, 1)...)
		synctest.Wait()
		if run.Unsettled() != 0 || run.Log() != "" {
			t.Fatalf("%d actions wait for the clock; log: %s", run.Unsettled(), run.Log())
		}
	})
}

func TestStopping(t *testing.T) {
	for _, c := range []struct {
		name           string
		cause          error
		request, takes time.Duration
		left           int
	}{
		{"a request in flight may finish", nil, time.Second, time.Second, 1},
		{"but not for ever", nil, time.Hour, 3 * time.Second, 2},
		{"an abort does not wait", sinks.ErrAbort, time.Second, 0, 2},
	} {
		inFakeTime(t, c.name, func(t *testing.T) {
			ctx, cancel := context.WithCancelCause(t.Context())
			defer cancel(nil)
			queue, began := NewQueue(Actions(1, 2, 1)...), time.Now()
			Must(t, sinks.NewDispatcher("test", keyed(func(ctx context.Context, _ *sinks.Action) error {
				cancel(c.cause)
				select {
				case <-time.After(c.request):
					return nil
				case <-ctx.Done():
					return ctx.Err()
				}
			}), queue, sinks.Options{MaxAttempts: 1}).Run(ctx))
			if time.Since(began) != c.takes || queue.Unsettled() != c.left || len(queue.Dead()) > 0 {
				t.Fatalf("took %s, left %d, dead letters %d", time.Since(began), queue.Unsettled(), len(queue.Dead()))
			}
		})
	}
}

type brokenQueue struct {
	*Queue
	broken string
}

func (q brokenQueue) fail(operation string) error {
	if q.broken == operation {
		return errors.New("disk full")
	}
	return nil
}

func (q brokenQueue) Read(from uint64, maxBytes int) ([]sinks.Action, error) {
	actions, _ := q.Queue.Read(from, maxBytes)
	return actions, q.fail("reading the queue")
}
func (q brokenQueue) Delivered([]sinks.Action) error  { return q.fail("recording a delivery") }
func (q brokenQueue) Bury(sinks.Action, string) error { return q.fail("recording a dead letter") }

func TestAFailingQueueEndsTheRun(t *testing.T) {
	sink := keyed(func(_ context.Context, action *sinks.Action) error {
		if action.Sequence == 2 {
			return &sinks.Failure{Fault: sinks.BadAction, Err: errors.New("400")}
		}
		return nil
	})
	for _, operation := range []string{"reading the queue", "recording a delivery", "recording a dead letter"} {
		inFakeTime(t, operation, func(t *testing.T) {
			err := sinks.NewDispatcher("test", sink, brokenQueue{NewQueue(Actions(1, 3, 3)...), operation}, sinks.Options{}).Run(t.Context())
			if err == nil || err.Error() != operation+": disk full" {
				t.Fatalf("got %v", err)
			}
		})
	}
}

// Lanes that overflowed in an outage read the queue again, which must not take one pass for each of them.
func TestRecoveringLanesShareTheirReads(t *testing.T) {
	for _, keys := range []int{1, 50, 3000} {
		inFakeTime(t, fmt.Sprint(keys, " keys"), func(t *testing.T) {
			const count = 30000
			began := time.Now()
			actions := make([]sinks.Action, count)
			random := rand.New(rand.NewPCG(1, 1))
			for i := range actions {
				actions[i] = Action(i+1, fmt.Sprint(random.IntN(keys)), `"`+strings.Repeat("x", 1500)+`"`)
			}
			run := Start(t, keyed(func(context.Context, *sinks.Action) error {
				time.Sleep(time.Millisecond)
				if time.Since(began) < time.Minute {
					return errors.New("down")
				}
				return nil
			}), 0, actions...)
			time.Sleep(time.Minute)
			run.Drain()
			if run.Reads() > count*min(5+keys/2, 30) {
				t.Fatalf("read %d actions to deliver %d", run.Reads(), count)
			}
		})
	}
}
