package rollout

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ecad/change"
	"ecad/internal/evaluator"
	"ecad/internal/firststart"
	"ecad/internal/snapshot"
	"ecad/internal/state"
	"ecad/replication"
)

// StateElsewhere is the advice for a cluster whose state is neither in its topic nor in this data_dir.
const StateElsewhere = "if you are adding cluster, start the ecad that has the data_dir first;" +
	"\n  if the state topic was deleted, run ecad run --accept-gap store on the member that was active last, which fills it from that data_dir" +
	" (with an empty data_dir, rule state is lost)"

// lostStore is the Problem of a server that knows this name while the store is empty.
type lostStore struct{ *replication.Problem }

func (l lostStore) Unwrap() error { return l.Problem }

func (r *Rollout) slotWithoutStore() lostStore {
	settings := r.Loop.View().Settings
	const others = ";\n  if the slot is another ecad's, give this one another source.name;" +
		"\n  if it is new, but was made by hand or by an earlier release, ecad run --accept-gap store loses nothing"
	if settings.Cluster != nil {
		return lostStore{&replication.Problem{
			Cause:  fmt.Sprintf("the replication slot %s has been used, but neither the state topic nor data_dir %s holds a state", settings.Source.Name.Value, r.DataDir),
			Remedy: StateElsewhere + others,
		}}
	}
	return lostStore{&replication.Problem{
		Cause: fmt.Sprintf("the replication slot %s has been used, but data_dir %s is empty: the store was lost, or the slot is another ecad's",
			settings.Source.Name.Value, r.DataDir),
		Remedy: "restore data_dir or correct its path, or resume from the slot with empty rule state: ecad run --accept-gap store" + others,
	}}
}

func (r *Rollout) slotVanished() *replication.Problem {
	return &replication.Problem{
		Severity: replication.NeedsSetup,
		Cause: fmt.Sprintf("the replication slot %s that ecad setup made has been dropped, invalidated or lost in a failover, and with it went the changes since",
			r.Loop.View().Settings.Source.Name.Value),
		Remedy: "to begin at the log's end, run: ecad setup (or ecad run --accept-gap log)",
	}
}

// noPosition is for a server that keeps none, where a new store cannot be told from a lost one.
func (r *Rollout) noPosition() *replication.Problem {
	if r.Loop.View().Settings.Cluster != nil {
		return &replication.Problem{
			Severity: replication.NeedsSetup,
			Cause:    fmt.Sprintf("neither the state topic nor data_dir %s holds a position in the binary log, and ecad setup begins at the log's end", r.DataDir),
			Remedy:   "on a first start, run: ecad setup;\n  " + StateElsewhere,
		}
	}
	return &replication.Problem{
		Severity: replication.NeedsSetup,
		Cause:    fmt.Sprintf("data_dir %s holds no position in the binary log, and ecad setup begins at the log's end", r.DataDir),
		Remedy:   "if data_dir was lost, restore it or correct its path first, or changes are skipped; to begin now, run: ecad setup (or ecad run --accept-gap store)",
	}
}

// prepareForOthers is for an administrator who repeats setup. Their first one has left a position in their own data_dir,
// which the daemon has since passed. In any other case it returns cause, the error of verifying that position.
func (s *startup) prepareForOthers(ctx context.Context, stored change.Position, cause error) error {
	if _, isGap := errors.AsType[*replication.Gap](cause); !isGap || !s.isSetup || s.takeover != nil || s.Loop.View().Lineage.Begun {
		return cause
	}
	if found, err := s.findOrigin(ctx); err != nil || found.Kind != firststart.Used || stored.Reached(found.Position) {
		return cause
	}
	if err := s.prepareSinks(ctx); err != nil {
		return err
	}
	if err := s.prepareSource(ctx); err != nil {
		return err
	}
	return lostStore{&replication.Problem{
		Cause:  fmt.Sprintf("the replication slot %s has been read past the position in data_dir %s, whose rules have seen nothing", s.settings.Source.Name.Value, s.DataDir),
		Remedy: "none, if the daemon has another data_dir; if this is the daemon's, ecad run will report the gap",
	}}
}

// refuseForeignSlot is for an empty store. It must come before the server is prepared, which hides whose slot it is.
func (r *Rollout) refuseForeignSlot(ctx context.Context) error {
	if marker, ok := r.Source.(firststart.SlotMarker); ok && !r.AcceptLostStore {
		return marker.RefuseForeign(ctx)
	}
	return nil
}

func (r *Rollout) findOrigin(ctx context.Context) (firststart.Origin, error) {
	var claim []byte
	err := r.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
		claim = e.Writer().Get(state.Starting.Key())
		return nil
	})
	if err != nil {
		return firststart.Origin{}, err
	}
	return firststart.Find(ctx, r.Source, claim)
}

// firstPosition decides where an empty store begins, and whether it is brand new.
func (s *startup) firstPosition(ctx context.Context) (change.Position, error) {
	found, err := s.findOrigin(ctx)
	if err != nil {
		return nil, err
	}
	s.brandNew = !s.AcceptLostStore && found.Kind != firststart.Unused && s.takeover == nil
	switch found.Kind {
	case firststart.Untracked:
		if !s.isSetup && !s.AcceptLostStore {
			return nil, s.noPosition()
		}
		if !s.isSetup {
			s.Log.Warn("--accept-gap store: data_dir is empty, so ecad begins at the end of the log, with empty rule state")
		}
		return s.Source.Start(ctx)
	case firststart.Vanished:
		if !s.isSetup && !s.AcceptLogGap && !s.AcceptLostStore {
			return nil, s.slotVanished()
		}
		s.Log.Warn(s.slotVanished().Cause + "; ecad begins at the end of the log")
		fallthrough
	case firststart.NoSlot:
		if found.Position, err = s.makeSlot(ctx); err != nil {
			return nil, err
		}
		fallthrough
	case firststart.HalfMade:
		if marker, ok := s.Source.(firststart.SlotMarker); ok && s.isSetup {
			return marker.MarkUnused(ctx) // the daemon may have another data_dir
		}
	case firststart.Used:
		if !s.AcceptLostStore {
			return nil, s.slotWithoutStore()
		}
		s.Log.Warn("--accept-gap store: data_dir is empty, so ecad resumes from the slot, with empty rule state; the next start needs no flag",
			"slot", s.settings.Source.Name.Value, "position", found.Position.String())
	}
	return found.Position, nil
}

func (s *startup) makeSlot(ctx context.Context) (change.Position, error) {
	err := s.Loop.Write(ctx, func(e *evaluator.Evaluator) error {
		e.Writer().Set(state.Starting.Key(), nil)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return s.Source.Start(ctx)
}

// ClaimSlot marks an unused slot as used, so that from now on the loss of this store shows. It must come before the
// store takes any state. The store records the claim first, so a crash between the two is no lost store.
func (r *Rollout) ClaimSlot(ctx context.Context) error {
	r.claiming.Lock()
	defer r.claiming.Unlock()
	marker, ok := r.Source.(firststart.SlotMarker)
	if !ok || r.hasClaimed {
		return nil
	}
	unused, err := marker.Unused(ctx)
	if unused == nil || unused.IsGone || err != nil {
		return err
	}
	isOurs := true
	err = r.Loop.Write(ctx, func(e *evaluator.Evaluator) error {
		if e.Position() == nil {
			e.Writer().Set(state.Starting.Key(), []byte(unused.Start.Token()))
		} else if !e.Position().Reached(unused.Start) { // the store is from an earlier slot, and the mark would pass it
			isOurs = false
			return nil
		}
		if unused.SkipTo != nil && !e.View().Started {
			e.SkipTo(unused.SkipTo)
		}
		return nil
	})
	if isOurs && err == nil {
		err = marker.MarkUsed(ctx, unused)
	}
	r.hasClaimed = err == nil
	return err
}

// firstCommit returns the time of the first transaction between two positions, or the zero time.
//
// The clock of a store that begins with a backlog starts there. Were it to begin now, the backlog would set other timers
// than it should; and after a lost store, nobody could tell their actions for repeats.
func (s *startup) firstCommit(ctx context.Context, from, to change.Position) (first time.Time, err error) {
	written := false // a schema change alone does not move the clock
	request := replication.StreamRequest{
		From: from, Tables: s.Plan.Engine.Watched(), KeysOnly: s.Plan.KeysOnly(), Matched: s.Plan.Matched(),
		AcceptGap: func(*replication.Gap) bool { return false },
	}
	err = snapshot.ReadAhead(ctx, s.Source, request, to, func(event *replication.Event) (more bool, err error) {
		written = written || event.Kind == replication.Write || event.Kind == replication.Message
		if event.Kind == replication.Commit && written && !s.Loop.Clock.IsAhead(ctx, event.Commit.Time) {
			first = event.Commit.Time
		}
		return first.IsZero(), nil
	})
	if _, isGap := errors.AsType[*replication.Gap](err); isGap {
		return first, nil // the stream that follows reports it, or goes past it
	}
	return first, err
}
