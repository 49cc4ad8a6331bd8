package loop

import (
	"time"

	"ecad/internal/evaluator"
)

const (
	// A sync costs as much CPU as some dozens of actions. Once a batch holds busyActions, the next one gathers
	// for a linger; under a lighter load nothing waits.
	busyActions = 24
	linger      = 3 * time.Millisecond
	// Nobody waits for a commit without actions. Until it comes, a crash only repeats work.
	quietCommit = 500 * time.Millisecond
	// countsEvery is how often the rules' counts are saved.
	countsEvery = time.Second
)

// pacer decides when to commit.
type pacer struct {
	committedAt time.Time
	busy        bool // the last commit held busyActions
	countedAt   time.Time
	uncounted   bool // rules have fired since their counts were saved
}

// wait says what, besides a request, should begin the next round.
type wait struct {
	events <-chan struct{}
	eager  bool // the very next transaction, and not only a half-full inbox
	synced <-chan struct{}
	within time.Duration
}

func (p *pacer) committed(actions uint64, now time.Time) {
	p.committedAt = now
	p.busy = actions >= busyActions
	p.uncounted = p.uncounted || actions > 0
}

// pace commits if it is time to.
func (p *pacer) pace(e *evaluator.Evaluator, now time.Time) wait {
	some, awaited := e.Uncommitted()
	if e.Err() != nil || !some && !p.uncounted {
		return wait{eager: true, within: time.Hour}
	}
	gather := quietCommit
	if awaited && p.busy {
		gather = linger
	} else if awaited {
		gather = 0
	}
	if left := gather - now.Sub(p.committedAt); left > 0 {
		return wait{eager: !awaited, within: left}
	}
	if e.Syncing() {
		return wait{synced: e.Writer().Synced(), within: time.Hour}
	}
	counting := now.Sub(p.countedAt) >= countsEvery
	if counting && e.Engine() != nil {
		e.Engine().SaveCounts()
	}
	_ = e.Commit() // the evaluator keeps the error
	if counting {
		p.countedAt, p.uncounted = now, false
	}
	if p.busy {
		return wait{within: linger}
	}
	return wait{eager: true, within: quietCommit}
}
