package action

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"ecad/change"
	"ecad/internal/connect"
	"ecad/internal/extras"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
	"ecad/rules/internal/typed"
)

// Types has what an action was checked with, for a sink whose encoding needs a schema.
type Types struct {
	// Data is the type of its data, unless it sends the default data and that is not an event.
	Data *expr.Type
	// Names has the types of its rule's names, of which a window's or a pattern's default data is a map.
	Names map[string]expr.Type
}

// Type returns the type of a template's values.
func (t *Template) Type() expr.Type {
	if t.Program != nil {
		return t.Program.Type()
	}
	var items []expr.Type
	var fields []expr.Field
	for i, part := range t.Parts {
		if t.IsList {
			items = append(items, part.Type())
		} else {
			fields = append(fields, expr.Field{Name: t.Names[i], Type: part.Type()})
		}
	}
	if t.IsList {
		return expr.ListOf(expr.Either(items...))
	}
	return expr.RecordOf(fields...)
}

func (t *Types) of(o *eval.Occurrence) expr.Type {
	switch {
	case t.Data != nil:
		return *t.Data
	case o.Change != nil:
		return changeType(o.ShowsSchema)
	case o.Changes != nil:
		return expr.RecordOf(expr.Field{Name: "changes", Type: expr.ListOf(changeType(o.ShowsSchema))})
	}
	var fields []expr.Field
	for _, entry := range o.Data.Entries() {
		field := expr.Field{Name: entry.Key.String(), Type: expr.Time} // a window's bounds and a tick's time are not among the names
		if named, found := t.Names[field.Name]; found {
			field.Type = named
		}
		fields = append(fields, field)
	}
	return expr.RecordOf(fields...)
}

// changeType is that of a row rule's default data.
func changeType(showsSchema bool) expr.Type {
	fields := []expr.Field{
		{Name: "op", Type: expr.Text}, {Name: "table", Type: expr.Text}, {Name: "key", Type: expr.KeyOf()},
		{Name: "old", Type: expr.RowOf()}, {Name: "new", Type: expr.RowOf()}, {Name: "changed", Type: expr.ListOf(expr.Text)},
	}
	if showsSchema {
		fields = slices.Insert(fields, 1, expr.Field{Name: "schema", Type: expr.Text})
	}
	return expr.RecordOf(fields...)
}

// typedData is an action's type, bound to some shapes.
type typedData struct {
	*typed.Layout
	packed []byte
}

// appendTypedData adds an action's data as JSON, and gives own its schema and its form in Connect's model.
func (r *Renderer) appendTypedData(out []byte, a *Action, c *eval.Context, own *extras.Extras) (_ []byte, err error) {
	o, dataAt := c.Occurrence, len(out)
	isChange := a.Types.Data == nil && o.Change != nil
	var value change.Value
	if !isChange {
		if value, err = valueOf(a.Data, c); err != nil {
			return out, err
		}
		out = value.AppendJSON(out)
	}

	// The rows' shapes of now count, not those at the check, so that a column that was added since is not lost.
	r.shapes, r.newShapes = r.shapes[:0], r.newShapes[:0]
	if o.Change != nil {
		r.noteShapes(o.Change)
	}
	for i := range o.Changes {
		r.noteShapes(&o.Changes[i])
	}
	for {
		data := r.typedData.get(a, r.shapes, func() *typedData {
			layout := typed.New(a.Types.of(o), r.shapes)
			return &typedData{layout, connect.Pack(nil, layout.Schema)}
		})
		if isChange {
			out, r.text, err = r.typedChange.Append(out[:dataAt], r.text[:0], data.Layout, o, r.newShapes)
		} else {
			r.text, err = data.Append(r.text[:0], value, r.newShapes)
		}
		if unknown, isNew := errors.AsType[*typed.NewShape](err); isNew && !slices.Contains(r.shapes, unknown.Shape) {
			r.shapes = append(r.shapes, unknown.Shape)
			continue
		}
		if err != nil {
			return out, fmt.Errorf("data%w", err)
		}
		own.Schemas = data.packed
		if !bytes.Equal(r.text, out[dataAt:]) {
			own.Value = r.text
		}
		return out, nil
	}
}

func (r *Renderer) noteShapes(c *change.Change) {
	if !slices.Contains(r.shapes, c.Table) {
		r.shapes = append(r.shapes, c.Table)
	}
	if !slices.Contains(r.newShapes, c.New.Table) {
		r.newShapes = append(r.newShapes, c.New.Table)
	}
}
