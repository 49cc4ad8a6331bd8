package core

import (
	"cmp"
	"maps"
	"slices"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/foreignkey"
	"ecad/internal/suggest"
)

// Schema is what rules are checked against.
type Schema struct {
	// Default is the schema of a table that is written without one.
	Default string
	// Tables holds the shapes of the named tables that exist, with their configured keys and redactions.
	// If it is nil, the check is offline: every table and column is taken to exist.
	Tables map[change.TableName]*change.Table
	// Names lists the database's tables, for suggestions.
	Names []change.TableName
	// ForeignKeys, if set, has the keys whose actions the log lacks, for the copies to repeat.
	ForeignKeys *foreignkey.Catalog
}

// Find returns the table that a name in the config means.
func (s *Schema) Find(written string) change.TableName {
	return config.FindTable(written, s.Default, s.Tables)
}

// Table resolves a name in the config. The shape is nil offline, and for an unknown table, which is a mistake.
func (rt *Runtime) Table(written config.Located[string]) (change.TableName, *change.Table) {
	name := rt.Schema.Find(written.Value)
	if written.Value == "" {
		return name, nil
	}
	for _, meaning := range config.TableNames(written.Value, rt.Schema.Default) {
		if meaning == name || rt.Schema.Tables == nil {
			rt.named[meaning] = true
		} else if rt.Schema.Tables[meaning] != nil {
			rt.Warnings.Add(written.At, "%s is taken to be the table %q of the schema %q; for the other table of that name, write %s",
				written.Value, name.Name, name.Schema, config.WrittenName(meaning, rt.Schema.Default))
		}
	}
	shape := rt.Schema.Tables[name]
	if shape == nil && rt.Schema.Tables != nil {
		valid := make([]string, len(rt.Schema.Names))
		for i, known := range rt.Schema.Names {
			valid[i] = config.WrittenName(known, rt.Schema.Default)
		}
		rt.Mistakes.Add(written.At, "unknown table %q%s", written.Value, suggest.Hint(written.Value, valid))
	}
	return name, shape
}

// CheckColumn notes a mistake unless one of the shapes has the column. With no shapes, any column will do.
func (rt *Runtime) CheckColumn(column config.Located[string], shapes ...*change.Table) {
	var valid []string
	for _, shape := range shapes {
		if shape.ColumnIndex(column.Value) >= 0 {
			return
		}
		if slices.Contains(shape.Unsent, column.Value) {
			rt.Mistakes.Add(column.At, "%q is a generated column, which this server does not log; use the columns that it is computed from", column.Value)
			return
		}
		for _, known := range shape.Columns {
			valid = append(valid, known.Name)
		}
	}
	if len(shapes) > 0 && column.At.Line > 0 {
		rt.Mistakes.Add(column.At, "unknown column %q%s", column.Value, suggest.Hint(column.Value, valid))
	}
}

// Watch makes the source stream a table.
func (rt *Runtime) Watch(table change.TableName) { rt.watched[table] = true }

// Named lists every table that the config mentions; offline, every table that it may mean.
func (rt *Runtime) Named() []change.TableName { return sortedNames(rt.named) }

// IsNamed reports whether the config mentions a table.
func (rt *Runtime) IsNamed(table change.TableName) bool { return rt.named[table] }

// Watched lists the tables whose changes are needed.
func (rt *Runtime) Watched() []change.TableName { return sortedNames(rt.watched) }

func sortedNames(set map[change.TableName]bool) []change.TableName {
	return slices.SortedFunc(maps.Keys(set), func(a, b change.TableName) int {
		return cmp.Or(cmp.Compare(a.Schema, b.Schema), cmp.Compare(a.Name, b.Name))
	})
}
