// Package api is ecad's HTTP interface. The commands use the same routes, through the socket in data_dir.
package api

import (
	"fmt"
	"net/http"

	"ecad/internal/daemon"
)

type server struct {
	pipeline *daemon.Daemon
	mux      *router
}

// Handler serves the routes to anyone. Put Guard in front of it on a network.
func Handler(p *daemon.Daemon) http.Handler {
	s := &server{pipeline: p, mux: new(router)}
	s.mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	s.mux.HandleFunc("GET /readyz", s.ready)
	s.mux.HandleFunc("GET /v1/openapi.yaml", serveOpenAPI)
	s.routeConsole()
	s.routeMetrics()
	s.routeInsight()
	s.routeOperations()
	s.routeLetters()
	s.routeChannels()
	return s
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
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

// ready gives no cause, since it needs no token.
func (s *server) ready(w http.ResponseWriter, _ *http.Request) {
	if s.pipeline.Ready() {
		fmt.Fprintln(w, "ok")
	} else {
		writeProblem(w, newProblem(http.StatusServiceUnavailable, "ecad is not streaming; ecad status says why"))
	}
}
