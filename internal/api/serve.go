package api

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

// grace is how long requests get to finish once ecad stops.
const grace = time.Second

// Serve answers on a listener. stop returns once no handler is running, so the daemon can be closed.
func Serve(listener net.Listener, handler http.Handler, log *slog.Logger) (stop func()) {
	requests, cancel := context.WithCancel(context.Background())
	var running sync.RWMutex
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			running.RLock()
			defer running.RUnlock()
			if requests.Err() != nil {
				writeProblem(w, newProblem(http.StatusServiceUnavailable, "ecad is stopping"))
				return
			}
			handler.ServeHTTP(w, r)
		}),
		BaseContext:       func(net.Listener) context.Context { return requests },
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    64 << 10,
		ErrorLog:          slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	go func() { _ = server.Serve(listener) }() // it ends with the listener
	return func() {
		cancel()
		closing, done := context.WithTimeout(context.Background(), grace)
		defer done()
		if server.Shutdown(closing) != nil {
			_ = server.Close()
		}
		running.Lock()
		defer running.Unlock()
	}
}
