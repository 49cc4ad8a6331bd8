package rules

import (
	"slices"

	"ecad/change"
	"ecad/internal/config"
	"ecad/rules/internal/channel"
	"ecad/rules/internal/core"
	"ecad/rules/internal/gate"
	"ecad/rules/internal/lookup"
	"ecad/rules/internal/pattern"
	"ecad/rules/internal/schedule"
	"ecad/rules/internal/tablecopy"
	"ecad/rules/internal/window"
)

// Compile checks every rule against the schema, and returns all mistakes. After a mistake, the Engine is good
// only for asking which tables are named.
func Compile(settings *config.Config, schema Schema) (*Engine, config.Errors) {
	rt := core.NewRuntime(settings, schema)
	checkTableSettings(rt)
	tablecopy.Of(rt) // first, so that the copies are open when the rules start
	for i := range settings.Rules {
		compileRule(rt, &settings.Rules[i])
	}
	window.Finish(rt)
	channel.Compile(rt)
	rt.Finish()
	if schema.ForeignKeys != nil {
		if err := tablecopy.Of(rt).FollowForeignKeys(schema.ForeignKeys); err != nil {
			rt.Mistakes.Add(settings.At, "%v", err)
		}
	}
	e := &Engine{runtime: rt, dispatcher: core.NewDispatcher(rt), byName: map[string]*core.Rule{}}
	for _, rule := range rt.Rules {
		e.byName[rule.Name] = rule
	}
	return e, rt.Mistakes
}

func compileRule(rt *core.Runtime, source *config.Rule) {
	rule := rt.NewRule(source.Name.Value, source.At, source.Priority, source.IsEnabled())
	condition, watch := source.When, func([]*lookup.Lookup) {}
	switch on := &source.On; {
	case source.Window != nil && (len(on.Table) > 0 || on.Event.Value != ""):
		condition, watch = source.Window.Having, window.Compile(rule, source)
	case len(on.Transaction) > 0:
		compileTransaction(rule, on.Transaction)
	case len(on.Table) > 0 || on.Event.Value != "":
		compileSelector(rule, source)
	case len(on.Steps()) > 0:
		pattern.Compile(rule, &on.Pattern)
	case on.Every != nil || on.Cron.At.Line > 0:
		schedule.Compile(rule, &on.Schedule)
	default:
		return // refused already; without its names, every expression would be a mistake too
	}
	lookups := lookup.CompileRule(rule, source.By, source.With)
	watch(lookups)
	rule.When = rule.Context.Condition(rule.WhenKey, condition)
	rule.Do = rule.CompileActions(source.Do)
	gate.Compile(rule, &source.Timing, lookups)
}

// compileSelector makes the trigger of a rule that takes row events or named events one by one.
func compileSelector(rule *core.Rule, source *config.Rule) {
	selector := rule.Runtime.Selector(&source.On.Selector, core.RowOps)
	rule.Selector = selector
	selector.Declare(rule.Context)
	selector.Listen(rule, gate.Listening(rule, &source.Timing))
	rule.Kind = "row"
	if selector.Event != "" {
		rule.Kind = "event"
	} else if selector.Ops.Has(change.Insert) {
		rule.Backfills = selector.Tables
	}
}

func checkTableSettings(rt *core.Runtime) {
	seen := map[change.TableName]string{}
	for _, entry := range rt.Config.Tables {
		name, shape := rt.Table(config.Located[string]{Value: entry.Name, At: entry.At})
		if other, repeated := seen[name]; repeated && other != entry.Name {
			rt.Mistakes.Add(entry.At, "%s and %s are the same table; merge their settings", other, entry.Name)
		}
		seen[name] = entry.Name
		key := config.Values(entry.Value.Key)
		for i, column := range entry.Value.Key {
			if slices.Index(key, column.Value) < i {
				rt.Mistakes.Add(column.At, "the key names %q twice", column.Value)
			}
		}
		if shape != nil {
			for _, column := range slices.Concat(entry.Value.Key, entry.Value.Redact) {
				rt.CheckColumn(column, shape)
			}
			for _, index := range shape.Key {
				key = append(key, shape.Columns[index].Name)
			}
		}
		for _, column := range entry.Value.Reveal {
			if slices.Contains(config.Values(entry.Value.Redact), column.Value) {
				rt.Mistakes.Add(column.At, "%q is in both redact and reveal; take it out of one", column.Value)
			}
		}
		for _, column := range entry.Value.Redact {
			if slices.Contains(key, column.Value) {
				rt.Mistakes.Add(column.At, "%q is part of the table's key, which actions carry, so it cannot be redacted; set key to other columns", column.Value)
			}
		}
	}
}
