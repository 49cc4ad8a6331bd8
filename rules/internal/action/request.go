package action

import (
	"fmt"
	"slices"
	"strings"

	"ecad/change"
	"ecad/internal/extras"
	"ecad/internal/urlpart"
	"ecad/rules/internal/expr"
)

// methods leaves out CONNECT and TRACE, with which a row could open a tunnel or have the sink's headers echoed.
var methods = []string{"POST", "PUT", "PATCH", "DELETE", "GET", "HEAD", "OPTIONS", "PURGE"}

// Request is an action's method, path and params.
type Request struct {
	Method *expr.Program // nil for POST
	Path   []*expr.Program
	Params []Header
	// DeleteHasBody is for the few receivers that want one. Many refuse it.
	DeleteHasBody bool
}

// MethodOf returns the method that a value names, in any case.
func MethodOf(value change.Value) (string, error) {
	i := slices.IndexFunc(methods, func(method string) bool { return strings.EqualFold(method, value.Text()) })
	if i < 0 {
		return "", fmt.Errorf("method must be one of %s, but this is %.40s", strings.Join(methods, ", "), value.AppendJSON(nil))
	}
	return methods[i], nil
}

// HasBody reports whether the action's data is sent with a method.
func (q *Request) HasBody(method string) bool {
	return method != "GET" && method != "HEAD" && (method != "DELETE" || q.DeleteHasBody)
}

// render takes a nil Request for an action that sets none of the keys.
func (q *Request) render(frame *expr.Frame) (request extras.Request, _ error) {
	if q == nil {
		return request, nil
	}
	if q.Method != nil {
		value, err := q.Method.Eval(frame)
		if err != nil {
			return request, fmt.Errorf("method: %w", err)
		}
		method, err := MethodOf(value)
		if err != nil {
			return request, err
		}
		request.Method, request.NoBody = []byte(method), !q.HasBody(method)
	}
	for i, segment := range q.Path {
		value, err := EvalSegment(segment, i, frame)
		if err != nil {
			return request, err
		}
		request.Path = urlpart.AppendSegment(request.Path, value)
	}
	for _, param := range q.Params {
		value, err := param.Value.Eval(frame)
		if err != nil {
			return request, fmt.Errorf("params.%s: %w", param.Name, err)
		}
		request.Query = urlpart.AppendParam(request.Query, param.Name, value)
	}
	return request, nil
}

// EvalSegment evaluates and checks one segment of an action's or a get's path.
func EvalSegment(segment *expr.Program, index int, frame *expr.Frame) (change.Value, error) {
	value, err := segment.Eval(frame)
	if err == nil {
		err = urlpart.CheckSegment(value)
	}
	if err != nil {
		return value, fmt.Errorf("path[%d]: %w", index, err)
	}
	return value, nil
}
