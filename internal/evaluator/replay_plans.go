package evaluator

import (
	"bytes"
	"fmt"
	"time"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/internal/plan"
	"ecad/internal/shardlog"
	"ecad/internal/state"
	"ecad/rules"
)

// A shard stores the descriptions of up to three plans, so that it can go on from any step without the database.
var (
	namedKey   = state.Plans.Key("named") // the last that the log has described
	runningKey = state.Plans.Key("running")
	waitingKey = state.Plans.Key("waiting")
)

// replayedPlans saves a replayer from compiling and opening the same things at each step.
type replayedPlans struct {
	hasResumed bool
	named      *plan.Plan // its engine has not been started
	loader     *rules.CopyLoader
	loading    change.TableName
}

// compile reads this member's config file anew, since a plan may come with new sinks and secrets.
func (e *Evaluator) compile(description []byte) (*plan.Plan, error) {
	compiled, err := plan.Described(description, e.options.OwnConfig())
	if err != nil {
		return nil, fmt.Errorf("%w; %w", err, ErrCannotReplay)
	}
	return compiled, nil
}

// LastReplayed compiles the rules that ran last on a shard, and does not start them. They are nil if none did.
func (e *Evaluator) LastReplayed() (*rules.Engine, error) {
	description := e.writer.Get(runningKey)
	if description == nil {
		return nil, nil
	}
	last, err := e.compile(description)
	if err != nil {
		return nil, err
	}
	return last.Engine, nil
}

// refuseOwnLosses keeps this member's variables from discarding state. What the reader's own plan discards, it has asked about.
func (e *Evaluator) refuseOwnLosses(compiled *plan.Plan, describedAt []byte) error {
	if compiled.IsAsDescribed(e.writer.Get(describedAt)) {
		return nil
	}
	e.flush()
	losses := compiled.Engine.Losses(e.writer)
	if len(losses) > 0 && !e.options.ResetChanged {
		return fmt.Errorf("a variable of the rule %s has another value on this member than when the rule was put in force, which would discard its pending state (%s); %w; "+
			"or start it with --reset-changed", losses[0].Rule, losses[0].Held, ErrCannotReplay)
	}
	e.reportLosses(Switch{}, losses)
	return nil
}

// Resume starts a shard's rules as they were at its last commit, unless they are running. It may have none yet.
func (e *Evaluator) Resume() error {
	r := e.replayer
	if r.hasResumed {
		return nil
	}
	var plans [2]*plan.Plan
	for i, key := range [...][]byte{runningKey, waitingKey} {
		if description := e.writer.Get(key); description != nil {
			if plans[i], e.view.Stuck = e.compile(description); e.view.Stuck != nil {
				return e.view.Stuck
			}
		}
	}
	if plans[0] != nil {
		if e.view.Stuck = e.refuseOwnLosses(plans[0], runningKey); e.view.Stuck != nil {
			return e.view.Stuck
		}
	}
	r.hasResumed = true
	if running := plans[0]; running != nil {
		e.runReplayed(running, e.view.Clock)
	}
	if waiting := plans[1]; waiting != nil {
		e.pending = &pendingPlan{Switch: Switch{Plan: waiting}}
		e.openStaged()
	}
	return e.Err()
}

func (e *Evaluator) runReplayed(next *plan.Plan, now time.Time) {
	e.view.Settings = next.Config
	e.UseOwnSinks()
	e.startEngine(next, now)
	e.view.Started = true
	e.prune()
}

// UseOwnSinks has a shard deliver by the sinks' settings that this member's config file has now.
func (e *Evaluator) UseOwnSinks() {
	e.UseSettings(e.view.Settings.WithSinksOf(e.options.OwnConfig()))
	e.options.UseSinks(e.view.Settings)
}

// stopReplayed comes before a change that running rules must not see. The reader makes such a change only while its own
// rules take no steps, and follows it with a plan.
func (e *Evaluator) stopReplayed() {
	if e.engine != nil {
		e.engine.Flush()
		e.engine.SaveCounts()
		e.view.Clock = e.engine.Clock()
		e.engine.FreeCopyCaches()
	}
	e.engine, e.view.Started = nil, false
	e.writer.Delete(runningKey)
	e.dropWaiting()
}

func (e *Evaluator) dropWaiting() {
	e.pending, e.view.StagedRows = nil, nil
	e.writer.Delete(waitingKey)
}

// followPlans is follow for the instructions about plans and their copies.
func (e *Evaluator) followPlans(in *shardlog.Instruction) error {
	r := e.replayer
	if in.Op != shardlog.CopyRows && in.Op != shardlog.FinishCopy {
		r.loader = nil
	}
	switch in.Op {
	case shardlog.Plan:
		e.writer.Set(namedKey, in.Data)
		r.named = nil
	case shardlog.Reopened, shardlog.Unstage:
		e.dropWaiting()
	case shardlog.DropStaged:
		e.DropStagedCopies()
	case shardlog.DropCopies:
		e.stopReplayed()
		e.DropCopies()
	case shardlog.VoidCopies:
		e.engine.VoidCopies()
		e.stopReplayed()
	case shardlog.SkipTo:
		e.stopReplayed()
		e.SkipTo(e.parsePosition(in.Position))
	case shardlog.Reset:
		e.stopReplayed()
		e.ResetStopped(in.Rule)
	default:
		return e.followNamed(in)
	}
	return nil
}

// followNamed is for those that refer to the named plan.
func (e *Evaluator) followNamed(in *shardlog.Instruction) (err error) {
	r := e.replayer
	if in.Op == shardlog.Activate && e.runsAlready(in.Activation) {
		return nil
	}
	if r.named == nil || in.Op == shardlog.Activate { // a reload may be for a new value of a variable alone
		if r.named, err = e.compile(e.writer.Get(namedKey)); err != nil {
			return err
		}
	}
	switch in.Op {
	case shardlog.OpenStaged:
		e.flush()
		e.OpenStaged(r.named)
	case shardlog.Stage:
		e.flush()
		e.writer.Set(waitingKey, e.writer.Get(namedKey))
		e.pending = &pendingPlan{Switch: Switch{Plan: r.named}}
		e.openStaged()
	case shardlog.Activate:
		if err := e.refuseOwnLosses(r.named, namedKey); err != nil {
			return err
		}
		e.replayActivation(in)
	case shardlog.BeginCopy, shardlog.CopyRows, shardlog.FinishCopy:
		e.replayCopy(in)
	default:
		e.failReplay(fmt.Errorf("%w: it has the step %q", shardlog.ErrNewer, in.Op))
	}
	return nil
}

// runsAlready spares the shards a restart of their rules each time that another member becomes the reader.
func (e *Evaluator) runsAlready(how shardlog.Activation) bool {
	return how.IsStart && e.engine != nil && bytes.Equal(e.writer.Get(namedKey), e.writer.Get(runningKey)) && !rules.HasStagedCopies(e.writer)
}

func (e *Evaluator) replayActivation(in *shardlog.Instruction) {
	next := e.replayer.named
	e.replayer.named = nil
	if e.engine != nil {
		e.engine.Flush()
		e.engine.SaveCounts()
	}
	if in.Activation.Adopts {
		next.Engine.AdoptCopies(e.writer, in.Activation.Awaits)
		e.dropWaiting()
	}
	if in.Rule != "" {
		rules.Reset(e.writer, in.Rule)
	}
	e.writer.Set(runningKey, e.writer.Get(namedKey))
	e.Begin(e.parsePosition(in.Position), in.Activation.FirstClock)
	e.runReplayed(next, in.Time)
}

// replayCopy leaves the snapshot stored so that another loader can go on with it, since the shard may stop at any step.
func (e *Evaluator) replayCopy(in *shardlog.Instruction) {
	r := e.replayer
	switch {
	case in.Op == shardlog.BeginCopy:
		r.loader, r.loading = r.named.Engine.LoadCopy(e.writer, in.Table), in.Table
		if in.Data != nil {
			r.loader.Describe(codec.NewReader(in.Data).WholeTable())
		}
	case r.loader == nil || r.loading != in.Table:
		if r.loader, r.loading = r.named.Engine.ResumeCopy(e.writer, in.Table), in.Table; r.loader == nil {
			e.failReplay(fmt.Errorf("it has rows for a copy of %s that it has not begun", in.Table))
			return
		}
	}
	for i := range r.rows {
		r.loader.Add(r.rows[i].New)
	}
	r.loader.Flush()
	if in.Op == shardlog.FinishCopy {
		r.loader.Finish(in.Position, in.Time)
		r.loader = nil
	}
}
