package rollout

import (
	"cmp"
	"context"
	"errors"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/evaluator"
	"ecad/internal/monitor"
	"ecad/internal/plan"
	"ecad/internal/provision"
	"ecad/internal/snapshot"
	"ecad/internal/state"
	"ecad/replication"
)

// StartMode says what a start is for.
type StartMode uint8

// The modes.
const (
	// ForDaemon lets the previous rules run if a snapshot must wait. RenewCopies then finishes the change.
	ForDaemon StartMode = iota
	// ForJob is for a command, or a run that is meant to end.
	ForJob
	forSetup
)

// Start binds the config, prepares the source, finds the position and starts the rules, unless they are running.
func (r *Rollout) Start(ctx context.Context, mode StartMode) error {
	_, err := r.start(ctx, mode)
	return err
}

// Setup prepares the source and the store. Every commit after it returns is seen.
func (r *Rollout) Setup(ctx context.Context) (provision.SetupResult, error) {
	// Without remembered shapes, binding refuses what `ecad run` would tolerate: a person is here to correct it.
	if _, err := plan.Live(ctx, r.Source, r.Loop.View().Settings); err != nil {
		return provision.SetupResult{}, provision.Unreachable(err)
	}
	s, err := r.start(ctx, forSetup)
	if lost, ok := errors.AsType[lostStore](err); ok {
		// Setup may be run from anywhere, for a daemon whose store is elsewhere. Only `ecad run` refuses.
		lost.Severity = replication.Warning
		return provision.SetupResult{Statements: s.statements, Warnings: append(s.warnings, lost.Problem)}, nil
	}
	if err != nil {
		return provision.SetupResult{}, err
	}
	s.warnings = append(s.warnings, r.readForSetup(ctx, s.Plan)...)
	position := cmp.Or(s.copiedAt, r.Loop.View().Position)
	if s.takeover != nil {
		position, s.warnings = s.takeover.from, append(s.warnings, backfillWarnings(s.settings)...)
	} else if skipTo := r.Loop.View().Lineage.SkipsTo(); skipTo != nil && skipTo.Reached(position) {
		position = skipTo
	}
	return provision.SetupResult{Statements: s.statements, Warnings: s.warnings, Position: position.String()}, nil
}

// startup is an attempt on a store that no rules are running on.
type startup struct {
	*attempt
	mode StartMode
	// previous, if set, runs until the log reaches the config's snapshots.
	previous *plan.Plan
	// lacksCopies means that the snapshots did not open in time, so RenewCopies must take them later.
	lacksCopies bool
	// brandNew means that the store is empty and nobody was promised an earlier commit, so the rules may skip what the snapshots hold.
	brandNew bool
	copiedAt change.Position // of the last snapshot, if any
	takeover *takeover       // set by setup --from
}

func (r *Rollout) start(ctx context.Context, mode StartMode) (s *startup, err error) {
	if r.Loop.View().Started {
		return nil, nil
	}
	err = r.Exclusively(ctx, func() error {
		view := r.Loop.View()
		if view.Started {
			return nil
		}
		s = &startup{attempt: r.newStartAttempt(view.Settings), mode: mode}
		s.isSetup = mode == forSetup
		return s.run(ctx, view.Position)
	})
	return s, err
}

func (s *startup) run(ctx context.Context, stored change.Position) (err error) {
	s.enter(monitor.ReloadChecking)
	if err := s.bind(ctx); err != nil {
		return err
	}
	if stored == nil {
		if err := s.refuseForeignSlot(ctx); err != nil {
			return err
		}
	}
	if s.isSetup && s.From != "" {
		if s.takeover, err = s.planTakeover(ctx, stored); err != nil {
			return err
		}
	}
	jumps := s.takeover != nil && s.takeover.jumps
	if stored != nil && !s.AcceptLogGap && !jumps {
		if err := s.Source.Verify(ctx, stored); err != nil {
			return s.prepareForOthers(ctx, stored, err)
		}
	}
	s.enter(monitor.ReloadPreparing)
	if err := s.prepareSinks(ctx); err != nil {
		return err
	}
	if jumps {
		if err := s.dropCopiesForJump(ctx); err != nil {
			return err
		}
	}
	if err := s.findPrevious(ctx); err != nil {
		return err
	}
	if err := s.prepareSource(ctx); err != nil {
		return err
	}
	position, err := s.startingPosition(ctx, stored)
	if err != nil {
		return err
	}
	if err := s.beginFeeds(ctx); err != nil {
		return err
	}
	s.enter(monitor.ReloadCopying)
	if stored == nil && !s.brandNew && len(s.missing) > 0 {
		s.Log.Warn(copiesAhead)
	}
	if err := s.takeCopies(ctx); err != nil {
		return err
	}
	s.enter(monitor.ReloadSwitching)
	head, err := s.Loop.Clock.Head(ctx)
	if err != nil {
		return err
	}
	s.BoundAt = head.Position
	var firstClock time.Time
	if s.brandNew {
		s.BoundAt = position
	} else if stored == nil {
		if firstClock, err = s.firstCommit(ctx, position, head.Position); err != nil {
			return err
		}
	}
	if !s.isSetup { // last, so that a start that fails leaves the slot for any data_dir
		if err := s.ClaimSlot(ctx); err != nil {
			return err
		}
	}
	return s.Loop.Write(ctx, func(e *evaluator.Evaluator) error {
		e.Begin(position, firstClock)
		e.Writer().Delete(state.Starting.Key())
		if s.takeover != nil {
			e.SkipTo(s.takeover.from)
		}
		s.activate(e, head.Time)
		return nil
	})
}

// startingPosition returns where the log will be read from.
func (s *startup) startingPosition(ctx context.Context, stored change.Position) (position change.Position, err error) {
	if s.takeover != nil && s.takeover.jumps {
		return s.takeover.from, nil
	}
	position = stored
	if stored == nil {
		if position, err = s.firstPosition(ctx); err != nil {
			return nil, err
		}
	}
	if s.takeover == nil {
		return position, nil
	}
	if err := s.checkTakeover(ctx); err != nil {
		return nil, err
	}
	return position, s.shareTakeover(ctx)
}

func (s *startup) takeCopies(ctx context.Context) (err error) {
	var timeout time.Duration
	if s.previous != nil && s.mode == ForDaemon {
		timeout = postponeAfter
	}
	s.copiedAt, err = s.Copier.Take(ctx, s.Plan, s.missing, timeout)
	if !errors.Is(err, snapshot.ErrOpenTimeout) {
		return err
	}
	s.Log.Warn("the previous rules run until the new ones have their copies", "cause", err.Error())
	s.lacksCopies = true
	return s.Copier.DropStaged(ctx)
}

// postponeAfter is how long a start waits for a snapshot, if there are previous rules to run meanwhile.
const postponeAfter = 3 * time.Second

func (s *startup) activate(e *evaluator.Evaluator, now time.Time) {
	s.setCallbacks()
	if s.previous == nil {
		e.ActivateWithCopies(s.Switch, now, s.brandNew)
		return
	}
	e.Activate(evaluator.Switch{Plan: s.previous, BoundAt: s.BoundAt, Activated: s.Activated}, now)
	if s.lacksCopies {
		s.postponed.Store(s.settings)
		return
	}
	s.Required = true
	e.Stage(s.Switch)
}

// findPrevious finds the copies to take, and the rules to run until the log reaches them. It adds those rules' tables
// to the plan's, since they must still be logged.
func (s *startup) findPrevious(ctx context.Context) error {
	var known plan.Known
	waits := false
	err := s.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
		empty := e.Position() == nil
		if empty {
			e.DropStagedCopies() // they are older than the position that the log will be read from
		}
		staged := e.OpenStaged(s.Plan)
		s.missing = e.MissingCopies(s.Plan)
		waits = !empty && len(s.missing)+staged > 0
		known = e.Known()
		return nil
	})
	if err != nil || !waits {
		return err
	}
	known.TakesNew = plan.None // they have no copies yet
	if known.Rules != nil {
		var settings *config.Config
		if settings, err = recallPrevious(s.Plan, known.Rules); err == nil {
			s.previous, err = known.Bind(ctx, s.Source, settings)
		}
		if _, unfit := errors.AsType[config.Errors](err); unfit {
			s.Log.Warn("the previous rules cannot run any more, so the new ones take the backlog", "error", err.Error())
		} else if err != nil {
			return err
		}
	}
	return s.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
		if s.previous != nil && s.previous.Engine.HasCopies(e.Writer()) {
			s.keysOnlyBefore = s.previous.KeysOnly()
			for _, table := range s.Plan.Present {
				delete(s.keysOnlyBefore, table)
			}
			s.Plan.Present = plan.Union(s.Plan.Present, s.previous.Present)
		} else {
			s.previous = nil
			s.Log.Warn(copiesAhead)
		}
		return nil
	})
}

const copiesAhead = "until the log reaches the new copies, lookups answer as of their snapshots, and not of the commit"
