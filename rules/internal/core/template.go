package core

import (
	"fmt"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/expr"
)

// Template is an expression, or a list or map of templates.
type Template struct {
	path    string // for messages, such as data.order.id
	program *expr.Program
	isList  bool
	names   []string
	labels  [][]byte // each name as JSON, with its colon
	parts   []*Template
}

// Template compiles in the present Scope. It returns nil for no template.
func (c *Context) Template(key string, source *config.Template) *Template {
	if source == nil {
		return nil
	}
	t := &Template{path: key, program: c.Compile(source.Expr), isList: source.IsList}
	for i := range source.Items {
		t.parts = append(t.parts, c.Template(fmt.Sprintf("%s[%d]", key, i), &source.Items[i]))
	}
	for _, field := range source.Fields {
		t.names = append(t.names, field.Name)
		t.labels = append(t.labels, append(change.AppendJSONString(nil, field.Name), ':'))
		t.parts = append(t.parts, c.Template(key+"."+field.Name, &field.Value))
	}
	return t
}

// Value evaluates the template.
func (t *Template) Value(frame *expr.Frame) (value change.Value, err error) {
	if t.program != nil {
		if value, err = t.program.Eval(frame); err != nil {
			err = fmt.Errorf("%s: %w", t.path, err)
		}
		return value, err
	}
	values := make([]change.Value, len(t.parts))
	for i, part := range t.parts {
		if values[i], err = part.Value(frame); err != nil {
			return value, err
		}
	}
	if t.isList {
		return change.ListValue(values), nil
	}
	return change.MapValue(t.names, values), nil
}

// AppendJSON adds the template's value without building it.
func (t *Template) AppendJSON(dst []byte, frame *expr.Frame) (_ []byte, err error) {
	if t.program != nil {
		value, err := t.Value(frame)
		return value.AppendJSON(dst), err
	}
	brackets := "{}"
	if t.isList {
		brackets = "[]"
	}
	dst = append(dst, brackets[0])
	for i, part := range t.parts {
		if i > 0 {
			dst = append(dst, ',')
		}
		if !t.isList {
			dst = append(dst, t.labels[i]...)
		}
		if dst, err = part.AppendJSON(dst, frame); err != nil {
			return dst, err
		}
	}
	return append(dst, brackets[1]), nil
}
