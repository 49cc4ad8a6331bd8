package daemon

import (
	"context"
	"slices"
	"sync"
	"time"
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

type history struct {
	mu      sync.Mutex
	samples []Sample
}

// History returns the samples of the last five minutes that are after a time, oldest first.
func (p *Daemon) History(after time.Time) []Sample {
	p.history.mu.Lock()
	defer p.history.mu.Unlock()
	if from := slices.IndexFunc(p.history.samples, func(s Sample) bool { return s.Time.After(after) }); from >= 0 {
		return slices.Clone(p.history.samples[from:])
	}
	return []Sample{}
}

// keepHistory samples until stop is called, whatever becomes of the source.
func (p *Daemon) keepHistory() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		var before SourceStatus
		var actionsBefore uint64
		for last := time.Now(); ; {
			sleep(ctx, time.Second)
			if ctx.Err() != nil {
				return
			}
			now, source, actions := time.Now(), p.knownSource(nil), p.view.actions.Load()
			rate := func(count uint64) float64 { return float64(int64(10*float64(count)/now.Sub(last).Seconds()+0.5)) / 10 }
			p.history.add(Sample{
				Time: now.UTC().Truncate(time.Millisecond), LagBytes: source.LagBytes, LagSeconds: source.LagSeconds,
				Transactions: rate(source.Transactions - before.Transactions), Writes: rate(source.Writes - before.Writes), Actions: rate(actions - actionsBefore),
			})
			p.feed.nextSecond(now)
			last, before, actionsBefore = now, source, actions
		}
	})
	return func() { cancel(); running.Wait() }
}

func (h *history) add(sample Sample) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.samples = append(slices.Delete(h.samples, 0, max(0, len(h.samples)+1-historyLength)), sample)
}

// Inherited holds the counts that data_dir had when it was opened, by rule and by sink.
type Inherited struct {
	Fired, Failed map[string]uint64
	Settled       map[string]int64
}

// Inherited lets metrics count from zero. A stored count that a crash has set back a little would look like a reset,
// and all of it like an increase.
func (p *Daemon) Inherited() Inherited { return p.inherited }

func (p *Daemon) loadInherited() {
	p.inherited = Inherited{Fired: map[string]uint64{}, Failed: map[string]uint64{}, Settled: map[string]int64{}}
	for _, rule := range p.current.Load().Engine.StoredStatus(p.writer) {
		p.inherited.Fired[rule.Name], p.inherited.Failed[rule.Name] = rule.Fired, rule.Failed
	}
	for _, queue := range p.store.Queues() {
		backlog, _ := queue.Backlog() // the counts are right even so, and a reset must be able to mend the queue
		p.inherited.Settled[queue.Sink()] = backlog.Settled
	}
}
