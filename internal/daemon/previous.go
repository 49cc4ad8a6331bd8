package daemon

import (
	"slices"

	"ecad/internal/config"
	"ecad/internal/plan"
)

// recallPrevious returns the rules that ran last, as they may run now: with the present sinks, and without the
// columns that have been redacted since.
func recallPrevious(c *candidate, remembered []byte) (*config.Config, error) {
	previous, mistakes := c.Config.Recall(remembered)
	if err := mistakes.Err(); err != nil {
		return nil, err
	}
	for _, entry := range c.Config.Tables {
		at := slices.IndexFunc(previous.Tables, func(old config.Entry[config.Table]) bool {
			return c.Schema.Find(old.Name) == c.Schema.Find(entry.Name)
		})
		if at < 0 {
			at, previous.Tables = len(previous.Tables), append(previous.Tables, config.Entry[config.Table]{Name: entry.Name, At: entry.At})
		}
		table := &previous.Tables[at].Value
		for _, column := range entry.Value.Redact {
			if !slices.Contains(config.Values(table.Redact), column.Value) {
				table.Redact = append(table.Redact, column)
			}
		}
		table.Reveal = slices.DeleteFunc(table.Reveal, func(column config.Located[string]) bool {
			return slices.Contains(config.Values(table.Redact), column.Value)
		})
	}
	for _, rule := range previous.Rules {
		for _, action := range slices.Concat(rule.Do, rule.Resolve) {
			if sink, found := previous.Sinks.Get(action.Sink.Value); found && action.IsWrite() != (sink.SQL != nil) {
				mistakes.Add(action.At, "the sink %s has changed to or from sql", action.Sink.Value)
			}
		}
	}
	return previous, mistakes.Err()
}

// refuseLateRedaction is for a candidate that must wait for copies, while the running rules would go on sending
// what it redacts.
func (p *Daemon) refuseLateRedaction(c *candidate) error {
	old := p.current.Load()
	before, after := plan.TableSettings(old.Config, old.Schema.Default), plan.TableSettings(c.Config, c.Schema.Default)
	for _, table := range old.Engine.Watched() {
		for _, column := range after[table].Redact {
			if !slices.Contains(before[table].Redact, column) {
				return refuse(ErrConflict, "the running rules would go on seeing %s of %s until the log reaches the new copies; "+
					"reload with only the change to redact first, or restart ecad", column, table)
			}
		}
	}
	return nil
}
