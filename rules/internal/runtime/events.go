package runtime

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/internal/shard"
	"ecad/internal/spill"
	"ecad/internal/suggest"
	"ecad/rules/internal/action"
	"ecad/rules/internal/eval"
	"ecad/txnassembler"
)

// eventListeners holds the listeners of one event.
type eventListeners struct {
	all []*listener
	set listenerSet
}

func (e *eventListeners) index() {
	slices.SortStableFunc(e.all, byRank)
	for order, l := range e.all {
		l.order = order
		if !l.isElsewhere() {
			e.set.add(l)
		}
	}
	e.set.finish()
}

// events queues a cycle's named events, whether emitted by a rule or from outside, and routes them to listeners.
type events struct {
	listeners map[string]*eventListeners
	selected  []*listener
	// While one round of events is being delivered, those that it raises wait for the next.
	waiting, delivering spill.Records
	warnedAt            time.Time
}

// Events lists the names that rules listen to.
func (rt *Runtime) Events() []string { return slices.Sorted(maps.Keys(rt.events.listeners)) }

// raise queues an event in its stored form, whose size is known and which keeps no other memory alive.
func (rt *Runtime) raise(raised action.Event) {
	if rt.events.listeners[raised.Name] == nil || rt.Shard == shard.Reader {
		return
	}
	record := codec.AppendBytes(codec.AppendString(rt.Buffer(), raised.Name), raised.ID[:])
	if err := rt.events.waiting.Append(bytes.Clone(rt.AppendValue(record, raised.Data))); err != nil {
		rt.State.Fail(err)
	}
}

// deliverEvents delivers the waiting events. Any that those cause wait for the next call.
func (rt *Runtime) deliverEvents() (delivered bool) {
	e := &rt.events
	if e.waiting.Len() == 0 {
		return false
	}
	e.waiting, e.delivering = e.delivering, e.waiting
	if err := e.delivering.Each(rt.deliver); err != nil && rt.State.Err() == nil {
		rt.State.Fail(err)
	}
	e.delivering.Cut(0)
	return true
}

func (rt *Runtime) deliver(record []byte) error {
	r := codec.NewReader(record)
	listeners, id := rt.events.listeners[string(r.Bytes())], r.Bytes()
	occurrence := eval.EventOccurrence(rt.ReadValue(r))
	if rt.Damaged("a derived event", r.Err()) {
		return r.Err()
	}
	occurrence.Identity = id
	copy(rt.Cycle.LastEvent[:], id)
	rt.events.selected = inOrder(listeners.set.appendListeners(rt.events.selected[:0], nil, occurrence.Data))
	for _, l := range rt.events.selected {
		if l.listens() {
			l.occurrence = occurrence
			l.options.Handle(&l.occurrence)
		}
	}
	return rt.State.Err()
}

// External handles an event from outside the log. The token goes into action ids, so it must be unique.
func (rt *Runtime) External(name string, data change.Value, arrived time.Time, token []byte) {
	if rt.events.listeners[name] == nil {
		rt.Warning(fmt.Sprintf("the event %q was accepted, but no rule listens to it any more", name))
	}
	rt.Command(arrived, token, func() { rt.raise(action.Event{Name: name, Data: data}) })
}

// raiseMessages raises the events in a transaction's messages. A message without a name is its txn.meta instead.
func (rt *Runtime) raiseMessages(txn *txnassembler.Transaction) error {
	if len(txn.Messages) == 0 {
		return nil
	}
	place := 0 // it goes into ids, and counts only events
	take := func(message txnassembler.Message) error {
		if message.Name == "" {
			rt.Cycle.Meta = parseMeta(message.Payload)
			return nil
		}
		rt.raiseMessage(message, place)
		place++
		return rt.State.Err()
	}
	for _, message := range txn.Messages {
		if err := take(message); err != nil {
			return err
		}
	}
	if rt.LaterMessages == nil {
		return nil
	}
	return rt.LaterMessages(take)
}

// raiseMessage turns a message in the log into an event. An unknown name only gets a warning: any database role can
// write a message, and it may be meant for another ecad.
func (rt *Runtime) raiseMessage(message txnassembler.Message, place int) {
	listeners := rt.events.listeners[message.Name]
	if listeners == nil {
		if rt.Clock.Sub(rt.events.warnedAt) >= time.Minute {
			rt.events.warnedAt = rt.Clock
			rt.Warning(fmt.Sprintf("no rule listens to the event %.200q in the log%s", message.Name, suggest.Hint(message.Name, rt.Events())))
		}
		return
	}
	data, err := change.ParseJSON(message.Payload)
	if err == nil {
		rt.raise(action.Event{Name: message.Name, Data: data, ID: eval.Hash(binary.AppendUvarint(nil, uint64(place)))})
		return
	}
	if !rt.Shard.IsFirst() {
		return
	}
	var last *Rule
	for _, listener := range listeners.all {
		if listener.rule != last && !listener.rule.Paused() {
			last = listener.rule
			last.deadLetter(&eval.Occurrence{Data: change.TextValue(string(message.Payload))}, nil,
				fmt.Errorf("the message for the event %q is not JSON: %w", message.Name, err))
		}
	}
}
