package statement

import "ecad/internal/sqltoken"

// Strings returns the values of the strings in SQL that the server has printed, such as enum('a','b').
func Strings(sql string) (values []string) {
	for l := newLexer(sql, 0); !l.atEnd(); l.advance() {
		if l.Kind == sqltoken.String {
			values = append(values, l.Value())
		}
	}
	return values
}
