package statement

import "ecad/replication"

// columnClause reads a clause of ALTER TABLE that adds, drops, renames or redefines columns. For any other it
// returns nil and reads nothing. withKey reports that a definition also declares a key.
func (p *parser) columnClause() (changes []replication.ColumnChange, withKey bool) {
	start, verb := *p.lexer, p.token
	p.advance()
	saysColumn := p.accept("COLUMN")
	if !verb.Is("ADD", "DROP", "CHANGE", "MODIFY", "RENAME") || !saysColumn && (verb.Is("RENAME") || verb.Is("ADD", "DROP") && p.atNonColumn()) {
		*p.lexer = start
		return nil, false
	}
	p.skipAll("IF", "NOT", "EXISTS")
	for inList := p.accept("("); ; {
		if !inList || !p.atNonColumn() {
			changes = append(changes, p.columnChange(verb))
		}
		for p.seek(",", ")", "KEY", "REFERENCES") && !p.at(",", ")") {
			withKey = true
			p.advance()
		}
		if !inList || !p.accept(",") {
			return changes, withKey
		}
	}
}

// atNonColumn reports whether ADD or DROP is followed by something else than a column's name.
func (p *parser) atNonColumn() bool {
	next := *p.lexer
	next.advance()
	// The first words of these are not reserved, and may name a column.
	return p.at("PERIOD") && next.at("FOR", "IF") || p.at("SYSTEM") && next.at("VERSIONING") || p.at("VECTOR") && next.at("INDEX", "KEY") ||
		p.at("INDEX", "KEY", "FULLTEXT", "SPATIAL", "UNIQUE", "CHECK", "CONSTRAINT", "PRIMARY", "FOREIGN", "PARTITION")
}

func (p *parser) columnChange(verb token) replication.ColumnChange {
	name := p.columnName()
	switch {
	case verb.Is("ADD"):
		return replication.ColumnChange{To: name}
	case verb.Is("DROP"):
		return replication.ColumnChange{From: name}
	case verb.Is("MODIFY"):
		return replication.ColumnChange{From: name, To: name}
	default:
		p.accept("TO")
		return replication.ColumnChange{From: name, To: p.columnName()}
	}
}

// columnName passes the table's name, which MariaDB allows before it.
func (p *parser) columnName() string {
	path := p.path()
	if len(path) == 0 {
		return ""
	}
	return path[len(path)-1]
}
