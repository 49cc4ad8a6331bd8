package rollout

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"ecad/change"
	"ecad/internal/backoff"
	"ecad/internal/config"
	"ecad/internal/ctxmutex"
	"ecad/internal/evaluator"
	"ecad/internal/monitor"
	"ecad/internal/plan"
	"ecad/internal/remedy"
	"ecad/replication"
)

const (
	// lookEvery is the least pause between two looks at the catalog. A large catalog is looked at less often.
	lookEvery = time.Second
	lookRatio = 20
	// recheckEvery is how often tables that were left out are checked again, for causes that no look shows.
	recheckEvery = time.Minute
)

// discovery keeps the plan up with the tables that come and go under its wildcards. Under auto_setup it also prepares
// new partitions.
type discovery struct {
	*Rollout
	watcher replication.TableWatcher // nil for a source that is none

	// round is held for a round, and guards the fields below it.
	round    ctxmutex.Mutex
	version  string // of the catalog, before the plan was last bound
	boundAt  time.Time
	lookTook time.Duration
	// listing is the oldest plan whose view of the catalog has not been acted on.
	listing *listing
	// loggedLeftOut has the causes that were logged, and still hold.
	loggedLeftOut map[string]bool

	mu       sync.Mutex
	failure  error // of the last try to bind
	failures map[change.TableName]failedRead
}

// listing is a plan, and a position from after it was bound. Once the log has reached that, it holds nothing more of
// the tables that the catalog lacked, and has shown the creations that it is going to show of the others.
type listing struct {
	plan     *plan.Plan
	position change.Position
}

// WatchTables follows the catalog until ctx ends.
func (r *Rollout) WatchTables(ctx context.Context) {
	d := r.discovery
	for pause := time.Duration(0); backoff.Sleep(ctx, pause); {
		_, pause = d.runRound(ctx)
	}
}

// maxAwaitedRounds keeps tables that are made all the time from holding up a run that is meant to end.
const maxAwaitedRounds = 5

// AwaitTables is for such a run. It takes in the tables that have come to match, and says why one could not be.
func (r *Rollout) AwaitTables(ctx context.Context) error {
	d := r.discovery
	for rounds := 0; rounds < maxAwaitedRounds; {
		progress, _ := d.runRound(ctx)
		if progress == idle {
			break
		}
		if progress != reading {
			rounds++
		}
		if err := r.Loop.CatchUp(ctx); err != nil {
			return err
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	err := d.failure
	for _, failed := range d.failures {
		err = errors.Join(err, failed.err)
	}
	return err
}

// progress says how a round has ended.
type progress uint8

const (
	idle    progress = iota // no table is new
	waiting                 // for the log, or to try again
	reading                 // there are more tables to read at once
)

func (d *discovery) runRound(ctx context.Context) (_ progress, pause time.Duration) {
	if view := d.Loop.View(); d.watcher == nil || view.Plan.Selections == nil && !view.Plan.Config.Source.AutoSetup {
		d.forget()
		return idle, lookEvery
	}
	if d.round.Lock(ctx) != nil {
		return idle, lookEvery
	}
	defer d.round.Unlock()
	var reached *listing
	if d.listing != nil && d.Loop.View().Position.Reached(d.listing.position) {
		reached = d.listing
	}
	err := d.look(ctx, reached)
	if !givesWay(err) {
		d.noteFailure(ctx, err)
	}
	d.logLeftOut()
	result := d.readNewTables(ctx, reached)
	if result == reading {
		return result, 0
	}
	if reached != nil && d.listing == reached && result == idle && err == nil {
		d.listing = nil
	}
	if err != nil {
		result = waiting
	}
	return result, max(lookEvery, lookRatio*d.lookTook)
}

// look binds the plan anew if the catalog has changed, or if tables that are gone can be let go.
func (d *discovery) look(ctx context.Context, reached *listing) error {
	began := time.Now()
	version, err := d.watcher.TablesVersion(ctx)
	if err != nil {
		return err
	}
	d.lookTook = time.Since(began)
	var gone map[change.TableName]plan.Match
	lacksListing := false
	err = d.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
		_, unread := e.NewTables()
		lacksListing = d.watcher.LogsCreations() && slices.ContainsFunc(unread, func(table change.TableName) bool {
			return d.listing == nil || reached != nil && !reached.has(table)
		})
		if reached != nil {
			gone = d.goneFrom(reached.plan, e.View().Matches)
		}
		return nil
	})
	recheck := len(d.Loop.View().Plan.LeftOut) > 0 && time.Since(d.boundAt) >= recheckEvery
	if err != nil || version == d.version && len(gone) == 0 && !recheck && !lacksListing {
		return err
	}
	bound, err := d.rebind(ctx, func(known *plan.Known) { known.Gone = gone })
	if err != nil {
		return err
	}
	head, err := d.Loop.Clock.Head(ctx)
	if err != nil {
		return err
	}
	d.version, d.boundAt = version, began
	if d.listing == reached {
		d.listing = &listing{bound, head.Position}
	} else if len(bound.Absent()) > 0 {
		d.version = "" // so that this one's are let go as well, once the log has caught up
	}
	return nil
}

func (l *listing) has(table change.TableName) bool {
	_, found := l.plan.Matches[table]
	return found
}

// goneFrom returns the tables that a plan found absent, and that the log has no more of.
func (d *discovery) goneFrom(listed *plan.Plan, matches map[change.TableName]plan.Match) map[change.TableName]plan.Match {
	gone := map[change.TableName]plan.Match{}
	for _, table := range listed.Absent() {
		// Where the log shows drops, a table that it has not dropped exists, though our role may not see it.
		if match, found := matches[table]; found && match.ID == listed.Matches[table].ID &&
			(match.New || !d.watcher.LogsCreations() || slices.Contains(listed.LeftOutTables(), table)) {
			gone[table] = match
		}
	}
	return gone
}

// rebind binds the running config to the catalog, prepares the server, and puts the plan in force if its tables differ.
func (d *discovery) rebind(ctx context.Context, edit func(*plan.Known)) (bound *plan.Plan, err error) {
	err = d.Exclusively(ctx, func() error {
		view := d.Loop.View()
		if view.StagedRows != nil || view.CopiesVoid || d.postponed.Load() != nil {
			return errStillReading
		}
		a := d.newAttempt(view.Plan.Config)
		a.isRenewal, a.editKnown = true, edit
		if err := a.bind(ctx); err != nil {
			return err
		}
		bound = a.Plan
		if err := d.withdrawRejecting(ctx, bound); err != nil {
			return err
		}
		switch {
		case !view.Plan.Covers(bound):
			_, err = a.run(ctx, monitor.ReloadPreparing)
		case a.settings.Source.AutoSetup:
			err = a.prepareSource(ctx)
		}
		return err
	})
	return bound, err
}

// withdrawRejecting comes before the rest of a change, which may wait or be refused while the application's updates fail.
func (d *discovery) withdrawRejecting(ctx context.Context, bound *plan.Plan) error {
	tables, err := d.watcher.WithdrawRejecting(ctx, bound.Present)
	if err == nil && tables != nil {
		d.Log.Warn("tables are no longer logged, since the server rejected the application's updates to them", "tables", tables)
	}
	return err
}

// givesWay reports whether an error of rebind means only that another change is under way.
func givesWay(err error) bool {
	return errors.Is(err, errStillReading) || errors.Is(err, evaluator.ErrSuperseded)
}

// WatchCreatedTable takes in the table at whose creation the last stream has ended, if any. Call it before each stream.
func (r *Rollout) WatchCreatedTable(ctx context.Context) error {
	var table change.TableName
	found := false
	err := r.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
		table, found = e.CreatedTable()
		return nil
	})
	if !found {
		return err
	}
	_, err = r.discovery.rebind(ctx, func(known *plan.Known) { known.Matches[table] = plan.Match{New: true} })
	if givesWay(err) || remedy.IsSourceProblem(err) || isConfigError(err) { // the table then gets a snapshot, or a warning
		err = nil
	}
	if err != nil {
		return err // the next stream stops at the creation again
	}
	return r.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
		e.PassCreation(table)
		return nil
	})
}

func isConfigError(err error) bool {
	_, is := errors.AsType[config.Errors](err)
	return is
}
