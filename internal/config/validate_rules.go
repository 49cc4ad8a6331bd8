package config

import (
	"strings"
)

// form is one of several keys that exclude each other.
type form struct {
	key   string
	given bool
}

// requireOne notes a mistake unless exactly one of the forms is given.
func requireOne(what string, at Place, mistakes *Errors, forms ...form) {
	var keys, given []string
	for _, f := range forms {
		keys = append(keys, f.key)
		if f.given {
			given = append(given, f.key)
		}
	}
	if len(given) == 0 {
		mistakes.Add(at, "%s needs one of: %s", what, strings.Join(keys, ", "))
	} else if len(given) > 1 {
		mistakes.Add(at, "%s can have only one of: %s", what, strings.Join(given, ", "))
	}
}

func (t *Trigger) validate(mistakes *Errors) {
	if t.At.Line == 0 {
		return
	}
	requireOne("on", t.At, mistakes,
		form{"table", len(t.Table) > 0},
		form{"transaction", len(t.Transaction) > 0},
		form{"event", t.Event.At.Line > 0},
		form{"sequence", len(t.Sequence) > 0}, form{"all", len(t.All) > 0}, form{"any", len(t.Any) > 0},
		form{"every", t.Every != nil}, form{"cron", t.Cron.At.Line > 0},
	)
	t.validatePattern(mistakes)
	t.validateSchedule(mistakes)
	t.Selector.validate(t.At, mistakes)
	for _, selector := range t.Selectors() {
		validateExcept(selector.Except, selector.Table, mistakes)
	}
}

func (s *Selector) validate(at Place, mistakes *Errors) {
	if len(s.Table) == 0 && (s.Op != nil || s.Columns != nil || s.Net != nil) {
		mistakes.Add(at, "op, columns and net go with table; add it, or test in when")
	}
	if s.Event.At.Line > 0 {
		validateName(s.Event.Value, s.Event.At, mistakes)
	}
	for _, table := range s.Table {
		if table.At.Line > 0 && table.Value == "" {
			mistakes.Add(table.At, "table must name a table")
		}
	}
}

func (c *Config) validateAction(rule *Rule, action Action, sinks map[string]Sink, mistakes *Errors) {
	if action.At.Line == 0 {
		return
	}
	requireOne("an action", action.At, mistakes, form{"sink", action.Sink.At.Line > 0}, form{"emit", action.Emit.At.Line > 0})
	validateWrite(action, sinks, mistakes)
	validateRequest(&action, sinks, mistakes)
	if action.Emit.At.Line > 0 {
		validateName(action.Emit.Value, action.Emit.At, mistakes)
		if action.Key != nil || action.Topic != nil {
			mistakes.Add(action.At, "key and topic go with sink, not with emit; remove them")
		}
		if len(action.Headers) > 0 {
			mistakes.Add(action.At, "headers go with sink, not with emit; remove them")
		}
	}
	if action.Sink.At.Line == 0 {
		return
	}
	name := action.Sink.Value
	sink, found := sinks[name]
	if found {
		validateHeaders(&action, &sink, mistakes)
	}
	switch {
	case len(c.Sinks) == 0:
		mistakes.Add(action.Sink.At, "unknown sink %q; define it under sinks", name)
	case !found:
		mistakes.Add(action.Sink.At, "unknown sink %q%s", name, mistakes.Hint(name, c.Sinks.Names))
	case sink.Kafka == nil && action.Topic != nil:
		mistakes.Add(action.Topic.At, "topic goes with a Kafka sink, which %s is not", name)
	case sink.IsDebezium():
		validateDebezium(rule, &action, mistakes)
	case sink.Kafka != nil && sink.Kafka.Topic == "" && action.Topic == nil:
		mistakes.Add(action.At, "no topic: set one on this action or on the sink %s", name)
	}
}
