package sinks_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"ecad/sinks"
	. "ecad/sinks/internal/sinktest"
)

// receiver refuses the actions up to a sequence, and keeps the bodies of the others.
type receiver struct {
	mu       sync.Mutex
	badUntil uint64
	got      [][]byte
}

func (r *receiver) sink() sinks.Sink {
	return keyed(func(_ context.Context, action *sinks.Action) error {
		time.Sleep(time.Millisecond)
		r.mu.Lock()
		defer r.mu.Unlock()
		if action.Sequence <= r.badUntil {
			return &sinks.Failure{Fault: sinks.BadAction, Refused: true, Err: errors.New("400")}
		}
		r.got = append(r.got, action.Body)
		return nil
	})
}

func (r *receiver) mend() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.badUntil = 0
}

// wantRestOnce checks that whatever is no dead letter has arrived, in its key's order.
func (r *receiver) wantRestOnce(t *testing.T, run *Run, actions []sinks.Action) {
	t.Helper()
	dead := map[uint64]bool{}
	for _, letter := range run.Dead() {
		dead[letter.Action.Sequence] = true
	}
	WantOnce(t, slices.DeleteFunc(actions, func(a sinks.Action) bool { return dead[a.Sequence] }), r.got)
}

func TestASinkThatRefusesEverythingIsHeld(t *testing.T) {
	// An action with others of its key behind it gives way, four times a minute at most.
	for keys, most := range map[int]int{1: 100 + 40, 30: 100 + 40, 2000: 100} {
		inFakeTime(t, fmt.Sprint(keys, " keys"), func(t *testing.T) {
			to, actions := &receiver{badUntil: 2000}, Actions(1, 2000, keys)
			run := Start(t, to.sink(), 1, actions...)
			for range 600 {
				time.Sleep(time.Second)
				if status := run.Dispatcher.Status(); status.State != sinks.Held || !strings.Contains(status.LastError, "max_refusals") {
					t.Fatalf("%+v", status)
				}
			}
			if dead := len(run.Dead()); dead < 100 || dead > most || strings.Contains(run.Log(), "recovered") {
				t.Fatalf("%d dead letters, log:\n%s", dead, run.Log())
			}
			to.mend()
			run.Drain()
			run.AwaitState(sinks.OK)
			to.wantRestOnce(t, run, actions)
		})
	}
}

func TestRestartsMakeNoMoreDeadLetters(t *testing.T) {
	inFakeTime(t, "until an action is accepted", func(t *testing.T) {
		to, queue := &receiver{badUntil: 500}, NewQueue(Actions(1, 500, 5)...)
		for range 10 {
			run := Resume(t, to.sink(), 0, queue)
			time.Sleep(10 * time.Second)
			run.Stop()
		}
		if dead := len(queue.Dead()); dead != 100 {
			t.Fatalf("%d dead letters", dead)
		}
		to.mend()
		run := Resume(t, to.sink(), 0, queue)
		run.Drain()
		run.Stop()
		to.badUntil = 501
		Resume(t, to.sink(), 0, queue).Drain(Actions(501, 1, 1)...)
		if dead := len(queue.Dead()); dead != 101 {
			t.Fatalf("%d dead letters", dead)
		}
	})
}

func TestARunOfBadActionsEndsInDeadLetters(t *testing.T) {
	for _, c := range []struct {
		name      string
		bad, keys int
		within    time.Duration
	}{
		{"as many as the limit, on one key", 100, 1, time.Second},
		{"more, on one key", 120, 1, 10 * time.Minute},
		{"far more, each on its own key", 3000, 3010, 5 * time.Second},
	} {
		inFakeTime(t, c.name, func(t *testing.T) {
			to, actions := &receiver{badUntil: uint64(c.bad)}, Actions(1, c.bad+10, c.keys)
			run := Start(t, to.sink(), 0, actions...)
			time.Sleep(c.within)
			if status := run.Dispatcher.Status(); run.Unsettled() != 0 || len(run.Dead()) != c.bad || status.State != sinks.OK {
				t.Fatalf("%d unsettled, %d dead letters, %+v", run.Unsettled(), len(run.Dead()), status)
			}
			to.wantRestOnce(t, run, actions)
		})
	}
	inFakeTime(t, "more keys than fit in memory", func(t *testing.T) {
		to, queue := &receiver{badUntil: 200}, NewQueue(Actions(1, 201, 201)...)
		dispatcher := sinks.NewDispatcher("test", to.sink(), queue, sinks.Options{})
		dispatcher.Shrink(16<<10, 1, 1, 400, func(err error) { t.Error(err) })
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		Must(t, dispatcher.Run(ctx))
		if queue.Unsettled() != 0 || len(to.got) != 1 {
			t.Fatalf("%d unsettled, %d accepted", queue.Unsettled(), len(to.got))
		}
	})
}

func TestOneTopicsAcceptancesDoNotSpeakForAnother(t *testing.T) {
	inFakeTime(t, "", func(t *testing.T) {
		actions := Actions(1, 1000, 1000)
		for i := range actions {
			actions[i].Topic = []byte{"ab"[i%2]}
		}
		run := Start(t, keyed(func(_ context.Context, action *sinks.Action) error {
			if string(action.Topic) == "a" {
				return &sinks.Failure{Fault: sinks.BadAction, Refused: true, Err: errors.New("invalid")}
			}
			return nil
		}), 0, actions...)
		time.Sleep(time.Minute)
		if run.Unsettled() != 400 || len(run.Dead()) != 100 {
			t.Fatalf("%d unsettled, %d dead letters", run.Unsettled(), len(run.Dead()))
		}
	})
}

func TestAMootActionSaysNothingOfTheReceiver(t *testing.T) {
	inFakeTime(t, "", func(t *testing.T) {
		const good = 1001
		run := Start(t, keyed(func(_ context.Context, action *sinks.Action) error {
			if action.Sequence == good {
				return nil
			}
			moot := action.Sequence <= 200 || action.Sequence%2 == 0
			return &sinks.Failure{Fault: sinks.BadAction, Refused: true, Moot: moot, Err: errors.New("404")}
		}), 0)
		want := func(state sinks.State, dead, unsettled int) {
			t.Helper()
			time.Sleep(time.Minute)
			if status := run.Dispatcher.Status(); status.State != state || len(run.Dead()) != dead || run.Unsettled() != unsettled {
				t.Fatalf("%d dead letters, %d unsettled, %+v", len(run.Dead()), run.Unsettled(), status)
			}
		}
		run.Drain(Actions(1, 200, 200)...)
		want(sinks.OK, 0, 0)
		for sequence := 201; sequence <= 410; sequence++ {
			run.Add(Action(sequence, fmt.Sprint(sequence), "1"))
			time.Sleep(time.Millisecond)
		}
		want(sinks.Held, 100, 11)
		run.Add(Action(good, "good", "1"))
		want(sinks.OK, 105, 0)
	})
}
