// Package plan joins a config to the shapes of a database's tables.
package plan

import (
	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/redaction"
	"ecad/rules"
	"ecad/txnassembler"
)

// TableSettings returns the config's keys and redactions as the assembler takes them.
func TableSettings(settings *config.Config, defaultSchema string) map[change.TableName]txnassembler.TableSettings {
	tables := map[change.TableName]txnassembler.TableSettings{}
	for _, entry := range settings.Tables {
		// The catalog is not known yet, so a name with several dots counts for each table that it may mean,
		// unless another entry names that table more plainly.
		for i, name := range config.TableNames(entry.Name, defaultSchema) {
			if _, taken := tables[name]; i == 0 || !taken {
				tables[name] = txnassembler.TableSettings{
					Key: config.Values(entry.Value.Key), Redact: config.Values(entry.Value.Redact), Reveal: config.Values(entry.Value.Reveal),
				}
			}
		}
	}
	return tables
}

// Redactions returns the config's redactions as a Tracker takes them.
func Redactions(settings *config.Config, defaultSchema string) map[change.TableName]redaction.Settings {
	tables := map[change.TableName]redaction.Settings{}
	for name, table := range TableSettings(settings, defaultSchema) {
		tables[name] = redaction.Settings{Redact: table.Redact, Reveal: table.Reveal}
	}
	return tables
}

// Offline compiles without a database: every table and column is taken to exist.
func Offline(settings *config.Config, defaultSchema string) (*rules.Engine, config.Errors) {
	return rules.Compile(settings, rules.Schema{Default: defaultSchema})
}

// Schema gives shapes, as the database has them, the config's keys and redactions.
func Schema(settings *config.Config, defaultSchema string, shapes []*change.Table) rules.Schema {
	adapter := txnassembler.New(txnassembler.Options{Tables: TableSettings(settings, defaultSchema)})
	schema := rules.Schema{Default: defaultSchema, Tables: map[change.TableName]*change.Table{}}
	for _, shape := range shapes {
		schema.Tables[shape.TableName] = adapter.AdaptTable(shape)
		schema.Names = append(schema.Names, shape.TableName)
	}
	return schema
}
