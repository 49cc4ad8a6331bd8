package rollout

import (
	"context"
	"fmt"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/evaluator"
	"ecad/internal/firststart"
	"ecad/replication"
	"ecad/rules"
)

// takeover is the work of setup --from.
//
// Where it can, the store stays at its position, and the rules pass over the log up to from: the copies that an earlier
// setup took then miss nothing, and neither do redactions and XA transactions. Otherwise the store jumps there.
type takeover struct {
	from  change.Position
	jumps bool
}

// ErrTakeoverBesideDaemon refuses setup --from while a daemon runs.
var ErrTakeoverBesideDaemon = &replication.Problem{
	Cause:  "--from is for an ecad that has not begun, and one is running",
	Remedy: "to begin anew and lose its state, stop it and run ecad teardown; to run a second ecad, give that another source.name and data_dir",
}

// planTakeover refuses what it can before setup changes anything.
func (s *startup) planTakeover(ctx context.Context, stored change.Position) (*takeover, error) {
	if s.Loop.View().Lineage.Begun {
		return nil, &replication.Problem{
			Cause: fmt.Sprintf("--from is for an ecad that has not begun, and the rules in data_dir %s have handled the log up to %s: another position would repeat that work, or skip what follows it",
				s.DataDir, stored),
			Remedy: "to go on from there, run: ecad run;\n  to begin anew and lose the state, run ecad teardown first",
		}
	}
	if stored == nil && s.Source.KeepsPosition() {
		found, err := s.findOrigin(ctx)
		if err != nil {
			return nil, err
		} else if !found.IsFirstStart() {
			return nil, s.slotWithoutStore().Problem
		}
		stored = found.Position
	}
	from, err := firststart.Locate(ctx, s.Source, s.From)
	if err != nil {
		return nil, err
	}
	t := &takeover{from: from}
	switch {
	case !s.Source.KeepsPosition(): // if the log that follows the stored position is purged, from is the way past that
		t.jumps = stored == nil || !from.Reached(stored) || s.Source.Verify(ctx, stored) != nil
	case stored != nil && !from.Reached(stored):
		return nil, t.tooEarly("ecad has only the log after %s", stored)
	}
	return t, nil
}

func (t *takeover) tooEarly(cause string, arguments ...any) error {
	return &replication.Problem{Cause: fmt.Sprintf("cannot begin at %s: %s", t.from, fmt.Sprintf(cause, arguments...)), Remedy: firststart.OverlapRemedy}
}

// checkTakeover comes once the source is prepared, and the missing copies are known.
func (s *startup) checkTakeover(ctx context.Context) error {
	if len(s.statements) > 0 { // they may have published a table
		if _, err := firststart.Locate(ctx, s.Source, s.From); err != nil {
			return err
		}
	}
	// Old rows must come from a copy that is as old as they are.
	tables := s.settings.ResolveTables(s.Plan.Schema.Default, s.Plan.Schema.Tables)
	keepsOldRows := func(table change.TableName) bool { return s.settings.OldRowsOf(tables[table]) == config.OldRowsCopy }
	for _, table := range s.missing {
		if keepsOldRows(table) {
			return s.takeover.tooEarly("%s has old_rows: copy, and data_dir %s has no copy of it from before that", table, s.DataDir)
		}
	}
	return s.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
		for table, token := range rules.CopiesAhead(e.Writer()) {
			copiedAt, err := s.Source.ParsePosition(token)
			if err != nil {
				return err
			} else if keepsOldRows(table) && !s.takeover.from.Reached(copiedAt) {
				return s.takeover.tooEarly("%s has old_rows: copy, and its copy was taken later, at %s", table, copiedAt)
			}
		}
		return nil
	})
}

// dropCopiesForJump comes before the missing copies are looked for. They would not fit the log at the new position.
func (s *startup) dropCopiesForJump(ctx context.Context) error {
	return s.Loop.Write(ctx, func(e *evaluator.Evaluator) error {
		e.DropCopies()
		return nil
	})
}

// shareTakeover keeps a daemon with another data_dir from beginning before from. It tells it on the server, or where
// the role may not, makes the slot this store's.
func (s *startup) shareTakeover(ctx context.Context) error {
	marker, ok := s.Source.(firststart.SlotMarker)
	if !ok {
		return nil
	}
	if noted, err := marker.NoteSkip(ctx, s.takeover.from); noted || err != nil {
		return err
	}
	return s.ClaimSlot(ctx)
}

// backfillWarnings names the rules that would send what the other reader has sent already.
func backfillWarnings(settings *config.Config) (warnings []*replication.Problem) {
	for _, rule := range settings.Rules {
		if rule.Backfill {
			warnings = append(warnings, &replication.Problem{
				Severity: replication.Warning,
				Cause:    fmt.Sprintf("the rule %s has backfill: true, so it will also send every row of its tables", rule.Name.Value),
				Remedy:   "if its consumers have those rows, run: ecad backfill --cancel " + rule.Name.Value,
			})
		}
	}
	return warnings
}
