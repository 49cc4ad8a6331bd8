package lookup

import (
	"errors"
	"fmt"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/action"
	"ecad/rules/internal/compile"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
)

const defaultTimeout = 2 * time.Second

var (
	errNoAsker  = errors.New("query and get cannot be answered here")
	errWithheld = errors.New("the previous rules ran while ecad caught up, but this lookup's URL or header is no longer in the config, and is never stored")
)

func (l *Lookup) asking(owner Owner, source *config.Lookup) eval.Asking {
	l.External = true
	return eval.Asking{Rule: owner.Name, Lookup: l.Name, Timeout: source.Timeout.Or(defaultTimeout)}
}

func (l *Lookup) compileQuery(scope *compile.Scope, owner Owner, source *config.Lookup) eval.Reader {
	asking := l.asking(owner, source)
	args := make([]*expr.Program, len(source.Args))
	for i := range source.Args {
		args[i] = scope.Compile(&source.Args[i])
	}
	return func(c *eval.Context) (_ change.Value, err error) {
		query := eval.Query{Asking: asking, SQL: source.Query.Value, Args: make([]change.Value, len(args)), After: c.Cycle.Commit}
		for i, arg := range args {
			if query.Args[i], err = arg.Eval(c.Frame); err != nil {
				return change.Value{}, fmt.Errorf("args[%d]: %w", i, err)
			}
		}
		if c.Asker == nil {
			return change.Value{}, errNoAsker
		}
		return c.Asker.Query(&query)
	}
}

func (l *Lookup) compileGet(scope *compile.Scope, owner Owner, source *config.Lookup) eval.Reader {
	asking := l.asking(owner, source)
	path, params := scope.Path(source.Path), make([]*expr.Program, len(source.Params))
	for i := range source.Params {
		params[i] = scope.Compile(&source.Params[i].Value)
	}
	var headers []eval.Header
	withheld := source.Get.Value == config.Withheld
	for _, header := range source.Headers {
		withheld = withheld || header.Value == config.Withheld
		headers = append(headers, eval.Header{Name: header.Name, Value: string(header.Value)})
	}
	return func(c *eval.Context) (change.Value, error) {
		if withheld {
			return change.Value{}, errWithheld
		}
		request := eval.Request{Asking: asking, URL: string(source.Get.Value), Headers: headers}
		for i, segment := range path {
			value, err := action.EvalSegment(segment, i, c.Frame)
			if err != nil {
				return change.Value{}, err
			}
			request.Path = append(request.Path, value)
		}
		for i, param := range params {
			value, err := param.Eval(c.Frame)
			if err != nil {
				return change.Value{}, fmt.Errorf("params.%s: %w", source.Params[i].Name, err)
			}
			request.Params = append(request.Params, eval.Param{Name: source.Params[i].Name, Value: value})
		}
		if c.Asker == nil {
			return change.Value{}, errNoAsker
		}
		return c.Asker.Get(&request)
	}
}
