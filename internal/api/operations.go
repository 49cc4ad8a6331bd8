package api

import (
	"cmp"
	"context"
	"io"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"time"

	"ecad/internal/cluster"
	"ecad/internal/commands"
	"ecad/internal/daemon"
	"ecad/internal/delivery"
	"ecad/internal/feeds"
	"ecad/internal/monitor"
	"ecad/internal/rollout"
)

// ReplayRequest picks retained actions.
type ReplayRequest struct {
	Since time.Time `json:"since"`
	Rule  string    `json:"rule,omitempty"`
}

const maxIdempotencyKey = 1024

// lineTypes are the names under which clients send one JSON value a line.
var lineTypes = []string{"application/x-ndjson", "application/ndjson", "application/jsonl"}

func (s *server) routeOperations() {
	d := s.daemon
	handle(s, "GET /v1/status", http.StatusOK, func(r *http.Request) (monitor.Status, error) {
		status, _, err := s.status(r.Context())
		return status, err
	})
	handle(s, "GET /v1/redactions", http.StatusOK, func(r *http.Request) (daemon.Redactions, error) { return d.Redactions(r.Context()) })
	handle(s, "POST /v1/reload", http.StatusOK, s.reload)
	for _, target := range []commands.Target{commands.RuleTarget, commands.SinkTarget} {
		for verb, paused := range map[string]bool{"pause": true, "resume": false} {
			handle(s, "POST /v1/"+string(target)+"s/{name}/"+verb, http.StatusOK, func(r *http.Request) (commands.PauseResult, error) {
				return s.setPaused(r, commands.Pause{Target: target, Name: r.PathValue("name"), Paused: paused})
			})
		}
	}
	handle(s, "POST /v1/rules/{name}/reset", http.StatusOK, func(r *http.Request) (rollout.ResetResult, error) {
		return d.Rollout.ResetRule(r.Context(), r.PathValue("name"))
	})
	handle(s, "POST /v1/sinks/{name}/reset", http.StatusOK, s.resetSink)
	handle(s, "POST /v1/feeds/{name}/reset", http.StatusOK, func(r *http.Request) (feeds.ResetResult, error) {
		return d.Feeds.Reset(r.Context(), r.PathValue("name"))
	})
	s.routeBackfills()
	handle(s, "POST /v1/sinks/{name}/replay", http.StatusOK, s.replay)
	handle(s, "POST /v1/events/{name}", http.StatusAccepted, s.raise)
}

func (s *server) reload(r *http.Request) (rollout.ReloadResult, error) {
	switch resets, err := strconv.ParseBool(cmp.Or(r.URL.Query().Get("reset_changed"), "false")); {
	case err != nil:
		return rollout.ReloadResult{}, badRequest("reset_changed is true or false")
	case resets:
		return s.daemon.Rollout.ReloadResetting(r.Context())
	}
	return s.daemon.Rollout.Reload(r.Context())
}

func (s *server) setPaused(r *http.Request, pause commands.Pause) (none commands.PauseResult, err error) {
	if query := r.URL.Query(); query.Has("now") {
		pause.Now, err = strconv.ParseBool(query.Get("now"))
		if err != nil || pause.Target != commands.RuleTarget || !pause.Paused {
			return none, badRequest("now is true or false, and goes only with the pause of a rule")
		}
	}
	result, err := s.daemon.Commands.SetPaused(r.Context(), pause)
	result.Applied = result.Applied && s.awaitEffect(r.Context(), func(int) bool { return true })
	return result, err
}

var askDiscard = newQuestion("discard", cluster.Write, func(ctx context.Context, d *daemon.Daemon, sink string) (int64, error) {
	return d.Sinks.Discard(ctx, sink)
})

func (s *server) resetSink(r *http.Request) (rollout.ResetResult, error) {
	result := rollout.ResetResult{Target: commands.SinkTarget, Name: r.PathValue("name")}
	each, err := askDiscard.ofAll(r.Context(), s, result.Name)
	for _, discarded := range each {
		result.Discarded += discarded
	}
	return result, err
}

type sinkReplay struct {
	Sink string `json:"sink"`
	ReplayRequest
}

var askReplay = newQuestion("replay", cluster.Write, func(ctx context.Context, d *daemon.Daemon, in sinkReplay) (delivery.ReplayResult, error) {
	return d.Sinks.Replay(ctx, in.Sink, in.Since, in.Rule)
})

func (s *server) replay(r *http.Request) (delivery.ReplayResult, error) {
	request, err := readJSON[ReplayRequest](r)
	if err == nil && request.Since.IsZero() {
		err = badRequest("since is missing; give a time such as 2026-03-01T09:30:00Z")
	}
	if err != nil {
		return delivery.ReplayResult{}, err
	}
	result := delivery.ReplayResult{Sink: r.PathValue("name")}
	each, err := askReplay.ofAll(r.Context(), s, sinkReplay{result.Sink, request})
	for _, part := range each {
		result.Actions += part.Actions
	}
	return result, err
}

func (s *server) raise(r *http.Request) (commands.EventResult, error) {
	key := r.Header.Get("Idempotency-Key")
	body, err := io.ReadAll(r.Body)
	if err == nil && len(key) > maxIdempotencyKey {
		err = badRequest("Idempotency-Key may have up to %d bytes", maxIdempotencyKey)
	}
	if err != nil {
		return commands.EventResult{}, err
	}
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); slices.Contains(lineTypes, mediaType) {
		return s.daemon.Commands.RaiseLines(r.Context(), r.PathValue("name"), body, key)
	}
	return s.daemon.Commands.Raise(r.Context(), r.PathValue("name"), body, key)
}
