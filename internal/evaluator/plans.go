package evaluator

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/plan"
	"ecad/internal/shardlog"
	"ecad/internal/state"
	"ecad/rules"
)

// Switch is a request to put a plan in force.
type Switch struct {
	Plan *plan.Plan
	// Reset names a rule whose state is to go.
	Reset string
	// ResetChanged lets the rules' state go that the plan cannot take over. Discarded, if set, is then told what went.
	ResetChanged bool
	Discarded    func([]config.Loss)
	// BoundAt, if set, is the end of the log just after the plan was bound. The names in its redact lists are known
	// to be right only from there on.
	BoundAt change.Position
	// PreparedAt, if set, is a position from which the server logs the tables that the plan's wildcards match.
	PreparedAt change.Position
	// Required means that ecad was started with the plan, and must not go on without it.
	Required bool
	// Activated, if set, is called before the commit that puts the plan in force.
	Activated func(*Evaluator)
	// Done, if set, gets the outcome of a switch that had to wait.
	Done func(error)
}

// pendingPlan takes over when the log reaches its snapshots. Until then the previous rules run, and the log keeps its
// staged copies up to date.
type pendingPlan struct {
	Switch
	staged *rules.StagedCopies
}

// ErrSuperseded is the outcome of a switch that was still waiting when another came.
var ErrSuperseded = errors.New("another reload has taken its place")

// Propose replaces the config of an evaluator whose rules have not started.
func (e *Evaluator) Propose(next *plan.Plan) { e.view.Plan, e.view.Settings = next, next.Config }

// Begin sets the position of an empty store. firstClock, if set, is where the clock begins.
func (e *Evaluator) Begin(position change.Position, firstClock time.Time) {
	e.view.Position, e.firstClock = position, firstClock
}

// Stage makes s the pending switch, superseding any other, until the log reaches the snapshots that were loaded for it.
// It reports whether there are such snapshots; if not, the caller goes on with ActivatePending.
func (e *Evaluator) Stage(s Switch) (waits bool) {
	before, keysOnly := e.StreamedTables(), e.KeysOnly()
	if e.pending != nil {
		s.Required = s.Required || e.pending.Required
		e.endPending(ErrSuperseded)
	}
	e.pending = &pendingPlan{Switch: s}
	e.openStaged()
	e.namePlan(s.Plan)
	e.instruct(shardlog.Instruction{Op: shardlog.Stage})
	e.restart = e.restart || !slices.Equal(before, e.StreamedTables()) || !maps.Equal(keysOnly, e.KeysOnly())
	return len(e.pending.staged.Positions) > 0
}

func (e *Evaluator) openStaged() {
	e.pending.staged = e.pending.Plan.Engine.StagedCopies(e.writer, e.options.ParsePosition)
	e.view.StagedRows = e.pending.staged.Rows()
}

// Pending returns the switch that waits, or nil.
func (e *Evaluator) Pending() *Switch {
	if e.pending == nil {
		return nil
	}
	return &e.pending.Switch
}

// StreamedTables includes a waiting plan's, so that its copies miss no transaction.
func (e *Evaluator) StreamedTables() (tables []change.TableName) {
	if e.engine != nil {
		tables = e.engine.Watched()
	}
	if e.pending != nil {
		tables = plan.Union(tables, e.pending.Plan.Engine.Watched())
	}
	return tables
}

func (e *Evaluator) endPending(outcome error) {
	done := e.pending.Done
	e.instruct(shardlog.Instruction{Op: shardlog.Unstage})
	e.pending, e.view.StagedRows = nil, nil
	e.view.RenewalWakeups++ // retries a renewal of copies that yielded to this switch
	if done != nil {
		done(outcome)
	}
}

func (e *Evaluator) stepPlan() bool {
	p := e.pending
	if p == nil || e.engine == nil || e.copies.void {
		return false
	}
	for _, position := range p.staged.Positions {
		if !e.reached(position) {
			return false
		}
	}
	// An event from before the snapshots is for the previous rules, and may call off a timer that is due by then.
	if !e.stepCommand(p.staged.Time) && e.approach(p.staged.Time) {
		e.driver.Uninterrupted(e.takeOver)
	}
	return true
}

func (e *Evaluator) takeOver() {
	p := e.pending
	switch err := e.Conflicts(p.Switch); {
	case e.Err() != nil:
	case err == nil:
		e.options.Log.Info("the log has reached the copies, and the rules that need them take over")
		e.ActivatePending(p.staged.Time)
	case errors.Is(err, ErrNoAnswer) && p.Required: // it is asked again in the next step
	case p.Required:
		e.fail(err)
	default:
		e.instruct(shardlog.Instruction{Op: shardlog.Unstage})
		e.DropStagedCopies()
		if e.Commit() == nil {
			e.endPending(err)
		}
	}
}

// ActivatePending puts the waiting plan in force now, with its snapshots.
func (e *Evaluator) ActivatePending(now time.Time) {
	s := e.pending.Switch
	e.pending, e.view.StagedRows = nil, nil
	e.view.RenewalWakeups++
	e.ActivateWithCopies(s, now, false)
	if s.Done != nil {
		s.Done(e.Err())
	}
}

// Activate puts a plan in force, and commits. now is the server's time, at which new schedules begin. It drops the
// state that the plan does not claim, so ask Conflicts first.
func (e *Evaluator) Activate(s Switch, now time.Time) { e.activate(s, now, shardlog.Activation{}) }

// ActivateWithCopies is Activate, and puts the staged snapshots to use. With await, the rules skip the transactions that
// those hold already.
func (e *Evaluator) ActivateWithCopies(s Switch, now time.Time, await bool) {
	e.activate(s, now, shardlog.Activation{Adopts: true, Awaits: await})
}

// ResetStopped discards a rule's state while no rules run, and reports whether it had any.
func (e *Evaluator) ResetStopped(rule string) bool {
	had := rules.Reset(e.writer, rule)
	if had {
		e.instruct(shardlog.Instruction{Op: shardlog.Reset, Rule: rule})
	}
	return had
}

func (e *Evaluator) activate(s Switch, now time.Time, how shardlog.Activation) {
	old, next := e.view.Plan, s.Plan
	now, how.IsStart, how.FirstClock = now.Truncate(time.Microsecond), !e.view.Started && s.Reset == "", e.firstClock
	losses := e.Losses(s)
	if e.engine != nil {
		e.engine.Flush()
		e.engine.SaveCounts()
		if !slices.Equal(e.engine.Watched(), next.Engine.Watched()) || !reflect.DeepEqual(old.TableSettings(), next.TableSettings()) {
			e.restart = true
		}
		if !reflect.DeepEqual(old.Selections, next.Selections) || !maps.Equal(old.Matched(), next.Matched()) {
			e.restart = true
		}
	}
	if how.Adopts {
		next.Engine.AdoptCopies(e.writer, how.Awaits)
	}
	e.rememberMatches(s)
	if e.recorder != nil {
		e.namePlan(next)
		e.instruct(shardlog.Instruction{Op: shardlog.Activate, Activation: how, Rule: s.Reset, Position: e.view.Position.Token(), Time: now})
		state.Save(e.writer, sinksKey, next.Config.Outlines())
	}
	if s.Reset != "" {
		rules.Reset(e.writer, s.Reset)
	}
	if s.BoundAt != nil {
		e.redactions.boundAt = s.BoundAt
	}
	if next.Config != old.Config { // else keep what UseSettings has put in force since
		e.view.Settings = next.Config
	}
	e.UseSettings(e.view.Settings)
	e.startEngine(next, now)
	watched := e.StreamedTables()
	if !e.view.Started { // keep the audit records of the configured plan (old), for which the previous rules may stand in
		watched = plan.Union(watched, old.Engine.Watched())
	}
	rememberPlan(e.writer, next, watched)
	e.view.Started = true
	if s.Activated != nil {
		s.Activated(e)
	}
	e.fail(e.Commit())
	e.prune()
	if e.Err() == nil {
		e.reportLosses(s, losses)
	}
	for _, mistake := range next.Outdated {
		e.options.Log.Warn("the schema has changed under a rule; firings that need what is gone become dead letters", "mistake", mistake.Error())
	}
}

// UseSettings puts sinks and a max_outbox in force, perhaps ahead of the rules that came with them.
func (e *Evaluator) UseSettings(settings *config.Config) {
	e.view.Settings = settings
	for _, queue := range e.options.Store.Queues() {
		if _, kept := settings.Sinks.Get(queue.Sink()); !kept {
			queue.Retain(0)
		}
	}
	for _, entry := range settings.Sinks {
		e.options.Store.Queue(entry.Name).Retain(time.Duration(entry.Value.Settings().Retain))
	}
}

func (e *Evaluator) startEngine(next *plan.Plan, now time.Time) {
	if e.replayer == nil && (e.engine == nil || e.restart) {
		e.dropTransaction()
		e.assembler.SetTables(next.TableSettings())
	}
	if e.engine != nil {
		e.engine.FreeCopyCaches()
	}
	next.Engine.KeepResults(e.engine)
	e.view.Plan, e.engine = next, next.Engine
	e.restorePauses(e.view.Settings)
	e.applyHalts()
	host := rules.Host{
		State: e.writer, Outbox: e.writer, Shard: e.view.Shard.ID, Started: now, FirstClock: e.firstClock, Position: e.view.Position.String(),
		ParsePosition: e.options.ParsePosition, CopyCacheBytes: int(next.Config.CopyCache),
		Scratch: e.options.Scratch, SpillBytes: e.options.MemoryLimit, LaterMessages: e.messages.each,
		Muted:       e.mutes,
		Warn:        func(message string) { e.options.Log.Warn(message) },
		OnStaleCopy: func() { e.view.RenewalWakeups++ },
	}
	if e.recorder != nil { // until it is pruned, it has state of which the shards have their own copies
		host.Outbox = NoOutbox{}
	}
	e.driver.Starting(e.engine, &host)
	e.feeds.outbox = host.Outbox
	e.engine.Start(host)
	if e.replayer == nil {
		e.bindRedactions(next)
	}
}

// flush makes the writer show what the engine has only in memory.
func (e *Evaluator) flush() {
	if e.engine != nil {
		e.engine.Flush()
	}
}
