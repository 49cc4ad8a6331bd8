package config

import (
	"iter"
	"slices"
)

// RuleNames lists the names of the rules and the channels.
func (c *Config) RuleNames() (names []string) {
	for name := range c.Lookups() {
		names = append(names, name)
	}
	return names
}

// Lookups yields each rule's and channel's name and its with.
func (c *Config) Lookups() iter.Seq2[string, Map[Lookup]] {
	return func(yield func(string, Map[Lookup]) bool) {
		for _, rule := range c.Rules {
			if !yield(rule.Name.Value, rule.With) {
				return
			}
		}
		for _, channel := range c.Channels {
			if !yield(channel.Name.Value, channel.With) {
				return
			}
		}
	}
}

// Only returns a config that has just these of the RuleNames.
func (c *Config) Only(names []string) *Config {
	only := *c
	only.Rules = slices.DeleteFunc(slices.Clone(c.Rules), func(rule Rule) bool { return !slices.Contains(names, rule.Name.Value) })
	only.Channels = slices.DeleteFunc(slices.Clone(c.Channels), func(channel Channel) bool { return !slices.Contains(names, channel.Name.Value) })
	return &only
}

// Asks reports whether the lookup calls an outside service, by a query or a get.
func (l Lookup) Asks() bool { return l.Query.At.Line > 0 || l.Get.At.Line > 0 }
