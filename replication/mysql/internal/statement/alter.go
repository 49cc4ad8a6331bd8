package statement

// alter reads ALTER TABLE, clause by clause. A clause that is not known to be harmless counts as a change.
func (p *parser) alter() Statement {
	p.accept("ONLINE")
	dropsDuplicates := p.accept("IGNORE")
	if !p.accept("TABLE") {
		return Statement{}
	}
	p.skipAll("IF", "EXISTS")
	altered, changed := p.onTable(Alter), dropsDuplicates
	p.skipWait()
	for !p.atEnd() {
		if p.accept(",") || p.harmlessOption() {
			continue
		}
		if columns, withKey := p.columnClause(); columns != nil {
			altered.Columns, changed = append(altered.Columns, columns...), changed || withKey
		} else {
			changed = p.clause(&altered) || changed
		}
		p.seek(",")
	}
	if !changed && altered.Columns == nil {
		return Statement{}
	}
	altered.OnlyColumns = !changed
	return altered
}

func (p *parser) skipWait() {
	if p.accept("WAIT") {
		p.advance()
	}
	p.accept("NOWAIT")
}

// harmlessOption passes one table option. The next needs no comma before it.
func (p *parser) harmlessOption() bool {
	if !p.accept("ALGORITHM", "LOCK", "COMMENT", "AUTO_INCREMENT", "ROW_FORMAT", "KEY_BLOCK_SIZE", "STATS_PERSISTENT",
		"STATS_AUTO_RECALC", "STATS_SAMPLE_PAGES", "ENABLE", "DISABLE") {
		return p.accept("FORCE")
	}
	p.accept("=")
	p.advance()
	return true
}

// clause reads the start of any other clause into the statement, and reports whether it may change rows or keys.
func (p *parser) clause(altered *Statement) (changes bool) {
	verb := p.token
	p.advance()
	switch {
	case verb.Is("TRUNCATE", "DROP", "EXCHANGE", "DISCARD", "IMPORT", "CONVERT") && p.at("PARTITION", "TABLESPACE", "TABLE"):
		altered.Kind = Discard
		if p.seek("TABLE") {
			p.advance()
			altered.Tables = append(altered.Tables, p.table(p.path()))
		}
	case verb.Is("ADD"):
		if p.accept("CONSTRAINT") {
			p.seek("UNIQUE", "CHECK", "PRIMARY", "FOREIGN")
		}
		return !p.at("INDEX", "KEY", "FULLTEXT", "SPATIAL", "UNIQUE", "CHECK", "PARTITION")
	case verb.Is("DROP") && p.accept("FOREIGN", "CONSTRAINT"):
		p.skipAll("KEY", "IF", "EXISTS")
		altered.DroppedConstraints = append(altered.DroppedConstraints, p.take())
	case verb.Is("DROP"):
		return !p.at("INDEX", "KEY", "CHECK")
	case verb.Is("ALTER"): // a default, a visibility or a check's enforcement
		return false
	case verb.Is("ANALYZE", "CHECK", "OPTIMIZE", "REBUILD"):
		p.seek() // its list of partitions has commas, and ends the statement
		return false
	case verb.Is("RENAME"):
		if p.at("INDEX", "KEY") {
			return false
		}
		p.accept("TO", "AS", "=")
		to := p.table(p.path())
		altered.Kind, altered.Tables = Discard, append(altered.Tables, to)
		altered.Replaces, altered.Renames = true, []Rename{{altered.Tables[0], to}} // of several, the last counts
	}
	return true
}
