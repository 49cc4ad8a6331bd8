package statement

// Definition is what SHOW CREATE TABLE tells a user who may only SELECT, and MariaDB's information_schema does not.
type Definition struct {
	JSONColumns   []string // those with a json_valid check
	CascadingKeys []string // foreign keys whose parent's changes rewrite this table
}

// ParseDefinition reads the output of SHOW CREATE TABLE.
func ParseDefinition(sql string) (d Definition) {
	var constraint string
	for l := newLexer(sql, 0); !l.atEnd(); {
		switch {
		case l.accept("CONSTRAINT"):
			constraint = l.take()
		case l.accept("CHECK"):
			if l.accept("(") && l.accept("json_valid") && l.accept("(") && l.atName() {
				column := l.take()
				if l.accept(")") && l.at(")", "AND") {
					d.JSONColumns = append(d.JSONColumns, column)
				}
			}
		case l.accept("ON"):
			if l.accept("DELETE", "UPDATE") && l.at("CASCADE", "SET") && constraint != "" {
				d.CascadingKeys, constraint = append(d.CascadingKeys, constraint), ""
			}
		default:
			l.advance()
		}
	}
	return d
}
