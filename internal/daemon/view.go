package daemon

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"ecad/change"
	"ecad/internal/redaction"
	"ecad/replication"
)

// State says what the daemon is doing about its source.
type State string

// The states.
const (
	Stopped    State = "stopped"
	Connecting State = "connecting"
	Standby    State = "standby" // another ecad holds the lock
	Streaming  State = "streaming"
	Blocked    State = "blocked" // connected, but the outbox is full
)

// view is what others may know of the evaluator without waiting for its turn.
type view struct {
	transactions, writes, reconnects atomic.Uint64
	actions                          atomic.Uint64 // and dead letters
	commands, applied                atomic.Uint64 // how many wait, and the last one's serial
	stored                           atomic.Uint64 // the newest command's serial
	outboxFull                       atomic.Bool

	mu     sync.Mutex
	viewed viewed
}

// viewed's maps and slices are replaced, never changed.
type viewed struct {
	state     State
	since     time.Time
	cause     string
	loggedAt  time.Time // the cause
	answered  bool      // the database has said, at some time, that another ecad holds the lock
	position  change.Position
	clock     time.Time
	backlog   replication.Backlog
	warnings  []SourceWarning
	pauses    pauses
	backfills []BackfillStatus
	reload    ReloadStatus
	withheld  []redaction.Withheld

	copying       *CopyStatus
	waitingCopies map[change.TableName]int64
}

func (v *view) get() viewed {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.viewed
}

func (v *view) update(change func(*viewed)) {
	v.mu.Lock()
	defer v.mu.Unlock()
	change(&v.viewed)
}

func (v *view) editBackfill(rule string, edit func(*BackfillStatus)) {
	v.update(func(v *viewed) {
		if at := slices.IndexFunc(v.backfills, func(s BackfillStatus) bool { return s.Rule == rule }); at >= 0 {
			v.backfills = slices.Clone(v.backfills)
			edit(&v.backfills[at])
		}
	})
}

func (v *view) noteReload(err error) {
	v.update(func(v *viewed) {
		v.reload.At, v.reload.Error = time.Now().UTC(), ""
		if err != nil {
			v.reload.Error = err.Error()
			v.reload.Failures++
		}
	})
}

// Ready reports whether the log is being read.
func (p *Daemon) Ready() bool { return p.view.get().state == Streaming && !p.view.outboxFull.Load() }

func (p *Daemon) noteStreaming() {
	var before viewed
	p.view.update(func(v *viewed) {
		before = *v
		if v.state != Streaming {
			v.state, v.since, v.cause = Streaming, time.Now(), ""
		}
	})
	if before.state != Streaming && (!p.options.UntilCaughtUp || before.cause != "") {
		p.log.Info("streaming", "source", p.Config().Source.URL.Value.String(), "position", before.position.String())
	}
}

// noteTrouble logs at the first failure, and then once a minute.
func (p *Daemon) noteTrouble(cause error, locked bool) (now viewed) {
	next, report := Connecting, false
	if locked {
		next = Standby
	}
	p.view.update(func(v *viewed) {
		if v.state == Streaming {
			p.view.reconnects.Add(1)
		}
		if v.state != next {
			v.state, v.since = next, time.Now()
		}
		report = v.cause == "" || time.Since(v.loggedAt) >= time.Minute
		if report {
			v.loggedAt = time.Now()
		}
		v.cause, v.answered = cause.Error(), v.answered || locked
		now = *v
	})
	if report && locked {
		p.log.Info("waiting: " + cause.Error())
	} else if report && (now.position != nil || now.answered) {
		p.log.Warn("not streaming; trying again", "error", cause.Error())
	}
	return now
}
