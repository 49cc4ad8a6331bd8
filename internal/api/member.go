package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"

	"ecad/internal/backoff"
	"ecad/internal/cluster"
	"ecad/internal/daemon"
	"ecad/internal/provision"
	"ecad/internal/rollout"
)

const (
	// takeoverWait is how long a request waits for some member to become active.
	takeoverWait = 5 * time.Second
	takeoverPoll = 50 * time.Millisecond
)

// memberServer answers for a cluster's member, whatever its role.
type memberServer struct {
	member *cluster.Member
	// own has the routes that are about this process, and are never passed on.
	own *router
	// direct has the routes that go to a shard without passing the active member.
	direct *router

	mu      sync.Mutex
	daemon  *daemon.Daemon // the latest
	handler http.Handler   // and its routes
}

// MemberHandler is Handler for a member of a cluster. It answers itself if it is active, and else asks the one that is.
func MemberHandler(m *cluster.Member) http.Handler {
	s := &memberServer{member: m, own: new(router), direct: new(router)}
	s.own.HandleFunc("GET /healthz", healthy)
	s.own.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		writeReady(w, m.Ready(), "this member is neither reading the log nor able to take over; ecad status says why")
	})
	s.own.Handle("GET /metrics", standbyMetrics(m.Cluster))
	s.own.HandleFunc("GET /v1/openapi.yaml", serveOpenAPI)
	routeConsole(s.own)
	s.direct.HandleFunc(questionRoute, s.serveQuestion)
	s.direct.HandleFunc(resultsRoute, func(w http.ResponseWriter, r *http.Request) { serveShardResults(m, w, r) })
	m.SetCourier(courierOf(m))
	return s
}

func (s *memberServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	setCommonHeaders(w)
	meant := r.Header.Get(MemberHeader)
	if meant != "" && meant != s.member.ID() {
		writeProblem(w, misdirected("this is another member than the one that was asked"))
		return
	}
	if _, pattern := s.direct.Handler(r); pattern == resultsRoute && s.member.Shards() > 1 || pattern == questionRoute && meant != "" {
		s.direct.ServeHTTP(w, r)
		return
	}
	isStatus := r.Method == http.MethodGet && r.URL.Path == "/v1/status"
	_, pattern := s.own.Handler(r)
	// A request for an open path has shown no token, so it must not be passed on with one, or begin a term.
	isOwn := pattern != "" || isOpen(r.URL.Path)
	ifActive := s.member.IfConfirmedActive
	if isOwn || isStatus { // these must answer while the database hangs
		ifActive = s.member.IfActive
	}
	for began := time.Now(); ; {
		if ifActive(r.Context(), func(ctx context.Context, d *daemon.Daemon) { serveInTerm(ctx, s.handlerOf(d), w, r) }) {
			return
		}
		s.handlerOf(nil) // lets go of the last term's memory
		if meant != "" {
			writeProblem(w, misdirected("the member that was asked is no longer active"))
			return
		}
		if isOwn {
			s.own.ServeHTTP(w, r)
			return
		}
		failure := forward(s.member, w, r)
		switch {
		case failure == nil:
			return
		case isStatus && s.member.IsRunning():
			writeJSON(w, http.StatusOK, "application/json", standbyStatus(r.Context(), s.member, failure))
			return
		case errors.Is(failure, errNoActive) && !s.member.AwaitsTerm():
			s.answerAlone(w, r)
			return
		case errors.Is(failure, errUnanswered) || time.Since(began) > takeoverWait || !backoff.Sleep(r.Context(), takeoverPoll):
			w.Header().Set("Retry-After", "1")
			writeProblem(w, newProblem(http.StatusServiceUnavailable, fmt.Sprintf("%v; see ecad status, and try again", failure)))
			return
		}
	}
}

// answerAlone is for a command without a daemon, and for a member that does not take over because of its config.
func (s *memberServer) answerAlone(w http.ResponseWriter, r *http.Request) {
	purpose := cluster.Write
	if r.Method == http.MethodGet || r.Method == http.MethodHead || r.URL.Path == "/v1/reload" {
		purpose = cluster.Read
	}
	answered := false
	err := s.member.Use(r.Context(), purpose, func(ctx context.Context, d *daemon.Daemon) error {
		if s.member.IsRunning() { // a stream of events would keep it from following the state
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, bodyTimeout)
			defer cancel()
		}
		answered = true
		serveInTerm(ctx, newServer(d, s.member), w, r)
		return nil
	})
	if !answered {
		writeProblem(w, problemOf(err))
	}
}

func (s *memberServer) handlerOf(d *daemon.Daemon) http.Handler {
	s.mu.Lock()
	defer s.mu.Unlock()
	if d == nil {
		s.daemon, s.handler = nil, nil
	} else if s.daemon != d {
		s.daemon, s.handler = d, newServer(d, s.member)
	}
	return s.handler
}

// MemberJudge is Rollout.JudgeFile for a member, whatever its role.
func MemberJudge(m *cluster.Member) Judge {
	return func(ctx context.Context, path string, deploy rollout.Deploy) (found provision.Verdict, err error) {
		ask := func(ctx context.Context, d *daemon.Daemon) error {
			found, err = d.Rollout.JudgeFile(ctx, path, deploy)
			return err
		}
		if !m.IfActive(ctx, func(ctx context.Context, d *daemon.Daemon) { _ = ask(ctx, d) }) {
			err = m.Use(ctx, cluster.Read, ask)
		}
		return found, err
	}
}
