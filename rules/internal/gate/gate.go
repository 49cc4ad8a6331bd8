// Package gate builds for, debounce and throttle, which stand between a rule's trigger and its actions.
//
// Each keeps one record for each key. A throttle alone drops what comes while a key is quiet; beside for or
// debounce it only postpones their firing, so that no alert and no net effect is lost.
package gate

import (
	"fmt"
	"time"

	"ecad/internal/config"
	"ecad/rules/expr"
	"ecad/rules/internal/core"
)

// Listening says how a rule takes its selector's events one by one.
func Listening(rule *core.Rule, source *config.Timing) core.Listening {
	if source.For == nil {
		return core.Listening{Handle: rule.Offer, Guard: rule.Guard}
	}
	// Any change can end a wait, even during a pause: a wait that outlived its condition would be a false alarm.
	return core.Listening{Unfiltered: true, EvenPaused: rule.Enabled, Handle: func(o *core.Occurrence) {
		rule.Context.Bind(o)
		rule.Gate.Offer(o)
	}}
}

// Compile gives the rule its gate, if it asks for one. Call it last, after the rule's do.
func Compile(rule *core.Rule, source *config.Timing) {
	if source.For == nil && source.Debounce == nil && source.Throttle == nil {
		return
	}
	keys := newKeyer(rule)
	var quiet *throttle
	if source.Throttle != nil {
		quiet = newThrottle(rule, keys, config.Length(source.Throttle))
		rule.Gate = quiet
	}
	switch {
	case source.For != nil:
		rule.Gate = newHold(rule, keys, quiet, source)
	case source.Debounce != nil:
		rule.Gate = newDebounce(rule, keys, quiet, source)
	}
}

func claim(rule *core.Rule, what string, pending bool, fingerprint ...string) *core.Space {
	return rule.Space(core.SpaceClaim{Name: what + "/" + rule.Name, Fingerprint: fmt.Sprintf("%q", fingerprint), Pending: pending})
}

func sourceOf(program *expr.Program) string {
	if program == nil {
		return ""
	}
	return program.String()
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
