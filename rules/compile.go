package rules

import (
	"slices"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/memory"
	"ecad/rules/internal/action"
	"ecad/rules/internal/channel"
	"ecad/rules/internal/compile"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/gate"
	"ecad/rules/internal/lookup"
	"ecad/rules/internal/pattern"
	"ecad/rules/internal/placement"
	"ecad/rules/internal/runtime"
	"ecad/rules/internal/schedule"
	"ecad/rules/internal/tablecopy"
	"ecad/rules/internal/window"
)

// Compile checks every rule against the schema, and returns all mistakes. If there are any, the Engine must not be
// started, but it can still say which tables the config names.
func Compile(settings *config.Config, schema Schema) (*Engine, config.Errors) {
	c := compile.New(settings, schema)
	c.CheckTableSettings()
	rt := runtime.New(settings.Source.Name.Value, c.AppliedTables())
	rt.Secrets, rt.Sharded = settings.Secrets(), settings.Shards() > 1
	if table, isSet := c.MetaTable(); isSet {
		rt.UseMetaTable(table)
	}
	for _, sink := range settings.ExactlyOnceSinks() {
		rt.GroupActions(sink.Name)
	}
	// Parts start in the order in which they are made, so the copies come first: the others read them.
	e := &Engine{compiler: c, runtime: rt, copies: tablecopy.NewSet(rt), byName: map[string]*runtime.Rule{}}
	shared := &sharedParts{windows: window.NewSet(rt, e.copies), changes: newTransactionChanges(rt), windowsFed: c.TimedWindowsFed()}
	for i := range settings.Rules {
		e.compileRule(&settings.Rules[i], shared)
	}
	shared.windows.Finish()
	if len(c.Mistakes) == 0 {
		placement.Decide(shared.compiled, schema.Tables != nil)
	}
	e.channels = channel.Compile(c, rt, e.copies)
	c.CheckEvents()
	c.CheckWildcardSettings(e.Watched())
	c.CheckOldRows(e.Watched())
	e.copies.KeepOldRows(c, e.Watched())
	if schema.ForeignKeys != nil {
		if err := e.FollowForeignKeys(schema.ForeignKeys); err != nil {
			c.Mistakes.Add(settings.At, "%v", err)
		}
	}
	needs := memory.Needs{Copies: len(e.copies.Copies) > 0 && settings.CopyCache == 0, Channels: len(settings.Channels) > 0}
	for _, rule := range rt.Rules {
		e.byName[rule.Name] = rule
		needs.Windows = needs.Windows || rule.HasWindow()
	}
	rt.Caches = settings.Budget().Caches(needs)
	c.Finish()
	return e, c.Mistakes
}

// sharedParts has what the rules of one kind use together.
type sharedParts struct {
	windows  *window.Set
	changes  *transactionChanges
	patterns pattern.Shared
	// windowsFed is the compiler's TimedWindowsFed.
	windowsFed map[string]string
	compiled   []placement.Rule
}

func (e *Engine) compileRule(source *config.Rule, shared *sharedParts) {
	scope := e.compiler.NewScope()
	rule := e.runtime.NewRule(source.Name.Value, source.At, source.Priority, source.IsEnabled(), scope.Names)
	scope.Names.ShowsSchema = slices.ContainsFunc(source.On.Selectors(), func(s *config.Selector) bool {
		return slices.ContainsFunc(config.Values(s.Table), e.compiler.Schema.IsWildcard)
	})
	with := lookup.OfRule(rule, source, e.copies)
	condition, watch := source.When, func([]*lookup.Lookup) {}
	switch on := &source.On; {
	case source.Window != nil && (len(on.Table) > 0 || on.Event.Value != ""):
		condition = source.Window.Having
		watch = shared.windows.Compile(scope, rule, source, with)
	case len(on.Transaction) > 0:
		compileTransaction(scope, rule, on.Selectors()[0], shared.changes)
	case len(on.Table) > 0 || on.Event.Value != "":
		compileSelector(scope, rule, source)
	case len(on.Steps()) > 0:
		pattern.Compile(scope, rule, &on.Pattern, with, &shared.patterns)
	case on.Every != nil || on.Cron.At.Line > 0:
		schedule.Compile(e.compiler, rule, &on.Schedule)
	default:
		return // the config is refused already, and without a trigger every name would be a mistake too
	}
	lookups := with.ForFiring(scope)
	watch(lookups.Lookups)
	rule.When = scope.Condition(rule.WhenKey, condition)
	rule.Do = scope.Actions(action.Do, source.Do)
	gate.Compile(scope, rule, &source.Timing, lookups)
	shared.compiled = append(shared.compiled, placement.Rule{Rule: rule, Source: source, Lookups: lookups.Detached()})
	if window := shared.windowsFed[rule.Name]; window != "" && rule.TakesBackfills {
		rule.WhyNoBackfills = "what it emits reaches the window of " + window + ", which goes by event time and would close with part of the rows, or count some twice; " +
			"put that window on the table itself and backfill it, or set enabled: false on it meanwhile"
	}
	if source.Backfill && rule.WhyNoBackfills != "" {
		scope.Mistakes.Add(source.At, "this rule cannot have backfill: true: %s", rule.WhyNoBackfills)
	} else if source.Backfill && !rule.TakesBackfills && rule.Kind != "" { // a window with mistakes has no kind
		scope.Mistakes.Add(source.At, "backfill needs a rule that takes inserts one by one: on: {table: …} with insert among its ops")
	}
}

// compileSelector makes the trigger of a rule that takes row events or named events one by one.
func compileSelector(scope *compile.Scope, rule *runtime.Rule, source *config.Rule) {
	selector := scope.Selector(&source.On.Selector, eval.RowOps)
	rule.Selector = selector
	scope.DeclareSelected(selector)
	rule.Listen(selector, gate.ListenOptions(rule, &source.Timing))
	rule.Kind = "row"
	if selector.Event != "" {
		rule.Kind = "event"
	} else if selector.Ops.Has(change.Insert) {
		rule.TakesBackfills, rule.Backfills = true, selector.Tables
	}
}
