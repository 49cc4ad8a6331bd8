package evaluator

import (
	"errors"
	"fmt"

	"ecad/change"
	"ecad/internal/shardlog"
	"ecad/replication"
)

// replayer is nil unless the evaluator is a shard's. That takes the steps that record.go has written, and no others
// but its own timers.
type replayer struct {
	shardlog.Reader
	// step is the record that is being carried out, if isInStep. The timers before it are steps of their own.
	step     shardlog.Record
	isInStep bool
	rows     []change.Change // of the next step
	// skips is true until the first frame of a stream, which may begin before the shard's place.
	skips bool

	replayedPlans
}

// ErrCannotReplay is what keeps a shard's rules from running on this member. It may pass, when the config file is edited.
var ErrCannotReplay = errors.New("give this member the config file and the environment that the active member has")

func (r *replayer) dropFrame() {
	r.Reader, r.isInStep, r.rows, r.skips = shardlog.Reader{}, false, nil, true
}

func (e *Evaluator) addFrame(event *replication.Event) {
	r, skip := e.replayer, 0
	if r.skips {
		r.skips, skip = false, e.view.Shard.Place.Records
	}
	e.failReplay(r.Begin(shardlog.FrameOf(event), skip))
}

func (e *Evaluator) failReplay(err error) {
	if err != nil {
		e.fail(fmt.Errorf("%s cannot read its log after chunk %d: %w", e.view.Shard.ID, e.view.Shard.Place.Frame.Chunks, err))
	}
}

func (e *Evaluator) stepReplay() bool {
	r := e.replayer
	if !r.isInStep && !r.HasMore() {
		return false
	}
	for !r.isInStep && r.HasMore() && e.Err() == nil {
		e.failReplay(r.Next(&r.step))
		r.isInStep = r.step.Kind.IsStep()
		e.gather(&r.step)
	}
	if r.isInStep && e.Err() == nil && e.replay(&r.step) {
		e.view.Shard.Place, e.batch.dirty = r.Place(), true
		r.isInStep, r.rows = false, nil
	}
	return true
}

// gather hands a transaction's records to the assembler, which lets a large one spill.
func (e *Evaluator) gather(record *shardlog.Record) {
	switch record.Kind {
	case shardlog.Row:
		e.replayer.rows = append(e.replayer.rows, record.Change)
	case shardlog.Write:
		e.Add(&replication.Event{Kind: replication.Write, Change: record.Change})
	case shardlog.Message:
		e.Add(&replication.Event{Kind: replication.Message, Name: record.Name, Payload: record.Payload})
	case shardlog.Commit:
		e.Add(&replication.Event{Kind: replication.Commit, Commit: record.Commit, End: e.parsePosition(record.Position)})
		txn := e.next
		if txn == nil {
			return
		}
		txn.Clock = record.Time
		if altered := record.Control; altered != nil {
			txn.DroppedConstraints, txn.AlteredColumns = altered.DroppedConstraints, map[change.TableName][]string{}
			for _, alteration := range altered.Alterations {
				txn.Altered = append(txn.Altered, alteration.Table)
				if alteration.OnlyColumns {
					txn.AlteredColumns[alteration.Table] = alteration.Columns
				}
			}
		}
	}
}

func (e *Evaluator) parsePosition(token string) change.Position {
	position, err := e.options.ParsePosition(token)
	e.fail(err)
	return position
}

// replay carries out a step, or fires one timer that comes before it.
func (e *Evaluator) replay(step *shardlog.Record) (isDone bool) {
	switch step.Kind {
	case shardlog.Commit:
		e.stepTransaction()
		return e.next == nil
	case shardlog.Tick:
		if !e.moveClock(step.Time) {
			return false
		}
		e.view.Position = e.parsePosition(step.Position)
	case shardlog.Command:
		e.Apply(&Command{Kind: CommandKind(step.Verb), Time: step.Time, Name: step.Name, Token: step.Token, Payload: step.Payload})
	default:
		// The stream ends, and the next one comes to this step again.
		if e.view.Stuck = e.follow(step.Control); e.view.Stuck != nil {
			e.restart = true
			return false
		}
	}
	return true
}

// follow carries out an instruction. After an error it has changed nothing.
func (e *Evaluator) follow(in *shardlog.Instruction) error {
	r := e.replayer
	switch in.Op {
	case shardlog.Gap:
		e.noteGap()
		e.batch.crossedGap = true
	case shardlog.Restate:
		e.replayRestatement(in.Data)
	case shardlog.Match:
		e.replayMatch(in.Table, in.Data)
	case shardlog.Altered:
		if e.engine != nil { // else its copies are void already
			e.Altered(in.Table, in.Columns)
		}
	case shardlog.NewRows:
		e.engine.ShowNewRows(change.Commit{Position: in.Position, Time: in.Time}, []byte(in.Token), r.rows)
	case shardlog.Backfill:
		show, err := e.OpenBackfill(in.Rule, in.Where, in.Token, change.Commit{Position: in.Position, Time: in.Time})
		if err != nil {
			return fmt.Errorf("the backfill of %s: %s; %w", in.Rule, err.Error(), ErrCannotReplay)
		}
		show(r.rows)
	case shardlog.FollowBackfill:
		e.replayBackfillJob(in.Rule, in.HasJob)
		e.FollowBackfill(in.Rule, in.Token)
	case shardlog.BeginRecount:
		e.engine.BeginRecount(in.Rule, in.Token)
	case shardlog.CompleteRecount:
		e.CompleteRecount(in.Rule, in.Token)
	default:
		return e.followPlans(in)
	}
	return nil
}

// Seal ends a shard's steps for good, so that its children can copy its state. Its queues must be empty.
func (e *Evaluator) Seal() {
	e.engine.SaveCounts()
	e.view.Shard.Sealed, e.restart = true, true
}
