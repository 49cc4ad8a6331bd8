// Package ddl reads tables from SQL, for use without a database: from a dump, or from the columns in a rule's test.
package ddl

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/sqltoken"
	"ecad/internal/suggest"
)

// Table is a shape, with what CREATE TABLE says beyond it.
type Table struct {
	*change.Table
	Details     []Detail // by column
	IsPartition bool
}

// Detail is what an insert needs to know of a column.
type Detail struct {
	Scale    int // of a decimal; -1 for any
	NotNull  bool
	Default  config.Data
	IsNow    bool // the default is the commit time
	Computed bool // the default is one that only the database knows
}

// ColumnNames lists them in order.
func (t *Table) ColumnNames() (names []string) {
	for _, column := range t.Columns {
		names = append(names, column.Name)
	}
	return names
}

// dialect says how definitions are read.
type dialect struct {
	isMySQL, isMariaDB bool
	// isShort is for the columns in a test, which may mix both databases' types, and whose names are taken as they are spelt.
	isShort bool
	// sendsStored is false for a Postgres before 18, which logs no generated column.
	sendsStored bool
	// types has Postgres's enums, domains and the like.
	types map[change.TableName]columnType
	// schema is that of a name without one.
	schema string
}

// name folds a name as the server does.
func (d *dialect) name(token sqltoken.Token) string {
	if token.Kind == sqltoken.Word && !d.isMySQL && !d.isShort {
		return strings.ToLower(token.Text)
	}
	return token.Text
}

// takeName drops a name that may have a schema from the start, and returns it.
func (d *dialect) takeName(t *tokens) change.TableName {
	name := change.TableName{Schema: d.schema, Name: d.name(t.at(0))}
	for *t = t.from(1); t.accept("."); *t = t.from(1) {
		name = change.TableName{Schema: name.Name, Name: d.name(t.at(0))}
	}
	return name
}

// draft is a table that later statements may still alter.
type draft struct {
	*dialect
	name        change.TableName
	columns     []column
	keys        []uniqueKey
	isPartition bool
	parents     []*draft // whose columns it has too, as a partition or by inheritance
}

type uniqueKey struct {
	name      string
	columns   []string
	isPrimary bool
	hasPrefix bool // it is over the first characters of a column, so MySQL does not take it for the primary key
}

// ParseColumns reads what stands between the brackets of CREATE TABLE, as a test gives it.
func ParseColumns(name change.TableName, sql string, isMySQL bool) (*Table, error) {
	var all tokens
	for scanner := (sqltoken.Scanner{Rest: sql, Dialect: sqltoken.Dialect{Postgres: true}}); ; {
		token := scanner.Next()
		if token.Kind == sqltoken.End {
			break
		}
		all = append(all, token)
	}
	if !all.isBalanced() {
		return nil, errors.New("its brackets do not match; if YAML split it at a comma, put it in quotes")
	}
	t := &draft{dialect: &dialect{isMySQL: isMySQL, isShort: true}, name: name}
	for _, definition := range all.split() {
		if err := t.add(definition); err != nil {
			return nil, err
		}
	}
	if len(t.columns) == 0 {
		return nil, errors.New("it has no columns; write them as in SQL: id bigint primary key, status text")
	}
	return t.finish()
}

// isConstraint tells KEY by_name (name) from a column that is named key.
func (d *dialect) isConstraint(words tokens) bool {
	switch first, second := words[0], words.at(1); {
	case first.Is("primary", "unique", "constraint", "foreign", "check"), words.startsWith("not", "null"), words.startsWith("period", "for"):
		return true
	case first.Is("exclude"):
		return second.Is("using", "(")
	case first.Is("fulltext", "spatial", "vector"):
		return second.Is("key", "index") || d.isMySQL && !d.isShort && !first.Is("vector")
	case first.Is("key", "index"):
		_, isType := shortKinds[strings.ToLower(second.Text)]
		return d.isShort && !isType || !d.isShort && d.isMySQL
	}
	return false
}

// add takes a column or a constraint.
func (t *draft) add(words tokens) error {
	if t.isConstraint(words) {
		return t.addConstraint(words)
	}
	c, err := t.parseColumn(words)
	if err != nil {
		return err
	}
	switch at := t.find(c.Name); {
	case at < 0:
		t.columns = append(t.columns, c)
	case t.parents != nil: // it is merged with the one that it inherits
		c.NotNull = c.NotNull || t.columns[at].NotNull
		t.columns[at] = c
	default:
		return fmt.Errorf("it has the column %q twice", c.Name)
	}
	return t.addColumnKey(c.Name, words[1:])
}

func (t *draft) addColumnKey(name string, options tokens) error {
	if isPrimary := options.has("primary", "key"); isPrimary || options.has("unique") || t.isMySQL && !t.isShort && options.at(0).Is("serial") {
		return t.addKey(uniqueKey{columns: []string{name}, isPrimary: isPrimary})
	}
	return nil
}

func (t *draft) addConstraint(words tokens) error {
	var name string
	if words.accept("constraint") && !words.at(0).Is("primary", "unique", "foreign", "check") {
		name, words = t.dialect.name(words.at(0)), words.from(1)
	}
	if words.accept("not", "null") && !words.has("not", "valid") {
		return t.edit(t.dialect.name(words.at(0)), func(c *column) { c.NotNull = true })
	}
	isPrimary := words.accept("primary", "key")
	if !isPrimary && !words.accept("unique") {
		return nil
	}
	if words.accept("using", "index") {
		for i, key := range t.keys {
			t.keys[i].isPrimary = key.isPrimary || isPrimary && key.name == t.dialect.name(words.at(0))
		}
		return nil
	}
	if words.skipAll("key", "index"); t.isMySQL && words.at(0).IsName() {
		name = words[0].Text
	}
	return t.addIndex(uniqueKey{name: name, isPrimary: isPrimary}, words)
}

// addIndex takes the key's columns from the first brackets. It passes over an index of expressions, or of some rows.
func (t *draft) addIndex(key uniqueKey, words tokens) error {
	parts, rest := words.bracketed()
	for _, part := range parts {
		hasBrackets := part.at(1).Is("(")
		if !part[0].IsName() || part.at(1).Is(".") || hasBrackets && !t.isMySQL && !t.isShort {
			return nil
		}
		key.columns, key.hasPrefix = append(key.columns, t.dialect.name(part[0])), key.hasPrefix || hasBrackets
	}
	if key.columns == nil || rest.has("where") {
		return nil
	}
	return t.addKey(key)
}

func (t *draft) addKey(key uniqueKey) error {
	if key.isPrimary && slices.ContainsFunc(t.keys, func(other uniqueKey) bool { return other.isPrimary }) {
		return errors.New("it has two primary keys; for a key of several columns write: primary key (a, b)")
	}
	if key.name == "" && key.isPrimary {
		key.name = t.name.Name + "_pkey"
	} else if key.name == "" {
		key.name = t.name.Name + "_" + strings.Join(key.columns, "_") + "_key"
	}
	for _, name := range key.columns { // now, so that an heir gets it. A column that is yet to come gets it at the end.
		_ = t.edit(name, func(c *column) { c.NotNull = c.NotNull || key.isPrimary })
	}
	t.keys = append(t.keys, key)
	return nil
}

// find returns the place of a column, or -1.
func (t *draft) find(name string) int {
	return slices.IndexFunc(t.columns, func(c column) bool {
		return c.Name == name || t.isMySQL && !t.isShort && strings.EqualFold(c.Name, name)
	})
}

func (t *draft) unknown(name string) error {
	var names []string
	for _, c := range t.columns {
		names = append(names, c.Name)
	}
	return fmt.Errorf("it has no column %q%s", name, suggest.Hint(name, names))
}

func (t *draft) edit(name string, change func(*column)) error {
	at := t.find(name)
	if at < 0 {
		return t.unknown(name)
	}
	change(&t.columns[at])
	return nil
}

// chooseKey picks as the sources do: the primary key, else a unique one over columns that are NOT NULL.
func (t *draft) chooseKey() ([]string, error) {
	keys := slices.Clone(t.keys)
	for _, key := range keys {
		for _, name := range key.columns {
			if err := t.edit(name, func(c *column) { c.NotNull = c.NotNull || key.isPrimary }); err != nil && key.isPrimary {
				return nil, fmt.Errorf("for its primary key, %w", err)
			}
		}
	}
	keys = slices.DeleteFunc(keys, func(key uniqueKey) bool {
		return slices.ContainsFunc(key.columns, func(name string) bool {
			at := t.find(name)
			return at < 0 || !t.columns[at].NotNull || t.columns[at].isUnsent
		})
	})
	last := func(is bool) int { return map[bool]int{true: 1}[is] }
	slices.SortStableFunc(keys, func(a, b uniqueKey) int {
		if order := last(!a.isPrimary) - last(!b.isPrimary); order != 0 || t.isShort {
			return order
		} else if t.isMySQL {
			return last(a.hasPrefix) - last(b.hasPrefix)
		}
		return cmp.Or(len(a.columns)-len(b.columns), strings.Compare(a.name, b.name))
	})
	if len(keys) == 0 {
		return nil, nil
	}
	return keys[0].columns, nil
}

func (t *draft) finish() (*Table, error) {
	key, err := t.chooseKey()
	if err != nil {
		return nil, err
	}
	done := &Table{Table: &change.Table{TableName: t.name}, IsPartition: t.isPartition}
	for _, c := range t.columns {
		if c.isUnsent {
			done.Unsent = append(done.Unsent, c.Name)
			continue
		}
		done.Columns, done.Details = append(done.Columns, c.Column), append(done.Details, c.Detail)
		if c.declared.NotNull = c.NotNull && !t.isShort; !t.isShort || c.hasDigits() || c.declared.Labels != nil {
			done.Declare(c.Name, c.declared)
		}
	}
	for _, name := range key {
		done.Key = append(done.Key, done.ColumnIndex(t.columns[t.find(name)].Name))
	}
	return done, nil
}

var plainName = regexp.MustCompile(`^[a-z_][a-z0-9_]*$`)

// ColumnsOf is the inverse of ParseColumns, on either database. A redacted column is text, for its pseudonyms.
func ColumnsOf(shape *change.Table) string {
	var names, parts, key []string
	short := dialect{isShort: true}
	for _, column := range shape.Columns {
		name, kind, suffix := column.Name, column.Kind, ""
		if !plainName.MatchString(name) || short.isConstraint(tokens{{Kind: sqltoken.Word, Text: name}}) {
			name = `"` + strings.ReplaceAll(name, `"`, `""`) + `"`
		}
		if column.Redacted {
			kind = change.TextColumn
		} else if kind == change.ListColumn {
			kind, suffix = column.Element, "[]"
		}
		names, parts = append(names, name), append(parts, name+" "+strings.Fields(typeNames[kind])[0]+suffix)
	}
	for _, at := range shape.Key {
		key = append(key, names[at])
	}
	if key != nil {
		parts = append(parts, "primary key ("+strings.Join(key, ", ")+")")
	}
	return strings.Join(parts, ", ")
}
