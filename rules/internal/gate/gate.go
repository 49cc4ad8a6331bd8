// Package gate builds for, debounce and throttle, which stand between a rule's trigger and its actions.
//
// Each keeps one record for each key. A throttle alone drops what comes while a key is quiet; beside for or
// debounce it only postpones their firing, so that no alert and no net effect is lost.
package gate

import (
	"fmt"
	"time"

	"ecad/internal/config"
	"ecad/rules/internal/core"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/lookup"
)

// Listening says how a rule takes its selector's events one by one.
func Listening(rule *core.Rule, source *config.Timing) core.Listening {
	if source.For == nil && (source.Debounce == nil || rule.Selector.Event != "") {
		return core.Listening{Handle: rule.Offer, Guard: rule.Guard}
	}
	// Any change can end a wait or alter a burst, even during a pause. To miss one would be to send what is no longer true.
	how := core.Listening{Unfiltered: true, EvenPaused: rule.Enabled, Handle: func(o *core.Occurrence) {
		rule.Context.Bind(o)
		rule.Gate.Offer(o)
	}}
	if source.For == nil {
		how.Guard = func() (*core.Context, *expr.Program) {
			if column, isKey := rule.ByColumn(); isKey || column != "" { // by may be the row's key
				return nil, nil
			}
			return rule.Guard()
		}
	}
	return how
}

// Compile gives the rule its gate, if it asks for one. Call it last, after the rule's do.
func Compile(rule *core.Rule, source *config.Timing, lookups []*lookup.Lookup) {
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
		rule.Gate = newHold(rule, keys, quiet, source, lookups)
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
