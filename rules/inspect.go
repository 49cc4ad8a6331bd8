package rules

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"ecad/change"
	"ecad/internal/suggest"
	"ecad/rules/internal/runtime"
)

// Sent is an action as an observer sees it.
type Sent = runtime.Sent

// Observe sets the function that is called with each action and each failed firing. A nil observer removes it.
func (e *Engine) Observe(observer func(*Sent)) { e.runtime.Observer = observer }

// Waiting is one thing that a rule has pending: an open match, a running wait, a next tick.
type Waiting = runtime.Waiting

// Waiting says what a rule is waiting for on a key, written as in an action: 42, kitchen or
// {"site":1,"day":"2026-03-01"}. With no key, it describes the first 100. Call it between steps, on a started Engine.
func (e *Engine) Waiting(rule, key string) ([]Waiting, error) {
	r := e.byName[rule]
	if r == nil {
		return nil, fmt.Errorf("there is no rule %q%s", rule, suggest.Hint(rule, slices.Sorted(maps.Keys(e.byName))))
	}
	if e.runtime.State == nil {
		return nil, errors.New("the rules have not started")
	}
	var keys []change.Value
	if key != "" {
		keys = runtime.ParseKeys(key)
	}
	all := []Waiting{}
	for _, inspect := range r.Inspectors {
		all = append(all, inspect(keys)...)
	}
	return all, e.runtime.State.Err()
}
