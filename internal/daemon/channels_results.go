package daemon

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ecad/rules"
)

// ResultPage is a run of a subscription's kept results, oldest first.
type ResultPage struct {
	Results []rules.Result `json:"results"`
	// Next is the value of after for the next page, which has results already if More.
	Next rules.Sequence `json:"next"`
	More bool           `json:"more"`
}

// syncPatience is how long a reader waits for results to become durable.
const syncPatience = 30 * time.Second

// Results returns only what is durable, so that a crash never takes back a result or its number.
func (p *Daemon) Results(ctx context.Context, name, id string, after rules.Sequence, limit int) (ResultPage, error) {
	page := ResultPage{Results: []rules.Result{}, Next: after}
	err := p.inChannel(ctx, name, func(channel *rules.Channel) error {
		subscription, err := p.subscription(channel, name, id)
		if err != nil {
			return err
		}
		if !channel.Keeps(subscription.Broker) {
			return refuse(ErrConflict, "the results of %q go to its broker and are not kept; set retain on the channel %s", id, name)
		}
		if results, more := channel.Results(id, after, limit); len(results) > 0 {
			page = ResultPage{results, results[len(results)-1].Sequence, more}
		}
		return nil
	})
	ctx, cancel := context.WithTimeout(ctx, syncPatience)
	defer cancel()
	for wait := time.Millisecond; err == nil && len(page.Results) > 0 && p.store.Published() < uint64(page.Next); wait = min(2*wait, 20*time.Millisecond) {
		sleep(ctx, wait)
		err = context.Cause(ctx)
	}
	if err != nil {
		return ResultPage{}, err
	}
	return page, nil
}

// resultWatchers wakes those who stream a subscription's results. The evaluator never waits for one.
type resultWatchers struct {
	count atomic.Int64
	mu    sync.Mutex
	byKey map[subscriptionKey][]chan struct{}
}

// WatchResults signals news for a subscription until stop is called. Signals that are not taken merge into one.
func (p *Daemon) WatchResults(channel, id string) (news <-chan struct{}, stop func()) {
	w, key, own := &p.watchers, subscriptionKey{channel, id}, make(chan struct{}, 1)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byKey == nil {
		w.byKey = map[subscriptionKey][]chan struct{}{}
	}
	w.byKey[key] = append(w.byKey[key], own)
	w.count.Add(1)
	return own, func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.count.Add(-1)
		w.byKey[key] = slices.DeleteFunc(w.byKey[key], func(other chan struct{}) bool { return other == own })
		if len(w.byKey[key]) == 0 {
			delete(w.byKey, key)
		}
	}
}

func (w *resultWatchers) wake(channel string, id []byte) {
	if w.count.Load() == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, watcher := range w.byKey[subscriptionKey{channel, string(id)}] {
		signal(watcher)
	}
}
