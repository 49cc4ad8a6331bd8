package evaluator

import (
	"cmp"
	"errors"
	"time"

	"ecad/change"
	"ecad/internal/shardlog"
	"ecad/replication"
	"ecad/txnassembler"
)

// GapAccepted is a kind of event that no source sends: the next position is beyond a gap in the log.
const GapAccepted replication.EventKind = 0

// BeginStream drops what a broken stream has left unfinished, and says what the next one must read.
func (e *Evaluator) BeginStream() (from change.Position, tables []change.TableName) {
	e.restart = false
	e.dropTransaction()
	if e.replayer != nil {
		e.replayer.dropFrame()
		return e.view.Position, nil
	}
	e.redactions.tracker.Revert()
	e.view.RenewalWakeups++ // retries a renewal of copies that failed while the server was unreachable
	return e.view.Position, e.StreamedTables()
}

// dropTransaction also removes its scratch files. That cannot wait for the next event: if they fill the disk, none is read.
func (e *Evaluator) dropTransaction() {
	e.next = nil
	e.assembler.Reset()
	e.messages.reset()
}

// NeedsNewStream reports that the stream's tables or their settings are out of date. Nothing is evaluated until
// BeginStream.
func (e *Evaluator) NeedsNewStream() bool { return e.restart }

// HasTransaction reports that a whole transaction, or a shard's frame, waits for Step. Add may be called only when none does.
func (e *Evaluator) HasTransaction() bool {
	return e.next != nil || e.replayer != nil && (e.replayer.isInStep || e.replayer.HasMore())
}

// Add takes the next event of the log.
func (e *Evaluator) Add(event *replication.Event) {
	switch event.Kind {
	case replication.Created:
		e.noteCreated(event.Change.Table.TableName)
		return
	case replication.Dropped:
		e.noteDropped(event.Change.Table.TableName)
		return
	case GapAccepted:
		e.afterGap = true
		e.redactions.tracker.LoseTrack()
		e.noteGap()
		return
	case shardlog.FrameEvent:
		e.addFrame(event)
		return
	}
	if taken, err := e.messages.intercept(event, e.assembler); taken || err != nil {
		e.fail(err)
		return
	}
	txn, err := e.assembler.Add(event)
	if errors.Is(err, txnassembler.ErrUnknownPrepared) {
		e.options.Log.Warn("an XA transaction was committed unseen", "error", err.Error())
	} else if err != nil {
		e.fail(err)
		return
	}
	switch {
	case txn != nil:
		e.next = txn
		e.distrustFutureTime(txn)
	case event.End == nil:
	case event.Kind != replication.Progress || e.afterGap || positionChanged(e.view.Position, event.End):
		e.moveTo(event.End)
		e.CommitIfLarge()
	default:
		e.checkpointRedactions(event.End)
	}
}

func (e *Evaluator) noteGap() {
	e.writer.Leap() // data_dir may have been restored from a backup, and must not reuse sequence numbers
	e.view.Lineage.noteGap(e.writer)
	e.instruct(shardlog.Instruction{Op: shardlog.Gap})
}

// positionChanged reports whether a position is further on, or is the same place with another token. Ignoring the others keeps
// an idle stream from causing commits.
func positionChanged(known, reported change.Position) bool {
	return !known.Reached(reported) || reported.Reached(known) && reported.Token() != known.Token()
}

// distrustFutureTime keeps a wrong commit time from moving the clock. The clock never goes back, so all timers would
// fire at once, and later ones not before that time had really come.
func (e *Evaluator) distrustFutureTime(txn *txnassembler.Transaction) {
	if e.engine == nil || e.replayer != nil || !e.driver.IsAhead(txn.Clock) {
		return
	}
	clock := e.engine.Clock()
	if clock.Sub(e.view.FutureCommitAt) >= time.Minute {
		e.options.Log.Warn("a commit's time is far ahead of the server's clock, so it does not move ecad's", "time", txn.Clock, "position", txn.Commit.Position)
		e.view.FutureCommit, e.view.FutureCommitAt = txn.Commit, clock
	}
	txn.Clock = clock
}

// Step does the one thing that is due first, and reports whether there was any. The driver may commit, or change the
// plan, between any two steps.
//
// Each kind of work has a time, and is preceded by the timers that are due by then, one a step. Commands come
// before barriers, since a tick must not fire a timer that an earlier event has called off.
func (e *Evaluator) Step() bool {
	e.feeds.holdsStep = false
	if e.Err() != nil || e.afterGap && e.next == nil {
		return false
	}
	if e.replayer != nil {
		defer e.CommitIfLarge()
		e.heedHalts()
		return !e.restart && !e.view.Shard.Sealed && e.stepReplay()
	}
	e.dropOldRedactions()
	switch {
	case e.restart:
		return false
	case e.stepPlan(), e.stepCommand(time.Time{}), e.stepNewTable(), e.stepFeed(), e.stepBarrier(), e.stepTransaction():
		e.CommitIfLarge()
		return !e.feeds.holdsStep
	}
	return false
}

// reached reports whether all transactions up to a position are evaluated: ours is at or past it, or the next
// transaction ends after it.
func (e *Evaluator) reached(position change.Position) bool {
	return e.view.Position.Reached(position) || e.next != nil && !position.Reached(e.next.End)
}

// approach fires one timer that is due by a time, or gives way to a feed. When nothing is left before that time it moves
// the clock there, and returns true.
func (e *Evaluator) approach(to time.Time) (arrived bool) {
	if arrived = e.moveClock(to); arrived && e.engine != nil {
		e.recordTick(to)
	}
	return arrived
}

// moveClock is approach for a step whose own record has the time.
func (e *Evaluator) moveClock(to time.Time) (arrived bool) {
	if e.engine == nil {
		return true
	}
	if e.yieldToFeeds(to) {
		return false
	}
	if e.engine.FireTimer(to) {
		e.batch.dirty = true
		return false
	}
	e.engine.Advance(to)
	return e.Err() == nil
}

func (e *Evaluator) stepTransaction() bool {
	txn := e.next
	if txn == nil {
		return false
	}
	hasContent := txn.Len() > 0 || len(txn.Messages) > 0
	if hasContent && !e.moveClock(txn.Clock) {
		return true
	}
	if len(txn.Altered) > 0 {
		e.noteAltered(txn)
	}
	if hasContent || len(txn.Altered) > 0 {
		e.recordTransaction(txn)
	}
	if hasContent {
		e.fail(e.evaluate(txn))
	}
	end := txn.End
	e.fail(e.assembler.Done(txn))
	e.dropTransaction()
	if e.Err() == nil {
		e.moveTo(end)
	}
	return true
}

func (e *Evaluator) evaluate(txn *txnassembler.Transaction) error {
	if txn.Len() > 1 {
		defer e.folder.Close() // it may hold files, and the next transaction may be long in coming
	}
	if err := e.fillOldRows(txn); err != nil {
		return err
	}
	effect, err := e.folder.Fold(txn)
	if err == nil && e.pending != nil {
		err = e.pending.staged.Transaction(txn, effect)
	}
	if err != nil || e.engine == nil {
		return err
	}
	if e.view.Lineage.passesOver(txn.End) {
		return e.engine.PassOver(txn, effect)
	}
	e.view.Lineage.noteTransaction(e.writer, txn.End)
	if err := e.driver.Evaluating(txn, effect); err != nil {
		return err
	}
	err = cmp.Or(e.engine.Transaction(txn, effect), e.noteInserts(effect))
	e.driver.Evaluated()
	// Timers that the transaction has set for its own time fire in this step, so that they are committed with it.
	for err == nil && e.Err() == nil && e.engine.FireTimer(txn.Clock) {
	}
	e.view.Transactions++
	e.batch.transactions++
	e.view.Writes += uint64(txn.Len())
	e.batch.writes += uint64(txn.Len())
	return err
}

func (e *Evaluator) moveTo(end change.Position) {
	e.checkpointRedactions(end)
	if e.afterGap {
		e.crossGap(end)
		return
	}
	e.view.Position = end
	e.batch.dirty = true
}

// crossGap takes up a position that need not follow the last one at all.
func (e *Evaluator) crossGap(to change.Position) {
	if !to.Reached(e.view.Position) { // the log has another history, in which the old positions may never come
		e.commands.dueThrough = e.commands.last
		e.dropBarriers()
	}
	e.view.Position, e.afterGap = to, false
	e.voidCopies()
	e.voidNewRows()
	e.batch.crossedGap = true
	e.fail(e.Commit())
}
