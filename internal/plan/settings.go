// Package plan binds a config to the shapes of a database's tables. A Plan is not changed once it is in force.
package plan

import (
	"slices"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/memory"
	"ecad/internal/redaction"
	"ecad/internal/sqlaction"
	"ecad/internal/stamp"
	"ecad/rules"
	"ecad/sinks"
	"ecad/txnassembler"
)

// TableSettings returns the config's keys and redactions as the assembler takes them. Its wildcards apply to the shapes.
func TableSettings(settings *config.Config, defaultSchema string, shapes []*change.Table) map[change.TableName]txnassembler.TableSettings {
	tables := map[change.TableName]txnassembler.TableSettings{}
	for name, table := range settings.ResolveTables(defaultSchema, byName(shapes)) {
		oldRows := settings.OldRowsOf(table)
		tables[name] = txnassembler.TableSettings{
			Key: config.Values(table.Key), Redact: config.Values(table.Redact), Reveal: config.Values(table.Reveal),
			KeysOnly: oldRows != config.OldRowsLog, NoOldRows: oldRows == config.OldRowsNone,
		}
	}
	return tables
}

// Named lists the tables that a config may mean by the names in it, in order.
func Named(settings *config.Config, defaultSchema string) []change.TableName {
	names := sqlaction.AppliedTables(settings, defaultSchema)
	for _, written := range settings.WrittenTables() {
		names = append(names, config.TableNames(written, defaultSchema)...)
	}
	slices.SortFunc(names, change.TableName.Compare)
	return slices.Clone(slices.Compact(names))
}

// Unbound is the plan of a config that has not met its database yet. It can only be asked for names.
func Unbound(settings *config.Config, defaultSchema string) *Plan {
	unbound, _ := Offline(settings, defaultSchema)
	return unbound
}

// Offline is Unbound with the mistakes that show without a database: every table and column is taken to exist.
func Offline(settings *config.Config, defaultSchema string) (*Plan, config.Errors) {
	defer memory.Loading()()
	schema := rules.Schema{Default: defaultSchema}
	engine, mistakes := rules.Compile(settings, schema)
	return &Plan{Config: settings, Engine: engine, Schema: schema}, mistakes
}

// Saved is Offline for tables that are known without a database. No wildcard matches those that are passed over.
func Saved(settings *config.Config, defaultSchema string, shapes []*change.Table, passedOver map[change.TableName]bool) (*Plan, config.Errors) {
	defer memory.Loading()()
	schema := Schema(settings, defaultSchema, shapes)
	schema.PassedOver = passedOver
	engine, mistakes := rules.Compile(settings, schema)
	return &Plan{Config: settings, Engine: engine, Schema: schema, Shapes: shapes}, mistakes
}

// Schema gives shapes, as the database has them, the config's keys and redactions.
func Schema(settings *config.Config, defaultSchema string, shapes []*change.Table) rules.Schema {
	adapter := txnassembler.New(txnassembler.Options{Tables: TableSettings(settings, defaultSchema, shapes)})
	schema := rules.Schema{Default: defaultSchema, Tables: map[change.TableName]*change.Table{}}
	for _, shape := range shapes {
		schema.Tables[shape.TableName] = adapter.AdaptTable(shape)
		schema.Names = append(schema.Names, shape.TableName)
	}
	return schema
}

// TableSettings returns the plan's keys and redactions as the assembler takes them.
func (p *Plan) TableSettings() map[change.TableName]txnassembler.TableSettings {
	if p.tableSettings != nil {
		return p.tableSettings
	}
	return TableSettings(p.Config, p.Schema.Default, p.Shapes)
}

// Redactions returns the plan's redactions as a Tracker takes them.
func (p *Plan) Redactions() map[change.TableName]redaction.Settings {
	if p.redactions != nil {
		return p.redactions
	}
	return redactionsOf(p.TableSettings())
}

func redactionsOf(settings map[change.TableName]txnassembler.TableSettings) map[change.TableName]redaction.Settings {
	tables := map[change.TableName]redaction.Settings{}
	for name, table := range settings {
		tables[name] = redaction.Settings{Redact: table.Redact, Reveal: table.Reveal}
	}
	return tables
}

// SinkTakes reports whether an action was made for that kind of sink. Any other would be sent in place of being applied.
func SinkTakes(sink config.Sink, action *sinks.Action) bool {
	return (stamp.KindOf(action) == stamp.SQL) == (sink.SQL != nil)
}

// Union returns the tables of a, and then the others of b.
func Union(a, b []change.TableName) []change.TableName {
	inA := map[change.TableName]bool{}
	for _, name := range a {
		inA[name] = true
	}
	others := slices.DeleteFunc(slices.Clone(b), func(name change.TableName) bool { return inA[name] })
	return slices.Concat(a, others)
}

// Searches says which index serves each lookup and channel.
func (p *Plan) Searches() []rules.Search {
	searches := slices.Clone(p.Engine.Searches())
	for i := range searches {
		searches[i].How = p.Config.Secrets().Conceal(searches[i].How)
	}
	return searches
}
