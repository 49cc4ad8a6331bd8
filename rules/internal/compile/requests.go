package compile

import (
	"strings"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/urlpart"
	"ecad/rules/internal/action"
	"ecad/rules/internal/expr"
)

// request compiles an action's method, path and params. It returns nil if there are none.
func (s *Scope) request(source *config.Action) *action.Request {
	if !source.HasRequest() {
		return nil
	}
	request := &action.Request{Method: s.method(source.Method), Path: s.Path(source.Path)}
	for _, param := range source.Params {
		request.Params = append(request.Params, action.Header{Name: param.Name, Value: s.Compile(&param.Value)})
	}
	if request.Method == nil {
		return request
	}
	if value, isConstant := request.Method.Constant(); isConstant {
		method, err := action.MethodOf(value)
		request.DeleteHasBody = method == "DELETE" && source.Data != nil
		if err != nil {
			s.Mistakes.Add(source.Method.At, "%v", err)
		} else if source.Data != nil && !request.HasBody(method) {
			s.Mistakes.Add(source.Method.At, "a %s request has no body: remove data, and put the values in path or params", method)
		}
	} else if !request.Method.Type().Fits(expr.Text) {
		s.Mistakes.Add(source.Method.At, "method must be text, but this is %s", request.Method.Type())
	}
	return request
}

func (s *Scope) method(source *config.Expr) *expr.Program {
	if source != nil && !s.Symbols.Has(source.Source) {
		if method, err := action.MethodOf(change.TextValue(source.Source)); err == nil {
			s.Mistakes.Add(source.At, `method is an expression, so text needs quotes of its own: write '"%s"'`, method)
			return nil
		}
	}
	return s.Compile(source)
}

// Path compiles the segments of an action's or a get's path.
func (s *Scope) Path(sources []config.Expr) []*expr.Program {
	segments := make([]*expr.Program, len(sources))
	for i := range sources {
		segment, at := s.Compile(&sources[i]), sources[i].At
		if segments[i] = segment; segment == nil {
			continue
		}
		value, isConstant := segment.Constant()
		kind, _ := segment.Type().Kind()
		switch err := urlpart.CheckSegment(value); {
		case kind == change.ListKind || kind == change.MapKind:
			s.Mistakes.Add(at, "a segment of path must be a single value, but this is %s", segment.Type())
		case !isConstant:
		case err != nil:
			s.Mistakes.Add(at, "path: %v", err)
		case strings.Contains(value.Text(), "/"):
			s.Warnings.Add(at, "a / inside a segment is sent as %%2F; for several segments, give each its own entry in path")
		}
	}
	return segments
}
