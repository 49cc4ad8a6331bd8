package pattern

import (
	"fmt"
	"slices"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/compile"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/lookup"
)

// stepSet has a bit for each step.
type stepSet uint64

const allSteps = ^stepSet(0)

type step struct {
	index          int
	name           string
	label          string // for messages
	selector       *eval.Selector
	times          int
	isList, absent bool
	valueType      expr.Type

	context            *eval.Context
	by, when           *expr.Program
	lookupsFingerprint string // of those that by and when read
	byIsExternal       bool   // it reads a query or a get
	// needs has the earlier steps that the condition reads. eventOnly has its conjuncts that read no step.
	needs     stepSet
	eventOnly []*expr.Program
	// The condition requires eventFields[i] == matchFields[i], so those values are part of the name of a queue.
	eventFields, matchFields []*expr.Program
}

func (s *step) bit() stepSet { return 1 << s.index }

func (p *pattern) compileStep(c *compile.Compiler, source *config.Step, with *lookup.With) *step {
	scope := c.NewScope()
	s := &step{
		index: len(p.steps), name: source.As.Value, label: source.As.Value, absent: source.Absent,
		times: max(1, source.Times.Value), isList: source.Times.Value > 0,
		selector: c.Selector(&source.Selector, eval.RowOps), context: p.rule.Runtime.NewContext(scope.Names),
	}
	if s.name == "" {
		s.label = fmt.Sprintf("step %d", s.index+1)
	}
	if s.selector.Event == "" {
		s.valueType = changeType(c, s.selector, p.rule.Context.ShowsSchema)
	}
	if s.isList {
		s.valueType = expr.ListOf(s.valueType)
	}
	scope.DeclareSelected(s.selector)
	if s.name != "" && !s.isList { // so that a lookup can serve both this step and the firing
		read := func(c *eval.Context) (change.Value, error) { return p.eventValue(c.Occurrence), nil }
		scope.Provide(scope.Symbols.DeclareShadowable(s.name, s.valueType), read)
	}
	lookups := with.ForEvents(scope)
	s.by = scope.Compile(source.By) // before the earlier steps are declared: by finds the match, so it cannot read it
	s.byIsExternal = lookups.Reading(lookup.IsExternal)(s.by)

	slots := map[expr.Slot]*step{}
	for _, earlier := range p.steps {
		if earlier.name != "" {
			read := func(*eval.Context) (change.Value, error) { return p.valueOf(p.bound, earlier), nil }
			slot := scope.Declare(earlier.name, earlier.valueType, read)
			slots[slot] = earlier
			if earlier.isList {
				s.context.Frame.ReadByItem(slot, boundList{p, earlier})
			}
		}
	}
	s.when = scope.Condition("when", source.When)
	s.lookupsFingerprint = lookups.Fingerprint(s.by, s.when)
	if s.when != nil && p.rule.Kind != "any" {
		s.analyse(slots, lookups, p.ordered)
	}
	return s
}

// analyse splits the condition into what can be tested on the event alone, and what a queue can index.
func (s *step) analyse(slots map[expr.Slot]*step, lookups *lookup.Set, indexed bool) {
	readers := map[*step]func(*expr.Program) bool{}
	for slot, earlier := range slots {
		readers[earlier] = lookups.Reading(nil, slot)
	}
	needs := func(program *expr.Program) (set stepSet) {
		for earlier, reads := range readers {
			if !earlier.absent && reads(program) {
				set |= earlier.bit()
			}
		}
		return set
	}
	s.needs = needs(s.when)
	for _, part := range s.when.Conjuncts() {
		if needs(part) == 0 {
			s.eventOnly = append(s.eventOnly, part)
		} else if op, left, right, ok := part.Comparison(); ok && op == "==" && indexed {
			if needs(left) != 0 {
				left, right = right, left
			}
			// Only plain fields are indexed. A larger expression might fail where an earlier conjunct would have
			// guarded it, and a match's lookup may answer otherwise by the time of the event.
			_, leftIsField := left.Field()
			if use, rightIsField := right.Field(); leftIsField && rightIsField && needs(left) == 0 && slots[use.Slot] != nil {
				s.eventFields, s.matchFields = append(s.eventFields, left), append(s.matchFields, right)
			}
		}
	}
}

func (s *step) fingerprint() string {
	selector := *s.selector
	selector.Columns = slices.Sorted(slices.Values(selector.Columns))
	return fmt.Sprintf("\n%s %q %q %d %d %t", selector.Fingerprint(), sourceOf(s.by), sourceOf(s.when), s.needs, s.times, s.absent) + s.lookupsFingerprint
}

// changeNames are a step's fields. Only in a rule with a wildcard does it have the last.
var changeNames = []string{"op", "table", "key", "old", "new", "row", "changed", "schema"}

func fieldCount(showsSchema bool) int {
	if showsSchema {
		return len(changeNames)
	}
	return len(changeNames) - 1
}

func changeType(c *compile.Compiler, s *eval.Selector, showsSchema bool) expr.Type {
	types := []expr.Type{expr.Text, expr.Text, expr.KeyOf(s.Shapes...), c.OldRowOf(s.Shapes), expr.RowOf(s.Shapes...), c.EitherRowOf(s), c.ChangedOf(s), expr.Text}
	fields := make([]expr.Field, fieldCount(showsSchema))
	for i := range fields {
		fields[i] = expr.Field{Name: changeNames[i], Type: types[i]}
	}
	return expr.RecordOf(fields...)
}

// eventValue returns the value that a step's name has once this event fills it.
func (p *pattern) eventValue(o *eval.Occurrence) change.Value {
	c, count := o.Change, fieldCount(p.rule.Context.ShowsSchema)
	if c == nil {
		return o.Data
	}
	return change.MapValue(changeNames[:count], []change.Value{
		change.TextValue(c.Op.String()), change.TextValue(c.Table.Name), c.Row().KeyValue(),
		change.RowValue(c.Old), change.RowValue(c.New), change.RowValue(c.Row()), eval.ChangedColumns(c), change.TextValue(c.Table.Schema),
	}[:count])
}

// prefilter runs a step's tests that need no match, and returns the event's key if it passes them.
func (p *pattern) prefilter(s *step, o *eval.Occurrence) (by change.Value, ok bool) {
	if o.Change != nil && !s.selector.Selects(o.Change) {
		if err := s.selector.Undecided(o.Change); err != nil && p.rule.Runtime.Shard.IsFirst() {
			p.fail(s, o, err)
		}
		return by, false
	}
	if p.rule.IsDivided() && !p.isOwn(s, o) {
		return by, false
	}
	if s.needs == 0 && !p.holds(s, nil, o) {
		return by, false
	}
	if s.needs != 0 {
		s.context.Bind(o)
		for _, part := range s.eventOnly {
			// Ignore an error: another conjunct may guard against it, and if not, the whole condition reports it.
			if holds, err := part.Test(s.context.Frame); err == nil && !holds {
				return by, false
			}
		}
	}
	if cause := p.rule.Context.Failing; cause != nil && s.needs != 0 { // skip testing it against every open match
		p.fail(s, o, cause)
		return by, false
	}
	if s.by == nil {
		return by, true
	}
	by, err := s.by.Eval(s.context.Frame)
	if err != nil {
		p.fail(s, o, fmt.Errorf("by: %w", err))
	}
	return by, err == nil
}

// holds tests a step's condition on an event. Earlier steps are read from the match, which may be nil.
func (p *pattern) holds(s *step, m *match, o *eval.Occurrence) bool {
	p.bound = m
	s.context.Bind(o)
	holds, err := s.context.Holds("when", s.when)
	if err != nil {
		p.fail(s, o, err)
	}
	return holds
}

// appendQueue adds the part of a queue's name that follows the key: the step, and the values of its indexed fields.
// Pass eventFields to find an event's queue, and matchFields to find a match's.
func (p *pattern) appendQueue(dst []byte, s *step, fields []*expr.Program, m *match, o *eval.Occurrence) []byte {
	dst = append(dst, byte(s.index))
	p.bound = m
	if len(fields) > 0 {
		s.context.Bind(o)
	}
	for _, field := range fields {
		value, err := field.Eval(s.context.Frame)
		if err != nil {
			p.fail(s, o, fmt.Errorf("when: %w", err))
		}
		dst = keyspace.AppendKey(dst, expr.IndexValue(value))
	}
	return dst
}

// fail makes one dead letter of an event, however many matches it fails against.
func (p *pattern) fail(s *step, o *eval.Occurrence, cause error) {
	if p.failed&s.bit() == 0 {
		p.failed |= s.bit()
		p.rule.Fail(o, fmt.Errorf("%s: %w", s.label, cause))
	}
}
