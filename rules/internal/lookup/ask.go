package lookup

import (
	"errors"
	"fmt"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/core"
	"ecad/rules/internal/expr"
)

const defaultTimeout = 2 * time.Second

var (
	errNoAsker  = errors.New("query and get cannot be answered here")
	errWithheld = errors.New("the previous rules ran while ecad caught up, but this lookup's URL or header is no longer in the config, and is never stored")
)

func (l *Lookup) asking(owner Owner, source *config.Lookup) core.Asking {
	l.Asks = true
	return core.Asking{Rule: owner.Name, Lookup: l.Name, Timeout: source.Timeout.Or(defaultTimeout)}
}

func (l *Lookup) compileQuery(c *core.Context, owner Owner, source *config.Lookup) func() (change.Value, error) {
	rt, asking := c.Runtime, l.asking(owner, source)
	args := make([]*expr.Program, len(source.Args))
	for i := range source.Args {
		args[i] = c.Compile(&source.Args[i])
	}
	return func() (_ change.Value, err error) {
		query := core.Query{Asking: asking, SQL: source.Query.Value, Args: make([]change.Value, len(args)), After: rt.Moment.Commit}
		for i, arg := range args {
			if query.Args[i], err = arg.Eval(c.Frame); err != nil {
				return change.Value{}, fmt.Errorf("args[%d]: %w", i, err)
			}
		}
		if rt.Asker == nil {
			return change.Value{}, errNoAsker
		}
		return rt.Asker.Query(&query)
	}
}

func (l *Lookup) compileGet(c *core.Context, owner Owner, source *config.Lookup) func() (change.Value, error) {
	rt, asking := c.Runtime, l.asking(owner, source)
	params := make([]*expr.Program, len(source.Params))
	for i := range source.Params {
		params[i] = c.Compile(&source.Params[i].Value)
	}
	var headers []core.Header
	withheld := source.Get.Value == config.Withheld
	for _, header := range source.Headers {
		withheld = withheld || header.Value == config.Withheld
		headers = append(headers, core.Header{Name: header.Name, Value: string(header.Value)})
	}
	return func() (change.Value, error) {
		if withheld {
			return change.Value{}, errWithheld
		}
		request := core.Request{Asking: asking, URL: string(source.Get.Value), Headers: headers}
		for i, param := range params {
			value, err := param.Eval(c.Frame)
			if err != nil {
				return change.Value{}, fmt.Errorf("params.%s: %w", source.Params[i].Name, err)
			}
			request.Params = append(request.Params, core.Param{Name: source.Params[i].Name, Value: value})
		}
		if rt.Asker == nil {
			return change.Value{}, errNoAsker
		}
		return rt.Asker.Get(&request)
	}
}
