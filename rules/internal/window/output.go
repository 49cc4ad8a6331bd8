package window

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/compile"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/runtime"
)

// output fires a rule for a group: from the group's values and the results of its aggregate calls, it makes the
// occurrence that having and do see. Call begin for each window, then offer for each group.
type output struct {
	rule   *runtime.Rule
	groups int // how many names group_by has
	calls  []expr.Aggregate
	labels []string // for each call, its place in the config
	// names lists the groups, the aggregates, then boundNames. slots are those of the first two, in inner.
	names []string
	slots []expr.Slot
	// inner is where aggregates and top.by are computed, and fields the rule's own context.
	inner, fields scope
	rank          *expr.Program
	rankCall      int // the call whose result is the rank, or -1
	top           int
	timed         bool // the bounds are times
	closes        bool // the window is neither trailing nor standing
	hasFor        bool
	// elsewhere means that this shard has none of the groups. It is set at the start.
	elsewhere bool
	shardKey  []byte

	// The window and group being fired.
	bounds        []change.Value
	window        change.Value
	identity      []byte
	cycle         uint64
	firingInCycle uint64
	values        []change.Value
	occurrence    eval.Occurrence
	failures      []error // by name
}

// scope is a context, and what is known of its slots.
type scope struct {
	*eval.Context
	pure  map[expr.Slot]bool // those that depend on the group alone
	calls map[expr.Slot]int  // those that are just one call's result
}

func newScope(c *eval.Context) scope { return scope{c, map[expr.Slot]bool{}, map[expr.Slot]int{}} }

func (s *scope) isPure(program *expr.Program) bool {
	return !slices.ContainsFunc(program.Uses(), func(use expr.Use) bool { return !s.pure[use.Slot] })
}

// callOf returns the call whose result is all that the program computes, or -1.
func (s *scope) callOf(program *expr.Program) int {
	use, isField := program.Field()
	if call, isCall := s.calls[use.Slot]; isField && isCall && len(use.Path) == 0 {
		return call
	}
	return -1
}

var (
	boundNames = []string{"window_start", "window_end", "window"}
	startEnd   = []string{"start", "end"}
)

// outputCompiler is an output with the scopes that its inner and fields are compiled in.
type outputCompiler struct {
	*output
	innerScope, ruleScope *compile.Scope
}

func compileOutput(ruleScope *compile.Scope, rule *runtime.Rule, source *config.Rule, in inputCompiler) *output {
	w := source.Window
	o := outputCompiler{innerScope: ruleScope.NewScope(), ruleScope: ruleScope}
	o.output = &output{
		rule: rule, groups: len(w.GroupBy), hasFor: source.Waits(), bounds: make([]change.Value, 2),
		inner: newScope(rule.Runtime.NewContext(o.innerScope.Names)), fields: newScope(rule.Context),
	}
	o.innerScope.Reword, ruleScope.Reword = explainGroupSide(source), explainGroupSide(source)
	bound := expr.Time
	if size, _ := w.Extents(); size.Unit == config.Rows {
		bound = expr.Number
	}
	bounds := expr.RecordOf(expr.Field{Name: "start", Type: bound}, expr.Field{Name: "end", Type: bound})
	out := o.output // readers must not keep the scopes alive
	o.innerScope.Declare("window", bounds, func(*eval.Context) (change.Value, error) { return out.window, nil })
	ruleScope.DeclareField("window", bounds)
	for i, entry := range w.GroupBy {
		o.declare(entry.Name, in.grouping[i], true, -1, func(*eval.Context) (change.Value, error) { return out.values[i], nil })
	}
	rule.Fingerprint = in.fingerprint()
	for i := range w.Aggregate {
		o.compileAggregate(&w.Aggregate[i], in)
	}
	o.failures, o.names = make([]error, len(o.names)), append(o.names, boundNames...)
	rule.Fingerprint += fmt.Sprintf("%s %q", in.selector.Fingerprint(), o.names)
	if w.Top != nil {
		o.rank, o.top = o.innerScope.Compile(w.Top.By), w.Top.N
	}
	if o.rank != nil {
		o.rankCall = o.inner.callOf(o.rank)
	}
	rule.WhyWhole = cmp.Or(rule.WhyWhole, whyWhole(w, in.input, o.calls))
	return o.output
}

// declare adds a name to both scopes. The program is nil after a mistake.
func (o outputCompiler) declare(name string, program *expr.Program, pure bool, call int, read eval.Reader) {
	out, at, t := o.output, len(o.names), expr.Dynamic
	if program != nil {
		t = program.Type()
	}
	inner := o.innerScope.Declare(name, t, read)
	field := o.ruleScope.Declare(name, t, func(*eval.Context) (change.Value, error) {
		if out.fields.Occurrence == &out.occurrence && out.failures[at] != nil {
			return change.Value{}, out.failures[at]
		}
		value, _ := out.fields.Occurrence.Fields.Field(name)
		return value, nil
	})
	o.names, o.slots = append(o.names, name), append(o.slots, inner)
	o.inner.pure[inner], o.fields.pure[field] = pure, pure
	if call >= 0 {
		o.inner.calls[inner], o.fields.calls[field] = call, call
	}
}

func (o outputCompiler) compileAggregate(entry *config.Entry[config.Expr], in inputCompiler) {
	var program *expr.Program
	var calls []expr.Aggregate
	if entry.Value.Source != "" {
		var mistakes []expr.Error
		program, calls, mistakes = expr.CompileAggregates(entry.Value.Source, in.scope.Symbols, o.innerScope.Symbols)
		in.scope.NoteMistakes(&entry.Value, mistakes)
	}
	if program == nil {
		o.declare(entry.Name, nil, false, -1, nil)
		return
	}
	out, label := o.output, "aggregate "+entry.Name
	o.inner.Programs = append(o.inner.Programs, program)
	for _, call := range calls {
		at, isSum := o.groups+len(o.calls), call.Function == "sum" || call.Function == "avg"
		o.innerScope.Provide(call.Slot, func(*eval.Context) (change.Value, error) {
			if result := out.values[at]; isSum && result.Kind() == change.TextKind {
				return change.Value{}, errors.New(result.Text())
			}
			return out.values[at], nil
		})
		o.inner.pure[call.Slot], o.inner.calls[call.Slot] = true, len(o.calls)
		o.calls, o.labels = append(o.calls, call), append(o.labels, label)
		in.addArgument(call.Argument, &entry.Value)
		in.scope.NoteDoubts(&entry.Value, call.Argument)
	}
	o.declare(entry.Name, program, o.inner.isPure(program), o.inner.callOf(program), func(*eval.Context) (change.Value, error) {
		value, err := program.Eval(out.inner.Frame)
		if err != nil {
			err = fmt.Errorf("%s: %w", label, err)
		}
		return value, err
	})
}

// begin prepares the firings of one window.
func (o *output) begin(start, end int64) {
	if o.timed {
		o.setBounds(timeAt(start), timeAt(end))
	} else {
		o.setBounds(change.IntValue(max(start, 0)), change.IntValue(end))
	}
	o.identify(start, end)
}

func (o *output) setBounds(start, end change.Value) {
	o.bounds = []change.Value{start, end}
	o.window = change.MapValue(startEnd, o.bounds)
}

// identify sets what tells the next firings' ids from all others. An emit can make a trailing window fire twice in a cycle.
func (o *output) identify(start, end int64) {
	if serial := o.rule.Runtime.Cycle.Serial; o.closes || serial != o.cycle {
		o.cycle, o.firingInCycle = serial, 0
	}
	o.firingInCycle++
	o.identity = binary.AppendUvarint(binary.AppendVarint(binary.AppendVarint(o.identity[:0], start), end), o.firingInCycle)
	if latest := &o.rule.Runtime.Cycle.LastEvent; !o.closes && *latest != (eval.ID{}) {
		o.identity = append(o.identity, latest[:]...)
	}
}

func (o *output) rankOf(values []change.Value) (rank change.Value, failed bool) {
	if o.rank == nil {
		return rank, false
	}
	if o.rankCall >= 0 && values[o.groups+o.rankCall].IsNumber() {
		return values[o.groups+o.rankCall], false
	}
	o.values = values
	o.inner.Bind(nil)
	rank, err := o.rank.Eval(o.inner.Frame)
	return rank, err != nil
}

// bind makes a group the rule's occurrence. An aggregate that fails is null there, and fails whatever reads it.
func (o *output) bind(values []change.Value) (failure error) {
	o.values = values
	o.inner.Bind(nil)
	fields := make([]change.Value, len(o.slots), len(o.names))
	for i, slot := range o.slots {
		fields[i], o.failures[i] = o.inner.Frame.Get(slot)
		if failure == nil {
			failure = o.failures[i]
		}
	}
	fields = append(append(fields, o.bounds...), o.window)
	shown := len(o.slots)
	if o.timed {
		shown += len(o.bounds)
	}
	o.occurrence = eval.Occurrence{Fields: change.MapValue(o.names, fields), Data: change.MapValue(o.names[:shown], fields[:shown])}
	if o.groups > 0 {
		o.occurrence.By, o.occurrence.HasBy, o.occurrence.ByIsGroup = change.MapValue(o.names[:o.groups], fields[:o.groups]), true, true
	}
	o.fields.Bind(&o.occurrence)
	return failure
}

// mayHold reports whether having is true or fails. It makes no dead letter.
func (o *output) mayHold(values []change.Value) bool {
	_ = o.bind(values) // having fails in turn if it reads the aggregate that failed
	holds, err := o.fields.Holds("having", o.rule.When)
	return holds || err != nil
}

// offer fires for a group if having holds, and reports whether it does.
func (o *output) offer(group *item) bool {
	failure := o.bind(group.values)
	if group.rankFailed && failure == nil {
		_, err := o.rank.Eval(o.inner.Frame)
		failure = fmt.Errorf("top.by: %w", err)
	}
	return o.offerBound(group.key, failure)
}

func (o *output) offerBound(key string, failure error) bool {
	rule, occurrence := o.rule, &o.occurrence
	occurrence.Identity = append(slices.Clip(o.identity), key...)
	switch {
	case !o.owns(o.values): // it is kept for another rule, or has yet to be pruned
		return false
	case failure != nil:
		if holds, err := o.fields.Holds("having", rule.When); holds || err != nil {
			rule.Fail(occurrence, failure)
			return false
		}
		occurrence.Lapsed = true
		if o.hasFor {
			rule.Gate.Offer(occurrence)
		}
		return false
	case o.hasFor && (!o.closes || occurrence.Lapsed):
		rule.Gate.Offer(occurrence) // also during a pause, since this may end a wait
		return false
	case rule.Paused():
		return false
	}
	holds, _ := rule.Holds()
	if holds && rule.Gate != nil {
		rule.Gate.Offer(occurrence)
	} else if holds {
		rule.Fire(rule.Do)
	}
	return holds
}
