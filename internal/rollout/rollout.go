// Package rollout puts plans in force: at a start, at a reload, and when a copy must be taken anew. One change is
// under way at a time, and goes through these states:
//
//	checking ─ preparing ─┬──────────────────────── switching ─ idle
//	                      └─ copying ─ catching_up ─┘
//
// A failure in any of them leaves the previous plan in force. While a change is catching up, the next may begin,
// and takes its place.
package rollout

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"ecad/change"
	"ecad/internal/audit"
	"ecad/internal/config"
	"ecad/internal/ctxmutex"
	"ecad/internal/delivery"
	"ecad/internal/evaluator/loop"
	"ecad/internal/feeds"
	"ecad/internal/lookupclient"
	"ecad/internal/monitor"
	"ecad/internal/snapshot"
	"ecad/replication"
)

// Options say what a Rollout works with.
type Options struct {
	Source    replication.Source
	Loop      *loop.Loop
	Copier    *snapshot.Copier
	Backfills *snapshot.Backfills
	Auditor   *audit.Auditor
	Sinks     *delivery.Runners
	Feeds     *feeds.Feeds
	Lookups   *lookupclient.Client
	Log       *slog.Logger
	// Load reads a config file; with "", the daemon's own.
	Load func(path string) (*config.Config, config.Errors)
	// Streaming reports whether the log is being read.
	Streaming func() bool
	// DataDir is for messages.
	DataDir config.Path
	// These are the flags of ecad run.
	AcceptLogGap, AcceptLostStore, ResetAtStart bool
	// From is the flag of ecad setup.
	From string
}

// Rollout owns the state of the change that is under way. It is safe for concurrent use.
type Rollout struct {
	Options
	// lock is held for a change, but not while that catches up or waits for a sink.
	lock chan struct{}
	// postponed is the config that ecad was started with, while the previous rules run since its snapshots must wait.
	// Its state is copying. It changes only under the lock.
	postponed atomic.Pointer[config.Config]

	claiming   sync.Mutex // held by ClaimSlot
	hasClaimed bool

	discovery *discovery

	// transitions counts the times that the state has changed.
	transitions atomic.Uint64

	mu     sync.Mutex
	status monitor.ReloadStatus
}

// New returns one that is idle.
func New(options Options) *Rollout {
	r := &Rollout{Options: options, lock: make(chan struct{}, 1), status: monitor.ReloadStatus{State: monitor.ReloadIdle}}
	watcher, _ := options.Source.(replication.TableWatcher)
	r.discovery = &discovery{Rollout: r, watcher: watcher, round: ctxmutex.New(), failures: map[change.TableName]failedRead{}}
	return r
}

// Exclusively runs a function while no change is under way, and so no copy is being taken.
func (r *Rollout) Exclusively(ctx context.Context, do func() error) error {
	select {
	case r.lock <- struct{}{}:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	defer func() {
		r.enter(monitor.ReloadIdle)
		<-r.lock
	}()
	return do()
}

// Status never waits.
func (r *Rollout) Status() monitor.ReloadStatus {
	r.mu.Lock()
	status := r.status
	r.mu.Unlock()
	switch {
	case status.State != monitor.ReloadIdle:
	case r.postponed.Load() != nil:
		status.State = monitor.ReloadCopying
	case r.Loop.View().StagedRows != nil:
		status.State = monitor.ReloadCatchingUp
	}
	return status
}

func (r *Rollout) enter(state monitor.ReloadState) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if state != r.status.State {
		r.transitions.Add(1)
	}
	r.status.State = state
}

func (r *Rollout) noteOutcome(err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.status.At, r.status.Error = time.Now().UTC(), ""
	if err != nil {
		r.status.Error = err.Error()
		r.status.Failures++
	}
}
