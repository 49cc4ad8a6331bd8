package api

import (
	"cmp"
	"encoding/json"
	"net/http"

	"ecad/rules"
)

// subscriptionBody is what a PUT takes, and a line of a bulk load.
type subscriptionBody struct {
	ID     subscriptionID  `json:"id"`
	Params json.RawMessage `json:"params"`
	Broker string          `json:"broker"`
}

// subscriptionID is text, or a number that stands for its digits.
type subscriptionID string

func (id *subscriptionID) UnmarshalJSON(text []byte) error {
	if text[0] >= '0' && text[0] <= '9' {
		*id = subscriptionID(text)
		return nil
	}
	return json.Unmarshal(text, (*string)(id))
}

func (b *subscriptionBody) request() rules.SubscriptionRequest {
	if len(b.Params) == 0 || string(b.Params) == "null" {
		b.Params = json.RawMessage("{}")
	}
	return rules.SubscriptionRequest{Subscription: rules.Subscription{ID: string(b.ID), Params: b.Params, Broker: b.Broker}}
}

type deletedSubscription struct {
	ID      string `json:"id"`
	Deleted bool   `json:"deleted"`
}

func (s *server) routeChannels() {
	const all = "/v1/channels/{name}/subscriptions"
	handle(s, "PUT "+all+"/{id}", http.StatusOK, s.putSubscription)
	handle(s, "GET "+all+"/{id}", http.StatusOK, s.subscription)
	handle(s, "DELETE "+all+"/{id}", http.StatusOK, s.deleteSubscription)
	s.mux.HandleFunc("POST "+all, s.loadSubscriptions)
	s.mux.HandleFunc(resultsRoute, s.results)
}

func (s *server) subscribe(r *http.Request, request rules.SubscriptionRequest) error {
	var refused error
	err := s.daemon.Commands.Subscribe(r.Context(), r.PathValue("name"), []rules.SubscriptionRequest{request}, func(_ int, why error) { refused = why })
	return cmp.Or(err, refused)
}

func (s *server) putSubscription(r *http.Request) (none rules.Subscription, err error) {
	body, err := readJSON[subscriptionBody](r)
	if err != nil {
		return none, err
	}
	id := subscriptionID(r.PathValue("id"))
	if body.ID != "" && body.ID != id {
		return none, badRequest("the body's id is not the path's; leave it out")
	}
	body.ID = id
	request := body.request()
	return request.Subscription, s.subscribe(r, request)
}

func (s *server) deleteSubscription(r *http.Request) (none deletedSubscription, err error) {
	name := subscriptionOf(r)
	if _, err := s.subscription(r); err != nil {
		return none, err
	}
	if err := s.subscribe(r, rules.SubscriptionRequest{Subscription: rules.Subscription{ID: name.ID}, Delete: true}); err != nil {
		return none, err
	}
	s.awaitDeletion(r.Context(), name)
	return deletedSubscription{name.ID, true}, nil
}
