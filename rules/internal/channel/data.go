package channel

import (
	"ecad/change"
	"ecad/internal/codec"
	"ecad/rules/internal/action"
)

const (
	maxMemoBytes = 4 << 20
	memoOverhead = 64
)

// renderer evaluates a result's data. It reuses the last outcome while the rows and parameters that data reads are the
// same.
type renderer struct {
	template *action.Template // nil for the default
	deps     deps

	inputs, lastInputs, buffer []byte
	last                       outcome // its state is absent if there is none
	shapes                     []*change.Table
	serial                     uint64
	// memo caches outcomes by inputs. It is used only for data with lookups, which cost more than the cache does.
	memo      map[string]outcome
	memoBytes int
}

func (d *renderer) compile(c compiler) {
	first := len(c.scope.Names.Programs)
	d.template, d.shapes = c.scope.Template("data", c.source.Data), make([]*change.Table, len(c.from))
	d.deps = c.depsOf(c.scope.Names.Programs[first:]...)
	if d.template == nil {
		d.deps.relations = c.paramsBit() - 1
	}
}

// forget clears the caches. Call it after each change to a table that a lookup reads.
func (d *renderer) forget() { d.last, d.memo, d.memoBytes = outcome{}, nil, 0 }

func (d *renderer) render(c *Channel) outcome {
	if serial := c.rule.Runtime.Cycle.Serial; serial != d.serial && (d.deps.cycle || d.deps.external) {
		d.serial = serial
		d.forget()
	}
	d.inputs = d.inputs[:0]
	for i, r := range c.from {
		if d.deps.relations&(1<<i) == 0 {
			continue
		}
		d.inputs = codec.AppendBytes(d.inputs, r.row.Data)
		if d.shapes[i] != r.row.Table {
			d.shapes[i] = r.row.Table
			d.forget()
		}
	}
	if d.deps.relations&c.paramsBit() != 0 {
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
	if len(d.deps.lookups) == 0 {
		return
	}
	if d.memo == nil || d.memoBytes > maxMemoBytes {
		d.memo, d.memoBytes = map[string]outcome{}, 0
	}
	d.memo[string(d.inputs)] = result
	d.memoBytes += len(d.inputs) + len(result.text) + memoOverhead
}

func (d *renderer) evaluate(c *Channel) outcome {
	if d.template != nil {
		var err error
		if d.buffer, err = d.template.AppendJSON(d.buffer[:0], c.rule.Context.Frame); err != nil {
			return outcome{dataFailed, err.Error()}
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
