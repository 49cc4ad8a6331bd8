package core

import (
	"cmp"
	"encoding/binary"
	"fmt"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/sqlaction"
)

// write is the part of an action that only a sql sink takes.
type write struct {
	statement   string
	args        *Template
	table, mode string
	head        []byte // the data's JSON, up to the arguments or the row
	groups      *groups
	inCloses    bool // its rule is a window that closes
	filled      bool // it has fired in the present close
}

func (r *Rule) compileWrite(source *config.Action, data *Template) *write {
	if !source.IsWrite() {
		return nil
	}
	w := &write{statement: source.SQL.Value, groups: r.Runtime.groupsOf(source.Sink.Value), inCloses: r.Kind == "window"}
	if w.inCloses {
		r.OnClose = r.endClose
	}
	if source.SQL.At.Line > 0 {
		w.args = r.Context.Template("args", &config.Template{IsList: true, Items: source.Args})
		w.head = append(change.AppendJSONString([]byte(`{"sql":`), w.statement), `,"args":`...)
		return w
	}
	w.table, w.mode = source.Table.Value, source.TableMode()
	w.head = fmt.Appendf(change.AppendJSONString([]byte(`{"table":`), w.table), `,"mode":%q,"data":`, w.mode)
	if data != nil && data.program != nil {
		if kind, known := data.program.Type().Kind(); known && kind != change.MapKind {
			r.Runtime.Mistakes.Add(source.Data.Expr.At, "data must be a row or a map of column names to values, but this is %s", data.program.Type())
		}
	}
	return w
}

func (r *Rule) renderWrite(a *action, id Mark) (err error) {
	w, c := a.write, r.Context
	if w.mode == config.Replace && r.Runtime.Moment.cause == byRetry {
		return nil // its close has passed, and alone it would take the place of all the table's rows
	}
	var given change.Value
	if template := cmp.Or(w.args, a.data); template == nil {
		given = c.Occurrence.DataValue()
	} else if given, err = template.Value(c.Frame); err != nil {
		return err
	}
	if w.args == nil && (given.Kind() != change.MapKind || given.Len() == 0) {
		return fmt.Errorf("data: the table %s needs a map of column names to values, and this is %.40s", w.table, given.AppendJSON(nil))
	}
	return r.renderValues(a, id, given)
}

// renderValues takes a statement's arguments, a row, or null for no row.
func (r *Rule) renderValues(a *action, id Mark, given change.Value) (err error) {
	f, w := &r.Runtime.firing, a.write
	record := sqlaction.Write{SQL: w.statement, Table: w.table, Mode: w.mode, Values: given.Items()}
	for _, entry := range given.Entries() {
		record.Columns, record.Values = append(record.Columns, entry.Key.String()), append(record.Values, entry.Value)
	}
	out, at := f.buffer, rendered{sink: a.sink, write: w, keyAt: len(f.buffer)}
	if given.IsNull() {
		out = append(out, r.Name...)
	} else if out, err = r.appendKey(out, a); err != nil {
		return err
	}
	at.topicAt = len(out)
	out = given.AppendJSON(append(r.appendAttributes(record.Append(out), id, &at), w.head...))
	if size := len(out) - at.topicAt; size > MaxActionBytes {
		return fmt.Errorf("the action has %d bytes, and the limit is %d; write less at once", size, MaxActionBytes)
	}
	f.buffer = append(out, "}}"...)
	at.end = len(f.buffer)
	f.rendered = append(f.rendered, at)
	return nil
}

// endClose empties the replaced tables for which a close had no rows, and ends its groups.
func (r *Rule) endClose() {
	rt, f := r.Runtime, &r.Runtime.firing
	for i := range r.Do.list {
		a := &r.Do.list[i]
		if a.write == nil || a.write.mode != config.Replace || a.write.filled || r.Paused() {
			continue
		}
		r.Context.Bind(&Occurrence{Identity: binary.AppendVarint([]byte("empty"), a.write.groups.upcoming(rt))})
		f.buffer, f.rendered = f.buffer[:0], f.rendered[:0]
		id := markOf(binary.BigEndian.AppendUint32(r.appendIdentity(f.identity[:0], r.Context.Occurrence), uint32(i)))
		if err := r.renderValues(a, id, change.Value{}); err != nil {
			r.Fail(nil, err)
		} else {
			rt.enqueue(&f.rendered[0])
		}
	}
	for _, actions := range r.actions {
		for _, a := range actions.list {
			if a.write != nil {
				a.write.filled = false
				a.write.groups.endClose()
			}
		}
	}
}
