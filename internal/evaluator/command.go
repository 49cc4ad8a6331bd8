package evaluator

import (
	"encoding/binary"
	"fmt"
	"time"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/internal/deadletter"
	"ecad/internal/shardlog"
	"ecad/internal/state"
	"ecad/rules"
)

// Command is a request that takes effect at the place in the log where it was made, however far ecad lags. Package
// commands stores it, and the evaluator deletes it in the commit that holds its effect.
type Command struct {
	Kind CommandKind `json:"kind"`
	// Position is empty if the source did not answer. Time is then ecad's estimate of the server's.
	Position string    `json:"position,omitempty"`
	Time     time.Time `json:"time"`
	Name     string    `json:"name,omitempty"`
	Token    string    `json:"token,omitempty"`
	Payload  []byte    `json:"payload,omitempty"`
	// Now has a rule that is to be paused make dead letters, in place of evaluating, until the log reaches the pause.
	Now bool `json:"now,omitempty"`
}

// CommandKind says what a command does.
type CommandKind string

// The kinds are stored in data_dir: never reuse one.
const (
	PauseRule  CommandKind = "pause rule"
	ResumeRule CommandKind = "resume rule"
	PauseSink  CommandKind = "pause sink"
	ResumeSink CommandKind = "resume sink"
	// RaiseEvent has the event's JSON as its Payload.
	RaiseEvent CommandKind = "event"
	// RaiseEvents has a Payload from AppendEvent.
	RaiseEvents CommandKind = "events"
	// RaiseRecords has a Token from RecordsToken, and a Payload from AppendRecord.
	RaiseRecords CommandKind = "records"
	// ChangeSubscriptions has a channel's name, and a Payload from EncodeRequests.
	ChangeSubscriptions CommandKind = "subscriptions"
)

// CommandKey is where a command is stored. Serials rise by one.
func CommandKey(serial uint64) []byte {
	return binary.BigEndian.AppendUint64(state.Commands.Key(), serial)
}

// EachCommand visits the stored commands from one serial through another, until visit returns false.
func EachCommand(store state.Store, first, last uint64, visit func(serial uint64, c *Command) bool) {
	store.Scan(CommandKey(first), CommandKey(last+1), func(key, value []byte) bool {
		c := new(Command)
		return state.Decode(store, key, value, c) && visit(binary.BigEndian.Uint64(key[1:]), c)
	})
}

// EncodeRequests makes the payload of ChangeSubscriptions.
func EncodeRequests(requests []rules.SubscriptionRequest) (payload []byte) {
	for i := range requests {
		r, verb := &requests[i], byte('p')
		if r.Delete {
			verb = 'd'
		}
		payload = codec.AppendBytes(codec.AppendString(codec.AppendString(append(payload, verb), r.ID), r.Broker), r.Params)
	}
	return payload
}

// Requests undoes EncodeRequests. A damaged payload fails the store.
func (c *Command) Requests(store state.Store) (requests []rules.SubscriptionRequest) {
	r := codec.NewReader(c.Payload)
	for r.Len() > 0 {
		requests = append(requests, rules.SubscriptionRequest{
			Delete: r.Byte() == 'd', Subscription: rules.Subscription{ID: r.String(), Broker: r.String(), Params: r.Bytes()},
		})
	}
	store.Fail(r.Err())
	return requests
}

// Apply carries out a command at the present place, whatever its position.
func (e *Evaluator) Apply(c *Command) {
	e.batch.awaited = true
	e.record(&shardlog.Record{Kind: shardlog.Command, Verb: string(c.Kind), Time: c.Time, Name: c.Name, Token: c.Token, Payload: c.Payload})
	switch c.Kind {
	case PauseRule, ResumeRule, PauseSink, ResumeSink:
		e.applyPause(c.Kind, c.Name)
		e.announceRecorded(c)
	default:
		if e.recorder == nil {
			e.applyToRules(c)
		}
	}
}

// bury stores a dead letter that every shard would make.
func (e *Evaluator) bury(letter *deadletter.Letter) {
	if e.view.Shard.IsFirst() {
		e.writer.Bury(letter)
	}
}

func (e *Evaluator) applyToRules(c *Command) {
	switch c.Kind {
	case RaiseEvent:
		data, err := change.ParseJSON(c.Payload)
		e.fail(err)
		if err == nil {
			e.engine.External(c.Name, data, c.Time, []byte(c.Token))
		}
	case RaiseEvents:
		e.raiseEvents(c)
	case RaiseRecords:
		e.raiseRecords(c)
	case ChangeSubscriptions:
		requests := c.Requests(e.writer)
		if channel, err := e.engine.Channel(c.Name); err == nil {
			channel.Apply(c.Time, []byte(c.Token), requests)
			return
		}
		e.bury(&deadletter.Letter{
			Time: c.Time, Rule: c.Name, Cause: fmt.Sprintf("%d requests for subscriptions were accepted, but the channel was removed before they took effect", len(requests)),
		})
	default:
		e.fail(fmt.Errorf("data_dir holds a command %q that this ecad does not know; upgrade ecad", c.Kind))
	}
}
