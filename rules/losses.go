package rules

import (
	"fmt"
	"maps"
	"slices"

	"ecad/internal/config"
	"ecad/internal/state"
)

// eachLoss visits the pending state that Start would discard, with the words in which that is refused.
func (e *Engine) eachLoss(store state.Store, visit func(loss config.Loss, refusal config.Error)) {
	for _, conflict := range e.runtime.Conflicts(store) {
		at, verb := e.compiler.Config.At, "removing"
		if rule := e.byName[conflict.Rule]; rule != nil {
			at, verb = rule.At, "this edit of"
		}
		reason := ""
		if conflict.Moved {
			reason = ", since it would now be " + e.placementOf(e.byName[conflict.Rule]).How()
		}
		message := fmt.Sprintf("%s the rule %s would discard its pending state (%s)%s; undo the edit, or discard it with: ecad reset %[2]s", verb, conflict.Rule, conflict.Held, reason)
		visit(config.Loss{Rule: conflict.Rule, Held: conflict.Held}, config.Error{At: at, Message: message})
	}
	for _, name := range slices.Sorted(maps.Keys(e.channels)) {
		if count, example := e.channels[name].Misfits(store); count > 0 {
			message := fmt.Sprintf("after this edit, %d of the subscriptions to the channel %s would not fit (%s); undo the edit, replace or delete those, "+
				"or discard all with: ecad reset %[2]s", count, name, example)
			held := fmt.Sprintf("%d subscriptions that no longer fit, which become dead letters", count)
			visit(config.Loss{Rule: name, Held: held}, config.Error{At: e.byName[name].At, Message: message})
		}
	}
}

// Conflicts describes the pending state that Start would discard, as one mistake for each rule other than except.
func (e *Engine) Conflicts(store state.Store, except string) (mistakes config.Errors) {
	e.eachLoss(store, func(loss config.Loss, refusal config.Error) {
		if loss.Rule != except {
			mistakes = append(mistakes, refusal)
		}
	})
	return mistakes
}

// Losses lists the state that Conflicts is about.
func (e *Engine) Losses(store state.Store) (losses []config.Loss) {
	e.eachLoss(store, func(loss config.Loss, _ config.Error) {
		if slices.ContainsFunc(e.compiler.Config.Rules, func(rule config.Rule) bool { return rule.Backfill && rule.Name.Value == loss.Rule }) {
			loss.Remedy = "backfill: true does not run again, so to take in the existing rows, run: ecad backfill " + loss.Rule
		}
		losses = append(losses, loss)
	})
	return losses
}

// MayConflict takes the store of the shards' reader, which holds no pending state. It is false if Conflicts would find
// nothing on any shard.
func (e *Engine) MayConflict(store state.Store) bool {
	for _, c := range e.channels {
		if c.IsEdited(store) {
			return true
		}
	}
	return e.runtime.MayConflict(store)
}

// Meaning is a digest that differs between two engines if one could not take over the other's state, as when a variable in
// a rule's condition has another value.
func (e *Engine) Meaning() string { return e.runtime.Meaning() }
