package config

import "time"

// Timing delays or suppresses a rule's firings, for each value of by.
type Timing struct {
	For      *Located[Duration] `key:"for" min:"0" help:"Fire once, when the condition has held this long. 0s fires on the edge."`
	Resolve  []Action           `key:"resolve" help:"With for, the actions for when the condition has fired and holds no more."`
	Debounce *Located[Duration] `key:"debounce" help:"Fire once, after this long without a firing change."`
	MaxWait  *Located[Duration] `key:"max_wait" help:"With debounce, fire at the latest this long after the burst began."`
	Throttle *Located[Duration] `key:"throttle" help:"After a firing, stay quiet for this long."`
}

// Length returns an optional duration, or 0.
func Length(d *Located[Duration]) time.Duration {
	if d == nil {
		return 0
	}
	return time.Duration(d.Value)
}

// refuse notes a mistake at a duration that was given, and was not refused already.
func refuse(d *Located[Duration], mistakes *Errors, message string) {
	if d != nil && d.At.Line > 0 {
		mistakes.Add(d.At, "%s", message)
	}
}

func (c *Config) validateTiming(t *Timing, mistakes *Errors) {
	if t.For != nil {
		refuse(t.Debounce, mistakes, "for and debounce both decide when to fire; keep one, or emit an event and debounce that in a second rule")
	} else if len(t.Resolve) > 0 && t.Resolve[0].At.Line > 0 {
		mistakes.Add(t.Resolve[0].At, "resolve goes with for; add for: 0s to fire as soon as the condition holds")
	}
	if t.Debounce == nil {
		refuse(t.MaxWait, mistakes, "max_wait goes with debounce; add debounce, or remove max_wait")
	} else if Length(t.MaxWait) < Length(t.Debounce) {
		refuse(t.MaxWait, mistakes, "max_wait is shorter than debounce, which would never apply; make it at least as long")
	}
	for _, action := range t.Resolve {
		c.validateAction(action, mistakes)
	}
}
