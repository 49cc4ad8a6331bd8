package api

import (
	"net/http"
	"strconv"
	"time"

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
	handle(s, "GET /v1/rules/{name}/waiting", http.StatusOK, func(r *http.Request) (reply WaitingReply, err error) {
		reply.Waiting, err = s.daemon.Waiting(r.Context(), r.PathValue("name"), r.URL.Query().Get("key"))
		return reply, err
	})
	handle(s, "GET /v1/rules/{name}/results", http.StatusOK, func(r *http.Request) (reply ResultsReply, err error) {
		reply.Results, err = s.daemon.WindowResults(r.Context(), r.PathValue("name"))
		return reply, err
	})
}

func (s *server) activity(r *http.Request) (page monitor.ActivityPage, err error) {
	var after uint64
	if text := r.URL.Query().Get("after"); text != "" {
		if after, err = strconv.ParseUint(text, 10, 64); err != nil {
			return page, badRequest("after must be the next of an earlier reply, not %q", text)
		}
	}
	return s.daemon.Activity.Page(after), nil
}

func (s *server) history(r *http.Request) (reply HistoryReply, err error) {
	var after time.Time
	if text := r.URL.Query().Get("after"); text != "" {
		if after, err = time.Parse(time.RFC3339, text); err != nil {
			return reply, badRequest("after must be a time such as 2026-03-01T09:30:00Z, not %q", text)
		}
	}
	return HistoryReply{s.daemon.History.After(after)}, nil
}
