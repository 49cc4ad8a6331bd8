// Package api is ecad's HTTP interface. The commands use the same routes, through the socket in data_dir.
package api

import (
	"context"
	"fmt"
	"net/http"
	"sync"

	"ecad/internal/cluster"
	"ecad/internal/config"
	"ecad/internal/daemon"
	"ecad/internal/monitor"
	"ecad/internal/provision"
	"ecad/internal/rollout"
)

type server struct {
	daemon *daemon.Daemon  // with shards, their reader
	member *cluster.Member // nil without a cluster
	mux    *router
	dryRun sync.Mutex // held while one runs, since each has a store of its own

	tally          tally
	joining        sync.Mutex // guards shardsActivity
	shardsActivity monitor.ShardsActivity
}

// Handler serves the routes to anyone. Put Guard in front of it on a network.
func Handler(d *daemon.Daemon) http.Handler { return newServer(d, nil) }

func newServer(d *daemon.Daemon, m *cluster.Member) *server {
	s := &server{daemon: d, member: m, mux: new(router)}
	s.mux.HandleFunc("GET /healthz", healthy)
	s.mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		writeReady(w, d.Ready(), "ecad is not reading the log; ecad status says why")
	})
	s.mux.HandleFunc("GET /v1/openapi.yaml", serveOpenAPI)
	routeConsole(s.mux)
	s.routeMetrics()
	s.routeInsight()
	s.routeOperations()
	s.routeLetters()
	s.routeChannels()
	return s
}

// These routes are only on the socket in data_dir, since they read the file that their caller names.
const (
	VerdictPath = "/local/verdict"
	// RefusalsPath gives only the verdict's mistakes. It is how an ecad check and a daemon meet if one is an earlier release.
	RefusalsPath = "/local/refusals"
)

// Judge answers them.
type Judge func(ctx context.Context, path string, deploy rollout.Deploy) (provision.Verdict, error)

// WithLocalRoutes adds those routes to a Handler.
func WithLocalRoutes(judge Judge, public http.Handler) http.Handler {
	s := &server{mux: new(router)}
	answer := func(r *http.Request) (provision.Verdict, error) {
		query := r.URL.Query()
		return judge(r.Context(), query.Get("config"), rollout.Deploy{ResetChanged: query.Get("reset_changed") == "true", Restart: query.Get("restart") == "true"})
	}
	handle(s, "GET "+VerdictPath, http.StatusOK, answer)
	handle(s, "GET "+RefusalsPath, http.StatusOK, func(r *http.Request) (config.Errors, error) {
		verdict, err := answer(r)
		return verdict.Mistakes, err
	})
	s.mux.Handle("/", public)
	return s.mux
}

func setCommonHeaders(w http.ResponseWriter) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	setCommonHeaders(w)
	if fallback, pattern := s.mux.Handler(r); pattern == "" {
		fallback.ServeHTTP(&noRoute{ResponseWriter: w, request: r}, r)
		return
	}
	s.mux.ServeHTTP(w, r)
}

// noRoute turns the mux's own 404 and 405 into problems.
type noRoute struct {
	http.ResponseWriter
	request *http.Request
}

func (n *noRoute) WriteHeader(status int) {
	detail := "there is no such route; /v1/openapi.yaml lists them"
	if status == http.StatusMethodNotAllowed {
		detail = fmt.Sprintf("this route takes %s, not %s", n.Header().Get("Allow"), n.request.Method)
	}
	writeProblem(n.ResponseWriter, newProblem(status, detail))
}

func (n *noRoute) Write(text []byte) (int, error) { return len(text), nil }

func healthy(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }

// writeReady gives no cause, since its route needs no token.
func writeReady(w http.ResponseWriter, isReady bool, otherwise string) {
	if isReady {
		fmt.Fprintln(w, "ok")
	} else {
		writeProblem(w, newProblem(http.StatusServiceUnavailable, otherwise))
	}
}
