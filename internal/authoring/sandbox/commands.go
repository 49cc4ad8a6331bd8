package sandbox

import (
	"fmt"
	"strconv"

	"ecad/internal/evaluator"
	"ecad/internal/feeds"
	"ecad/rules"
)

// Raise raises an event, as a request to the HTTP API does, at the present clock.
func (s *Sandbox) Raise(name string, payload []byte) error {
	return s.apply(evaluator.RaiseEvent, name, payload)
}

// RaiseRecord raises a feed's event at the present clock, or makes a dead letter of a record that is not JSON.
func (s *Sandbox) RaiseRecord(record *feeds.Record) error {
	return s.Apply(&evaluator.Command{
		Kind: evaluator.RaiseRecords, Name: record.Feed.Event, Time: s.Engine.Clock(),
		Token:   evaluator.RecordsToken(record.Feed.Event, record.Feed.Topic, record.Partition, ""),
		Payload: evaluator.AppendRecord(nil, record.Offset, record.Time, record.Value),
	})
}

// SetPaused pauses or resumes a rule, at the present clock.
func (s *Sandbox) SetPaused(rule string, paused bool) error {
	if paused {
		return s.apply(evaluator.PauseRule, rule, nil)
	}
	return s.apply(evaluator.ResumeRule, rule, nil)
}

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
	return s.apply(evaluator.ChangeSubscriptions, name, evaluator.EncodeRequests(requests))
}

func (s *Sandbox) apply(kind evaluator.CommandKind, name string, payload []byte) error {
	s.commands++
	return s.Apply(&evaluator.Command{Kind: kind, Name: name, Time: s.Engine.Clock(), Token: strconv.Itoa(s.commands), Payload: payload})
}

// Apply carries out a command at once.
func (s *Sandbox) Apply(command *evaluator.Command) error {
	s.evaluator.Apply(command)
	s.evaluator.CommitIfLarge()
	return s.evaluator.Err()
}
