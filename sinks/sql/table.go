package sql

import (
	"slices"
	"strings"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/suggest"
)

// table is a table that rows are written to, as the catalog has it.
type table struct {
	name    change.TableName
	dialect dialect
	columns []column
	keys    [][]string // the unique ones, the primary first
	// withoutRollback names the table's engine, if that has no transactions.
	withoutRollback string
}

type column struct {
	name     string
	form     form
	required bool // nothing else gives it a value
}

// form is how a value must be put for a MySQL column, whose placeholder has no type.
type form uint8

const (
	asItIs form = iota
	asJSON
	asSet
	asGeometry
)

// setKeys takes rows of an index and a column.
func (t *table) setKeys(rows [][]string) {
	for i, row := range rows {
		if i == 0 || row[0] != rows[i-1][0] {
			t.keys = append(t.keys, nil)
		}
		t.keys[len(t.keys)-1] = append(t.keys[len(t.keys)-1], row[1])
	}
}

func (t *table) column(name string) (*column, error) {
	if at := slices.IndexFunc(t.columns, func(c column) bool { return c.name == name }); at >= 0 {
		return &t.columns[at], nil
	}
	names := make([]string, len(t.columns))
	for i := range t.columns {
		names[i] = t.columns[i].name
	}
	return nil, refuse("the table %s has no column %.100q%s", t.name, name, suggest.Hint(name, names))
}

func (t *table) checkEngine() error {
	if t.withoutRollback == "" {
		return nil
	}
	return refuse("the table %s is stored by %s, which cannot roll back; run: ALTER TABLE %s ENGINE = InnoDB",
		t.name, t.withoutRollback, t.dialect.quoteTable(t.name))
}

// keyAmong returns the first unique key whose columns are all given.
func (t *table) keyAmong(columns []string) ([]string, error) {
	var choices []string
	for _, key := range t.keys {
		if !slices.ContainsFunc(key, func(name string) bool { return !slices.Contains(columns, name) }) {
			return key, nil
		}
		choices = append(choices, "("+strings.Join(key, ", ")+")")
	}
	if choices == nil {
		return nil, refuse("upsert needs a unique key, and the table %s has none; add one: ALTER TABLE %s ADD PRIMARY KEY (…)", t.name, t.dialect.quoteTable(t.name))
	}
	return nil, refuse("upsert finds a row of %s by a unique key, so data must have the columns %s", t.name, strings.Join(choices, " or "))
}

// insert returns the statement that writes a row with those columns. It puts the values, if any, in their columns' forms.
func (t *table) insert(mode string, columns []string, values []change.Value) (string, error) {
	d, placeholders := t.dialect, make([]string, len(columns))
	for i, name := range columns {
		c, err := t.column(name)
		if err != nil {
			return "", err
		}
		if placeholders[i] = d.placeholder(i + 1); c.form == asGeometry {
			placeholders[i] = "ST_GeomFromGeoJSON(? /*!80000 , 1, 0 */)" // SRID 0, as on MariaDB
		}
		if values != nil {
			values[i] = c.form.put(values[i])
		}
	}
	statement := "INSERT INTO " + d.quoteTable(t.name) + " (" + d.quoteAll(columns) + ") VALUES (" + strings.Join(placeholders, ", ") + ")"
	if mode != config.Upsert {
		return statement, nil
	}
	key, err := t.keyAmong(columns)
	if err != nil {
		return "", err
	}
	var updates []string
	for _, name := range columns {
		if quoted := d.quote(name); !slices.Contains(key, name) {
			updates = append(updates, quoted+d.pick(" = excluded."+quoted, " = VALUES("+quoted+")"))
		}
	}
	switch {
	case d == mysqlDialect && updates == nil:
		return statement + " ON DUPLICATE KEY UPDATE " + d.quote(key[0]) + " = " + d.quote(key[0]), nil
	case d == mysqlDialect:
		return statement + " ON DUPLICATE KEY UPDATE " + strings.Join(updates, ", "), nil
	case updates == nil:
		return statement + " ON CONFLICT (" + d.quoteAll(key) + ") DO NOTHING", nil
	}
	return statement + " ON CONFLICT (" + d.quoteAll(key) + ") DO UPDATE SET " + strings.Join(updates, ", "), nil
}

func (f form) put(value change.Value) change.Value {
	switch {
	case f == asJSON && !value.IsNull():
		return change.TextValue(string(value.AppendJSON(nil)))
	case f == asSet && value.Kind() == change.ListKind:
		var members []string
		for member := range value.All() {
			members = append(members, member.String())
		}
		return change.TextValue(strings.Join(members, ","))
	}
	return value
}
