package config

import "fmt"

// Loss is a rule's or a channel's pending state that a config cannot take over.
type Loss struct {
	Rule string `json:"rule"`
	// Held is such as "3 open matches, 3 timers".
	Held string `json:"held"`
	// Remedy says how to get it back, if there is a way.
	Remedy string `json:"remedy,omitempty"`
}

func (l Loss) String() string {
	text := fmt.Sprintf("the state of %s (%s)", l.Rule, l.Held)
	if l.Remedy != "" {
		text += "; " + l.Remedy
	}
	return text
}

// PlaceOf returns where a rule or a channel is written, or for any other name, the config.
func (c *Config) PlaceOf(name string) Place {
	for i := range c.Rules {
		if c.Rules[i].Name.Value == name {
			return c.Rules[i].At
		}
	}
	for i := range c.Channels {
		if c.Channels[i].Name.Value == name {
			return c.Channels[i].At
		}
	}
	return c.At
}
