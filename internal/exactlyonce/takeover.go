package exactlyonce

import (
	"context"
	"fmt"
	"slices"

	"ecad/internal/stamp"
	"ecad/sinks"
)

// DataDir tells a Runner the history of its store. The Runner needs that after a takeover or a restore, when the
// Progress records actions that this store did not apply.
type DataDir interface {
	// Identity returns the one that Rename gave, or the zero value.
	Identity(ctx context.Context) (Identity, error)
	// Rename durably gives a new identity to a store that was restored from a backup. The original ran on after the
	// backup, and applied its actions through that sequence.
	Rename(ctx context.Context, sequence uint64) (Identity, error)
	// LastSettled returns the highest sequence that has left the sink's queue.
	LastSettled() uint64
	Reading() Reading
	// IsStateless reports whether a rule fires the same way wherever in the log its store began.
	IsStateless(rule string) bool
}

// Identity is how a sink's receiver knows a restored store. It is stored in data_dir.
type Identity struct {
	// Store takes the place of Options.Store.
	Store string `json:"store"`
	// Shared is the last sequence that may have come with the backup and been applied by the original since.
	Shared uint64 `json:"shared"`
}

// Reading says which parts of the log a store has read. It is stored in data_dir.
type Reading struct {
	// First is the position of the first transaction that its rules saw. It is empty if there was none, or if the
	// store is from a release that did not note it.
	First string `json:"first,omitempty"`
	// Gap is the store's sequence at the last gap that it accepted, or 0.
	Gap uint64 `json:"gap,omitempty"`
}

// unknownDataDir stands in where Options has none: a store that was never restored, and never met a gap.
type unknownDataDir struct{}

func (unknownDataDir) Identity(context.Context) (Identity, error)       { return Identity{}, nil }
func (unknownDataDir) Rename(context.Context, uint64) (Identity, error) { return Identity{}, nil }
func (unknownDataDir) LastSettled() uint64                              { return ^uint64(0) }
func (unknownDataDir) Reading() Reading                                 { return Reading{} }
func (unknownDataDir) IsStateless(string) bool                          { return false }

func (s *session) reader() reader {
	return reader{store: s.identity.Store, reached: s.options.Reached, shards: severalOrZero(s.options.Shard.Count), Reading: s.options.DataDir.Reading()}
}

// Admits returns an error if the Progress shows that another ecad has taken this one's place.
func (s *session) Admits(found *Progress) error {
	if s.everClaimed && found.Store != s.identity.Store && found.Version > s.progress.Version {
		return &sinks.Failure{Fault: sinks.BadSink, Err: fmt.Errorf(
			"another ecad with this source.name and sink name has written to %s; stop one of them, or give each its own source.name, and restart this one", s.traits.Record)}
	}
	return nil
}

// Adopt makes a Progress that has just been read this store's.
func (s *session) Adopt(ctx context.Context, found *Progress) error {
	if err := s.Admits(found); err != nil {
		return err
	}
	if found.Version == 0 {
		if err := s.inherit(ctx, found); err != nil {
			return err
		}
	}
	if err := s.findPlace(ctx, found); err != nil {
		return err
	}
	found.handTo(s.identity.Store)
	return nil
}

// findPlace looks in the queue for the last actions that the Progress records, to learn which groups were applied but left
// queued by a crash. If the Progress says that this store applied an action that it has never held, the store is a restored
// backup.
func (s *session) findPlace(ctx context.Context, found *Progress) error {
	for _, last := range append(slices.Clone(found.History.Stores), found.last()) {
		queued, err := s.firstFrom(last.Sequence)
		if err != nil {
			return stopError{err}
		}
		if queued != nil && queued.Sequence == last.Sequence && IDOf(queued) == last.Action {
			s.settled = max(s.settled, last.Sequence)
		} else if last.Store == s.identity.Store && last.Sequence > s.options.DataDir.LastSettled() {
			if s.identity, err = s.options.DataDir.Rename(ctx, last.Sequence); err != nil {
				return stopError{fmt.Errorf("recording that data_dir was restored: %w", err)}
			}
			s.health.Warn("data_dir is older than what " + s.traits.Record + " shows to have been applied from it, so it is taken to be a restored backup")
		}
	}
	return nil
}

// pausableQueue can hide actions from Read.
type pausableQueue interface {
	FirstFrom(sequence uint64) (*sinks.Action, error)
}

// firstFrom sees past a pause. A shard delivers as soon as it hears of a resume, and may crash before it has stored that.
func (s *session) firstFrom(sequence uint64) (*sinks.Action, error) {
	if pausable, ok := s.queue.(pausableQueue); ok {
		return pausable.FirstFrom(sequence)
	}
	queued, err := s.queue.Read(sequence, 1)
	if len(queued) == 0 {
		return nil, err
	}
	return &queued[0], err
}

// Why a group is neither applied nor passed over.
const (
	causeMissed = "another data_dir has applied later actions, and %s does not show that any has applied this one. " +
		"Applied now, it could overwrite newer values"
	causeLessState = "another data_dir has applied this part of the log, but it began later and its rules had less state, " +
		"so ecad cannot tell whether it made this action"
	causeOtherKeys = "this part of the log was applied under another number of shards, so ecad cannot tell whether that included this action"
	causeRestored  = "this action was queued in a data_dir that has been restored from a backup, and has most likely been applied since the backup was made"
)

// isNew reports whether a group can be applied whatever other stores have done.
func (s *session) isNew(g *Group) bool {
	if g.Requeued || g.Origin == stamp.Request {
		return g.First > s.identity.Shared
	}
	return s.progress.coverageOf(g, s.reader()) == ahead
}

// settleOld skips a group that is not new if it was surely applied. Otherwise it makes dead letters, for a person to decide.
func (s *session) settleOld(ctx context.Context, g *Group) error {
	advice := "; look at " + s.traits.Effects + ", then ecad dlq retry if its effect is missing and still wanted, or else ecad dlq drop"
	switch covered := s.progress.coverageOf(g, s.reader()); {
	case g.Requeued, g.Origin == stamp.Request:
		return s.deadLetter(ctx, g, causeRestored+advice)
	case covered == missed:
		return s.deadLetter(ctx, g, fmt.Sprintf(causeMissed, s.traits.Record)+advice)
	case covered == inSpanOfOtherKeys:
		return s.deadLetter(ctx, g, causeOtherKeys+advice)
	case covered == inSpanOfLessState:
		if stateless, err := s.isStateless(g); err != nil {
			return err
		} else if !stateless {
			return s.deadLetter(ctx, g, causeLessState+advice)
		}
	}
	s.health.Warn("passing over actions that " + s.traits.Record + " shows to have been applied from another data_dir, or a later copy of this one")
	return s.settle(ctx, 1)
}

func (s *session) isStateless(g *Group) (stateless bool, err error) {
	stateless = true
	err = g.each(s.queue, func(actions []sinks.Action) error {
		for i := range actions {
			stateless = stateless && s.options.DataDir.IsStateless(attributeOf(actions[i].Body, "type"))
		}
		return nil
	})
	return stateless, err
}
