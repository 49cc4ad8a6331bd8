package action

import (
	"fmt"

	"ecad/internal/extras"
	"ecad/rules/internal/expr"
)

// Header is one of an action's headers or params.
type Header struct {
	Name  string
	Value *expr.Program
}

// renderHeaders returns an action's headers, less the null ones. They are valid until the next call.
func (r *Renderer) renderHeaders(a *Action, frame *expr.Frame) ([]byte, error) {
	r.headers = r.headers[:0]
	for _, header := range a.Headers {
		value, err := header.Value.Eval(frame)
		if err != nil {
			return nil, fmt.Errorf("headers.%s: %w", header.Name, err)
		}
		if !value.IsNull() {
			r.text = value.AppendText(r.text[:0])
			r.headers = extras.AppendHeader(r.headers, header.Name, r.text)
		}
	}
	return r.headers, nil
}
