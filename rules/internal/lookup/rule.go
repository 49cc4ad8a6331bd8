package lookup

import (
	"ecad/internal/config"
	"ecad/rules/internal/compile"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/runtime"
	"ecad/rules/internal/tablecopy"
)

// With is a rule's with key. Its entries belong to the rule's firings, but a window's input and a pattern's step are
// evaluated for each event, in a scope of their own. An entry that such a scope reads is compiled in it, so it sees that
// event, and is answered as of its commit. The firing has that entry only if it reads it too, and then asks again.
type With struct {
	rule      *runtime.Rule
	source    *config.Rule
	copies    *tablecopy.Set
	forEvents []*Set
}

// OfRule compiles nothing yet. Call ForEvents for each of the trigger's scopes, and then ForFiring.
func OfRule(rule *runtime.Rule, source *config.Rule, copies *tablecopy.Set) *With {
	return &With{rule: rule, source: source, copies: copies}
}

func (w *With) onDemand(scope *compile.Scope) *Set {
	s := newSet(scope, w.copies, Owner{"rule", w.rule.Name}, w.source.With)
	if len(s.with) > 0 {
		scope.Prepare = s.DeclareReadBy
	}
	return s
}

// ForEvents has each expression that the scope compiles from now on declare the entries that it reads.
func (w *With) ForEvents(scope *compile.Scope) *Set {
	s := w.onDemand(scope)
	firing := w.rule.Context
	s.outside = func(*eval.Context) *eval.Context { return firing }
	w.forEvents = append(w.forEvents, s)
	return s
}

// ForFiring declares the rule's by and its lookups. by comes first, so that lookups can read it, unless it reads one of
// them.
func (w *With) ForFiring(scope *compile.Scope) *Set {
	s, by := w.onDemand(scope), w.source.By
	byFirst := by == nil || len(s.with) == 0 || compiles(by.Source, scope.Symbols)
	if byFirst {
		scope.DeclareBy(by)
	}
	for i := range s.with {
		if !w.isForEvents(i) {
			s.declare(i)
		}
	}
	if !byFirst {
		scope.DeclareBy(by)
	}
	return s
}

func (w *With) isForEvents(index int) bool {
	for _, s := range w.forEvents {
		if s.declared[index] {
			return true
		}
	}
	return false
}

func compiles(source string, scope *expr.Scope) bool {
	program, _ := expr.Compile(source, scope)
	return program != nil
}
