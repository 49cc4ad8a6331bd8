package rollout

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/backoff"
	"ecad/internal/config"
	"ecad/internal/delivery"
	"ecad/internal/evaluator"
	"ecad/internal/feeds"
	"ecad/internal/monitor"
	"ecad/internal/plan"
	"ecad/internal/provision"
	"ecad/internal/refusal"
	"ecad/internal/snapshot"
	"ecad/replication"
)

// attempt is one change of plan, on its way through the states.
type attempt struct {
	*Rollout
	// Switch is filled in by check.
	evaluator.Switch
	settings *config.Config
	// isSetup lets it alter tables, which otherwise takes auto_setup.
	isSetup bool
	// isRenewal means that the config is the one in force, and only copies or matches are new.
	isRenewal bool
	// editKnown, if set, adds to what the plan is bound with.
	editKnown func(*plan.Known)
	// beforeWaiting is called before it waits for the log or for a snapshot.
	beforeWaiting func()
	// restoreSinks is set by useSinksEarly, and must be called on the loop.
	restoreSinks func()
	// keysOnlyBefore is of the tables that only the previous rules watch.
	keysOnlyBefore replication.KeysOnly

	discarded  []config.Loss
	statements []string // that it has run in the database
	warnings   []*replication.Problem
	missing    []change.TableName // the copies to take
	outcome    chan error         // gets it from the evaluator, once the attempt is staged
}

func (r *Rollout) newAttempt(settings *config.Config) *attempt {
	return &attempt{Rollout: r, settings: settings, beforeWaiting: func() {}, outcome: make(chan error, 1)}
}

// newStartAttempt is for the config that ecad was started with. The flags of ecad run do not reach a later reload.
func (r *Rollout) newStartAttempt(settings *config.Config) *attempt {
	a := r.newAttempt(settings)
	a.ResetChanged = r.ResetAtStart
	return a
}

// run goes through the states from the given one, until the attempt is over or has to catch up. It needs the lock.
func (a *attempt) run(ctx context.Context, state monitor.ReloadState) (_ monitor.ReloadState, err error) {
	for err == nil && state != monitor.ReloadIdle && state != monitor.ReloadCatchingUp {
		a.enter(state)
		switch state {
		case monitor.ReloadChecking:
			state, err = a.check(ctx)
		case monitor.ReloadPreparing:
			state, err = a.prepare(ctx)
		case monitor.ReloadCopying:
			state, err = a.copy(ctx)
		case monitor.ReloadSwitching:
			state, err = a.stage(ctx)
		}
	}
	if err != nil && a.restoreSinks != nil {
		_ = a.Loop.Do(context.WithoutCancel(ctx), func(*evaluator.Evaluator) error { // if it fails, ecad stops
			a.restoreSinks()
			return nil
		})
	}
	return state, err
}

func (a *attempt) copy(ctx context.Context) (next monitor.ReloadState, err error) {
	a.beforeWaiting()
	err = a.Copier.TakeBesideStream(ctx, a.Plan, a.missing, func() (err error) {
		next, err = a.stage(ctx)
		return err
	})
	return next, err
}

func (a *attempt) check(ctx context.Context) (next monitor.ReloadState, err error) {
	if err := a.bind(ctx); err != nil || a.Loop.View().Started {
		return monitor.ReloadPreparing, err
	}
	return monitor.ReloadIdle, a.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
		e.Propose(a.Plan) // Start will take it from there
		return nil
	})
}

// bind compiles the config unless that is done, and checks that taking it would discard nothing. It changes nothing.
func (a *attempt) bind(ctx context.Context) error {
	if a.Plan == nil {
		if err := a.compile(ctx); err != nil {
			return err
		}
	}
	return a.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
		err := e.Conflicts(a.Switch)
		mistakes, isRefused := errors.AsType[config.Errors](err)
		if isRefused && !a.ResetChanged && e.Conflicts(evaluator.Switch{Plan: a.Plan, ResetChanged: true}) == nil {
			mistakes[len(mistakes)-1].Message += "; or let all such state go with the flag --reset-changed"
		}
		return err
	})
}

// compile binds the config to the database's tables. It does not wait for running rules.
func (a *attempt) compile(ctx context.Context) (err error) {
	view := a.Loop.View()
	known := view.Known()
	if !view.Started {
		err = a.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
			known = e.Known()
			return nil
		})
	}
	if err != nil {
		return err
	}
	if a.maySetUp() {
		known.TakesNew = plan.Unprepared
	}
	if a.editKnown != nil {
		a.editKnown(&known)
	}
	sinks, mistakes := delivery.OpenSinks(a.settings)
	sinks.Close()
	mistakes = append(mistakes, feeds.Mistakes(a.settings)...)
	a.Plan, err = known.Bind(ctx, a.Source, a.settings)
	if more, isConfig := errors.AsType[config.Errors](err); isConfig || err == nil {
		if !a.isRenewal && !a.isSetup && !a.Required {
			more = append(more, provision.NewSQLMistakes(ctx, a.settings, known)...)
		}
		return append(mistakes, more...).Err()
	}
	return err
}

func (a *attempt) prepare(ctx context.Context) (next monitor.ReloadState, err error) {
	if err := a.prepareSinks(ctx); err != nil {
		return next, err
	}
	if err := a.prepareSource(ctx); err != nil {
		return next, err
	}
	if err := a.beginFeeds(ctx); err != nil {
		return next, err
	}
	if !reflect.DeepEqual(a.Loop.View().Plan.Redactions(), a.Plan.Redactions()) {
		head, err := a.Loop.Clock.Head(ctx)
		if err != nil {
			return next, err
		}
		a.BoundAt = head.Position
	}
	err = a.findMissing(ctx)
	if errors.Is(err, errStillReading) && a.awaitLog(ctx, snapshot.MaxWait, func() bool { return a.Loop.View().StagedRows == nil }) {
		err = a.findMissing(ctx)
	}
	if len(a.missing) > 0 {
		return monitor.ReloadCopying, err
	}
	return monitor.ReloadSwitching, err
}

// beginFeeds fixes where new feeds start.
func (a *attempt) beginFeeds(ctx context.Context) error {
	if a.isRenewal {
		return nil
	}
	warnings, err := a.Feeds.Begin(ctx, a.settings)
	a.warnings = append(a.warnings, warnings...)
	return err
}

// prepareSinks comes before all that looks at the plan's tables, since it may add one.
func (a *attempt) prepareSinks(ctx context.Context) error {
	if a.isRenewal { // a sink's database that is down must not keep new tables out
		return nil
	}
	bound, result, err := provision.SetupSQL(ctx, a.Source, a.Plan, a.isSetup, false)
	if err == nil {
		a.Plan, a.statements, a.warnings = bound, result.Statements, result.Warnings
	}
	return err
}

// prepareSource makes the server log the plan's tables.
func (a *attempt) prepareSource(ctx context.Context) error {
	needs := a.Plan.Needs()
	maps.Copy(needs.KeysOnly, a.keysOnlyBefore)
	provisioner, tables := needs.Provisioner(a.Source), a.tablesToPrepare()
	problems, err := provisioner.Check(ctx, tables)
	if err != nil {
		return err
	}
	warnings, err := provision.SortProblems(problems)
	a.warnings = slices.Concat(a.warnings, warnings, a.Plan.LeftOut)
	if err != nil {
		return err
	}
	if err := a.noteNewTables(ctx); err != nil {
		return err
	}
	statements, err := provisioner.Prepare(ctx, tables, replication.PrepareOptions{AlterTables: a.maySetUp()})
	a.statements = append(a.statements, statements...)
	if err != nil {
		return err
	}
	// An empty store was promised every commit since the setup that made the slot.
	if a.Plan.Selections != nil && !a.isRenewal && a.Loop.View().Position != nil {
		head, err := a.Loop.Clock.Head(ctx)
		if err != nil {
			return err
		}
		a.PreparedAt = head.Position
	}
	return a.Auditor.RecordNew(ctx, a.Plan.Present)
}

// tablesToPrepare spares a server that logs every table unasked from checking a thousand again for each new one. Any
// other must be given them all, since it stops logging the rest.
func (a *attempt) tablesToPrepare() []change.TableName {
	if watcher := a.discovery.watcher; !a.isRenewal || watcher == nil || !watcher.LogsCreations() {
		return a.Plan.Present
	}
	running := a.Loop.View().Plan.Present
	return slices.DeleteFunc(slices.Clone(a.Plan.Present), func(table change.TableName) bool { return slices.Contains(running, table) })
}

func (a *attempt) maySetUp() bool { return a.isSetup || a.settings.Source.AutoSetup }

func (a *attempt) noteNewTables(ctx context.Context) error {
	if !a.Plan.HasNewTables() {
		return nil
	}
	head, err := a.Loop.Clock.Head(ctx)
	if err != nil {
		return err
	}
	return a.Loop.Write(ctx, func(e *evaluator.Evaluator) error {
		e.NoteNewTables(a.Plan, head.Position)
		return nil
	})
}

var errStillReading = refusal.New(refusal.ErrBusy, "ecad is still reading up to the copies that it took last; see ecad status, and reload when it has")

func (a *attempt) findMissing(ctx context.Context) error {
	return a.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
		a.missing = e.MissingCopies(a.Plan)
		switch {
		case e.CopiesAreVoid() || len(a.missing) > 0 && e.Pending() != nil:
			return errStillReading
		case len(a.missing) > 0 || e.Pending() != nil:
			return refuseLateRedaction(e.View().Plan, a.Plan)
		}
		return nil
	})
}

// stage hands the plan to the evaluator, which takes it at once unless it has snapshots to reach.
func (a *attempt) stage(ctx context.Context) (next monitor.ReloadState, err error) {
	a.setCallbacks()
	err = a.Loop.Write(ctx, func(e *evaluator.Evaluator) error {
		if e.CopiesAreVoid() || len(e.MissingCopies(a.Plan)) > 0 { // a waiting plan may have taken over, and dropped one
			return errStillReading
		}
		if err := e.Conflicts(a.Switch); err != nil {
			return err
		}
		next = monitor.ReloadCatchingUp
		if !e.Stage(a.Switch) {
			next = monitor.ReloadIdle
			e.ActivatePending(a.Loop.Clock.Now())
		}
		return nil
	})
	return next, err
}

// setCallbacks says what is to happen on the loop when the plan takes over, which may be after the caller has gone.
func (a *attempt) setCallbacks() {
	a.Discarded = func(losses []config.Loss) { a.discarded = losses }
	a.Activated = func(e *evaluator.Evaluator) {
		if !a.isRenewal {
			e.BeginFirstBackfills(func(rule string, tables []change.TableName) error { return a.Backfills.Add(e, rule, tables) })
			a.Sinks.Use(a.settings)
			a.Lookups.Forget()
		}
	}
	a.Done = func(err error) {
		if _, refused := errors.AsType[config.Errors](err); refused {
			a.Log.Error("the reloaded rules cannot take over; the previous rules stay in force", "error", err.Error())
			a.noteOutcome(err)
			if a.restoreSinks != nil {
				a.restoreSinks()
			}
		}
		a.outcome <- err
	}
}

const (
	logPoll = 20 * time.Millisecond
	// stallTimeout is how long a reload goes on waiting for a log that is not being read.
	stallTimeout = 3 * time.Second
)

// awaitLog reports whether done has come true, which takes the reading of the log. It gives up after the timeout, if
// that is set, or once the log has not been read for a while.
//
// If a full outbox stops the reading, the attempt's sinks and max_outbox are put in force ahead of its rules, since
// they may be the operator's remedy for that.
func (a *attempt) awaitLog(ctx context.Context, timeout time.Duration, done func() bool) bool {
	a.beforeWaiting()
	began, readAt, relieved := time.Now(), time.Now(), false
	for !done() {
		if a.Loop.Blocked() != nil && !relieved {
			relieved = a.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
				if !done() {
					a.useSinksEarly(e)
				}
				return nil
			}) == nil
		}
		if a.Streaming() {
			readAt = time.Now()
		}
		if timeout > 0 && time.Since(began) > timeout || time.Since(readAt) > stallTimeout || !backoff.Sleep(ctx, logPoll) {
			return false
		}
	}
	return true
}

// useSinksEarly takes only the sinks that the running rules can use: not a new one, nor one that changes to or from sql.
func (a *attempt) useSinksEarly(e *evaluator.Evaluator) {
	before := e.View().Settings
	interim := *before
	interim.MaxOutbox, interim.Sinks = a.settings.MaxOutbox, slices.Clone(interim.Sinks)
	for i, entry := range interim.Sinks {
		if next, kept := a.settings.Sinks.Get(entry.Name); kept && (next.SQL != nil) == (entry.Value.SQL != nil) {
			interim.Sinks[i].Value = next
		}
	}
	use := func(settings *config.Config) {
		e.UseSettings(settings)
		a.Sinks.Use(settings)
	}
	use(&interim)
	a.restoreSinks = func() {
		if e.View().Settings == &interim {
			use(before)
		}
	}
}
