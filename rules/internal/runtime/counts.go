package runtime

import (
	"sync/atomic"
	"time"

	"ecad/internal/state"
)

// Counts has a rule's firings and failures. It is stored only now and then, so a crash can leave it a little low.
type Counts struct {
	Fired       uint64    `json:"fired"`
	Failed      uint64    `json:"failed"`
	LastFiredAt time.Time `json:"last_fired_at,omitzero"`
	LastError   string    `json:"last_error,omitempty"`
	LastErrorAt time.Time `json:"last_error_at,omitzero"`
}

type failure struct {
	cause string
	at    time.Time
}

type counts struct {
	fired, failed atomic.Uint64
	firedAt       atomic.Int64 // Unix microseconds
	failure       atomic.Pointer[failure]
	saved         uint64 // fired + failed at the last SaveCounts
}

func (c *counts) noteFiring(at time.Time) {
	c.fired.Add(1)
	if micros := at.UnixMicro(); micros != c.firedAt.Load() { // a load is cheaper than a store
		c.firedAt.Store(micros)
	}
}

// Counts may be called from any goroutine.
func (r *Rule) Counts() Counts {
	c := Counts{Fired: r.counts.fired.Load(), Failed: r.counts.failed.Load()}
	if c.Fired > 0 {
		c.LastFiredAt = time.UnixMicro(r.counts.firedAt.Load()).UTC()
	}
	if last := r.counts.failure.Load(); last != nil {
		c.LastError, c.LastErrorAt = last.cause, last.at
	}
	return c
}

// countsRecord names the shard that has counted. A new shard begins with another's state, and must not repeat its counts.
type countsRecord struct {
	Counts
	Shard int `json:"shard,omitempty"`
}

// StoredCounts reads a rule's counts as they were last saved.
func StoredCounts(store state.Store, rule string) (c Counts) {
	state.Load(store, state.Counts.Key(rule), &c)
	return c
}

func (rt *Runtime) loadCounts() {
	for _, r := range rt.Rules {
		var c countsRecord
		if key := state.Counts.Key(r.Name); state.Load(rt.State, key, &c) && c.Shard != rt.Shard.Index {
			rt.State.Delete(key)
			c = countsRecord{}
		}
		r.counts.fired.Store(c.Fired)
		r.counts.failed.Store(c.Failed)
		r.counts.firedAt.Store(c.LastFiredAt.UnixMicro())
		r.counts.failure.Store(&failure{c.LastError, c.LastErrorAt})
		r.counts.saved = c.Fired + c.Failed
	}
}

// SaveCounts writes the counts that have changed.
func (rt *Runtime) SaveCounts() {
	for _, r := range rt.Rules {
		if total := r.counts.fired.Load() + r.counts.failed.Load(); total != r.counts.saved {
			r.counts.saved = total
			state.Save(rt.State, state.Counts.Key(r.Name), countsRecord{r.Counts(), rt.Shard.Index})
		}
	}
}
