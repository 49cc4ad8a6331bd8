// Package compile checks a config against a schema, and turns its tables, expressions and actions into values that do
// not change afterwards. It knows no clock, state or runtime.
package compile

import (
	"slices"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/foreignkey"
	"ecad/internal/sqlaction"
	"ecad/rules/internal/action"
	"ecad/rules/internal/eval"
	"ecad/rules/internal/expr"
)

// Schema describes the tables that rules are checked against.
type Schema struct {
	// Default is the schema of a table that is written without one.
	Default string
	// Tables holds the shapes of the named and matched tables that exist, with their configured keys and redactions.
	// If it is nil, the check is offline: every table and column is taken to exist.
	Tables map[change.TableName]*change.Table
	// Names lists the database's tables, for suggestions. Offline, wildcards match these.
	Names []change.TableName
	// PassedOver has those of Tables that no wildcard matches, such as a partition that a rule names.
	PassedOver map[change.TableName]bool
	// AnyColumns lets a rule with a wildcard read any column, as it may offline.
	AnyColumns bool
	// ForeignKeys, if set, has the foreign keys whose cascades are not in the log. The copies must repeat them.
	ForeignKeys *foreignkey.Catalog
}

// Find returns the table that a name in the config means.
func (s *Schema) Find(written string) change.TableName {
	return config.FindTable(written, s.Default, s.Tables)
}

func (s *Schema) writtenNames() []string {
	written := make([]string, len(s.Names))
	for i, name := range s.Names {
		written[i] = config.WrittenName(name, s.Default)
	}
	return written
}

// Compiler collects the mistakes, warnings and table names of one compilation. Running rules do not refer to it.
type Compiler struct {
	Config             *config.Config
	Schema             Schema
	Mistakes, Warnings config.Errors
	// Named has every table that the config mentions. Offline, an ambiguous name adds each table that it may mean.
	Named map[change.TableName]bool

	tableSettings map[change.TableName]config.Table
	sinks         map[string]config.Sink
	expressions   *expr.Cache
	rowSlots      map[expr.Slot]*eval.Names // the Images and Keys that scopes share, by their slot of key
	templates     map[templateKey]*action.Template
	oldRows       oldRowChecks
	metaType      expr.Type
	failed        map[config.Place]bool // the expressions that have mistakes
	// These keep an expression that aliases repeat from being searched, or reported, each time.
	doubts map[expr.Identity][]expr.Doubt
	warned map[config.Error]bool
}

// New begins a compilation.
func New(settings *config.Config, schema Schema) *Compiler {
	c := &Compiler{
		Config: settings, Schema: schema, Named: map[change.TableName]bool{},
		tableSettings: settings.ResolveTables(schema.Default, schema.Tables), expressions: expr.NewCache(), failed: map[config.Place]bool{},
		sinks: settings.Sinks.ByName(), rowSlots: map[expr.Slot]*eval.Names{}, templates: map[templateKey]*action.Template{},
		doubts: map[expr.Identity][]expr.Doubt{}, warned: map[config.Error]bool{},
	}
	c.expressions.Secrets = settings.Secrets()
	return c
}

// Finish takes the secrets out of the messages, and frees what only the compilation needs.
func (c *Compiler) Finish() {
	secrets := c.Config.Secrets()
	c.Mistakes, c.Warnings = secrets.ConcealIn(c.Mistakes), secrets.ConcealIn(c.Warnings)
	c.expressions.Clear()
	c.doubts, c.warned = map[expr.Identity][]expr.Doubt{}, map[config.Error]bool{}
	c.templates = map[templateKey]*action.Template{}
}

// Table resolves a name in the config. The shape is nil offline, and for an unknown table, which is a mistake.
func (c *Compiler) Table(written config.Located[string]) (change.TableName, *change.Table) {
	name := c.Schema.Find(written.Value)
	if written.Value == "" {
		return name, nil
	}
	for _, meaning := range config.TableNames(written.Value, c.Schema.Default) {
		if meaning == name || c.Schema.Tables == nil {
			c.Named[meaning] = true
		} else if c.Schema.Tables[meaning] != nil {
			c.Warnings.Add(written.At, "%s is taken to be the table %q of the schema %q; for the other table of that name, write %s",
				written.Value, name.Name, name.Schema, config.WrittenName(meaning, c.Schema.Default))
		}
	}
	shape := c.Schema.Tables[name]
	if shape == nil && c.Schema.Tables != nil && c.Schema.IsWildcard(written.Value) {
		c.Mistakes.Add(written.At, "unknown table %q; this takes one table, so a wildcard cannot stand here", written.Value)
	} else if shape == nil && c.Schema.Tables != nil {
		c.Mistakes.Add(written.At, "unknown table %q%s", written.Value, c.Mistakes.Hint(written.Value, c.Schema.writtenNames))
	}
	return name, shape
}

// checkColumn adds a mistake unless one of the shapes has the column. With no shapes, it accepts any column.
func (c *Compiler) checkColumn(column config.Located[string], shapes ...*change.Table) {
	for _, shape := range shapes {
		if shape.ColumnIndex(column.Value) >= 0 {
			return
		}
		if slices.Contains(shape.Unsent, column.Value) {
			c.Mistakes.Add(column.At, "%q is a generated column, which this server does not log; use the columns that it is computed from", column.Value)
			return
		}
	}
	valid := func() (names []string) {
		for _, shape := range shapes {
			for _, known := range shape.Columns {
				names = append(names, known.Name)
			}
		}
		return names
	}
	if len(shapes) > 0 && column.At.Line > 0 {
		c.Mistakes.Add(column.At, "unknown column %q%s", column.Value, c.Mistakes.Hint(column.Value, valid))
	}
}

// Selector compiles the tables or the event that a rule or a pattern step listens to.
func (c *Compiler) Selector(source *config.Selector, defaultOps eval.Ops) *eval.Selector {
	s := &eval.Selector{Ops: defaultOps, Columns: config.Values(source.Columns), Event: source.Event.Value}
	s.Logged = source.Net != nil && !*source.Net
	c.selectTables(s, source)
	for _, column := range source.Columns {
		c.checkColumn(column, s.Shapes...)
		c.checkChangedColumn(s, column)
	}
	if len(source.Op) > 0 {
		s.Ops = 0
	}
	for op := change.Insert; op <= change.Truncate; op++ {
		if slices.Contains(source.Op, op.String()) {
			s.Ops |= 1 << op
		}
	}
	return s
}

// AppliedTables returns the source's tables in which sql sinks record their progress.
func (c *Compiler) AppliedTables() (existing []change.TableName) {
	for _, name := range sqlaction.AppliedTables(c.Config, c.Schema.Default) {
		c.Named[name] = true
		if c.Schema.Tables[name] != nil {
			existing = append(existing, name)
		}
	}
	return existing
}

// TableSettings returns the columns that the config gives as a table's key, and those that it redacts.
func (c *Compiler) TableSettings(name change.TableName) (key, redact []string) {
	table := c.tableSettings[name]
	return config.Values(table.Key), config.Values(table.Redact)
}

// CheckTableSettings checks the config's tables section.
func (c *Compiler) CheckTableSettings() {
	seen := map[change.TableName]string{}
	for _, entry := range c.Config.Tables {
		name, shape := c.Schema.Find(entry.Name), (*change.Table)(nil)
		if !c.Schema.IsWildcard(entry.Name) {
			name, shape = c.Table(config.Located[string]{Value: entry.Name, At: entry.At})
		}
		if other, repeated := seen[name]; repeated && other != entry.Name {
			c.Mistakes.Add(entry.At, "%s and %s are the same table; merge their settings", other, entry.Name)
		}
		seen[name] = entry.Name
		key := config.Values(entry.Value.Key)
		for i, column := range entry.Value.Key {
			if slices.Index(key, column.Value) < i {
				c.Mistakes.Add(column.At, "the key names %q twice", column.Value)
			}
		}
		if shape != nil {
			for _, column := range slices.Concat(entry.Value.Key, entry.Value.Redact) {
				c.checkColumn(column, shape)
			}
			for _, index := range shape.Key {
				key = append(key, shape.Columns[index].Name)
			}
		}
		for _, column := range entry.Value.Reveal {
			if slices.Contains(config.Values(entry.Value.Redact), column.Value) {
				c.Mistakes.Add(column.At, "%q is in both redact and reveal; take it out of one", column.Value)
			}
		}
		for _, column := range entry.Value.Redact {
			if slices.Contains(key, column.Value) {
				c.Mistakes.Add(column.At, "%q is part of the table's key, which actions carry, so it cannot be redacted; set key to other columns", column.Value)
			}
		}
	}
}
