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
	// generated columns are computed by the database from the rest of the row, and cannot be written.
	generated bool
	// identity is Postgres's GENERATED ALWAYS AS IDENTITY, or MySQL's AUTO_INCREMENT.
	identity bool
	// notNullJSON columns are NOT NULL, so a null is written as the JSON value null.
	notNullJSON bool
}

// form is how a value must be encoded for a MySQL column, whose placeholder has no type.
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

// insert returns the statement that writes a row with those columns, and its arguments. Generated columns are left out.
// Without values, it returns only the statement. An upsert does not update the columns that are kept.
func (t *table) insert(mode string, names []string, values []change.Value, kept ...string) (statement string, args []change.Value, err error) {
	d, verb := t.dialect, "INSERT"
	written := make([]*column, 0, len(names))
	quoted, placeholders := make([]string, 0, len(names)), make([]string, 0, len(names))
	for i, name := range names {
		c, err := t.column(name)
		if err != nil {
			return "", nil, err
		} else if c.generated {
			continue
		}
		written = append(written, c)
		placeholder := d.placeholder(len(written))
		if c.form == asGeometry {
			placeholder = "ST_GeomFromGeoJSON(? /*!80000 , 1, 0 */)" // SRID 0, as on MariaDB
		}
		quoted, placeholders = append(quoted, d.quote(name)), append(placeholders, placeholder)
		if values == nil {
			continue
		}
		args = append(args, c.encode(values[i]))
		if d == mysqlDialect && c.identity && values[i].String() == "0" {
			verb = insertKeepingZero
		}
	}
	if len(written) == 0 {
		return "", nil, refuse("data has only columns that %s generates itself; give it one that can be written", t.name)
	}
	statement = verb + " INTO " + d.quoteTable(t.name) + d.pick(" AS existing", "") + " (" + strings.Join(quoted, ", ") + ")" +
		d.pick(" OVERRIDING SYSTEM VALUE", "") + " VALUES (" + strings.Join(placeholders, ", ") + ")"
	if mode != config.Upsert {
		return statement, args, nil
	}
	key, err := t.keyAmong(names)
	if err != nil {
		return "", nil, err
	}
	isKept := func(c *column) bool { return slices.Contains(kept, c.name) && !slices.Contains(key, c.name) }
	if written = slices.DeleteFunc(written, isKept); len(written) == 0 { // the key is generated
		return "", nil, refuse("newer actions have written every column of %s that this one has; drop its dead letter", t.name)
	}
	if d == mysqlDialect {
		return statement + onDuplicateKey(key, written), args, nil
	}
	return statement + onConflict(key, written), args, nil
}

// insertKeepingZero stores a 0 in an AUTO_INCREMENT column, where it would otherwise ask for the next number.
// MariaDB reads the first comment, and MySQL the second.
const (
	keepingZero       = "sql_mode = 'STRICT_ALL_TABLES,NO_AUTO_VALUE_ON_ZERO'"
	insertKeepingZero = "/*M! SET STATEMENT " + keepingZero + " FOR */ INSERT /*+ SET_VAR(" + keepingZero + ") */"
)

// onDuplicateKey makes an upsert of MySQL's INSERT.
func onDuplicateKey(key []string, written []*column) string {
	var updates []string
	for _, c := range written {
		quoted := mysqlDialect.quote(c.name)
		if !slices.Contains(key, c.name) {
			updates = append(updates, quoted+" = VALUES("+quoted+")")
		}
	}
	if updates == nil {
		unchanged := mysqlDialect.quote(written[0].name)
		updates = []string{unchanged + " = " + unchanged}
	}
	return " ON DUPLICATE KEY UPDATE " + strings.Join(updates, ", ")
}

// onConflict makes an upsert of Postgres's INSERT.
func onConflict(key []string, written []*column) string {
	var updates, identities []string
	for _, c := range written {
		quoted := postgresDialect.quote(c.name)
		switch {
		case slices.Contains(key, c.name):
		case c.identity:
			identities = append(identities, quoted)
		default:
			updates = append(updates, quoted+" = excluded."+quoted)
		}
	}
	clause := " ON CONFLICT (" + postgresDialect.quoteAll(key) + ") DO "
	switch {
	case updates == nil && identities == nil:
		return clause + "NOTHING"
	case identities == nil:
		return clause + "UPDATE SET " + strings.Join(updates, ", ")
	case updates == nil: // DO NOTHING takes no condition
		return clause + "UPDATE SET " + identities[0] + " = DEFAULT WHERE NOT " + sameIdentities(identities)
	}
	return clause + "UPDATE SET " + strings.Join(updates, ", ") + " WHERE " + sameIdentities(identities)
}

// sameIdentities is a condition that is true or fails. No update can give an identity column a value, so a row with
// another one must be refused. Plain SQL cannot raise an error, but a cast that fails quotes its text.
func sameIdentities(quoted []string) string {
	existing, given := "existing."+strings.Join(quoted, ", existing."), "excluded."+strings.Join(quoted, ", excluded.")
	return "CASE WHEN (" + existing + ") = (" + given + ") THEN true ELSE ('an upsert cannot change the identity ' || ROW(" + existing +
		")::text || '; make the column GENERATED BY DEFAULT, or leave it out of data')::boolean END"
}

// encode converts a value to what the column's placeholder needs.
func (c *column) encode(value change.Value) change.Value {
	if c.notNullJSON && value.IsNull() {
		value = change.JSONNull()
	}
	switch f := c.form; {
	case f == asJSON && (!value.IsNull() || value.IsJSONNull()):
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
