package core

import (
	"fmt"
	"time"

	"ecad/change"
	"ecad/internal/state"
	"ecad/sinks"
)

// Send fires one action whose key and data are rendered already, and returns its sequence number. The identity must
// tell it from the rule's others in this moment. Without a sink, the firing is only numbered and counted.
func (r *Rule) Send(sink string, identity, key, data []byte) (sequence uint64, err error) {
	rt, f := r.Runtime, &r.Runtime.firing
	if len(data) > MaxActionBytes {
		return 0, fmt.Errorf("the action has %d bytes, and the limit is %d; pick fewer columns with data", len(data), MaxActionBytes)
	}
	r.counts.fired.Add(1)
	r.counts.firedAt.Store(rt.Moment.Commit.Time.UnixMicro())
	if sink == "" {
		return rt.Outbox.NextSequence(), nil
	}
	at := rendered{sink: sink, topicAt: len(key)}
	id := r.Mark(&Occurrence{Identity: identity})
	f.buffer = append(append(r.appendAttributes(append(f.buffer[:0], key...), id, &at), data...), '}')
	at.end = len(f.buffer)
	rt.enqueue(&at)
	if rt.Observer != nil {
		r.tell(&at)
	}
	sequence = f.action.Sequence
	if cap(f.buffer) > keptBuffer {
		f.buffer, f.action = nil, sinks.Action{}
	}
	return sequence, nil
}

// Command runs a request from outside as a moment of its own. The token must tell it from every other.
func (rt *Runtime) Command(arrived time.Time, token []byte, run func()) {
	rt.begin(change.Commit{Position: rt.record.position, Time: arrived}, token)
	run()
	rt.end()
}

// AppendRowKey adds the key of a row that has one, as a partition key.
func AppendRowKey(dst []byte, row change.Row) []byte { return appendRowKey(dst, row) }

// AppendKeyJSON adds a row's key as a JSON object, or null.
func AppendKeyJSON(dst []byte, row change.Row) []byte { return appendKeyJSON(dst, row) }

// ScanStored is ScanPrefix before the start: it visits what the space would inherit from a store.
func (s *Space) ScanStored(store state.Store, prefix []byte, visit func(key, value []byte) bool) {
	var record spaceRecord
	if state.Load(store, state.Spaces.Key(s.Name), &record) && s.runtime.keeps(s.Name, record) {
		own := spacePrefix(record.Number)
		state.ScanPrefix(store, append(own, prefix...), func(key, value []byte) bool { return visit(key[len(own):], value) })
	}
}
