package commands

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"time"

	"ecad/change"
	"ecad/internal/evaluator"
	"ecad/internal/refusal"
	"ecad/internal/state"
)

// An idempotency key is remembered for the day it came and so many more.
const idempotencyDays = 7

// EventResult answers an external event.
type EventResult struct {
	Event string `json:"event"`
	// Duplicate means that the idempotency key was seen before, so nothing was raised.
	Duplicate bool `json:"duplicate"`
	// Events counts those in a body of NDJSON.
	Events *int `json:"events,omitempty"`
}

// Raise stores an external event, which rules see at the source's present position. The key may be empty.
func (s *Service) Raise(ctx context.Context, name string, body []byte, idempotencyKey string) (EventResult, error) {
	if err := s.requireListener(name); err != nil {
		return EventResult{}, err
	}
	if _, err := change.ParseJSON(body); err != nil {
		return EventResult{}, refusal.New(refusal.ErrInvalid, "the body must be one JSON value: %v; for an event a line, send Content-Type: application/x-ndjson", err)
	}
	return s.raise(ctx, &evaluator.Command{Kind: evaluator.RaiseEvent, Name: name, Payload: body}, idempotencyKey)
}

// RaiseLines is Raise for an event a line. It stores all of them or none, and the key covers them all.
func (s *Service) RaiseLines(ctx context.Context, name string, body []byte, idempotencyKey string) (EventResult, error) {
	if err := s.requireListener(name); err != nil {
		return EventResult{}, err
	}
	payload, events, err := encodeLines(body)
	result := EventResult{Event: name}
	if events > 0 {
		result, err = s.raise(ctx, &evaluator.Command{Kind: evaluator.RaiseEvents, Name: name, Payload: payload}, idempotencyKey)
	}
	result.Events = &events
	return result, err
}

func (s *Service) requireListener(event string) error {
	return refusal.UnlessAmong("rule that listens to the event", event, s.Loop.View().Plan.Engine.Events())
}

func (s *Service) raise(ctx context.Context, c *evaluator.Command, idempotencyKey string) (EventResult, error) {
	result := EventResult{Event: c.Name}
	c.Token = rand.Text()
	_, err := s.submit(ctx, c, func(stored state.Store) bool {
		result.Duplicate = idempotencyKey != "" && !claimKey(stored, c.Name, idempotencyKey)
		return !result.Duplicate
	})
	return result, err
}

// claimKey stores a key, unless it was seen before. It also drops the oldest day of keys, once that is too old.
func claimKey(stored state.Store, event, key string) (isNew bool) {
	today := time.Now().Unix() / (24 * 60 * 60)
	stored.Scan(state.Requests.Key(), dayPrefix(today-idempotencyDays), func(oldest, _ []byte) bool {
		stored.Discard(oldest[:len(dayPrefix(0))])
		return false
	})
	digest := sha256.Sum256([]byte(event + "\x00" + key))
	// Tomorrow too, in case our clock has stepped back over midnight.
	for day := today + 1; day >= today-idempotencyDays; day-- {
		if stored.Get(append(dayPrefix(day), digest[:16]...)) != nil {
			return false
		}
	}
	stored.Set(append(dayPrefix(today), digest[:16]...), nil)
	return true
}

func dayPrefix(day int64) []byte {
	return binary.BigEndian.AppendUint32(state.Requests.Key(), uint32(day))
}
