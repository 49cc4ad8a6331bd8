package ruletest

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"ecad/change"
	"ecad/internal/authoring/ddl"
	"ecad/internal/config"
)

// table is one that a test can write to.
type table struct{ *declaredTable }

// declaredTable is embedded under this name so that a table's Table is its shape.
type declaredTable = ddl.Table

func parseTable(name change.TableName, columns string, isMySQL bool) (*table, error) {
	parsed, err := ddl.ParseColumns(name, columns, isMySQL)
	return &table{parsed}, err
}

// scripts returns the SQL of the file's schema, or else of the options', and then that of the tables which have a
// whole CREATE TABLE.
func (s *suite) scripts(options Options) (scripts []ddl.Script, mistakes config.Errors) {
	addFile := func(path string) {
		script, err := ddl.ReadFile(path)
		more, _ := errors.AsType[config.Errors](err)
		scripts, mistakes = append(scripts, script), append(mistakes, more...)
	}
	if s.file.Schema == nil && options.Schema != "" {
		addFile(options.Schema)
	}
	for _, entry := range s.file.Schema {
		if ddl.IsScript(entry.Value) {
			scripts = append(scripts, inline(entry))
		} else if filepath.IsAbs(entry.Value) {
			addFile(entry.Value)
		} else {
			addFile(filepath.Join(filepath.Dir(entry.At.File), entry.Value))
		}
	}
	for _, entry := range s.file.Tables {
		if isScript(entry) {
			scripts = append(scripts, inline(text{Value: strings.Join(config.Values(entry.Value), ";\n"), At: entry.Value[0].At}))
		}
	}
	return scripts, mistakes
}

func isScript(entry config.Entry[[]text]) bool {
	return len(entry.Value) > 0 && ddl.IsScript(entry.Value[0].Value)
}

func inline(sql text) ddl.Script {
	if strings.HasSuffix(sql.Value, "\n") { // a block begins on the line after its |
		sql.At.Line++
	}
	return ddl.Script{At: sql.At, SQL: sql.Value}
}

// readSchema gives the suite the tables that scripts make, and returns those with the default schema.
func (s *suite) readSchema(options Options) (*ddl.Schema, config.Errors) {
	url := s.settings.Source.URL.Value
	scripts, mistakes := s.scripts(options)
	if len(scripts) == 0 || mistakes != nil {
		return &ddl.Schema{Default: cmp.Or(s.file.DefaultSchema, url.DefaultSchema())}, mistakes
	}
	dumped, mistakes := ddl.Read(url, s.file.DefaultSchema, scripts...)
	if mistakes != nil {
		return nil, mistakes
	}
	dumped.ApplyTo(s.settings)
	// An entry under tables takes the place of the schema's table.
	dumped.Tables = slices.DeleteFunc(dumped.Tables, func(t *ddl.Table) bool {
		return slices.ContainsFunc(s.file.Tables, func(entry config.Entry[[]text]) bool {
			return !isScript(entry) && config.TableName(entry.Name, dumped.Default) == t.TableName
		})
	})
	for _, t := range dumped.Tables {
		s.tables[t.TableName] = &table{t}
	}
	s.hasSchema = true
	return dumped, nil
}

func (s *suite) whereTablesAre() string {
	if s.hasSchema {
		return "in the schema or under tables"
	}
	return "under tables"
}

func (s *suite) writtenNames() []string {
	if !s.hasSchema {
		return s.file.Tables.Names()
	}
	var names []string
	for _, name := range s.schema.Names {
		names = append(names, config.WrittenName(name, s.schema.Default))
	}
	return names
}

// declareTables gives the suite the tables that have a list of columns, and returns their shapes in the file's order. A declaration with a wildcard
// serves each table that it matches and that the test or the config names, unless that has a declaration of its own.
func (s *suite) declareTables(defaultSchema string, mistakes *config.Errors) (shapes []*change.Table) {
	declare := func(name change.TableName, entry config.Entry[[]text]) bool {
		t, err := parseTable(name, strings.Join(config.Values(entry.Value), "\n,"), !s.settings.Source.URL.Value.IsPostgres())
		if err != nil {
			mistakes.Add(entry.At, "in the table %s, %v", entry.Name, err)
			return false
		}
		s.tables[name], shapes = t, append(shapes, t.Table)
		return true
	}
	// A table whose own name has a * is told from a wildcard by a step or a row that names it.
	used := s.file.usedTables()
	isWildcard := func(written string) bool { return strings.Contains(written, "*") && !slices.Contains(used, written) }
	for _, entry := range s.file.Tables {
		if name := config.TableName(entry.Name, defaultSchema); isScript(entry) {
			if s.tables[name] == nil {
				mistakes.Add(entry.At, "these statements make no table %s; name this entry as they do, or move them to schema", name)
			}
		} else if s.tables[name] != nil {
			mistakes.Add(entry.At, "the table %s is declared twice", name)
		} else if !isWildcard(entry.Name) {
			declare(name, entry)
		}
	}
	named := slices.Concat(used, slices.DeleteFunc(s.settings.WrittenTables(), isWildcard))
	for _, entry := range s.file.Tables {
		if !isWildcard(entry.Name) || isScript(entry) {
			continue
		}
		wildcard, before := config.ParseWildcard(entry.Name, defaultSchema), len(shapes)+len(*mistakes)
		for _, written := range named {
			name := config.FindTable(written, defaultSchema, s.tables)
			if s.tables[name] == nil && wildcard.Matches(name) && !declare(name, entry) {
				break
			}
		}
		// The rules may read its columns even if the test names none of its tables.
		sample := config.TableName(strings.ReplaceAll(entry.Name, "*", "any"), defaultSchema)
		if len(shapes)+len(*mistakes) == before && s.tables[sample] == nil {
			declare(sample, entry)
		}
	}
	return shapes
}

// usedTables lists the names in the file's rows and steps, as often as they are written.
func (f *file) usedTables() (written []string) {
	for _, t := range append([]test{{Story: f.Story}}, f.Tests...) {
		written = append(written, t.Rows.Names()...)
		for i := range t.Steps {
			statements, _ := t.Steps[i].statements()
			for _, w := range statements {
				written = append(written, slices.Concat(w.Insert.Names(), w.Update.Names(), w.Delete.Names(), config.Values(w.Truncate))...)
			}
		}
	}
	return written
}
