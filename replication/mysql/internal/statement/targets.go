package statement

import (
	"strings"

	"ecad/change"
)

// reference is a table in a FROM list.
type reference struct {
	table change.TableName
	alias string
}

func tablesOf(references []reference) (tables []change.TableName) {
	for _, r := range references {
		tables = append(tables, r.table)
	}
	return tables
}

// updated returns the tables whose columns an UPDATE sets, and not those that it only joins.
func (p *parser) updated() (tables []change.TableName) {
	p.skipAll("LOW_PRIORITY", "IGNORE")
	references := p.references()
	if !p.accept("SET") || len(references) == 1 {
		return tablesOf(references)
	}
	for {
		column := p.path()
		if len(column) < 2 {
			return tablesOf(references)
		}
		tables = append(tables, resolve(column[:len(column)-1], references)...)
		p.seek(",", "WHERE", "ORDER")
		if !p.accept(",") {
			return tables
		}
	}
}

// deleted reads DELETE FROM t, DELETE a, b FROM …, and DELETE FROM a, b USING ….
func (p *parser) deleted() (tables []change.TableName) {
	p.skipAll("LOW_PRIORITY", "QUICK", "IGNORE", "HISTORY")
	p.accept("FROM")
	targets := [][]string{p.path()}
	for p.accept(",") {
		targets = append(targets, p.path())
	}
	if !p.accept("FROM", "USING") {
		return []change.TableName{p.table(targets[0])}
	}
	references := p.references()
	for _, target := range targets {
		tables = append(tables, resolve(target, references)...)
	}
	return tables
}

// resolve returns the tables that a name or an alias may mean; if it is none of them, all.
func resolve(path []string, references []reference) (tables []change.TableName) {
	for _, r := range references {
		if len(path) > 0 && strings.EqualFold(r.alias, path[len(path)-1]) && (len(path) == 1 || strings.EqualFold(r.table.Schema, path[0])) {
			tables = append(tables, r.table)
		}
	}
	if tables == nil {
		return tablesOf(references)
	}
	return tables
}

// references reads joined tables, up to SET or WHERE. A derived table cannot be written, and is left out.
func (p *parser) references() (references []reference) {
	for expected := true; !p.atEnd() && !p.at("SET", "WHERE"); {
		switch {
		case expected && p.at("("):
			inside := *p.lexer
			inside.advance()
			if inside.at("SELECT", "WITH", "VALUES", "TABLE") {
				p.skip()
				expected = false
			} else {
				p.advance()
			}
		case expected && p.accept("{"):
			p.advance() // OJ
		case expected && p.accept("LATERAL"):
		case expected:
			references, expected = append(references, p.reference()), false
		case p.accept("FOR"): // USE INDEX FOR JOIN
			p.advance()
		case p.accept(",", "JOIN", "STRAIGHT_JOIN"):
			expected = true
		default:
			p.skip()
		}
	}
	return references
}

func (p *parser) reference() reference {
	table := p.table(p.path())
	if p.accept("PARTITION") {
		p.skip()
	}
	p.accept("AS")
	if p.atName() && !p.at("SET", "WHERE", "JOIN", "STRAIGHT_JOIN", "INNER", "CROSS", "LEFT", "RIGHT",
		"NATURAL", "ON", "USING", "USE", "FORCE", "IGNORE", "FOR") {
		return reference{table, p.take()}
	}
	return reference{table, table.Name}
}
