package statement

import (
	"ecad/internal/foreignkey"
)

// ForeignKeys reads the output of SHOW CREATE TABLE for a table of the given database. It returns the keys that have
// an action, with no more of their columns than the names.
func ForeignKeys(sql, database string) (keys []foreignkey.Key) {
	for p := (parser{lexer: newLexer(sql, 0), database: database}); !p.atEnd(); {
		if !p.accept("CONSTRAINT") {
			p.advance()
			continue
		}
		key := foreignkey.Key{Name: p.take()}
		if !p.accept("FOREIGN") || !p.accept("KEY") {
			continue
		}
		for _, name := range p.nameList() {
			key.Columns = append(key.Columns, foreignkey.Column{Name: name})
		}
		p.accept("REFERENCES")
		key.Parent = p.table(p.path())
		for i, name := range p.nameList() {
			if i < len(key.Columns) {
				key.Columns[i].Parent = name
			}
		}
		for p.accept("ON") {
			if p.accept("DELETE") {
				key.OnDelete = p.keyAction()
			} else if p.accept("UPDATE") {
				key.OnUpdate = p.keyAction()
			}
		}
		if key.OnDelete != foreignkey.NoAction || key.OnUpdate != foreignkey.NoAction {
			keys = append(keys, key)
		}
	}
	return keys
}

// nameList reads (a, b).
func (l *lexer) nameList() (names []string) {
	for l.accept("(", ",") {
		names = append(names, l.take())
	}
	l.accept(")")
	return names
}

func (l *lexer) keyAction() foreignkey.Action {
	switch {
	case l.accept("CASCADE"):
		return foreignkey.Cascade
	case l.accept("SET") && l.accept("NULL"):
		return foreignkey.SetNull
	}
	l.skipAll("RESTRICT", "NO", "ACTION", "DEFAULT") // InnoDB takes SET DEFAULT for RESTRICT
	return foreignkey.NoAction
}
