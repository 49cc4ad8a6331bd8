// Package gate builds for, at, debounce and throttle, which stand between a rule's trigger and its actions.
//
// Each stores one record for each key. After a key fires, a throttle keeps it quiet for a while. On its own, the
// throttle drops what arrives then. Combined with another, it only postpones their firing, so that no alert and
// no net effect is lost.
package gate

import (
	"fmt"
	"time"

	"ecad/internal/config"
	"ecad/rules/internal/compile"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/lookup"
	"ecad/rules/internal/runtime"
)

// ListenOptions says how a row or event rule must listen, given its gate.
func ListenOptions(rule *runtime.Rule, source *config.Timing) runtime.ListenOptions {
	if !source.Waits() && (source.Debounce == nil || rule.Selector.Event != "") {
		return runtime.ListenOptions{Handle: rule.Offer, Prefilter: rule.Prefilter}
	}
	// Any change can end a wait or alter a burst, even during a pause. If the gate missed one, it would later fire for
	// a row that has moved on.
	options := runtime.ListenOptions{Unfiltered: true, EvenPaused: rule.Enabled, Handle: func(o *eval.Occurrence) {
		rule.Context.Bind(o)
		rule.Gate.Offer(o)
	}}
	if !source.Waits() {
		options.Prefilter = func() (*eval.Names, *expr.Program) {
			if column, isKey := rule.Context.ByColumn(); isKey || column != "" { // a burst may be for one row, and then needs all its changes
				return nil, nil
			}
			return rule.Prefilter()
		}
	}
	return options
}

// Compile gives the rule its gate, if it asks for one. Call it last, after the rule's do.
func Compile(scope *compile.Scope, rule *runtime.Rule, source *config.Timing, lookups *lookup.Set) {
	if !source.IsGated() {
		return
	}
	keys := newKeyer(scope.Compiler, rule)
	var limit *throttle
	if source.Throttle != nil {
		limit = newThrottle(rule, keys, config.Length(source.Throttle))
		rule.Gate = limit
	}
	switch {
	case source.Waits():
		rule.Gate = newForGate(scope, rule, keys, limit, source, lookups)
	case source.Debounce != nil:
		rule.Gate = newDebounce(rule, keys, limit, source)
	}
}

func claim(rule *runtime.Rule, what string, pending bool, fingerprint ...string) *keyspace.Space {
	return rule.Space(keyspace.Claim{Name: what + "/" + rule.Name, Fingerprint: fmt.Sprintf("%q", fingerprint), Pending: pending})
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
