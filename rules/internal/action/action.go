// Package action renders a rule's actions as CloudEvents, derived events and writes for sql sinks.
//
// Lists, Templates and Envelopes come from the compiler, and do not change afterwards. The buffers are in a Renderer.
package action

import (
	"errors"
	"fmt"
	"slices"

	"ecad/change"
	"ecad/internal/debezium"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
)

// Role says which of a rule's lists of actions it is. It is part of action ids and of dead letters.
type Role byte

// The config keys do and resolve.
const (
	Do Role = iota + 1
	Resolve
)

// List is actions that fire together.
type List struct {
	Role    Role
	Actions []Action
}

// HasWrites reports whether any of the actions is for a sql sink.
func (l *List) HasWrites() bool {
	return slices.ContainsFunc(l.Actions, func(a Action) bool { return a.Write != nil })
}

// Action is one entry of a List. It has a Sink or an Emit, and the rest may be nil.
type Action struct {
	Sink, Emit string
	When       *expr.Program
	ForEach    *ForEach
	Key, Topic *expr.Program
	Data       *Template
	Write      *Write
	Headers    []Header
	Request    *Request
	// Debezium is set for a sink with that format.
	Debezium *debezium.Source
	// Types is set for a sink that sends CloudEvents in an encoding with schemas.
	Types *Types
}

// appendKey adds the partition key. That is the first of these that exists: the action's key, the rule's by, the
// trigger's key, the row's key and the rule's name.
func (a *Action) appendKey(dst []byte, rule string, c *eval.Context) ([]byte, error) {
	program := a.Key
	if program == nil || isName(program, func(slot expr.Slot) bool { return slot == c.BySlot }) {
		program = c.ByProgram
	}
	if program != nil && !isName(program, func(slot expr.Slot) bool { return c.Keys[slot] }) {
		if program == c.ByProgram && c.Occurrence.ByIsFixed {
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
	case o.Change != nil && eval.HasKey(o.Change.Row()):
		return AppendRowKey(dst, o.Change.Row()), nil
	}
	return append(dst, rule...), nil
}

// isName reports whether a program is just one name, whose slot passes the test.
func isName(program *expr.Program, test func(expr.Slot) bool) bool {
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

// AppendRowKey adds the key of a row that has one, as a partition key.
func AppendRowKey(dst []byte, row change.Row) []byte {
	if len(row.Table.Key) > 1 {
		return eval.AppendKeyJSON(dst, row)
	}
	column, cell := &row.Table.Columns[row.Table.Key[0]], row.Cell(row.Table.Key[0])
	if cell != nil && (column.Kind == change.IntegerColumn || column.Kind == change.TextColumn) {
		return append(dst, cell...)
	}
	value, _ := change.CellValue(column, cell) // a document past the limits is its own text
	return value.AppendText(dst)
}

var errNoTopic = errors.New("topic: must be text that is not empty")

func (a *Action) appendTopic(dst []byte, c *eval.Context) ([]byte, error) {
	if a.Topic == nil {
		return dst, nil
	}
	value, err := a.Topic.Eval(c.Frame)
	if err != nil {
		return dst, fmt.Errorf("topic: %w", err)
	}
	if value.Kind() != change.TextKind || value.Text() == "" {
		return dst, errNoTopic
	}
	return append(dst, value.Text()...), nil
}
