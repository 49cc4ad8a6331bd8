package sandbox

import (
	"bytes"
	"cmp"
	"strconv"
	"time"

	"ecad/change"
	"ecad/internal/deadletter"
	"ecad/internal/evaluator"
	"ecad/netdelta"
	"ecad/rules"
	"ecad/sinks"
	"ecad/txnassembler"
)

// driver implements evaluator.Driver, and takes the place of the store's queues.
type driver struct {
	*Sandbox
	sequence uint64
}

func (d *driver) Starting(engine *rules.Engine, host *rules.Host) {
	d.Engine = engine
	host.Outbox, host.Asker, host.CacheBytes = d, d.options.Asker, d.options.CacheBytes
	host.Shard = d.shard
	host.CopyCacheBytes = cmp.Or(d.options.CopyCacheBytes, host.CopyCacheBytes)
	if d.options.Prepare != nil {
		d.options.Prepare(engine)
	}
}

func (d *driver) IsAhead(commit time.Time) bool {
	return d.options.IsAhead != nil && d.options.IsAhead(commit)
}

func (d *driver) Evaluating(txn *txnassembler.Transaction, effect *netdelta.Effect) error {
	if d.options.Observe == nil {
		return nil
	}
	return d.options.Observe(txn, effect)
}

func (d *driver) Evaluated()                             {}
func (d *driver) Uninterrupted(work func())              { work() }
func (d *driver) Committing(evaluator.Checkpoint) func() { return nil }

func (d *driver) NextSequence() uint64 {
	d.sequence++
	return d.sequence
}

func (d *driver) Enqueue(sink string, action *sinks.Action) {
	kept := *action
	kept.Key, kept.Topic, kept.Body = bytes.Clone(action.Key), bytes.Clone(action.Topic), bytes.Clone(action.Body)
	kept.Extras = bytes.Clone(action.Extras)
	d.output(Output{Sink: sink, Action: kept})
}

func (d *driver) Bury(letter *deadletter.Letter) {
	letter.ID = d.NextSequence()
	d.output(Output{Letter: letter})
}

func (d *driver) output(output Output) {
	if d.Emit != nil {
		d.Emit(output)
	} else {
		d.outputs = append(d.outputs, output)
	}
}

// serial is the position of a transaction that comes from no database: its number.
type serial uint64

func (s serial) Reached(other change.Position) bool { return s >= other.(serial) }
func (s serial) String() string                     { return strconv.FormatUint(uint64(s), 10) }
func (s serial) Token() string                      { return s.String() }
