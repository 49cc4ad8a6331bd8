package runtime

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/internal/state"
	"ecad/internal/suggest"
	"ecad/rules/internal/action"
	"ecad/rules/internal/eval"
	"ecad/txnassembler"
)

// maxEventsInMemory is how many derived events of one cycle wait in memory. More wait in the state.
const maxEventsInMemory = 4096

type eventListener struct {
	rule    *Rule
	options ListenOptions
}

// events queues a cycle's named events, whether emitted by a rule or from outside, and routes them to listeners.
type events struct {
	listeners map[string][]eventListener
	waiting   []action.Event
	// Events that overflowed into the state have the serials [firstStored, nextStored), and come after waiting.
	firstStored, nextStored uint64
	warnedAt                time.Time
}

// Events lists the names that rules listen to.
func (rt *Runtime) Events() []string { return slices.Sorted(maps.Keys(rt.events.listeners)) }

func derivedKey(serial uint64) []byte {
	return binary.BigEndian.AppendUint64(state.Derived.Key(), serial)
}

func (rt *Runtime) raise(raised action.Event) {
	e := &rt.events
	switch {
	case e.listeners[raised.Name] == nil:
	case len(e.waiting) < maxEventsInMemory:
		e.waiting = append(e.waiting, raised)
	default:
		stored := codec.AppendBytes(codec.AppendString(nil, raised.Name), raised.ID[:])
		rt.State.Set(derivedKey(e.nextStored), rt.AppendValue(stored, raised.Data))
		e.nextStored++
	}
}

// deliverEvents delivers the waiting events. Any that those cause wait for the next call.
func (rt *Runtime) deliverEvents() (delivered bool) {
	e := &rt.events
	if len(e.waiting) == 0 {
		return false
	}
	waiting, first, next := e.waiting, e.firstStored, e.nextStored
	e.waiting = nil
	e.firstStored = next
	for _, raised := range waiting {
		rt.deliver(raised)
	}
	for serial := first; serial < next; serial++ {
		r := codec.NewReader(rt.State.Get(derivedKey(serial)))
		raised := action.Event{Name: r.String()}
		copy(raised.ID[:], r.Bytes())
		raised.Data = rt.ReadValue(r)
		if rt.Damaged("a derived event", r.Err()) {
			break
		}
		rt.State.Delete(derivedKey(serial))
		rt.deliver(raised)
	}
	return true
}

func (rt *Runtime) deliver(raised action.Event) {
	occurrence := eval.EventOccurrence(raised.Data)
	occurrence.Identity = raised.ID[:]
	rt.Cycle.LastEvent = raised.ID
	for _, listener := range rt.events.listeners[raised.Name] {
		if !listener.rule.Paused() || listener.options.EvenPaused {
			own := occurrence
			listener.options.Handle(&own)
		}
	}
}

// External handles an event from outside the log. The token goes into action ids, so it must be unique.
func (rt *Runtime) External(name string, data change.Value, arrived time.Time, token []byte) {
	if rt.events.listeners[name] == nil {
		rt.warn(fmt.Sprintf("the event %q was accepted, but no rule listens to it any more", name))
	}
	rt.Command(arrived, token, func() { rt.raise(action.Event{Name: name, Data: data}) })
}

// raiseMessage turns a message in the log into an event. An unknown name only gets a warning: any database role can
// write a message, and it may be meant for another ecad.
func (rt *Runtime) raiseMessage(message txnassembler.Message, place int) {
	listeners := rt.events.listeners[message.Name]
	if listeners == nil {
		if rt.Clock.Sub(rt.events.warnedAt) >= time.Minute {
			rt.events.warnedAt = rt.Clock
			rt.warn(fmt.Sprintf("no rule listens to the event %.200q in the log%s", message.Name, suggest.Hint(message.Name, rt.Events())))
		}
		return
	}
	data, err := change.ParseJSON(message.Payload)
	if err == nil {
		rt.raise(action.Event{Name: message.Name, Data: data, ID: eval.Hash(binary.AppendUvarint(nil, uint64(place)))})
		return
	}
	var last *Rule
	for _, listener := range listeners {
		if listener.rule != last && !listener.rule.Paused() {
			last = listener.rule
			last.deadLetter(json.RawMessage(change.AppendJSONString(nil, string(message.Payload))), nil,
				fmt.Errorf("the message for the event %q is not JSON: %w", message.Name, err))
		}
	}
}
