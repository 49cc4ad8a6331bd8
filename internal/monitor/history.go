package monitor

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"ecad/internal/backoff"
)

const historyLength = 300

// Sample is one second of the daemon's life. Its rates are per second.
type Sample struct {
	Time         time.Time `json:"time"`
	Transactions float64   `json:"transactions"`
	Writes       float64   `json:"writes"`
	// Actions counts what went into the outbox, dead letters included.
	Actions    float64 `json:"actions"`
	LagBytes   int64   `json:"lag_bytes"`
	LagSeconds float64 `json:"lag_seconds"`
}

// History keeps the samples of the last five minutes. It is safe for concurrent use.
type History struct {
	mu      sync.Mutex
	samples []Sample
}

// After returns the samples that are after a time, oldest first.
func (h *History) After(after time.Time) []Sample {
	h.mu.Lock()
	defer h.mu.Unlock()
	if from := slices.IndexFunc(h.samples, func(s Sample) bool { return s.Time.After(after) }); from >= 0 {
		return slices.Clone(h.samples[from:])
	}
	return []Sample{}
}

// Keep takes a sample each second until ctx ends, and renews the activity's allowance.
func (h *History) Keep(ctx context.Context, activity *Activity, read func() (source SourceStatus, actions uint64)) {
	var before SourceStatus
	var actionsBefore uint64
	for last := time.Now(); backoff.Sleep(ctx, time.Second); {
		now := time.Now()
		source, actions := read()
		rate := func(count, before uint64) float64 {
			return math.Round(10*float64(count-min(count, before))/now.Sub(last).Seconds()) / 10
		}
		h.add(Sample{
			Time: now.UTC().Truncate(time.Millisecond), LagBytes: source.LagBytes, LagSeconds: source.LagSeconds,
			Transactions: rate(source.Transactions, before.Transactions), Writes: rate(source.Writes, before.Writes), Actions: rate(actions, actionsBefore),
		})
		activity.nextSecond(now)
		last, before, actionsBefore = now, source, actions
	}
}

func (h *History) add(sample Sample) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.samples = append(slices.Delete(h.samples, 0, max(0, len(h.samples)+1-historyLength)), sample)
}

// Inherited holds the counts that data_dir had when it was opened, by rule and by sink. Metrics subtract them: a stored
// count that a crash has set back a little would look like a reset, and all of it like an increase.
type Inherited struct {
	Fired, Failed map[string]uint64
	Settled       map[string]int64
}
