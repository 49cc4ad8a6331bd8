// Package statement finds out what logged SQL does to transactions and to tables' rows. The server has accepted the
// text, so nothing here validates it, and one parser serves both dialects.
package statement

import (
	"strings"

	"ecad/change"
	"ecad/replication"
)

// Kind is what a statement does.
type Kind uint8

// The kinds.
const (
	Other Kind = iota // changes no rows
	Begin
	Commit
	Rollback
	Savepoint       // Name
	RollbackTo      // Name
	XACommit        // Name
	XARollback      // Name
	Truncate        // Tables
	Write           // Tables
	Discard         // Tables: rows go or come with a table, a name, a partition or a tablespace; no Name means a whole database
	Call            // a stored function that wrote to some table
	Alter           // Tables: it was created, or its columns, keys or values may have changed
	CreateTemporary // Tables
	DropTemporary   // Tables
)

// Statement is what Parse found.
type Statement struct {
	Kind   Kind
	Verb   string // the first keyword, in upper case
	Name   string // of a savepoint; of an XA transaction, X'gtrid',X'bqual',format
	Tables []change.TableName

	// Replaces means that the names in Tables may now belong to other tables, or to none.
	Replaces bool
	Renames  []Rename // of tables, in order
	// IfNotExists marks a CREATE TABLE that may have done nothing, which MySQL logs all the same.
	IfNotExists bool
	// Columns are changed by ALTER TABLE, and with OnlyColumns nothing else is.
	Columns     []replication.ColumnChange
	OnlyColumns bool
	// DroppedConstraints names those that ALTER TABLE drops and that may be foreign keys.
	DroppedConstraints []string
}

// Rename gives a table another name.
type Rename struct{ From, To change.TableName }

type parser struct {
	*lexer
	database string
}

// Parse reads a statement that ran in the default database given.
func Parse(sql, database string, mode Mode) Statement {
	p := parser{newLexer(sql, mode), database}
	p.skipPrefixes()
	verb := strings.ToUpper(p.take())
	parsed := p.statement(verb)
	parsed.Verb = verb
	return parsed
}

func (p *parser) statement(verb string) Statement {
	switch verb {
	case "BEGIN":
		return Statement{Kind: Begin}
	case "COMMIT":
		return Statement{Kind: Commit}
	case "SAVEPOINT":
		return Statement{Kind: Savepoint, Name: p.Text}
	case "ROLLBACK":
		if !p.accept("TO") {
			return Statement{Kind: Rollback}
		}
		return Statement{Kind: RollbackTo, Name: p.Text} // the server writes this itself, never with the word SAVEPOINT
	case "XA":
		return p.xa()
	case "TRUNCATE":
		p.accept("TABLE")
		return p.onTable(Truncate)
	case "INSERT", "REPLACE":
		p.skipAll("LOW_PRIORITY", "DELAYED", "HIGH_PRIORITY", "IGNORE", "INTO")
		return p.onTable(Write)
	case "LOAD":
		p.seek("INTO")
		p.skipAll("INTO", "TABLE")
		return p.onTable(Write)
	case "UPDATE":
		return Statement{Kind: Write, Tables: p.updated()}
	case "DELETE":
		return Statement{Kind: Write, Tables: p.deleted()}
	case "SELECT", "DO":
		return Statement{Kind: Call}
	case "CREATE":
		return p.create()
	case "ALTER":
		return p.alter()
	case "DROP":
		return p.drop()
	case "REPAIR": // it drops the rows that it cannot repair
		if p.seek("TABLE", "TABLES") {
			p.advance()
			return Statement{Kind: Alter, Tables: tablesOf(p.references())}
		}
	case "RENAME":
		if p.accept("TABLE", "TABLES") {
			return p.rename()
		}
	}
	return Statement{}
}

func (p *parser) skipPrefixes() {
	for {
		switch {
		case p.accept("SET"):
			if !p.accept("STATEMENT") {
				p.token, p.scanner.Rest = token{}, ""
				return
			}
			p.seek("FOR")
			p.advance()
		case p.accept("WITH"):
			p.seek("UPDATE", "DELETE", "SELECT")
		case p.accept("ANALYZE"): // MariaDB runs the statement that it analyzes
			p.seek("INSERT", "REPLACE", "UPDATE", "DELETE", "TABLE", "TABLES")
		default:
			return
		}
	}
}

func (p *parser) xa() Statement {
	verb := strings.ToUpper(p.take())
	if verb == "START" || verb == "BEGIN" {
		return Statement{Kind: Begin}
	}
	var parts [2]string // the server logs both in hexadecimal
	for i := range parts {
		p.accept("X")
		parts[i] = strings.ToLower(p.take())
		p.accept(",")
	}
	name := XAName(parts[0], parts[1], p.Text)
	switch verb {
	case "COMMIT":
		return Statement{Kind: XACommit, Name: name}
	case "ROLLBACK":
		return Statement{Kind: XARollback, Name: name}
	}
	return Statement{}
}

// XAName spells an XA transaction's id from its two hexadecimal parts and its format number.
func XAName(gtrid, bqual, format string) string { return "X'" + gtrid + "',X'" + bqual + "'," + format }

func (p *parser) table(path []string) change.TableName {
	switch len(path) {
	case 0:
		return change.TableName{}
	case 1:
		return change.TableName{Schema: p.database, Name: path[0]}
	}
	return change.TableName{Schema: path[0], Name: path[1]}
}

func (p *parser) onTable(kind Kind) Statement {
	return Statement{Kind: kind, Tables: []change.TableName{p.table(p.path())}}
}

func (p *parser) drop() Statement {
	temporary := p.accept("TEMPORARY")
	if p.accept("DATABASE", "SCHEMA") {
		return p.discardDatabase()
	}
	if !p.accept("TABLE", "TABLES") {
		return Statement{}
	}
	p.skipAll("IF", "EXISTS")
	tables := tablesOf(p.references())
	if temporary {
		return Statement{Kind: DropTemporary, Tables: tables}
	}
	return Statement{Kind: Discard, Tables: tables, Replaces: true}
}

func (p *parser) discardDatabase() Statement {
	p.skipAll("IF", "EXISTS")
	return Statement{Kind: Discard, Tables: []change.TableName{{Schema: p.Text}}, Replaces: true}
}

// create finds CREATE TABLE … SELECT. In row format the server logs it without the SELECT, and then the rows.
func (p *parser) create() Statement {
	replaces := p.accept("OR") && p.accept("REPLACE")
	if replaces && p.accept("DATABASE", "SCHEMA") {
		return p.discardDatabase()
	}
	temporary := p.accept("TEMPORARY")
	if !p.accept("TABLE") {
		return Statement{}
	}
	ifNotExists := p.at("IF")
	p.skipAll("IF", "NOT", "EXISTS")
	if temporary {
		return p.onTable(CreateTemporary)
	}
	created := p.onTable(Write)
	for !p.atEnd() {
		switch {
		case p.accept("."):
			p.advance()
		case p.at("SELECT", "TABLE"):
			return created
		case p.accept("VALUES"):
			if !p.at("LESS", "IN") {
				return created
			}
		default:
			p.advance()
		}
	}
	if replaces {
		return Statement{Kind: Discard, Tables: created.Tables, Replaces: true}
	}
	return Statement{Kind: Alter, Tables: created.Tables, Replaces: true, IfNotExists: ifNotExists}
}

// rename reads a TO b, c TO d.
func (p *parser) rename() Statement {
	renamed := Statement{Kind: Discard, Replaces: true}
	for p.skipAll("IF", "EXISTS"); !p.atEnd(); p.advance() {
		renamed.Tables = append(renamed.Tables, p.table(p.path()))
		p.seek("TO", ",")
	}
	for i := 1; i < len(renamed.Tables); i += 2 {
		renamed.Renames = append(renamed.Renames, Rename{renamed.Tables[i-1], renamed.Tables[i]})
	}
	return renamed
}

// Mentions reports whether the SQL holds the name, quoted or not, in any case.
func Mentions(sql, name string) bool {
	for l := newLexer(sql, ANSIQuotes|MariaDB); !l.atEnd(); l.advance() {
		if l.atName() && strings.EqualFold(l.Text, name) {
			return true
		}
	}
	return false
}
