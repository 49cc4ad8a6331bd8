package daemon

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/deadletter"
	"ecad/internal/sqlaction"
	"ecad/internal/state"
	"ecad/internal/store"
	"ecad/sinks"
	"ecad/sinks/sql"
)

// takes reports whether an action was made for that kind of sink. Any other would be sent in place of being applied.
func takes(sink config.Sink, action *sinks.Action) bool {
	return sqlaction.Is(action) == (sink.SQL != nil)
}

func (p *Daemon) newSQLRunner(name string, sink *sql.Sink, options sinks.Options, maxCascade int) *sql.Runner {
	return sql.NewRunner(sink, p.store.Queue(name), sql.Options{
		Options: options, Store: p.lineage.identity, DataDir: sinkDataDir{p, name}, MaxCascade: maxCascade, Reached: p.reached, Letters: groupLetters{p, name},
		Created: func(ctx context.Context) error { return p.requireWatched(ctx, sink.AppliedTable()) },
	})
}

func (p *Daemon) reached(token, mark string) bool {
	position, err := p.source.ParsePosition(token)
	other, otherErr := p.source.ParsePosition(mark)
	return err == nil && otherErr == nil && position.Reached(other)
}

// requireWatched holds a sink whose writes would come back from the log without their depth.
func (p *Daemon) requireWatched(ctx context.Context, applied change.TableName) error {
	engine := p.current.Load().Engine
	if !slices.Contains(engine.Named(), applied) || slices.Contains(engine.Watched(), applied) {
		return nil
	}
	found, err := p.source.Describe(ctx, []change.TableName{applied})
	if err != nil || len(found) == 0 {
		return err
	}
	return &sinks.Failure{Fault: sinks.BadSink, Err: errors.New("the source has a new table ecad_applied, which must be watched for max_cascade to work; run: ecad reload")}
}

// groupLetters buries a sql sink's groups through the writer, whose commits are whole however large they are.
type groupLetters struct {
	*Daemon
	sink string
}

func (l groupLetters) Bury(ctx context.Context, each func(func([]sinks.Action) error) error, cause string) error {
	return l.durably(ctx, func() error {
		var last uint64
		l.writer.Fail(each(func(actions []sinks.Action) error {
			for i := range actions {
				l.writer.BuryAction(l.sink, &actions[i], cause)
				last = actions[i].Sequence
			}
			return nil
		}))
		l.writer.Set(state.Buried.Key(l.sink), binary.AppendUvarint(nil, last))
		return l.writer.Err()
	})
}

func (l groupLetters) Buried(ctx context.Context) (last uint64, err error) {
	err = l.inTurn(ctx, func() error {
		last, _ = binary.Uvarint(l.writer.Get(state.Buried.Key(l.sink)))
		return nil
	})
	return last, err
}

// groupOf returns the ID of the group that a letter's action commits with, or 0.
func groupOf(letter *deadletter.Letter) uint64 {
	if letter.Sink == "" {
		return 0
	}
	action, _ := store.ActionOf(letter) // it was read once already
	stamp, _, _ := sqlaction.StampOf(&action)
	return stamp.ID
}

// withGroups widens a filter to the letters that commit together with those that it picks.
func (p *Daemon) withGroups(filter LetterFilter) (LetterFilter, error) {
	if len(filter.IDs) == 0 && filter.Rule == "" && filter.After == 0 && filter.Limit == 0 {
		return filter, nil
	}
	wider := LetterFilter{picked: map[uint64]bool{}, groups: map[uint64]bool{}}
	err := p.Letters(filter, func(letter *deadletter.Letter) error {
		if group := groupOf(letter); group != 0 {
			wider.groups[group] = true
		} else {
			wider.picked[letter.ID] = true
		}
		return nil
	})
	if len(wider.groups) == 0 {
		return filter, err
	}
	return wider, err
}

// leavesOut is false unless the filter comes from withGroups.
func (f *LetterFilter) leavesOut(letter *deadletter.Letter) bool {
	return f.groups != nil && !f.picked[letter.ID] && !f.groups[groupOf(letter)]
}
