// Package pattern builds sequence, all and any.
//
// An open match is one record and one timer, and an archive for each step with times that has outgrown the record. For
// each step that it is waiting for, it is in a queue under its key, so an event finds the oldest match that it fits
// without looking at the others. An event that fits a step with absent: true is a veto: it drops the matches in that
// step's queue.
package pattern

import (
	"fmt"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/compile"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/lookup"
	"ecad/rules/internal/runtime"
)

type pattern struct {
	rule    *runtime.Rule
	ordered bool // a sequence
	within  time.Duration
	steps   []*step
	names   []string // of the named steps
	// slides is set if the first step needs several events. A match that times out then goes on; see slide.
	slides   bool
	timedOut timedOut
	// bound is the match from which expressions read the earlier steps.
	bound *match
	store
	vetoes vetoes
	// For the current event: the steps that it may fill, and those that have already made a dead letter of it.
	candidates []candidate
	failed     stepSet
	keyText    []byte
}

// Compile makes the rule's trigger.
func Compile(scope *compile.Scope, rule *runtime.Rule, source *config.Pattern, with *lookup.With, shared *Shared) {
	p := &pattern{rule: rule, ordered: len(source.Sequence) > 0, within: config.Length(source.Within)}
	handle := p.handleEvent
	switch {
	case p.ordered:
		rule.Kind = "sequence"
	case len(source.All) > 0:
		rule.Kind = "all"
	default:
		rule.Kind, handle = "any", p.handleAny
	}
	sources, fingerprint := source.Steps(), rule.Kind
	for i := range sources {
		s := p.compileStep(scope.Compiler, &sources[i], with)
		p.steps = append(p.steps, s)
		if s.name != "" && !slices.Contains(p.names, s.name) {
			p.names = append(p.names, s.name)
			scope.DeclareField(s.name, s.valueType)
		}
		fingerprint += s.fingerprint()
		rule.Fingerprint += fmt.Sprintf("%q %s %t %q;", s.name, s.selector.TablesFingerprint(), s.isList, sourceOf(s.by))
	}
	p.slides = p.steps[0].times > 1
	p.place(p.listen(scope.Compiler, sources, handle))
	if rule.Kind != "any" {
		p.checkKeys(scope.Compiler, sources)
		p.openStore(fingerprint, shared)
		rule.Inspectors = append(rule.Inspectors, p.inspect)
	}
}

// input is a table or an event that some of the steps take.
type input struct {
	table change.TableName
	event string
	// logged is for net: false.
	logged bool
	steps  []*step
}

// listen subscribes once to each input, since an event fills one step at most.
func (p *pattern) listen(c *compile.Compiler, sources []config.Step, handle func(*eval.Occurrence, []*step)) (inputs []*input) {
	for i, s := range p.steps {
		tables := s.selector.Tables
		if s.selector.Event != "" {
			tables = []change.TableName{{}}
		}
		for _, table := range tables {
			at := slices.IndexFunc(inputs, func(in *input) bool { return in.table == table && in.event == s.selector.Event })
			if at < 0 {
				at, inputs = len(inputs), append(inputs, &input{table: table, event: s.selector.Event, logged: s.selector.Logged})
			}
			inputs[at].steps = append(inputs[at].steps, s)
			if inputs[at].logged != s.selector.Logged {
				c.Mistakes.Add(sources[i].At, "the steps on %s differ in net, so one write would count twice; give them the same net", table.Name)
			}
		}
	}
	for _, in := range inputs {
		selector := &eval.Selector{Tables: []change.TableName{in.table}, Event: in.event, Logged: in.logged}
		if first := in.steps[0].selector; in.event == "" && len(first.Shapes) > 0 {
			selector.Shapes = []*change.Table{first.Shapes[slices.Index(first.Tables, in.table)]}
		}
		if !slices.ContainsFunc(in.steps, func(s *step) bool { return !s.selector.Matched[in.table] }) {
			selector.Matched = map[change.TableName]bool{in.table: true}
		}
		var conditions []runtime.Condition
		for _, s := range in.steps {
			conditions = append(conditions, runtime.Condition{Names: s.context.Names, Program: s.when})
		}
		// A veto counts even during a pause, or a match that should have been dropped would fire afterwards.
		vetoes := slices.ContainsFunc(in.steps, func(s *step) bool { return s.absent })
		p.rule.Listen(selector, runtime.ListenOptions{
			Unfiltered: true, AnyOf: conditions, EvenPaused: vetoes && p.rule.Enabled, Handle: func(o *eval.Occurrence) { handle(o, in.steps) },
		})
	}
	return inputs
}

// checkKeys refuses steps whose keys can never be equal.
func (p *pattern) checkKeys(c *compile.Compiler, sources []config.Step) {
	var first *expr.Program
	for i, s := range p.steps {
		if s.by == nil {
			continue
		}
		switch kind, known := keyKind(s.by); {
		case !known:
		case first == nil:
			first = s.by
		default:
			if want, _ := keyKind(first); kind != want {
				c.Mistakes.Add(sources[i].By.At, "this by is %s, but an earlier step's is %s, so they would never meet; convert one with number(), string() or timestamp()",
					s.by.Type(), first.Type())
			}
		}
	}
}

func keyKind(by *expr.Program) (change.Kind, bool) {
	kind, known := by.Type().Kind()
	if kind == change.BoolKind {
		kind = change.NumberKind
	}
	return kind, known && kind != change.NullKind
}

func sourceOf(program *expr.Program) string {
	if program == nil {
		return ""
	}
	return program.String()
}
