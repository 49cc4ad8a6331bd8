package channel

import (
	"ecad/change"
	"ecad/internal/codec"
	"ecad/rules/internal/action"
	"ecad/rules/internal/eval"
)

const (
	mostMemoBytes = 4 << 20
	memoOverhead  = 64
)

// renderer computes data once for all the results that agree in what it reads.
type renderer struct {
	template *action.Template // nil for the default
	needs    needs

	inputs, lastInputs, buffer []byte
	last                       outcome // absent for none
	shapes                     []*change.Table
	serial                     uint64
	// memo is for data with lookups, which cost more than remembering does.
	memo      map[string]outcome
	memoBytes int
}

func (d *renderer) compile(c compiler) {
	first := len(c.scope.Names.Programs)
	d.template, d.shapes = c.scope.Template("data", c.source.Data), make([]*change.Table, len(c.from))
	d.needs = c.needsOf(c.scope.Names.Programs[first:]...)
	if d.template == nil {
		d.needs.relations = c.paramsBit() - 1
	}
}

// forget must follow each change to a table that a lookup reads.
func (d *renderer) forget() { d.last, d.memo, d.memoBytes = outcome{}, nil, 0 }

func (d *renderer) render(c *Channel) outcome {
	if serial := c.rule.Runtime.Cycle.Serial; serial != d.serial && (d.needs.moment || d.needs.asks) {
		d.serial = serial
		d.forget()
	}
	d.inputs = d.inputs[:0]
	for i, r := range c.from {
		if d.needs.relations&(1<<i) == 0 {
			continue
		}
		d.inputs = codec.AppendBytes(d.inputs, r.row.Data)
		if d.shapes[i] != r.row.Table {
			d.shapes[i] = r.row.Table
			d.forget()
		}
	}
	if d.needs.relations&c.paramsBit() != 0 {
		d.inputs = append(d.inputs, c.boundParams...)
	}
	if d.last.state != absent && string(d.inputs) == string(d.lastInputs) {
		return d.last
	}
	result, known := d.memo[string(d.inputs)]
	if !known {
		result = d.evaluate(c)
		d.remember(result)
	}
	d.last, d.inputs, d.lastInputs = result, d.lastInputs, d.inputs
	return result
}

func (d *renderer) remember(result outcome) {
	if len(d.needs.lookups) == 0 {
		return
	}
	if d.memo == nil || d.memoBytes > mostMemoBytes {
		d.memo, d.memoBytes = map[string]outcome{}, 0
	}
	d.memo[string(d.inputs)] = result
	d.memoBytes += len(d.inputs) + len(result.text) + memoOverhead
}

func (d *renderer) evaluate(c *Channel) outcome {
	if d.template != nil {
		var err error
		if d.buffer, err = d.template.AppendJSON(d.buffer[:0], c.rule.Context.Frame); err != nil {
			return outcome{unreadable, err.Error()}
		}
		return outcome{present, string(d.buffer)}
	}
	out, separator := d.buffer[:0], byte('{')
	for _, r := range c.from {
		out, separator = r.row.AppendJSON(append(change.AppendJSONString(append(out, separator), r.name), ':')), ','
	}
	d.buffer = append(out, '}')
	return outcome{present, string(d.buffer)}
}

const mostAnswers = 4096

// askedOnce gives a question the same answer throughout a moment, so that the world outside the log does not make a
// result differ from itself.
type askedOnce struct {
	asker   eval.Asker
	serial  uint64
	answers map[string]answer
}

type answer struct {
	value change.Value
	err   error
}

func (a *askedOnce) begin(serial uint64) {
	if serial != a.serial || len(a.answers) > mostAnswers {
		a.serial, a.answers = serial, map[string]answer{}
	}
}

func (a *askedOnce) once(question []byte, ask func() (change.Value, error)) (change.Value, error) {
	known, found := a.answers[string(question)]
	if !found {
		known.value, known.err = ask()
		if len(a.answers) <= mostAnswers {
			a.answers[string(question)] = known
		}
	}
	return known.value, known.err
}

func (a *askedOnce) Query(query *eval.Query) (change.Value, error) {
	question := change.ListValue(query.Args).AppendJSON([]byte(query.Lookup))
	return a.once(question, func() (change.Value, error) { return a.asker.Query(query) })
}

func (a *askedOnce) Get(request *eval.Request) (change.Value, error) {
	question := []byte(request.Lookup)
	for _, param := range request.Params {
		question = param.Value.AppendJSON(append(question, ' '))
	}
	return a.once(question, func() (change.Value, error) { return a.asker.Get(request) })
}
