package core

import (
	"errors"
	"fmt"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/expr"
)

// Actions is a list of actions that fire together, such as a rule's do.
type Actions struct {
	number int // among the rule's lists, from 1
	list   []action
}

type action struct {
	sink, emit string
	key, topic *expr.Program
	data       *Template
	write      *write
}

// CompileActions compiles in the rule's Context. A rule's first list must be its do.
func (r *Rule) CompileActions(sources []config.Action) *Actions {
	c, actions := r.Context, &Actions{number: len(r.actions) + 1}
	for _, source := range sources {
		a := action{
			sink: source.Sink.Value, emit: source.Emit.Value,
			key: c.Compile(source.Key), topic: c.Compile(source.Topic), data: c.Template("data", source.Data),
		}
		a.write = r.compileWrite(&source, a.data)
		if a.topic != nil && !a.topic.Type().Fits(expr.Text) {
			r.Runtime.Mistakes.Add(source.Topic.At, "topic must be text, but this is %s", a.topic.Type())
		}
		if a.emit != "" {
			r.emits = append(r.emits, source.Emit)
		}
		actions.list = append(actions.list, a)
	}
	r.actions = append(r.actions, actions)
	return actions
}

// appendKey adds the action's partition key.
func (r *Rule) appendKey(dst []byte, a *action) ([]byte, error) {
	c := r.Context
	program := a.key
	if program == nil || r.reads(program, func(slot expr.Slot) bool { return slot == r.bySlot }) {
		program = r.by
	}
	if program != nil && !r.reads(program, func(slot expr.Slot) bool { return c.keys[slot] }) {
		if program == r.by && c.Occurrence.ByIsFixed {
			return c.Occurrence.By.AppendText(dst), nil
		}
		value, err := program.Eval(c.Frame)
		if err != nil {
			return dst, fmt.Errorf("key: %w", err)
		}
		return value.AppendText(dst), nil
	}
	switch o := c.Occurrence; {
	case program == nil && o.HasBy:
		return AppendKeyText(dst, o.By, o.ByIsGroup), nil
	case o.Change != nil && hasKey(o.Change.Row()):
		return appendRowKey(dst, o.Change.Row()), nil
	}
	return append(dst, r.Name...), nil
}

// reads reports whether a program is just one name, whose slot passes the test.
func (r *Rule) reads(program *expr.Program, test func(expr.Slot) bool) bool {
	use, isField := program.Field()
	return isField && len(use.Path) == 0 && test(use.Slot)
}

// AppendKeyText adds a value as a partition key. With isGroup, a map of one entry stands for that entry's value.
func AppendKeyText(dst []byte, key change.Value, isGroup bool) []byte {
	if isGroup && key.Len() == 1 {
		key = key.Entries()[0].Value
	}
	return key.AppendText(dst)
}

func appendRowKey(dst []byte, row change.Row) []byte {
	if len(row.Table.Key) > 1 {
		return appendKeyJSON(dst, row)
	}
	column, cell := &row.Table.Columns[row.Table.Key[0]], row.Cell(row.Table.Key[0])
	if cell != nil && (column.Kind == change.IntegerColumn || column.Kind == change.TextColumn) {
		return append(dst, cell...)
	}
	value, _ := change.CellValue(column, cell) // a document past the limits is its own text
	return value.AppendText(dst)
}

var errNoTopic = errors.New("topic: must be text that is not empty")

func (r *Rule) appendTopic(dst []byte, a *action) ([]byte, error) {
	if a.topic == nil {
		return dst, nil
	}
	value, err := a.topic.Eval(r.Context.Frame)
	if err != nil {
		return dst, fmt.Errorf("topic: %w", err)
	}
	if value.Kind() != change.TextKind || value.Text() == "" {
		return dst, errNoTopic
	}
	return append(dst, value.Text()...), nil
}
