package compile

import (
	"slices"

	"ecad/internal/config"
)

// TimedWindowsFed returns, by rule, a window by event time that gets what the rule emits, directly or through other rules.
func (c *Compiler) TimedWindowsFed() map[string]string {
	listeners, byEvent := c.eventListeners(), map[string]string{}
	var fedBy func(rule *config.Rule) string
	fedBy = func(rule *config.Rule) string {
		for _, action := range slices.Concat(rule.Do, rule.Resolve) {
			event := action.Emit.Value
			if _, known := byEvent[event]; !known {
				byEvent[event] = "" // which also ends a loop of emits
				for _, listener := range listeners[event] {
					switch {
					case byEvent[event] != "" || !listener.IsEnabled():
					case listener.Window != nil && listener.Window.Time != nil:
						byEvent[event] = listener.Name.Value
					default:
						byEvent[event] = fedBy(listener)
					}
				}
			}
			if byEvent[event] != "" {
				return byEvent[event]
			}
		}
		return ""
	}
	fed := map[string]string{}
	for i := range c.Config.Rules {
		if window := fedBy(&c.Config.Rules[i]); window != "" {
			fed[c.Config.Rules[i].Name.Value] = window
		}
	}
	return fed
}
