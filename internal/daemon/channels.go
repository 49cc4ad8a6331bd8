package daemon

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"

	"ecad/internal/codec"
	"ecad/internal/deadletter"
	"ecad/internal/state"
	"ecad/rules"
)

// changeSubscriptions is a command whose Name is a channel's, and whose Payload is requests.
const changeSubscriptions commandKind = "subscriptions"

// mostWaitingSubscriptions bounds the requests that wait while the stream is behind or down.
const mostWaitingSubscriptions = 2_000_000

type subscriptionKey struct{ channel, id string }

// waitingSubscriptions holds, for each subscription that has one, the serial of its last command that waits.
type waitingSubscriptions map[subscriptionKey]uint64

func encodeRequests(requests []rules.SubscriptionRequest) (payload []byte) {
	for i := range requests {
		r, verb := &requests[i], byte('p')
		if r.Delete {
			verb = 'd'
		}
		payload = codec.AppendBytes(codec.AppendString(codec.AppendString(append(payload, verb), r.ID), r.Broker), r.Params)
	}
	return payload
}

func (p *Daemon) decodeRequests(payload []byte) (requests []rules.SubscriptionRequest) {
	r := codec.NewReader(payload)
	for r.Len() > 0 {
		requests = append(requests, rules.SubscriptionRequest{
			Delete: r.Byte() == 'd', Subscription: rules.Subscription{ID: r.String(), Broker: r.String(), Params: r.Bytes()},
		})
	}
	p.writer.Fail(r.Err())
	return requests
}

// waiting needs the turn.
func (p *Daemon) waiting() waitingSubscriptions {
	if p.subscribing == nil {
		p.subscribing = waitingSubscriptions{}
		serial := p.commands.first
		p.eachCommand(func(c *command) {
			if c.Kind == changeSubscriptions {
				p.subscribing.note(c.Name, p.decodeRequests(c.Payload), serial)
			}
			serial++
		})
	}
	return p.subscribing
}

func (w waitingSubscriptions) note(channel string, requests []rules.SubscriptionRequest, serial uint64) {
	for i := range requests {
		w[subscriptionKey{channel, requests[i].ID}] = serial
	}
}

// Channel returns a channel of the config in force. Only its methods for any goroutine may be called.
func (p *Daemon) Channel(name string) (*rules.Channel, error) {
	started := p.started.Load()
	channel, err := p.current.Load().Engine.Channel(name)
	if err != nil {
		return nil, refuse(ErrNotFound, "%v", err)
	}
	if !started {
		return nil, refuse(ErrBusy, "the channels are not running yet; see ecad status")
	}
	return channel, nil
}

// inChannel runs a function in the evaluator's turn.
func (p *Daemon) inChannel(ctx context.Context, name string, do func(*rules.Channel) error) error {
	return p.inTurn(ctx, func() error {
		channel, err := p.Channel(name)
		if err != nil {
			return err
		}
		return do(channel)
	})
}

// Subscribe stores requests, which take effect together at the source's present position. refused is told of each
// that cannot be carried out, by its place; the others are durable when it returns.
func (p *Daemon) Subscribe(ctx context.Context, name string, requests []rules.SubscriptionRequest, refused func(at int, why error)) error {
	checked, err := p.Channel(name)
	if err != nil {
		return err
	}
	whys := checkRequests(checked, requests)
	c := &command{Kind: changeSubscriptions, Name: name, Token: rand.Text()}
	if slices.Contains(whys, nil) {
		p.stamp(ctx, c)
	}
	var serial uint64
	err = p.durably(ctx, func() error {
		channel, err := p.Channel(name)
		if err != nil {
			return err
		} else if channel != checked {
			whys = checkRequests(channel, requests)
		}
		var accepted []rules.SubscriptionRequest
		for i, r := range requests {
			if whys[i] == nil && channel.FromTable(r.ID) {
				whys[i] = refuse(ErrConflict, "the subscription %q comes from the channel's table; change its row", r.ID)
			} else if whys[i] == nil {
				accepted = append(accepted, r)
			}
		}
		serial, err = p.addRequests(c, accepted)
		return err
	})
	if err != nil {
		return err
	}
	for i, why := range whys {
		if why != nil {
			refused(i, why)
		}
	}
	if len(requests) > 1 {
		p.awaitCommand(ctx, serial-min(serial, 1)) // a bulk load stays one batch ahead of a stream that keeps up
	}
	return nil
}

func checkRequests(channel *rules.Channel, requests []rules.SubscriptionRequest) []error {
	whys := make([]error, len(requests))
	for i := range requests {
		if r := &requests[i]; !r.Delete {
			if err := channel.Check(&r.Subscription); err != nil {
				whys[i] = refuse(ErrInvalid, "%v", err)
			}
		}
	}
	return whys
}

func (p *Daemon) addRequests(c *command, requests []rules.SubscriptionRequest) (serial uint64, err error) {
	waiting := p.waiting()
	if len(requests) == 0 {
		return 0, nil
	}
	if len(waiting) >= mostWaitingSubscriptions {
		return 0, refuse(ErrBusy, "%d subscriptions are waiting for ecad to catch up with the database; see ecad status, and try again later", len(waiting))
	}
	c.Payload = encodeRequests(requests)
	if serial, err = p.addCommand(c); err == nil {
		waiting.note(c.Name, requests, serial)
	}
	return serial, err
}

func (p *Daemon) applySubscriptions(c *command) {
	requests := p.decodeRequests(c.Payload)
	for i := range requests {
		if key := (subscriptionKey{c.Name, requests[i].ID}); p.subscribing[key] == p.commands.first {
			delete(p.subscribing, key)
		}
	}
	if channel, err := p.engine.Channel(c.Name); err == nil {
		channel.Apply(c.Time, []byte(c.Token), requests)
	} else {
		p.writer.Bury(&deadletter.Letter{
			Time: c.Time, Rule: c.Name, Cause: fmt.Sprintf("%d requests for subscriptions were accepted, but the channel was removed before they took effect", len(requests)),
		})
	}
}

// Subscription returns a subscription as it was last asked for, whether or not the stream has got there.
func (p *Daemon) Subscription(ctx context.Context, name, id string) (subscription rules.Subscription, err error) {
	err = p.inChannel(ctx, name, func(channel *rules.Channel) (err error) {
		subscription, err = p.subscription(channel, name, id)
		return err
	})
	return subscription, err
}

func (p *Daemon) subscription(channel *rules.Channel, name, id string) (rules.Subscription, error) {
	subscription, found := channel.Subscription(id)
	var c command
	if serial, waits := p.waiting()[subscriptionKey{name, id}]; waits && subscription.Table == "" && state.Load(p.writer, commandKey(serial), &c) {
		for _, r := range p.decodeRequests(c.Payload) {
			if r.ID == id {
				subscription, found = r.Subscription, !r.Delete
			}
		}
	}
	if !found {
		return subscription, refuse(ErrNotFound, "the channel %s has no subscription %.200q", name, id)
	}
	return subscription, nil
}
