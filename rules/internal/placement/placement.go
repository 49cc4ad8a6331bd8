// Package placement decides which rules are spread over the shards by key, and which live whole on the first.
//
// A rule is spread if each of its actions can come from the shard that owns the action's key, since that keeps their
// order. The decision reads only the config and the tables' keys, so every shard makes the same.
package placement

import (
	"slices"

	"ecad/internal/config"
	"ecad/rules/internal/action"
	"ecad/rules/internal/lookup"
	"ecad/rules/internal/runtime"
)

// Rule is a compiled rule, with the lookups of its firings.
type Rule struct {
	*runtime.Rule
	Source  *config.Rule
	Lookups *lookup.Set
}

// Decide sets each rule's WhyWhole, or else its SpreadBy and Division. It keeps a WhyWhole that a trigger has set.
// Without knowsKeys, as offline, every table is taken to have a key, and stored state is not tied to the outcome.
func Decide(rules []Rule, knowsKeys bool) {
	joinByEvents(rules)
	for _, r := range rules {
		if r.WhyWhole == "" {
			r.WhyWhole = r.divide()
		}
	}
	joinByWrites(rules)
	for _, r := range rules {
		switch {
		case !knowsKeys:
		case r.WhyWhole != "":
			r.NotePlacement("whole")
		default:
			r.NotePlacement("spread" + r.keyFingerprint())
		}
	}
}

// keyFingerprint covers what goes into a key's text, and is not in the fingerprint of the state anyway.
func (r Rule) keyFingerprint() string {
	if window := r.Source.Window; window != nil && len(window.GroupBy) > 1 {
		return " " + r.SpreadBy
	}
	return r.Lookups.Fingerprint(r.Context.ByProgram)
}

// keepWhole gives a reason, unless the rule has one. It reports whether the rule was spread until now.
func (r Rule) keepWhole(why string) (moved bool) {
	if r.WhyWhole != "" {
		return false
	}
	r.WhyWhole = why
	return true
}

func (r Rule) actions() []action.Action { return slices.Concat(r.Do.Actions, r.Resolve.Actions) }

// divide looks at one rule alone, and returns why it must be whole, if so.
func (r Rule) divide() (whyWhole string) {
	switch {
	case r.Kind == "transaction":
		return "it takes each transaction as a whole"
	case r.Kind == "every", r.Kind == "cron":
		return "it is a schedule"
	case r.Selector == nil:
		return r.divideByTrigger()
	case r.Gate != nil:
		return r.divideByGate()
	}
	return r.divideStateless()
}
