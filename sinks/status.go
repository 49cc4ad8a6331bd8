package sinks

import "time"

// State sums up how delivery is going.
type State string

// The states. A sink is in the worst state of any of its lanes.
const (
	OK       State = "ok"
	Retrying State = "retrying" // after a failure that may pass by itself
	Held     State = "held"     // until someone puts the sink right
)

// Status is a Dispatcher's condition. While it is not running, it is as the last run left it.
type Status struct {
	State          State
	LastError      string // stays after a recovery
	LastErrorAt    time.Time
	FailedAttempts uint64 // requests that failed, over all runs
	InFlight       int    // requests
	BlockedKeys    int    // lanes whose last request failed: webhook keys, Kafka partitions, or the file
}

// Status may be called at any time, from any goroutine.
func (d *Dispatcher) Status() Status {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.status
}

// logEvery keeps a sink that flaps, or refuses every action, from flooding the log.
const logEvery = time.Minute

func (r *run) noteFailure(failure *Failure, buried int, now time.Time) {
	r.mu.Lock()
	r.status.LastError, r.status.LastErrorAt = failure.Error(), now
	r.status.FailedAttempts++
	r.mu.Unlock()
	if buried > 0 && now.Sub(r.burialsLoggedAt) >= logEvery {
		r.burialsLoggedAt = now
		r.log.Warn("undeliverable actions became dead letters; see ecad dlq list", "error", failure.Error())
	}
}

// publish updates the status, and logs a change of state.
func (r *run) publish() {
	state := OK
	if r.held > 0 {
		state = Held
	} else if r.blocked > 0 {
		state = Retrying
	}
	r.mu.Lock()
	r.status.State, r.status.InFlight, r.status.BlockedKeys = state, r.inFlight, r.blocked
	cause := r.status.LastError
	r.mu.Unlock()

	switch {
	case state == r.logged:
		return
	case state == OK:
		r.log.Info("delivery has recovered")
	case state == Held && (r.logged == Retrying || time.Since(r.warnedAt) >= logEvery):
		r.warnedAt = time.Now()
		r.log.Error("delivery is held until the sink is put right; actions stay queued", "error", cause)
	case state == Retrying && time.Since(r.warnedAt) >= logEvery:
		r.warnedAt = time.Now()
		r.log.Warn("delivery failed and is being retried", "error", cause)
	default:
		return
	}
	r.logged = state
}
