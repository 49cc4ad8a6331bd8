// Package health keeps a sink's status and logs its changes, for sinks.Dispatcher and exactlyonce.Runner alike.
package health

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"ecad/internal/backoff"
)

// The delays before a failed request is repeated, in the states Retrying and Held.
var (
	RetryDelay = backoff.Policy{First: 100 * time.Millisecond, Max: 5 * time.Second}
	HoldDelay  = backoff.Policy{First: time.Second, Max: 15 * time.Second}
)

// logEvery keeps a sink that flaps, or refuses every action, from flooding the log.
const logEvery = time.Minute

// State sums up how delivery is going.
type State string

// The states, which package sinks exports and explains.
const (
	OK       State = "ok"
	Retrying State = "retrying"
	Held     State = "held"
)

// Status is a sink's condition.
type Status struct {
	State          State
	LastError      string // stays after a recovery
	LastErrorAt    time.Time
	FailedAttempts uint64 // requests that failed, over all runs
	Superseded     uint64 // retried actions that gave way to newer writes, over all runs
	InFlight       int    // requests
	BlockedKeys    int    // lanes whose last request failed: webhook keys, Kafka partitions, or the file
}

// Tracker holds one sink's Status. The goroutine that runs the sink reports each request's outcome, and then the
// state that results. Any goroutine may call Status.
type Tracker struct {
	log *slog.Logger

	mu     sync.Mutex
	status Status

	logged           State // the last state that was logged, or OK
	loggedAt         time.Time
	recoveryUnlogged bool // trouble has been logged, and its end has not
	delivered        bool // the sink has accepted an action since its last failure
	warnedAt         map[string]time.Time
}

// NewTracker begins in the state OK. A nil log is silent.
func NewTracker(sink string, log *slog.Logger) *Tracker {
	if log == nil {
		log = slog.New(slog.DiscardHandler)
	}
	return &Tracker{log: log.With("sink", sink), status: Status{State: OK}, logged: OK, warnedAt: map[string]time.Time{}}
}

// Status returns the condition as it was last reported.
func (t *Tracker) Status() Status {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.status
}

// Delivered notes that the sink has accepted an action.
func (t *Tracker) Delivered() { t.delivered = true }

// Failed counts a request that failed.
func (t *Tracker) Failed(cause string) {
	t.delivered = false
	t.mu.Lock()
	defer t.mu.Unlock()
	t.status.LastError, t.status.LastErrorAt = cause, time.Now()
	t.status.FailedAttempts++
}

// DeadLettered counts a failed request whose actions became dead letters.
func (t *Tracker) DeadLettered(cause string) {
	t.Failed(cause)
	t.Warn("undeliverable actions became dead letters; see ecad dlq list", slog.String("error", cause))
}

// Superseded counts retried actions that gave way to newer writes, and logs those that are described.
func (t *Tracker) Superseded(count int, described [][]slog.Attr) {
	for _, attributes := range described {
		t.log.LogAttrs(context.Background(), slog.LevelWarn, "a retried dead letter is superseded: the newer values of its row stay", attributes...)
	}
	if more := count - len(described); more > 0 {
		t.log.Warn("more retried dead letters are superseded", "count", more)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.status.Superseded += uint64(count)
}

// Warn logs a message, unless it has done so within the last minute.
func (t *Tracker) Warn(message string, attributes ...slog.Attr) {
	if time.Since(t.warnedAt[message]) >= logEvery {
		t.warnedAt[message] = time.Now()
		t.log.LogAttrs(context.Background(), slog.LevelWarn, message, attributes...)
	}
}

// SetInFlight reports how many requests are under way.
func (t *Tracker) SetInFlight(requests int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.status.InFlight = requests
}

// SetState reports the state, and logs a change of it.
func (t *Tracker) SetState(state State, blockedKeys int) {
	t.mu.Lock()
	t.status.State, t.status.BlockedKeys = state, blockedKeys
	cause := t.status.LastError
	t.mu.Unlock()

	switch {
	case state == OK:
		// A sink is also OK once all that failed is dead-lettered. Only a delivery shows that it works.
		if t.recoveryUnlogged && t.delivered {
			t.recoveryUnlogged = false
			t.log.Info("delivery has recovered")
		}
		t.logged = OK
		return
	case state == t.logged:
		return
	case state == Held && (t.logged == Retrying || time.Since(t.loggedAt) >= logEvery):
		t.log.Error("delivery is held until the sink is put right; actions stay queued", "error", cause)
	case state == Retrying && time.Since(t.loggedAt) >= logEvery:
		t.log.Warn("delivery failed and is being retried", "error", cause)
	default:
		return
	}
	t.logged, t.loggedAt, t.recoveryUnlogged = state, time.Now(), true
}
