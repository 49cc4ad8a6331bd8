package core

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/internal/state"
	"ecad/internal/suggest"
	"ecad/txnassembler"
)

// eventsInMemory is how many derived events of one moment wait in memory. More wait in the state.
const eventsInMemory = 4096

type event struct {
	name  string
	data  change.Value
	cause Mark
}

type eventListener struct {
	rule *Rule
	how  Listening
}

type events struct {
	listeners map[string][]eventListener
	waiting   []event
	// The serials of those in the state, which follow those in memory.
	firstStored, nextStored uint64
	warnedAt                time.Time
}

func (e *events) listen(name string, listener eventListener) {
	if e.listeners == nil {
		e.listeners = map[string][]eventListener{}
	}
	e.listeners[name] = append(e.listeners[name], listener)
}

// Events lists the names that rules listen to.
func (rt *Runtime) Events() []string { return slices.Sorted(maps.Keys(rt.events.listeners)) }

func derivedKey(serial uint64) []byte {
	return binary.BigEndian.AppendUint64(state.Derived.Key(), serial)
}

func (rt *Runtime) raise(raised event) {
	e := &rt.events
	switch {
	case e.listeners[raised.name] == nil:
	case len(e.waiting) < eventsInMemory:
		e.waiting = append(e.waiting, raised)
	default:
		stored := codec.AppendBytes(codec.AppendString(nil, raised.name), raised.cause[:])
		rt.State.Set(derivedKey(e.nextStored), rt.AppendValue(stored, raised.data))
		e.nextStored++
	}
}

// deliverEvents delivers those that are waiting. What they raise in turn waits for the next call.
func (rt *Runtime) deliverEvents() (delivered bool) {
	e := &rt.events
	if len(e.waiting) == 0 {
		return false
	}
	waiting, first, next := e.waiting, e.firstStored, e.nextStored
	e.waiting, e.firstStored = nil, next
	for _, raised := range waiting {
		rt.deliver(raised)
	}
	for serial := first; serial < next; serial++ {
		r := codec.NewReader(rt.State.Get(derivedKey(serial)))
		raised := event{name: r.String()}
		copy(raised.cause[:], r.Bytes())
		raised.data = rt.ReadValue(r)
		if rt.Damaged("a derived event", r.Err()) {
			break
		}
		rt.State.Delete(derivedKey(serial))
		rt.deliver(raised)
	}
	return true
}

var eventNames = []string{"event"}

func (raised *event) occurrence() Occurrence {
	return Occurrence{Fields: change.MapValue(eventNames, []change.Value{raised.data}), Data: raised.data, Identity: raised.cause[:]}
}

func (rt *Runtime) deliver(raised event) {
	occurrence := raised.occurrence()
	rt.Moment.Latest = raised.cause
	for _, listener := range rt.events.listeners[raised.name] {
		if !listener.rule.Paused() || listener.how.EvenPaused {
			own := occurrence
			listener.how.Handle(&own)
		}
	}
}

// External handles an event from outside. The token must tell it from every other.
func (rt *Runtime) External(name string, data change.Value, arrived time.Time, token []byte) {
	rt.begin(change.Commit{Position: rt.record.position, Time: arrived}, token)
	if rt.events.listeners[name] == nil {
		rt.warn(fmt.Sprintf("the event %q was accepted, but no rule listens to it any more", name))
	}
	rt.raise(event{name: name, data: data})
	rt.end()
}

// raiseMessage turns a message in the log into an event. Any role can write one, and it may be meant for another ecad.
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
		rt.raise(event{name: message.Name, data: data, cause: markOf(binary.AppendUvarint(nil, uint64(place)))})
		return
	}
	var told *Rule
	for _, listener := range listeners {
		if listener.rule != told && !listener.rule.Paused() {
			told = listener.rule
			told.bury(json.RawMessage(change.AppendJSONString(nil, string(message.Payload))), nil,
				fmt.Errorf("the message for the event %q is not JSON: %w", message.Name, err))
		}
	}
}

// checkEvents orders the listeners, and looks for cycles and for events that go nowhere.
func (rt *Runtime) checkEvents() {
	for _, listeners := range rt.events.listeners {
		slices.SortStableFunc(listeners, func(a, b eventListener) int { return a.rule.rank - b.rule.rank })
	}
	done := map[*Rule]bool{}
	var path []*Rule
	var follow func(rule *Rule)
	follow = func(rule *Rule) {
		if done[rule] {
			return
		}
		path = append(path, rule)
		for _, emit := range rule.emits {
			if rt.events.listeners[emit.Value] == nil {
				rt.Warnings.Add(emit.At, "no rule listens to the event %q%s", emit.Value, suggest.Hint(emit.Value, rt.Events()))
			}
			for _, listener := range rt.events.listeners[emit.Value] {
				if at := slices.Index(path, listener.rule); at >= 0 {
					rt.Mistakes.Add(emit.At, "emit makes a cycle: %s; remove one of these emits", describeCycle(path[at:]))
				} else {
					follow(listener.rule)
				}
			}
		}
		path, done[rule] = path[:len(path)-1], true
	}
	for _, rule := range rt.Rules {
		follow(rule)
	}
}

func describeCycle(rules []*Rule) string {
	var text strings.Builder
	for _, rule := range rules {
		text.WriteString(rule.Name + " → ")
	}
	return text.String() + rules[0].Name
}
