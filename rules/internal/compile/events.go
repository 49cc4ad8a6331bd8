package compile

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"ecad/internal/config"
	"ecad/internal/suggest"
)

// CheckEvents refuses rules that emit to one another in a loop, and warns of events that no rule listens to.
func (c *Compiler) CheckEvents() {
	listeners, done := c.eventListeners(), map[*config.Rule]bool{}
	var path []*config.Rule
	var follow func(rule *config.Rule)
	follow = func(rule *config.Rule) {
		if done[rule] {
			return
		}
		path = append(path, rule)
		for _, source := range slices.Concat(rule.Do, rule.Resolve) {
			emit := source.Emit
			if emit.Value != "" && listeners[emit.Value] == nil {
				c.Warnings.Add(emit.At, "no rule listens to the event %q%s", emit.Value, suggest.Hint(emit.Value, slices.Sorted(maps.Keys(listeners))))
			}
			for _, listener := range listeners[emit.Value] {
				if at := slices.Index(path, listener); at >= 0 {
					c.Mistakes.Add(emit.At, "emit makes a cycle: %s; remove one of these emits", describeLoop(path[at:]))
				} else {
					follow(listener)
				}
			}
		}
		path = path[:len(path)-1]
		done[rule] = true
	}
	for i := range c.Config.Rules {
		follow(&c.Config.Rules[i])
	}
}

// eventListeners lists the rules that take each event, in the order in which they get it.
func (c *Compiler) eventListeners() map[string][]*config.Rule {
	listeners := map[string][]*config.Rule{}
	for i := range c.Config.Rules {
		rule := &c.Config.Rules[i]
		events := []string{rule.On.Event.Value}
		for _, step := range rule.On.Steps() {
			events = append(events, step.Event.Value)
		}
		for _, event := range events {
			if event != "" && !slices.Contains(listeners[event], rule) {
				listeners[event] = append(listeners[event], rule)
			}
		}
	}
	for _, rules := range listeners {
		slices.SortStableFunc(rules, func(a, b *config.Rule) int { return cmp.Compare(b.Priority, a.Priority) })
	}
	return listeners
}

func describeLoop(rules []*config.Rule) string {
	var text strings.Builder
	for _, rule := range rules {
		text.WriteString(rule.Name.Value + " → ")
	}
	return text.String() + rules[0].Name.Value
}
