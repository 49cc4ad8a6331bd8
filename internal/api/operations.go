package api

import (
	"io"
	"net/http"
	"time"

	"ecad/internal/daemon"
)

// ReplayRequest picks retained actions.
type ReplayRequest struct {
	Since time.Time `json:"since"`
	Rule  string    `json:"rule,omitempty"`
}

const longestIdempotencyKey = 1024

func (s *server) routeOperations() {
	p := s.pipeline
	handle(s, "GET /v1/status", http.StatusOK, func(r *http.Request) (daemon.Status, error) { return p.Status(r.Context()) })
	handle(s, "GET /v1/redactions", http.StatusOK, func(r *http.Request) (daemon.Redactions, error) { return p.Redactions(r.Context()) })
	handle(s, "POST /v1/reload", http.StatusOK, func(r *http.Request) (daemon.ReloadResult, error) { return p.Reload(r.Context()) })
	for _, target := range []daemon.Target{daemon.RuleTarget, daemon.SinkTarget} {
		for verb, paused := range map[string]bool{"pause": true, "resume": false} {
			handle(s, "POST /v1/"+string(target)+"s/{name}/"+verb, http.StatusOK, func(r *http.Request) (daemon.PauseResult, error) {
				return p.SetPaused(r.Context(), target, r.PathValue("name"), paused)
			})
		}
	}
	handle(s, "POST /v1/rules/{name}/reset", http.StatusOK, func(r *http.Request) (daemon.ResetResult, error) {
		return p.ResetRule(r.Context(), r.PathValue("name"))
	})
	handle(s, "POST /v1/sinks/{name}/reset", http.StatusOK, func(r *http.Request) (daemon.ResetResult, error) {
		return p.ResetSink(r.Context(), r.PathValue("name"))
	})
	handle(s, "POST /v1/rules/{name}/backfill", http.StatusAccepted, func(r *http.Request) (daemon.BackfillStatus, error) {
		return p.Backfill(r.Context(), r.PathValue("name"))
	})
	handle(s, "DELETE /v1/rules/{name}/backfill", http.StatusOK, func(r *http.Request) (struct{}, error) {
		return struct{}{}, p.CancelBackfill(r.Context(), r.PathValue("name"))
	})
	handle(s, "POST /v1/sinks/{name}/replay", http.StatusOK, s.replay)
	handle(s, "POST /v1/events/{name}", http.StatusAccepted, s.raise)
}

func (s *server) replay(r *http.Request) (daemon.ReplayResult, error) {
	request, err := readJSON[ReplayRequest](r)
	if err == nil && request.Since.IsZero() {
		err = badRequest("since is missing; give a time such as 2026-03-01T09:30:00Z")
	}
	if err != nil {
		return daemon.ReplayResult{}, err
	}
	return s.pipeline.Replay(r.Context(), r.PathValue("name"), request.Since, request.Rule)
}

func (s *server) raise(r *http.Request) (daemon.EventResult, error) {
	key := r.Header.Get("Idempotency-Key")
	body, err := io.ReadAll(r.Body)
	if err == nil && len(key) > longestIdempotencyKey {
		err = badRequest("Idempotency-Key may have up to %d bytes", longestIdempotencyKey)
	}
	if err != nil {
		return daemon.EventResult{}, err
	}
	return s.pipeline.Raise(r.Context(), r.PathValue("name"), body, key)
}
