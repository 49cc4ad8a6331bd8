package loop

import (
	"errors"
	"math"
	"time"

	"ecad/change"
	"ecad/internal/backoff"
	"ecad/internal/store"
)

const (
	readingStopped = "reading has stopped, and the database's log grows: "
	shardStopped   = "the shard has stopped, and falls behind in its log: "

	outboxFull   = "queued actions and dead letters have reached max_outbox; put the sink right, drop dead letters, or raise max_outbox"
	logFull      = "what waits to be sent to the shards' log topic has reached max_outbox; see ecad status for the shard that is behind"
	diskFull     = "the disk of data_dir is nearly full, counting the temporary files of a large transaction; " + store.DiskRemedy
	stepTooLarge = "one transaction, timer or slice of a backfill needs more space than is free on the disk of data_dir; " + store.DiskRemedy
)

// Blockage is a lack of room that keeps the loop from evaluating.
type Blockage struct {
	Since  time.Time
	Cause  string // for people, with the remedy
	ByDisk bool   // and not by max_outbox
}

// Blocked returns nil if there is room.
func (l *Loop) Blocked() *Blockage { return l.blocked.Load() }

// measureRoom returns how much more the outbox and the disk may take. One step may go past that.
func (w *worker) measureRoom() (room int64) {
	outbox, disk := w.evaluator.OutboxRoom(), w.evaluator.DiskRoom()
	switch {
	case outbox <= 0 && w.View().Layout != nil:
		w.block(logFull, "max_outbox", int64(w.View().Settings.MaxOutbox))
	case outbox <= 0:
		w.block(outboxFull, "max_outbox", int64(w.View().Settings.MaxOutbox))
	case w.oversized.mustWait(disk):
		w.block(stepTooLarge, "disk_room", disk)
	case disk <= 0:
		w.block(diskFull, "disk_room", disk)
	default:
		w.blocked.Store(nil)
		return min(outbox, disk)
	}
	return 0
}

func (w *worker) block(lack, limit string, size int64) {
	cause := readingStopped + lack
	if w.options.OwnConfig != nil {
		cause = shardStopped + lack
	}
	if known := w.Blocked(); known != nil && known.Cause == cause {
		return
	}
	w.blocked.Store(&Blockage{Since: time.Now(), Cause: cause, ByDisk: lack != outboxFull && lack != logFull})
	if time.Since(w.blockedWarnedAt) >= time.Minute || cause != w.warnedOf {
		w.blockedWarnedAt, w.warnedOf = time.Now(), cause
		w.options.Log.Warn(cause, limit, size)
	}
}

// mustGiveUpStep reports that the work since the last commit would have filled the disk, and can be taken back.
func (w *worker) mustGiveUpStep() bool {
	return errors.Is(w.evaluator.Err(), store.ErrDiskFull) && !w.isIrreversible
}

var oversizedRetry = backoff.Policy{First: 4 * time.Second, Max: 10 * time.Minute}

// reclaimTime is how long the store is given to free what a step that was taken back had written.
const reclaimTime = 3 * time.Second

// oversizedStep is one that was taken back because it would have filled the disk. Nobody knows how much it needs, and
// each try reads it from the database again. So it is tried ever more seldom, and at once when the room grows by a quarter.
type oversizedStep struct {
	after    change.Position
	failures int
	failedAt time.Time
	retryAt  time.Time // zero unless it waits
	room     int64     // the most that the disk had within reclaimTime
}

func (o *oversizedStep) note(after change.Position) {
	if o.after == nil || !o.after.Reached(after) {
		o.failures = 0
	}
	o.after, o.failures, o.failedAt, o.room = after, o.failures+1, time.Now(), math.MinInt64
	o.retryAt = o.failedAt.Add(oversizedRetry.After(2*o.failures - 1))
}

func (o *oversizedStep) mustWait(room int64) bool {
	switch {
	case o.retryAt.IsZero():
	case time.Since(o.failedAt) < reclaimTime:
		o.room = max(o.room, room)
	case time.Now().After(o.retryAt), room > o.room+max(o.room/4, 1<<20):
		o.retryAt = time.Time{}
	}
	return !o.retryAt.IsZero()
}
