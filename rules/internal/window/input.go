package window

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/compile"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/lookup"
	"ecad/rules/internal/runtime"
)

// input is the expressions that see a rule's events: when, time, group_by and the aggregates' arguments.
type input struct {
	context            *eval.Context
	selector           *eval.Selector
	when, time         *expr.Program
	grouping           []*expr.Program // an entry is nil after a mistake
	lookupsFingerprint string          // of those that these read
	// readsExternal reports whether a program reads a query or a get.
	readsExternal func(*expr.Program) bool
	// A standing aggregate (size: all) covers a table's current rows, and may read no name but rowSlot.
	standing bool
	rowSlot  expr.Slot

	// The group of the event being evaluated.
	group []change.Value
	key   []byte
}

// inputCompiler is an input with the scope that it is compiled in.
type inputCompiler struct {
	*input
	scope *compile.Scope
}

// compileInput takes no with for a standing aggregate, which has no events to look anything up for.
func compileInput(c *compile.Compiler, rt *runtime.Runtime, source *config.Rule, with *lookup.With) inputCompiler {
	scope, standing := c.NewScope(), with == nil
	in := inputCompiler{&input{context: rt.NewContext(scope.Names), selector: c.Selector(&source.On.Selector, eval.InsertOps), standing: standing}, scope}
	scope.Reword = explainEventSide(source, standing)
	scope.DeclareSelected(in.selector)
	if standing {
		in.rowSlot = scope.Symbols.Declare("row", expr.RowOf(in.selector.Shapes...))
		in.readsExternal = func(*expr.Program) bool { return false }
	} else {
		in.declareLookups(source, with)
	}
	in.when, in.time = scope.Condition("when", source.When), scope.Compile(source.Window.Time)
	if in.time != nil && !in.time.Type().Fits(expr.Time) && !in.time.Type().Fits(expr.Text) {
		c.Mistakes.Add(source.Window.Time.At, "time must be a time, but this is %s; use a timestamp column, or convert it with timestamp(…)", in.time.Type())
	}
	for _, entry := range source.Window.GroupBy {
		program := scope.Compile(&entry.Value)
		in.grouping = append(in.grouping, program)
		in.checkReadsOnlyRow(program, &entry.Value)
	}
	in.checkReadsOnlyRow(in.when, source.When)
	in.group = make([]change.Value, len(in.grouping))
	return in
}

// declareLookups declares at once all that the rule's events need, since other rules may compile in this scope later.
func (in inputCompiler) declareLookups(source *config.Rule, with *lookup.With) {
	lookups, reads := with.ForEvents(in.scope), []*config.Expr{source.When, source.Window.Time}
	for _, entry := range slices.Concat(source.Window.GroupBy, source.Window.Aggregate) {
		reads = append(reads, &entry.Value)
	}
	for _, read := range reads {
		if read != nil {
			lookups.DeclareReadBy(read.Source)
		}
	}
	in.scope.Prepare, in.readsExternal = nil, lookups.Reading(lookup.IsExternal)
	for _, l := range lookups.Lookups { // with the rule's name, so that no other rule shares this input
		in.lookupsFingerprint += "\x00" + source.Name.Value + l.Fingerprint()
	}
}

// addArgument records an aggregate's argument, so that the columns that it uses count as read.
func (in inputCompiler) addArgument(argument *expr.Program, source *config.Expr) {
	if argument != nil {
		in.context.Programs = append(in.context.Programs, argument)
		in.checkReadsOnlyRow(argument, source)
	}
}

// checkReadsOnlyRow refuses other names in a standing aggregate, where a row that leaves must retract just what it added.
func (in inputCompiler) checkReadsOnlyRow(program *expr.Program, source *config.Expr) {
	if in.standing && program != nil && slices.ContainsFunc(program.Uses(), func(use expr.Use) bool { return use.Slot != in.rowSlot }) {
		in.scope.Mistakes.Add(source.At, "size: all covers the table's current rows, not its changes, so this can read only row; write row.column")
	}
}

// fingerprint covers the expressions, but not the selector.
func (in *input) fingerprint() string {
	var text strings.Builder
	for _, program := range append([]*expr.Program{in.when, in.time}, in.grouping...) {
		text.WriteByte(0)
		if program != nil {
			text.WriteString(program.String())
		}
	}
	return text.String() + in.lookupsFingerprint
}

func (in *input) prefilter() (*eval.Names, *expr.Program) { return in.context.Names, in.when }

// evaluateGroup sets group and key.
func (in *input) evaluateGroup() (err error) {
	in.key = in.key[:0]
	for i, program := range in.grouping {
		if in.group[i], err = program.Eval(in.context.Frame); err != nil {
			return fmt.Errorf("group_by: %w", err)
		}
		in.key = in.group[i].AppendHashKey(in.key)
	}
	return nil
}

func (in *input) cloneGroup() []change.Value {
	group := make([]change.Value, len(in.group))
	for i, value := range in.group {
		group[i] = value.Clone()
	}
	return group
}

// maxUnixSeconds keeps timestamps well between distantPast and distantFuture.
const maxUnixSeconds = 1 << 40

var errNullTime = errors.New("time: it is null, so the event is in no window; leave such events out with when, or give a default with ??")

func (in *input) evaluateTime() (int64, error) {
	value, err := in.time.Eval(in.context.Frame)
	if value.Kind() == change.TextKind {
		if parsed, ok := change.ParseTime(value.Text()); ok {
			value = parsed
		}
	}
	switch at := value.Time(); {
	case err != nil:
		return 0, fmt.Errorf("time: %w", err)
	case value.IsNull():
		return 0, errNullTime
	case value.Kind() != change.TimeKind || max(at.Unix(), -at.Unix()) > maxUnixSeconds:
		return 0, fmt.Errorf("time: %.60q is not a time that a window can hold; leave such events out with when", value.String())
	default:
		return at.UnixMicro(), nil
	}
}
