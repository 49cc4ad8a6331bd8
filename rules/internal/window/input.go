package window

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/core"
	"ecad/rules/internal/expr"
)

// input is the expressions that see a rule's events: when, time, group_by and the aggregates' arguments.
type input struct {
	context    *core.Context
	selector   *core.Selector
	when, time *expr.Program
	grouping   []*expr.Program // an entry is nil after a mistake
	// For a standing aggregate, rowSlot is the only name that may be read.
	standing bool
	rowSlot  expr.Slot

	// The bound event's group.
	group []change.Value
	key   []byte
}

func compileInput(rt *core.Runtime, source *config.Rule, standing bool) *input {
	in := &input{context: rt.NewContext(), selector: rt.Selector(&source.On.Selector, core.InsertOps), standing: standing}
	in.context.Explain = explainEventSide(source, standing)
	in.selector.Declare(in.context)
	if standing {
		in.rowSlot = in.context.Scope.Declare("row", expr.RowOf(in.selector.Shapes...))
	}
	in.when, in.time = in.context.Condition("when", source.When), in.context.Compile(source.Window.Time)
	if in.time != nil && !in.time.Type().Fits(expr.Time) && !in.time.Type().Fits(expr.Text) {
		rt.Mistakes.Add(source.Window.Time.At, "time must be a time, but this is %s; use a timestamp column, or convert it with timestamp(…)", in.time.Type())
	}
	for _, entry := range source.Window.GroupBy {
		program := in.context.Compile(&entry.Value)
		in.grouping = append(in.grouping, program)
		in.checkReadsOnlyRow(program, &entry.Value)
	}
	in.checkReadsOnlyRow(in.when, source.When)
	in.group = make([]change.Value, len(in.grouping))
	return in
}

func (in *input) addArgument(argument *expr.Program, source *config.Expr) {
	if argument != nil {
		in.context.Programs = append(in.context.Programs, argument)
		in.checkReadsOnlyRow(argument, source)
	}
}

// checkReadsOnlyRow refuses other names in a standing aggregate, where a row that leaves must retract just what it added.
func (in *input) checkReadsOnlyRow(program *expr.Program, source *config.Expr) {
	if in.standing && program != nil && slices.ContainsFunc(program.Uses(), func(use expr.Use) bool { return use.Slot != in.rowSlot }) {
		in.context.Runtime.Mistakes.Add(source.At, "size: all covers the table's current rows, not its changes, so this can read only row; write row.column")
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
	return text.String()
}

func (in *input) guard() (*core.Context, *expr.Program) { return in.context, in.when }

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
