package plan

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/memory"
	"ecad/internal/redaction"
	"ecad/replication"
	"ecad/rules"
	"ecad/txnassembler"
)

// Plan is a config compiled against a database.
type Plan struct {
	Config *config.Config
	Engine *rules.Engine
	Schema rules.Schema
	// Shapes are those of the named tables, before the config's keys and redactions.
	Shapes []*change.Table
	// Described is Shapes as the database has them, without the remembered tables and columns.
	Described []*change.Table
	// Present lists the watched tables that exist.
	Present []change.TableName
	// Outdated holds the mistakes that remembered shapes covered: the schema has changed under these rules.
	Outdated config.Errors

	// Selections are the rules' wildcards, and Matches the tables that are watched for them.
	Selections config.Selections
	Matches    map[change.TableName]Match
	// Starred has the names in the config that have a * and are no table's, so all its wildcards.
	Starred []change.TableName
	// LeftOut has a warning for each table that matches, but cannot be watched.
	LeftOut []*replication.Problem

	known Known
	// These are nil in a plan that was not bound here.
	tableSettings       map[change.TableName]txnassembler.TableSettings
	redactions          map[change.TableName]redaction.Settings
	matched             replication.Matched
	absent, unwatchable []change.TableName
}

// Live compiles against the database's present schema. Its error is config.Errors if the config is at fault.
func Live(ctx context.Context, source replication.Source, settings *config.Config) (*Plan, error) {
	return Known{}.Bind(ctx, source, settings)
}

// Bind is Live for rules that have run before. A column that was dropped under them makes dead letters of the firings
// that read it, instead of keeping every other rule from running. An edit may not add a use of it.
func (k Known) Bind(ctx context.Context, source replication.Source, settings *config.Config) (*Plan, error) {
	found := &Plan{Config: settings, Schema: rules.Schema{Default: source.DefaultSchema()}, known: k}
	if err := found.describe(ctx, source); err != nil {
		return nil, err
	}
	bound, mistakes := found.bind(found.Shapes, false)
	if len(mistakes) == 0 {
		return bound.checkCopies(ctx, source)
	}
	remembered := found.known.Shapes
	if table := redactionInDoubt(found.exactSettings(), found.Described, remembered); table != nil {
		mistakes.Add(mistakes[0].At, "%s has lost a redacted column and gained another, which may hold its values: in redact, replace the name that is gone with the new one, or remove it if the values were dropped", table)
		return nil, mistakes.Err()
	}
	if bound = found.bindLeniently(); bound == nil {
		return nil, mistakes.Err()
	}
	added := k.NewMistakes(settings, mistakes, func(previous *config.Config) config.Errors {
		before := *found
		before.Config = previous
		_, old := before.bind(found.Shapes, false)
		return old
	})
	if len(added) > 0 {
		return nil, added.Err()
	}
	bound.Outdated = mistakes
	return bound.checkCopies(ctx, source)
}

// NewMistakes returns those of a config's mistakes that find does not show in the rules that ran last. Only these are
// refused: what was dropped under one rule must not keep the others from starting.
func (k Known) NewMistakes(settings *config.Config, mistakes config.Errors, find func(*config.Config) config.Errors) config.Errors {
	if len(mistakes) == 0 || k.ExcusesAll(settings) {
		return nil
	}
	if k.Rules == nil {
		return mistakes
	}
	previous, _ := settings.Recall(k.Rules) // a rule that has since been removed may lack its variable
	if previous == nil {
		return mistakes
	}
	return mistakes.Beyond(find(previous))
}

// ExcusesAll reports whether NewMistakes can have none for this config.
func (k Known) ExcusesAll(settings *config.Config) bool {
	return k.IsUpgrade || bytes.Equal(k.Rules, settings.Remembered())
}

// Rebind is Live again, with the same config.
func (p *Plan) Rebind(ctx context.Context, source replication.Source) (*Plan, error) {
	known := p.known
	known.Shapes = p.Shapes
	return known.Bind(ctx, source, p.Config)
}

// describe reads the shapes of the tables that the config names or matches.
func (p *Plan) describe(ctx context.Context, source replication.Source) (err error) {
	// What was a wildcard stays one. Otherwise whoever makes a table named "*" would end the watching, or the
	// redacting, of all others.
	named := Named(p.Config, p.Schema.Default)
	asked := slices.DeleteFunc(slices.Clone(named), func(name change.TableName) bool { return slices.Contains(p.known.Starred, name) })
	if p.Described, err = source.Describe(ctx, asked); err != nil {
		return fmt.Errorf("reading the schema: %w", err)
	}
	exists := byName(p.Described)
	p.Shapes, p.Selections = p.Described, p.Config.Selections(p.Schema.Default, exists)
	for _, name := range named {
		if exists[name] == nil && strings.Contains(name.String(), "*") {
			p.Starred = append(p.Starred, name)
		}
	}
	if len(p.Described) < len(named) || p.Selections != nil {
		if p.Schema.Names, err = source.Tables(ctx); err != nil {
			return fmt.Errorf("listing the tables: %w", err)
		}
	}
	if p.Selections == nil {
		return nil
	}
	return p.findMatches(ctx, source)
}

// bind compiles against these shapes, and leaves p as it is.
func (p *Plan) bind(shapes []*change.Table, anyColumns bool) (bound *Plan, mistakes config.Errors) {
	defer memory.Loading()()
	bound = new(*p)
	bound.known.Shapes = nil // or each plan would keep its predecessor's
	bound.Shapes, bound.Schema = shapes, Schema(p.Config, p.Schema.Default, shapes)
	bound.Schema.Names, bound.Schema.AnyColumns, bound.Schema.PassedOver = p.Schema.Names, anyColumns, map[change.TableName]bool{}
	for _, shape := range shapes {
		if _, matches := p.Matches[shape.TableName]; !matches {
			bound.Schema.PassedOver[shape.TableName] = true
		}
	}
	bound.tableSettings = TableSettings(p.Config, p.Schema.Default, shapes)
	bound.redactions = redactionsOf(bound.tableSettings)
	bound.Engine, mistakes = rules.Compile(p.Config, bound.Schema)
	bound.matched = bound.findMatched()
	exists := byName(p.Described)
	for _, name := range p.absent {
		if _, only := bound.matched[name]; only { // it may exist under tables' settings, and be unwatchable
			delete(exists, name)
		}
	}
	bound.Present = slices.DeleteFunc(bound.Engine.Watched(), func(name change.TableName) bool { return exists[name] == nil })
	return bound, mistakes
}

// bindLeniently is for rules that have run before, and no longer fit the schema. It returns nil if nothing helps.
func (p *Plan) bindLeniently() *Plan {
	if len(p.known.Shapes) > 0 {
		for _, keepKinds := range []bool{false, true} {
			if bound, left := p.bind(p.merge(keepKinds), false); len(left) == 0 {
				return bound
			}
		}
	}
	if !bytes.Equal(p.known.Rules, p.Config.Remembered()) { // an edit gets no more leniency
		return nil
	}
	// A column that a rule awaited with ?. may have come with a type that the rule cannot use.
	shapes := p.merge(true)
	if bound, left := p.bind(p.withoutNewColumns(shapes), false); len(left) == 0 {
		return bound
	}
	// The rules passed their check when their wildcards matched other tables, or none.
	if p.Selections == nil {
		return nil
	}
	if bound, left := p.bind(shapes, true); len(left) == 0 {
		return bound
	}
	return p.bindWithoutMisfits(shapes)
}

// bindWithoutMisfits leaves out each new table that the rules cannot take at all.
func (p *Plan) bindWithoutMisfits(shapes []*change.Table) *Plan {
	all := p.Matches
	p.Matches = maps.Clone(all)
	maps.DeleteFunc(p.Matches, func(_ change.TableName, match Match) bool { return match.New })
	if _, left := p.bind(shapes, true); len(left) > 0 {
		return nil
	}
	for name, match := range all {
		if p.Matches[name] = match; !match.New {
			continue
		}
		if _, left := p.bind(shapes, true); len(left) > 0 {
			p.leaveOut(&replication.Problem{Table: name, Cause: left[0].Error(), Remedy: "change the rule, or the table's settings"})
		}
	}
	bound, _ := p.bind(shapes, true)
	return bound
}

// exactSettings leaves out the wildcards', since most of their tables lack most of the redacted columns anyway.
func (p *Plan) exactSettings() map[change.TableName]txnassembler.TableSettings {
	return TableSettings(p.Config, p.Schema.Default, nil)
}

// redactionInDoubt returns a table that has lost a redacted column and gained another, which may be the same renamed.
func redactionInDoubt(tables map[change.TableName]txnassembler.TableSettings, live, remembered []*change.Table) *change.Table {
	before := byName(remembered)
	for _, now := range live {
		if old := before[now.TableName]; old != nil &&
			slices.ContainsFunc(tables[now.TableName].Redact, func(name string) bool { return now.ColumnIndex(name) < 0 }) &&
			slices.ContainsFunc(now.Columns, func(column change.Column) bool { return old.ColumnIndex(column.Name) < 0 }) {
			return now
		}
	}
	return nil
}

func byName(shapes []*change.Table) map[change.TableName]*change.Table {
	named := map[change.TableName]*change.Table{}
	for _, shape := range shapes {
		named[shape.TableName] = shape
	}
	return named
}

// merge adds the tables and columns that are gone. With keepKinds, columns also keep their earlier types.
func (p *Plan) merge(keepKinds bool) []*change.Table {
	live, remembered := p.Shapes, p.known.Shapes
	merged, before, exists := slices.Clone(live), byName(remembered), byName(live)
	for i, present := range live {
		old := before[present.TableName]
		if old == nil {
			continue
		}
		both := *present
		both.Columns = slices.Clone(present.Columns)
		for _, column := range old.Columns {
			if at := both.ColumnIndex(column.Name); at < 0 {
				both.Columns = append(both.Columns, column)
			} else if keepKinds {
				both.Columns[at] = column
			}
		}
		merged[i] = &both
	}
	for _, old := range remembered {
		if exists[old.TableName] == nil {
			merged = append(merged, old)
		}
	}
	return merged
}

// withoutNewColumns gives the tables their remembered shapes, where a column has been added since.
func (p *Plan) withoutNewColumns(merged []*change.Table) []*change.Table {
	shapes, before := slices.Clone(merged), byName(p.known.Shapes)
	for i, shape := range shapes {
		if old := before[shape.TableName]; old != nil && len(shape.Columns) > len(old.Columns) {
			earlier := *old
			earlier.Numbering, earlier.Enforced = shape.Numbering, nil
			shapes[i] = &earlier
		}
	}
	return shapes
}

// Again compiles the same rules anew, for an Engine can be started only once.
func (b *Plan) Again() *Plan {
	again := *b
	again.Engine, _ = rules.Compile(b.Config, b.Schema)
	return &again
}
