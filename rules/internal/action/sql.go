package action

import (
	"cmp"
	"encoding/binary"
	"fmt"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/sqlaction"
	"ecad/rules/internal/eval"
)

// Write is the part of an action that only a sql sink takes.
type Write struct {
	statement   string
	args        *Template
	table, mode string
	head        []byte // the data's JSON, up to the arguments or the row
}

// NewStatement returns the write of an action with sql.
func NewStatement(sql string, args *Template) *Write {
	return &Write{statement: sql, args: args, head: append(change.AppendJSONString([]byte(`{"sql":`), sql), `,"args":`...)}
}

// NewTableWrite returns the write of an action with table, whose data is the row.
func NewTableWrite(table, mode string) *Write {
	return &Write{table: table, mode: mode, head: fmt.Appendf(change.AppendJSONString([]byte(`{"table":`), table), `,"mode":%q,"data":`, mode)}
}

func (r *Renderer) renderWrite(e *Envelope, a *Action, id eval.ID, c *eval.Context) error {
	w := a.Write
	if w.mode == config.Replace && c.Cycle.Cause == eval.ByRetry {
		return nil // its window has closed, and this one row would replace all the others
	}
	values, err := valueOf(cmp.Or(w.args, a.Data), c)
	if err != nil {
		return err
	}
	if w.args == nil && (values.Kind() != change.MapKind || values.Len() == 0) {
		return fmt.Errorf("data: the table %s needs a map of column names to values, and this is %.40s", w.table, values.AppendJSON(nil))
	}
	at := Rendered{Sink: a.Sink, Write: w, keyAt: len(r.buffer)}
	out, err := a.appendKey(r.buffer, e.rule, c)
	if err != nil {
		return err
	}
	out = r.appendWrite(out, e, id, c.Occurrence, values, &at)
	if size := len(out) - at.topicAt; size > MaxBytes {
		return fmt.Errorf("the action has %d bytes, and the limit is %d; write less at once", size, MaxBytes)
	}
	r.finish(append(out, '}'), &at)
	return nil
}

// RenderEmpty renders the write that empties a table of mode replace, for a window that closed without rows. index is
// the action's in the list, and ordinal is the close's.
func (r *Renderer) RenderEmpty(e *Envelope, cycle *eval.Cycle, list *List, index int, ordinal int64) *Rendered {
	a, o := &list.Actions[index], eval.Occurrence{Identity: binary.AppendVarint([]byte("empty"), ordinal)}
	id := eval.Hash(binary.BigEndian.AppendUint32(r.identify(e, cycle, &o), uint32(index)))
	at := Rendered{Sink: a.Sink, Write: a.Write}
	out := r.appendWrite(append(r.buffer[:0], e.rule...), e, id, &o, change.Value{}, &at)
	r.rendered = r.rendered[:0]
	r.finish(append(out, '}'), &at)
	return &r.rendered[0]
}

// appendWrite adds what follows the key. values is a statement's arguments, a row, or null for no row.
func (r *Renderer) appendWrite(out []byte, e *Envelope, id eval.ID, o *eval.Occurrence, values change.Value, at *Rendered) []byte {
	w := at.Write
	record := sqlaction.Write{SQL: w.statement, Table: w.table, Mode: w.mode, Values: values.Items()}
	for _, entry := range values.Entries() {
		record.Columns = append(record.Columns, entry.Key.String())
		record.Values = append(record.Values, entry.Value)
	}
	at.topicAt = len(out)
	return values.AppendJSON(append(r.appendAttributes(record.Append(out), e, id, o, at), w.head...))
}
