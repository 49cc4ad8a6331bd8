package daemon

import (
	"time"

	"ecad/internal/state"
)

const (
	// A batch of batchBytes is committed as soon as the disk is free. At mostBatchBytes the evaluator waits for
	// the disk, so that a commit fits a memtable and its actions stay in memory until they are sent.
	batchBytes     = 1 << 20
	mostBatchBytes = 3 << 20
	// A sync costs as much CPU as some dozens of actions. Once a batch holds busyActions, the next one gathers
	// for a linger; under a lighter load nothing waits.
	busyActions = 24
	linger      = 3 * time.Millisecond
	// Nobody waits for a commit without actions. Until it comes, a crash only repeats work.
	quietCommit = 500 * time.Millisecond
	countsEvery = time.Second
)

// batch describes what has been evaluated since the last commit.
type batch struct {
	dirty        bool
	sequence     uint64 // the writer's at that commit
	busy         bool
	at           time.Time
	countedAt    time.Time
	uncounted    bool // rules have fired since their counts were saved
	fullWarnedAt time.Time
}

// pause says what the evaluator waits for.
type pause struct {
	eager  bool // the next transaction
	synced <-chan struct{}
	within time.Duration
}

// pace commits if it is time to.
func (p *Daemon) pace(now time.Time) pause {
	urgent := p.writer.Sequence() != p.batch.sequence
	if p.failure != nil || !urgent && !p.batch.dirty && !p.batch.uncounted {
		return pause{eager: true, within: time.Hour}
	}
	wait := quietCommit
	if urgent && p.batch.busy {
		wait = linger
	} else if urgent {
		wait = 0
	}
	if left := wait - now.Sub(p.batch.at); left > 0 {
		return pause{eager: !urgent, within: left}
	}
	if p.syncing() {
		return pause{synced: p.writer.Synced(), within: time.Hour}
	}
	p.fail(p.commit())
	if p.batch.busy {
		return pause{within: linger}
	}
	return pause{eager: true, within: quietCommit}
}

func (p *Daemon) commitIfLarge() error {
	if size := p.writer.Size(); p.failure != nil || size < batchBytes || size < mostBatchBytes && p.syncing() {
		return p.writer.Err()
	}
	return p.commit()
}

func (p *Daemon) syncing() bool {
	select {
	case <-p.writer.Synced():
		return false
	default:
		return true
	}
}

// commit stores position, clock, rule state and actions as one. It must come between moments.
func (p *Daemon) commit() error {
	now, reached := time.Now(), checkpoint{p.position, p.writer.Sequence()}
	actions := reached.sequence - p.batch.sequence
	p.batch.uncounted = p.batch.uncounted || actions > 0
	if p.engine != nil {
		p.engine.Flush()
		if now.Sub(p.batch.countedAt) >= countsEvery {
			p.engine.SaveCounts()
			p.batch.countedAt, p.batch.uncounted = now, false
		}
	}
	p.view.actions.Add(actions)
	var durable func()
	if p.position != nil {
		p.writer.Set(state.Position.Key(), []byte(p.position.Token()))
		durable = func() { p.confirmer.add(reached) }
		p.forgetReachedShapes()
	}
	p.batch.dirty, p.batch.sequence, p.batch.busy, p.batch.at = false, reached.sequence, actions >= busyActions, now
	p.fail(p.writer.Commit(p.feed.withCommit(durable)))
	return p.failure
}
