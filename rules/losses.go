package rules

import (
	"fmt"
	"maps"
	"slices"

	"ecad/internal/config"
	"ecad/internal/state"
)

// loss is pending state that Start would discard.
type loss struct {
	rule, held string
	refusal    config.Error
}

func (e *Engine) losses(store state.Store) (losses []loss) {
	for _, conflict := range e.runtime.Conflicts(store) {
		at, verb := e.compiler.Config.At, "removing"
		if rule := e.byName[conflict.Rule]; rule != nil {
			at, verb = rule.At, "this edit of"
		}
		message := fmt.Sprintf("%s the rule %s would discard its pending state (%s); undo the edit, or discard it with: ecad reset %[2]s", verb, conflict.Rule, conflict.Held)
		losses = append(losses, loss{conflict.Rule, conflict.Held, config.Error{At: at, Message: message}})
	}
	for _, name := range slices.Sorted(maps.Keys(e.channels)) {
		if count, example := e.channels[name].Misfits(store); count > 0 {
			message := fmt.Sprintf("after this edit, %d of the subscriptions to the channel %s would not fit (%s); undo the edit, replace or delete those, "+
				"or discard all with: ecad reset %[2]s", count, name, example)
			held := fmt.Sprintf("%d subscriptions that no longer fit, which become dead letters", count)
			losses = append(losses, loss{name, held, config.Error{At: e.byName[name].At, Message: message}})
		}
	}
	return losses
}

// Conflicts describes the pending state that Start would discard, as one mistake for each rule other than except.
func (e *Engine) Conflicts(store state.Store, except string) (mistakes config.Errors) {
	for _, loss := range e.losses(store) {
		if loss.rule != except {
			mistakes = append(mistakes, loss.refusal)
		}
	}
	return mistakes
}

// EachLoss visits what Conflicts is about: a rule or a channel, and what it holds, such as "3 open matches, 3 timers".
func (e *Engine) EachLoss(store state.Store, visit func(rule, held string)) {
	for _, loss := range e.losses(store) {
		visit(loss.rule, loss.held)
	}
}
