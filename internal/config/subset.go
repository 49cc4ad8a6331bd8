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

// WrittenTables lists the source's tables that the config names, as they are written, and as often.
func (c *Config) WrittenTables() []string {
	tables := []Located[string]{c.Source.MetaTable}
	for i := range c.Rules {
		on := &c.Rules[i].On
		tables = append(append(tables, on.Table...), on.Transaction...)
		for _, step := range on.Steps() {
			tables = append(tables, step.Table...)
		}
	}
	for _, channel := range c.Channels {
		for _, from := range channel.From {
			tables = append(tables, from.Value)
		}
		if channel.Subscriptions != nil {
			tables = append(tables, channel.Subscriptions.Table)
		}
	}
	for _, lookups := range c.Lookups() {
		for _, entry := range lookups {
			tables = append(tables, entry.Value.Row, entry.Value.Rows)
		}
	}
	return slices.DeleteFunc(append(Values(tables), c.Tables.Names()...), func(name string) bool { return name == "" })
}

// Only returns a config that has just these of the RuleNames.
func (c *Config) Only(names []string) *Config {
	only, kept := *c, map[string]bool{}
	for _, name := range names {
		kept[name] = true
	}
	only.Rules = slices.DeleteFunc(slices.Clone(c.Rules), func(rule Rule) bool { return !kept[rule.Name.Value] })
	only.Channels = slices.DeleteFunc(slices.Clone(c.Channels), func(channel Channel) bool { return !kept[channel.Name.Value] })
	return &only
}

// Asks reports whether the lookup calls an outside service, by a query or a get.
func (l Lookup) Asks() bool { return l.Query.At.Line > 0 || l.Get.At.Line > 0 }
