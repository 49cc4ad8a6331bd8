package commands

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"sync/atomic"

	"ecad/internal/evaluator"
	"ecad/internal/refusal"
	"ecad/rules"
)

// ResultPage is a run of a subscription's kept results, oldest first.
type ResultPage struct {
	Results []rules.Result `json:"results"`
	// Next is the value of after for the next page, which has results already if More.
	Next rules.Sequence `json:"next"`
	More bool           `json:"more"`
}

// UnmarshalJSON is for a page from another member. A rules.Sequence cannot read the text that it writes.
func (p *ResultPage) UnmarshalJSON(text []byte) error {
	var page struct {
		Results []struct {
			rules.Result
			Sequence uint64 `json:"sequence,string"`
		} `json:"results"`
		Next uint64 `json:"next,string"`
		More bool   `json:"more"`
	}
	err := json.Unmarshal(text, &page)
	*p = ResultPage{make([]rules.Result, len(page.Results)), rules.Sequence(page.Next), page.More}
	for i, read := range page.Results {
		read.Result.Sequence = rules.Sequence(read.Sequence)
		p.Results[i] = read.Result
	}
	return err
}

// Results returns only what is durable, so that a crash never takes back a result or its number.
func (s *Service) Results(ctx context.Context, name, id string, after rules.Sequence, limit int) (ResultPage, error) {
	page := ResultPage{Results: []rules.Result{}, Next: after}
	var synced <-chan struct{}
	err := s.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
		channel, err := s.Channel(name)
		if err != nil {
			return err
		}
		subscription, err := s.subscription(channel, e.Writer(), subscriptionKey{name, id})
		if err != nil {
			return err
		}
		if !channel.Keeps(subscription.Broker) {
			return refusal.New(refusal.ErrConflict, "the results of %q go to its broker and are not kept; set retain on the channel %s", id, name)
		}
		results, more := channel.Results(id, after, limit)
		if len(results) > 0 {
			page = ResultPage{results, results[len(results)-1].Sequence, more}
			synced, err = e.CommitThrough(uint64(page.Next))
		}
		return err
	})
	if err == nil && synced != nil {
		err = s.Loop.AwaitDurable(synced)
	}
	if err != nil {
		return ResultPage{}, err
	}
	return page, nil
}

// ResultWatchers wakes those who stream a subscription's results. The evaluator never waits for one.
type ResultWatchers struct {
	count atomic.Int64
	mu    sync.Mutex
	byKey map[subscriptionKey][]chan struct{}
}

// Watch signals news for a subscription until stop is called. Signals that are not taken merge into one.
func (w *ResultWatchers) Watch(channel, id string) (news <-chan struct{}, stop func()) {
	key, own := subscriptionKey{channel, id}, make(chan struct{}, 1)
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

// Wake is for rules.Host's Kept.
func (w *ResultWatchers) Wake(channel string, id []byte) {
	if w.count.Load() == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, watcher := range w.byKey[subscriptionKey{channel, string(id)}] {
		select {
		case watcher <- struct{}{}:
		default:
		}
	}
}
