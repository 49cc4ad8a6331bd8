// Package gate builds for, debounce and throttle, which stand between a rule's trigger and its actions.
//
// Each keeps one record for each key. A throttle alone drops what comes while a key is quiet; beside for or
// debounce it only postpones their firing, so that no alert and no net effect is lost.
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

// ListenOptions says how a rule takes its selector's events one by one.
func ListenOptions(rule *runtime.Rule, source *config.Timing) runtime.ListenOptions {
	if source.For == nil && (source.Debounce == nil || rule.Selector.Event != "") {
		return runtime.ListenOptions{Handle: rule.Offer, Prefilter: rule.Prefilter}
	}
	// Any change can end a wait or alter a burst, even during a pause. To miss one would be to send what is no longer true.
	how := runtime.ListenOptions{Unfiltered: true, EvenPaused: rule.Enabled, Handle: func(o *eval.Occurrence) {
		rule.Context.Bind(o)
		rule.Gate.Offer(o)
	}}
	if source.For == nil {
		how.Prefilter = func() (*eval.Names, *expr.Program) {
			if column, isKey := rule.Context.ByColumn(); isKey || column != "" { // by may be the row's key
				return nil, nil
			}
			return rule.Prefilter()
		}
	}
	return how
}

// Compile gives the rule its gate, if it asks for one. Call it last, after the rule's do.
func Compile(scope *compile.Scope, rule *runtime.Rule, source *config.Timing, lookups []*lookup.Lookup) {
	if source.For == nil && source.Debounce == nil && source.Throttle == nil {
		return
	}
	keys := newKeyer(scope.Compiler, rule)
	var quiet *throttle
	if source.Throttle != nil {
		quiet = newThrottle(rule, keys, config.Length(source.Throttle))
		rule.Gate = quiet
	}
	switch {
	case source.For != nil:
		rule.Gate = newHold(scope, rule, keys, quiet, source, lookups)
	case source.Debounce != nil:
		rule.Gate = newDebounce(rule, keys, quiet, source)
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
