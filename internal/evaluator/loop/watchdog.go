package loop

import (
	"context"
	"sync"
	"time"

	"ecad/internal/backoff"
	"ecad/internal/store"
)

// watchdog lets other goroutines see how long the present round has taken, and interrupt it. A round is a run of
// steps, or one interruptible request.
type watchdog struct {
	// lookups is cancelled by an interruption. Only the loop's goroutine reads or replaces it.
	lookups context.Context

	mu sync.Mutex
	activity
	writer      *store.Writer
	cancel      context.CancelFunc
	interrupted bool
	priorities  int  // calls of Prioritize that are not released
	parked      bool // a round was interrupted during one of them, so no step runs until all are released
}

type activity struct {
	round uint64
	since time.Time // zero between rounds
}

func (w *watchdog) reset(writer *store.Writer) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.writer, w.interrupted = writer, false
	w.lookups, w.cancel = context.WithCancel(context.Background())
}

func (w *watchdog) begin() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.activity = activity{w.round + 1, time.Now()}
}

func (w *watchdog) end() (interrupted bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.since = time.Time{}
	return w.interrupted
}

func (w *watchdog) look() activity {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.activity
}

func (w *watchdog) isParked() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.parked
}

// interrupt does nothing if that round is over.
func (w *watchdog) interrupt(round uint64) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.round != round || w.since.IsZero() || w.interrupted {
		return false
	}
	w.interrupted, w.parked = true, w.priorities > 0
	w.writer.Interrupt() // first, so that the dead letter of a cancelled lookup is never committed
	w.cancel()
	return true
}

func (w *watchdog) addPriority(count int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.priorities += count
	w.parked = w.parked && w.priorities > 0
}

// Prioritize says that a person is waiting. Until release is called, a step that keeps them waiting for longer than
// grace is interrupted and taken back, and then nothing is evaluated. Afterwards the step is evaluated anew, from
// its start. The caller must not wait for the log meanwhile.
func (l *Loop) Prioritize(grace time.Duration) (release func()) {
	l.watchdog.addPriority(+1)
	ctx, stop := context.WithCancel(context.Background())
	var watching sync.WaitGroup
	watching.Go(func() {
		for seen := l.watchdog.look(); backoff.Sleep(ctx, grace); seen = l.watchdog.look() {
			if !seen.since.IsZero() && l.watchdog.interrupt(seen.round) {
				l.options.Log.Warn("the rules were interrupted in a long step, which will be evaluated anew", "after", time.Since(seen.since).Round(time.Millisecond).String())
			}
		}
	})
	return sync.OnceFunc(func() {
		stop()
		watching.Wait()
		l.watchdog.addPriority(-1)
		signal(l.wake)
	})
}

// BusyFor returns how long the rules have been at their present step, or 0 if they are at none.
func (l *Loop) BusyFor() time.Duration {
	if since := l.watchdog.look().since; !since.IsZero() {
		return time.Since(since)
	}
	return 0
}

// InterruptAfter interrupts the present step if it is still going on after a grace. It does not wait for that.
func (l *Loop) InterruptAfter(grace time.Duration) {
	round := l.watchdog.look().round
	time.AfterFunc(grace, func() { l.watchdog.interrupt(round) })
}
