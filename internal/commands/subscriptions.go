package commands

import (
	"context"
	"crypto/rand"
	"errors"

	"ecad/internal/evaluator"
	"ecad/internal/refusal"
	"ecad/internal/state"
	"ecad/rules"
)

// Channel returns a channel of the config in force. Only its methods for any goroutine may be called.
func (s *Service) Channel(name string) (*rules.Channel, error) {
	view := s.Loop.View()
	channel, err := view.Plan.Engine.Channel(name)
	if err != nil {
		return nil, refusal.New(refusal.ErrNotFound, "%v", err)
	}
	if !view.Started {
		return nil, refusal.New(refusal.ErrBusy, "the channels are not running yet; see ecad status")
	}
	return channel, nil
}

// inChannel runs a function on the loop, where it may read the channel's state.
func (s *Service) inChannel(ctx context.Context, name string, do func(*rules.Channel, state.Store) error) error {
	return s.Loop.Do(ctx, func(e *evaluator.Evaluator) error {
		channel, err := s.Channel(name)
		if err != nil {
			return err
		}
		return do(channel, e.Writer())
	})
}

// Subscribe stores requests, which take effect together at the source's present position. refused is told of each
// that cannot be carried out, by its index; the others are durable when it returns.
func (s *Service) Subscribe(ctx context.Context, name string, requests []rules.SubscriptionRequest, refused func(at int, why error)) error {
	whys, err := s.check(ctx, name, requests)
	if err != nil {
		return err
	}
	var accepted []rules.SubscriptionRequest
	for i, request := range requests {
		if whys[i] == nil {
			accepted = append(accepted, request)
		}
	}
	var serial uint64
	if len(accepted) > 0 {
		c := &evaluator.Command{Kind: evaluator.ChangeSubscriptions, Name: name, Token: rand.Text(), Payload: evaluator.EncodeRequests(accepted)}
		if serial, err = s.submit(ctx, c, nil); err != nil {
			return err
		}
	}
	for i, why := range whys {
		if why != nil {
			refused(i, why)
		}
	}
	if len(requests) > 1 && serial > 0 { // a bulk load stays one batch ahead of a stream that keeps up
		waiting, cancel := context.WithTimeout(ctx, pauseTimeout)
		defer cancel()
		s.awaitApplied(waiting, serial-1)
	}
	return nil
}

// check returns, for each request, why it must be refused, or nil.
func (s *Service) check(ctx context.Context, name string, requests []rules.SubscriptionRequest) ([]error, error) {
	channel, err := s.Channel(name)
	if err != nil {
		return nil, err
	}
	whys := make([]error, len(requests))
	for i := range requests {
		if requests[i].Delete {
			continue
		}
		if err := channel.Check(&requests[i].Subscription); err != nil {
			whys[i] = refusal.New(refusal.ErrInvalid, "%v", err)
		}
	}
	return whys, s.inChannel(ctx, name, func(channel *rules.Channel, _ state.Store) error {
		for i, request := range requests {
			if whys[i] == nil && channel.FromTable(request.ID) {
				whys[i] = refusal.New(refusal.ErrConflict, "the subscription %q comes from the channel's table; change its row", request.ID)
			}
		}
		return nil
	})
}

// ErrOnShard is the shards' reader's answer about a subscription for which no request waits.
var ErrOnShard = errors.New("only its shard knows the subscription")

// AwaitSubscription waits briefly for the last request about a subscription, and reports whether that is applied.
func (s *Service) AwaitSubscription(ctx context.Context, name, id string) bool {
	ctx, cancel := context.WithTimeout(ctx, pauseTimeout)
	defer cancel()
	serial, waits := s.Queue.lastCommandFor(subscriptionKey{name, id})
	return !waits || s.awaitApplied(ctx, serial)
}

// Subscription returns a subscription as it was last asked for, whether or not the stream has got there.
func (s *Service) Subscription(ctx context.Context, name, id string) (subscription rules.Subscription, err error) {
	err = s.inChannel(ctx, name, func(channel *rules.Channel, stored state.Store) (err error) {
		subscription, err = s.subscription(channel, stored, subscriptionKey{name, id})
		return err
	})
	return subscription, err
}

func (s *Service) subscription(channel *rules.Channel, stored state.Store, key subscriptionKey) (rules.Subscription, error) {
	subscription, found := channel.Subscription(key.id)
	serial, waits := s.Queue.lastCommandFor(key)
	var c evaluator.Command
	if waits && !channel.FromTable(key.id) && state.Load(stored, evaluator.CommandKey(serial), &c) {
		for _, request := range c.Requests(stored) {
			if request.ID == key.id {
				subscription, found = request.Subscription, !request.Delete
			}
		}
	} else if s.Loop.View().Layout != nil {
		return subscription, ErrOnShard
	}
	if !found {
		return subscription, refusal.New(refusal.ErrNotFound, "the channel %s has no subscription %.200q", key.channel, key.id)
	}
	return subscription, nil
}
