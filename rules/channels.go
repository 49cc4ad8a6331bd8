package rules

import (
	"fmt"
	"maps"
	"slices"

	"ecad/internal/suggest"
	"ecad/rules/internal/channel"
)

// The types in the methods of a Channel.
type (
	Channel             = channel.Channel
	Subscription        = channel.Subscription
	SubscriptionRequest = channel.Request
	Result              = channel.Result
	Sequence            = channel.Sequence
)

// Channel returns the channel of that name. Any goroutine may call it.
func (e *Engine) Channel(name string) (*Channel, error) {
	if e.channels[name] == nil {
		return nil, fmt.Errorf("there is no channel %q%s", name, suggest.Hint(name, slices.Sorted(maps.Keys(e.channels))))
	}
	return e.channels[name], nil
}
