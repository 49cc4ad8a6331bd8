package delivery

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"slices"

	"ecad/internal/config"
	"ecad/internal/evaluator"
	"ecad/internal/exactlyonce"
	"ecad/internal/state"
	"ecad/sinks"
)

// host is what the runner of an exactly-once sink needs of its ecad. It implements exactlyonce.DataDir,
// exactlyonce.Letters and kafkacursor.Host.
type host struct {
	*Runners
	sink string
}

func (h host) reached(token, otherToken string) bool {
	position, err := h.Source.ParsePosition(token)
	other, otherErr := h.Source.ParsePosition(otherToken)
	return err == nil && otherErr == nil && position.Reached(other)
}

// Bury goes through the evaluator's writer, whose commits are whole however large they are.
func (h host) Bury(ctx context.Context, each func(func([]sinks.Action) error) error, cause string) error {
	return h.Loop.Write(ctx, func(e *evaluator.Evaluator) error {
		var last uint64
		writer := e.Writer()
		writer.Fail(each(func(actions []sinks.Action) error {
			for i := range actions {
				writer.DeadLetterAction(h.sink, &actions[i], cause)
				last = actions[i].Sequence
			}
			return nil
		}))
		writer.Set(state.Buried.Key(h.sink), binary.AppendUvarint(nil, last))
		return nil
	})
}

func (h host) Buried(context.Context) (last uint64, err error) {
	err = h.Store.Update(func(stored state.Store) error {
		last, _ = binary.Uvarint(stored.Get(state.Buried.Key(h.sink)))
		return nil
	})
	return last, err
}

func (h host) Identity(context.Context) (identity exactlyonce.Identity, err error) {
	err = h.Store.Update(func(stored state.Store) error {
		state.Load(stored, state.Identity.Key(h.sink), &identity)
		return nil
	})
	return identity, err
}

func (h host) Rename(_ context.Context, sequence uint64) (exactlyonce.Identity, error) {
	// What this process has queued was in no backup.
	identity := exactlyonce.Identity{Store: rand.Text(), Shared: min(sequence, h.sequenceAtOpen)}
	return identity, h.Store.Update(func(stored state.Store) error {
		state.Save(stored, state.Identity.Key(h.sink), identity)
		return nil
	})
}

func (h host) LastSettled() uint64 { return h.Store.Queue(h.sink).LastSettled() }

func (h host) Reading() exactlyonce.Reading { return h.Loop.View().Lineage.Reading }

// IsStateless is false of a rule on events, which a rule with state may have emitted.
func (h host) IsStateless(name string) bool {
	return slices.ContainsFunc(h.Loop.View().Settings.Rules, func(rule config.Rule) bool {
		return rule.Name.Value == name && rule.Window == nil && !rule.IsGated() &&
			len(rule.On.Steps()) == 0 && rule.On.Event.Value == ""
	})
}
