package daemon

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"time"

	"ecad/change"
	"ecad/internal/state"
)

// An idempotency key is remembered for the day it came and so many more.
const idempotencyDays = 7

// EventResult answers an external event.
type EventResult struct {
	Event string `json:"event"`
	// Duplicate means that the idempotency key was seen before, so nothing was raised.
	Duplicate bool `json:"duplicate"`
}

// Raise stores an external event, which rules see at the source's present position. The key may be empty.
func (p *Daemon) Raise(ctx context.Context, name string, body []byte, idempotencyKey string) (EventResult, error) {
	result := EventResult{Event: name}
	if err := requireName("rule that listens to the event", name, p.current.Load().Engine.Events()); err != nil {
		return result, err
	}
	if _, err := change.ParseJSON(body); err != nil {
		return result, refuse(ErrInvalid, "the body must be one JSON value: %v", err)
	}
	c := &command{Kind: raiseEvent, Name: name, Payload: body, Token: rand.Text()}
	p.stamp(ctx, c)
	err := p.durably(ctx, func() error {
		today := time.Now().Unix() / (24 * 60 * 60)
		result.Duplicate = idempotencyKey != "" && p.seen(name, idempotencyKey, today)
		if result.Duplicate {
			return nil
		}
		if _, err := p.addCommand(c); err != nil || idempotencyKey == "" {
			return err
		}
		p.writer.Set(requestKey(today, name, idempotencyKey), nil)
		return nil
	})
	return result, err
}

func dayPrefix(day int64) []byte {
	return binary.BigEndian.AppendUint32(state.Requests.Key(), uint32(day))
}

func requestKey(day int64, name, key string) []byte {
	digest := sha256.Sum256([]byte(name + "\x00" + key))
	return append(dayPrefix(day), digest[:16]...)
}

// seen also drops the oldest day of keys, once that is too old.
func (p *Daemon) seen(name, key string, today int64) bool {
	p.writer.Scan(state.Requests.Key(), dayPrefix(today-idempotencyDays), func(oldest, _ []byte) bool {
		p.writer.Discard(oldest[:len(dayPrefix(0))])
		return false
	})
	// Tomorrow too, in case our clock has stepped back over midnight.
	for day := today + 1; day >= today-idempotencyDays; day-- {
		if p.writer.Get(requestKey(day, name, key)) != nil {
			return true
		}
	}
	return false
}

func (p *Daemon) applyEvent(c *command) error {
	data, err := change.ParseJSON(c.Payload)
	if err == nil {
		p.engine.External(c.Name, data, c.Time, []byte(c.Token))
	}
	return err
}
