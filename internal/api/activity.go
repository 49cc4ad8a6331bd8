package api

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"
	"time"

	"ecad/internal/cluster"
	"ecad/internal/daemon"
	"ecad/internal/monitor"
	"ecad/rules"
)

// HistoryReply holds the daemon's recent seconds, oldest first.
type HistoryReply struct {
	Samples []monitor.Sample `json:"samples"`
}

// WaitingReply holds what a rule has pending.
type WaitingReply struct {
	Waiting []rules.Waiting `json:"waiting"`
}

// ResultsReply holds a window rule's recent results, oldest first.
type ResultsReply struct {
	Results []rules.Results `json:"results"`
}

func (s *server) routeInsight() {
	handle(s, "GET /v1/feed", http.StatusOK, s.activity)
	handle(s, "GET /v1/history", http.StatusOK, s.history)
	handle(s, "GET /v1/rules/{name}/waiting", http.StatusOK, s.waiting)
	handle(s, "GET /v1/rules/{name}/results", http.StatusOK, func(r *http.Request) (ResultsReply, error) {
		each, err := askWindowResults.ofAll(r.Context(), s, r.PathValue("name"))
		return ResultsReply{joinResults(each)}, err
	})
}

type ruleKey struct {
	Rule string `json:"rule"`
	Key  string `json:"key"`
}

var askWaiting = newQuestion("waiting", cluster.Read, func(ctx context.Context, d *daemon.Daemon, in ruleKey) ([]rules.Waiting, error) {
	return d.Waiting(ctx, in.Rule, in.Key)
})

// These are the bounds that each shard's rules keep to.
const (
	maxWaiting      = 100
	maxResults      = 180
	maxResultGroups = 10
)

// waiting asks all shards even about one key, since its text may stand for several values, and its rule may be whole.
func (s *server) waiting(r *http.Request) (WaitingReply, error) {
	in := ruleKey{r.PathValue("name"), r.URL.Query().Get("key")}
	each, err := askWaiting.ofAll(r.Context(), s, in)
	all, limit := []rules.Waiting{}, maxWaiting
	for _, part := range each {
		all, limit = append(all, part...), max(limit, len(part))
	}
	if len(each) > 1 { // shorter keys first, which puts numbers in order
		slices.SortStableFunc(all, func(a, b rules.Waiting) int { return cmp.Or(len(a.Key)-len(b.Key), cmp.Compare(a.Key, b.Key)) })
	}
	return WaitingReply{all[:min(len(all), limit)]}, err
}

var askWindowResults = newQuestion("window-results", cluster.Read, func(ctx context.Context, d *daemon.Daemon, rule string) ([]rules.Results, error) {
	return d.WindowResults(ctx, rule)
})

// joinResults makes one of the shards' results for the same time.
func joinResults(each [][]rules.Results) []rules.Results {
	all, joined := slices.Concat(each...), []rules.Results{}
	slices.SortStableFunc(all, func(a, b rules.Results) int { return a.Time.Compare(b.Time) })
	for _, next := range all {
		if len(joined) == 0 || !joined[len(joined)-1].Time.Equal(next.Time) {
			joined = append(joined, next)
			continue
		}
		last := &joined[len(joined)-1]
		taken := min(len(next.Groups), maxResultGroups-len(last.Groups))
		last.Groups, last.Omitted = append(last.Groups, next.Groups[:taken]...), last.Omitted+next.Omitted+len(next.Groups)-taken
	}
	return joined[max(0, len(joined)-maxResults):]
}

var askActivity = newQuestion("activity", cluster.Read, func(_ context.Context, d *daemon.Daemon, after uint64) (monitor.ActivityPage, error) {
	return d.Activity.Page(after), nil
})

func (s *server) activity(r *http.Request) (page monitor.ActivityPage, err error) {
	var after uint64
	if text := r.URL.Query().Get("after"); text != "" {
		if after, err = strconv.ParseUint(text, 10, 64); err != nil {
			return page, badRequest("after must be the next of an earlier reply, not %q", text)
		}
	}
	if !s.hasShards() {
		return s.daemon.Activity.Page(after), nil
	}
	s.joining.Lock()
	defer s.joining.Unlock()
	now, pages := s.now(), map[int]monitor.ActivityPage{}
	for index, got := range askActivity.glance(r.Context(), s.member, func(index int) *asked[uint64] { return &asked[uint64]{now, s.shardsActivity.Cursor(index)} }) {
		if got.err == nil {
			pages[index] = got.answer
		}
	}
	return s.shardsActivity.Page(after, pages), nil
}

// askHistory takes and returns times by the reader's clock, which need not agree with that of the shard's member.
var askHistory = newQuestion("history", cluster.Read, func(_ context.Context, d *daemon.Daemon, in historySpan) ([]monitor.Sample, error) {
	ahead := time.Since(in.Now)
	samples := d.History.After(in.After.Add(ahead))
	for i := range samples {
		samples[i].Time = samples[i].Time.Add(-ahead)
	}
	return samples, nil
})

type historySpan struct {
	After time.Time `json:"after"`
	Now   time.Time `json:"now"`
}

func (s *server) history(r *http.Request) (reply HistoryReply, err error) {
	var after time.Time
	if text := r.URL.Query().Get("after"); text != "" {
		if after, err = time.Parse(time.RFC3339, text); err != nil {
			return reply, badRequest("after must be a time such as 2026-03-01T09:30:00Z, not %q", text)
		}
	}
	reply.Samples = s.daemon.History.After(after)
	if s.hasShards() && len(reply.Samples) > 0 {
		in := historySpan{reply.Samples[0].Time.Add(-monitor.SampleReach), time.Now()}
		for _, got := range askHistory.glance(r.Context(), s.member, toEach(asOf{}, in)) {
			monitor.AddSamples(reply.Samples, got.answer)
		}
	}
	return reply, nil
}
