package sandbox

import (
	"fmt"
	"strconv"

	"ecad/rules"
)

// Subscribe puts subscriptions to a channel, all at the present clock. If one does not fit, none is put.
func (s *Sandbox) Subscribe(channel string, subscriptions ...rules.Subscription) error {
	requests := make([]rules.SubscriptionRequest, len(subscriptions))
	for i, subscription := range subscriptions {
		requests[i].Subscription = subscription
	}
	return s.request(channel, requests)
}

// Unsubscribe deletes a subscription, if there is one with that id.
func (s *Sandbox) Unsubscribe(channel, id string) error {
	return s.request(channel, []rules.SubscriptionRequest{{Subscription: rules.Subscription{ID: id}, Delete: true}})
}

func (s *Sandbox) request(name string, requests []rules.SubscriptionRequest) error {
	channel, err := s.Engine.Channel(name)
	if err != nil {
		return err
	}
	for i := range requests {
		r := &requests[i]
		if channel.FromTable(r.ID) {
			return fmt.Errorf("the subscription %q comes from a table; change its row", r.ID)
		}
		if err := channel.Check(&r.Subscription); err != nil && !r.Delete {
			return fmt.Errorf("the subscription %q: %w", r.ID, err)
		}
	}
	s.requests++
	channel.Apply(s.Engine.Clock(), []byte("subscriptions "+strconv.Itoa(s.requests)), requests)
	return s.store.Writer().Err()
}
