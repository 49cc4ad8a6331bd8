package sandbox

import (
	"fmt"

	"ecad/change"
	"ecad/rules"
)

// Reply is a canned answer to a query or get lookup.
type Reply struct {
	// Lookup is its name under with. Rule may be empty, for any rule or channel.
	Rule, Lookup string
	// For, unless null, limits the reply to these args, as a list, or to what Params returns.
	For   change.Value
	Value change.Value
	Err   error
}

// Replies answers each lookup with the first reply that fits.
type Replies []Reply

// Query implements rules.Asker.
func (r Replies) Query(query *rules.Query) (change.Value, error) {
	return r.answer(query.Rule, query.Lookup, change.ListValue(query.Args))
}

// Get implements rules.Asker.
func (r Replies) Get(request *rules.Request) (change.Value, error) {
	return r.answer(request.Rule, request.Lookup, Params(request))
}

// Params returns what a Reply's For has of a request: its params, or for a get with a path, {path, params}.
func Params(request *rules.Request) change.Value {
	var names []string
	var values []change.Value
	for _, param := range request.Params {
		names, values = append(names, param.Name), append(values, param.Value)
	}
	switch params, path := change.MapValue(names, values), change.ListValue(request.Path); {
	case len(request.Path) == 0:
		return params
	case len(names) == 0:
		return change.MapValue([]string{"path"}, []change.Value{path})
	default:
		return change.MapValue([]string{"path", "params"}, []change.Value{path, params})
	}
}

func (r Replies) answer(rule, lookup string, asked change.Value) (change.Value, error) {
	// Through JSON, so that a time fits the text that a test gives for it.
	spelt, _ := change.ParseJSON(asked.AppendJSON(nil))
	for _, reply := range r {
		if reply.Lookup == lookup && (reply.Rule == "" || reply.Rule == rule) && (reply.For.IsNull() || change.Equal(reply.For, spelt)) {
			return reply.Value, reply.Err
		}
	}
	return change.Value{}, fmt.Errorf("no reply is canned for %s", asked)
}
