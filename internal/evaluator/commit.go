package evaluator

import (
	"cmp"

	"ecad/change"
	"ecad/internal/state"
)

// BatchBytes is the size at which a batch is committed as soon as the disk is free.
const BatchBytes = 1 << 20

// countsEvery is the most actions for which CommitIfLarge leaves the rules' counts unsaved.
const countsEvery = 50_000

// batch describes what has been evaluated since the last commit.
type batch struct {
	sequence, given      uint64 // the writer's at that commit
	transactions, writes uint64
	dirty                bool
	awaited              bool // it holds a command, whose caller may be waiting
	crossedGap           bool
	voidedCopies         bool
}

// Checkpoint describes a commit.
type Checkpoint struct {
	Position change.Position // nil before the first start
	Sequence uint64          // the last one given out
	Actions  uint64          // and dead letters, in this commit
	Command  uint64          // the serial of the last one applied; 0 if that is not known yet
	AfterGap bool            // Position need not follow the earlier ones
}

// Uncommitted reports whether there is anything to commit, and whether a sink or a caller is waiting for it.
func (e *Evaluator) Uncommitted() (some, awaited bool) {
	awaited = e.batch.awaited || e.writer.Sequence() != e.batch.sequence
	return awaited || e.batch.dirty, awaited
}

// OutboxRoom returns how many more bytes of actions and dead letters fit under max_outbox, counting those that are not
// committed yet. It is negative once a step has gone past the limit.
func (e *Evaluator) OutboxRoom() int64 {
	return int64(e.view.Settings.MaxOutbox) - e.writer.OutboxBytes()
}

// DiskRoom is the store's.
func (e *Evaluator) DiskRoom() int64 { return e.options.Store.DiskRoom() }

// Commit stores position, clock, rule state and actions as one, and returns while the disk syncs.
func (e *Evaluator) Commit() error {
	if e.engine != nil && e.Err() == nil {
		e.engine.Flush()
	}
	e.saveShard()
	if err := e.Err(); err != nil {
		return err
	}
	checkpoint := Checkpoint{
		Position: e.view.Position, Sequence: e.writer.Sequence(), Actions: e.writer.Given() - e.batch.given,
		Command: e.commands.applied, AfterGap: e.batch.crossedGap,
	}
	if checkpoint.Position != nil {
		e.writer.Set(state.Position.Key(), []byte(checkpoint.Position.Token()))
		e.forgetReachedShapes()
	}
	if err := e.Err(); err != nil { // those writes may have spilled, and found the disk full
		return err
	}
	if e.recorder == nil { // a reader's are chunks of its log
		e.view.Actions += checkpoint.Actions
	}
	e.batch = batch{sequence: checkpoint.Sequence, given: e.writer.Given()}
	return e.writer.Commit(e.driver.Committing(checkpoint))
}

// CommitIfLarge keeps the batch within bounds. Call it between the parts of long work.
func (e *Evaluator) CommitIfLarge() {
	if e.writer.IsFull() || e.writer.Size() >= BatchBytes && !e.Syncing() {
		// Under large transactions every commit is made here, and never by the driver, which otherwise saves the counts.
		if e.engine != nil && e.writer.Given()-e.countedAt >= countsEvery {
			e.countedAt = e.writer.Given()
			e.engine.SaveCounts()
		}
		e.fail(e.Commit())
	}
}

// CommitAndWait makes the store's queues and dead letters show all that is evaluated.
func (e *Evaluator) CommitAndWait() error {
	err := e.Commit()
	e.writer.Wait()
	return cmp.Or(err, e.options.Store.Err())
}

// Syncing reports whether the last commit is not durable yet.
func (e *Evaluator) Syncing() bool {
	select {
	case <-e.writer.Synced():
		return false
	default:
		return true
	}
}

// CommitThrough commits unless a sequence number is committed already. The channel is closed once it is durable.
func (e *Evaluator) CommitThrough(sequence uint64) (synced <-chan struct{}, err error) {
	if sequence > e.batch.sequence {
		err = e.Commit()
	}
	return e.writer.Synced(), err
}
