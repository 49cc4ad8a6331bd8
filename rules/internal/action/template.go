package action

import (
	"fmt"

	"ecad/change"
	"ecad/rules/internal/expr"
)

// Template is an expression, or a list or map of templates.
type Template struct {
	Path    string // for messages, such as data.order.id
	Program *expr.Program
	IsList  bool
	Names   []string
	Labels  [][]byte // each name as JSON, with its colon
	Parts   []*Template
}

// Value evaluates the template.
func (t *Template) Value(frame *expr.Frame) (value change.Value, err error) {
	if t.Program != nil {
		if value, err = t.Program.Eval(frame); err != nil {
			err = fmt.Errorf("%s: %w", t.Path, err)
		}
		return value, err
	}
	values := make([]change.Value, len(t.Parts))
	for i, part := range t.Parts {
		if values[i], err = part.Value(frame); err != nil {
			return value, err
		}
	}
	if t.IsList {
		return change.ListValue(values), nil
	}
	return change.MapValue(t.Names, values), nil
}

// AppendJSON adds the template's value without building it.
func (t *Template) AppendJSON(dst []byte, frame *expr.Frame) (_ []byte, err error) {
	if t.Program != nil {
		value, err := t.Value(frame)
		return value.AppendJSON(dst), err
	}
	brackets := "{}"
	if t.IsList {
		brackets = "[]"
	}
	dst = append(dst, brackets[0])
	for i, part := range t.Parts {
		if i > 0 {
			dst = append(dst, ',')
		}
		if !t.IsList {
			dst = append(dst, t.Labels[i]...)
		}
		if dst, err = part.AppendJSON(dst, frame); err != nil {
			return dst, err
		}
	}
	return append(dst, brackets[1]), nil
}
