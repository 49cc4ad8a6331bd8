package core

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"unsafe"

	"ecad/change"
	"ecad/sinks"
)

const (
	sequenceDigits = 20
	// MaxActionBytes bounds one action. It is above Kafka's and every webhook's limit, and lets a 100 MB value
	// through as base64 in both images.
	MaxActionBytes = 512 << 20
	keptBuffer     = 1 << 20
)

// firing holds the rendered actions of one firing, so that either all of them go out or none.
type firing struct {
	buffer   []byte
	rendered []rendered
	identity []byte
	changed  []int
	action   sinks.Action
}

// rendered is an event, or else places in the buffer, which holds key, topic and body one after another.
type rendered struct {
	event                                           event
	sink                                            string
	write                                           *write
	keyAt, topicAt, bodyAt, sequenceAt, dataAt, end int
}

// Fire sends the actions for the bound occurrence, or makes one dead letter if any of them fails.
func (r *Rule) Fire(actions *Actions) {
	if r.Paused() {
		return
	}
	rt, f := r.Runtime, &r.Runtime.firing
	f.buffer, f.rendered = f.buffer[:0], f.rendered[:0]
	f.identity = r.appendIdentity(f.identity[:0], r.Context.Occurrence)
	for i := range actions.list {
		id := markOf(binary.BigEndian.AppendUint32(append(f.identity, byte(actions.number)), uint32(i)))
		if err := r.render(&actions.list[i], id); err != nil {
			r.fail(r.Context.Occurrence, actions.number, err)
			return
		}
	}
	for i := range f.rendered {
		if done := &f.rendered[i]; done.sink == "" {
			rt.raise(done.event)
		} else {
			rt.enqueue(done)
		}
		if rt.Observer != nil {
			r.tell(&f.rendered[i])
		}
	}
	if r.OnFire != nil && actions == r.Do {
		r.OnFire(r.Context.Occurrence)
	}
	r.counts.fired.Add(1)
	if at := rt.Moment.Commit.Time.UnixMicro(); at != r.counts.firedAt.Load() {
		r.counts.firedAt.Store(at)
	}
	if cap(f.buffer) > keptBuffer {
		f.buffer, f.action = nil, sinks.Action{}
	}
}

func (r *Rule) render(a *action, id Mark) (err error) {
	f, c := &r.Runtime.firing, r.Context
	if c.Failing != nil {
		return c.Failing
	}
	if a.emit != "" {
		raised := event{name: a.emit, cause: id}
		if a.data == nil {
			raised.data = c.Occurrence.DataValue()
		} else if raised.data, err = a.data.Value(c.Frame); err != nil {
			return err
		}
		f.rendered = append(f.rendered, rendered{event: raised})
		return nil
	}
	if a.write != nil {
		return r.renderWrite(a, id)
	}
	out, at := f.buffer, rendered{sink: a.sink, keyAt: len(f.buffer)}
	if out, err = r.appendKey(out, a); err != nil {
		return err
	}
	at.topicAt = len(out)
	if out, err = r.appendTopic(out, a); err != nil {
		return err
	}
	out = r.appendAttributes(out, id, &at)
	if a.data == nil {
		out = c.Occurrence.appendData(out, &f.changed)
	} else if out, err = a.data.AppendJSON(out, c.Frame); err != nil {
		return err
	}
	if size := len(out) - at.bodyAt; size > MaxActionBytes {
		return fmt.Errorf("the action has %d bytes, and the limit is %d; pick fewer columns with data", size, MaxActionBytes)
	}
	f.buffer = append(out, '}')
	at.end = len(f.buffer)
	f.rendered = append(f.rendered, at)
	return nil
}

// appendAttributes adds the CloudEvent up to its data, with room for the sequence number.
func (r *Rule) appendAttributes(out []byte, id Mark, at *rendered) []byte {
	moment, key := r.Runtime.prepare(), out[at.keyAt:at.topicAt]
	at.bodyAt = len(out)
	out = append(hex.AppendEncode(append(out, `{"specversion":"1.0","id":"`...), id[:]), r.envelope...)
	if c := r.Context.Occurrence.Change; c != nil {
		out = change.AppendJSONString(append(out, `,"subject":`...), c.Table.Name)
	}
	out = append(out, moment.time...)
	at.sequenceAt = len(out)
	out = append(append(out, "00000000000000000000"...), moment.origin...)
	if len(key) > 0 { // CloudEvents forbids an empty one
		out = change.AppendJSONString(append(out, `,"partitionkey":`...), unsafe.String(unsafe.SliceData(key), len(key)))
	}
	out = append(out, `,"data":`...)
	at.dataAt = len(out)
	return out
}

func (rt *Runtime) enqueue(at *rendered) {
	f, sequence := &rt.firing, rt.Outbox.NextSequence()
	digits := f.buffer[at.sequenceAt : at.sequenceAt+sequenceDigits]
	for i, rest := sequenceDigits-1, sequence; rest > 0; i, rest = i-1, rest/10 {
		digits[i] = '0' + byte(rest%10)
	}
	f.action = sinks.Action{
		Sequence: sequence, Key: f.buffer[at.keyAt:at.topicAt], Topic: f.buffer[at.topicAt:at.bodyAt],
		Body: f.buffer[at.bodyAt:at.end], DataAt: at.dataAt - at.bodyAt,
	}
	if at.write != nil {
		rt.stamp(at.write, &f.action)
	}
	rt.Outbox.Enqueue(at.sink, &f.action)
}
