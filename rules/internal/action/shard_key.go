package action

import (
	"slices"

	"ecad/change"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
)

// keyedBy says what picks a rendered action's shard. A record in Debezium's format goes by its row's key as other actions
// write it, which is known without rendering the record.
type keyedBy uint8

const (
	ownKey keyedBy = iota
	oldRowKey
	newRowKey
)

// HasDebezium reports whether any of the actions is in Debezium's format.
func (l *List) HasDebezium() bool {
	return slices.ContainsFunc(l.Actions, func(a Action) bool { return a.Debezium != nil })
}

// KeyProgram returns the expression that gives the action its key. It is nil for the trigger's key or the row's.
func (a *Action) KeyProgram(names *eval.Names) *expr.Program {
	program := a.Key
	if a.IsKeyedByDefault(names) {
		program = names.ByProgram
	}
	if a.Debezium != nil || program == nil || isName(program, func(slot expr.Slot) bool { return names.Keys[slot] }) {
		return nil
	}
	return program
}

// IsKeyedByDefault reports whether the action has no key of its own, or just by.
func (a *Action) IsKeyedByDefault(names *eval.Names) bool {
	return a.Key == nil || isName(a.Key, func(slot expr.Slot) bool { return slot == names.BySlot })
}

// AppendShardKey adds the key that picks the action's shard, before it is rendered. In Debezium's format, the bound
// change must have one key.
func (a *Action) AppendShardKey(dst []byte, rule string, c *eval.Context) ([]byte, error) {
	if a.Debezium != nil {
		return AppendRowKey(dst, c.Occurrence.Change.Row()), nil
	}
	return a.appendKey(dst, rule, c)
}

// AppendShardKey adds the key that picks a rendered action's shard. written is the change that it was rendered for.
func (r *Renderer) AppendShardKey(dst []byte, done *Rendered, written *change.Change) []byte {
	if done.keyedBy == ownKey {
		return append(dst, r.buffer[done.keyAt:done.topicAt]...)
	}
	row := written.New
	if done.keyedBy == oldRowKey {
		row = written.Old
	}
	if !eval.HasKey(row) {
		return dst
	}
	return AppendRowKey(dst, row)
}
