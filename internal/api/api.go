// Package api is ecad's HTTP interface. The commands use the same routes, through the socket in data_dir.
package api

import (
	"fmt"
	"net/http"

	"ecad/internal/config"
	"ecad/internal/daemon"
)

type server struct {
	daemon *daemon.Daemon
	mux    *router
}

// Handler serves the routes to anyone. Put Guard in front of it on a network.
func Handler(d *daemon.Daemon) http.Handler {
	s := &server{daemon: d, mux: new(router)}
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

// RefusalsPath is a route that only the socket in data_dir has, since it reads the file that its caller names.
const RefusalsPath = "/local/refusals"

// WithLocalRoutes adds that route to a Handler.
func WithLocalRoutes(d *daemon.Daemon, public http.Handler) http.Handler {
	s := &server{daemon: d, mux: new(router)}
	handle(s, "GET "+RefusalsPath, http.StatusOK, func(r *http.Request) (config.Errors, error) {
		return d.Rollout.Refusals(r.Context(), r.URL.Query().Get("config"))
	})
	s.mux.Handle("/", public)
	return s.mux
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
	if s.daemon.Ready() {
		fmt.Fprintln(w, "ok")
	} else {
		writeProblem(w, newProblem(http.StatusServiceUnavailable, "ecad is not reading the log; ecad status says why"))
	}
}
