package sql

import (
	"regexp"
	"strconv"
	"strings"
)

// statementTarget is what the text of an action's statement shows of its writes.
type statementTarget struct {
	// tables has each name that follows a word such as INTO or UPDATE, in its parts, without quotes and in lower case.
	tables [][]string
	// where is set for a DELETE or an UPDATE of one table whose condition only compares columns with arguments. It has
	// each argument's index by the column's name in lower case. On MySQL they count back from the end: -1 is the last.
	where    map[string]int
	isDelete bool
}

const (
	identifier = "(?:\"[^\"]+\"|`[^`]+`|[\\pL_][\\pL\\d_$]*)"
	tableName  = identifier + `(?:\.` + identifier + `)*`
	equality   = `(` + tableName + `)\s*=\s*(?:\$(\d+)(?:::\w+)?|\?)`
)

var (
	identifierPattern = regexp.MustCompile(identifier)
	equalityPattern   = regexp.MustCompile(equality)
	writtenPattern    = regexp.MustCompile(`(?i)\b(?:into|insert|replace|update|truncate|delete\b[^()]*?\bfrom)` +
		`(?:\s+(?:into|table|only|ignore|low_priority))*\s+(` + tableName + `(?:\s*,\s*` + tableName + `)*)`)
	tableNamePattern = regexp.MustCompile(tableName)
	byKeyPattern     = regexp.MustCompile(`(?is)^\s*(?:(delete)\s+from\s+` + tableName + `|update\s+` + tableName + `\s+set\s.*)` +
		`\s+where\s+(` + equality + `(?:\s+and\s+` + equality + `)*)[\s;]*$`)
)

func nameParts(name string) []string {
	parts := identifierPattern.FindAllString(strings.ToLower(name), -1)
	for i, part := range parts {
		parts[i] = strings.Trim(part, "\"`")
	}
	return parts
}

func targetOf(statement string) (target statementTarget) {
	for _, written := range writtenPattern.FindAllStringSubmatch(statement, -1) {
		for _, name := range tableNamePattern.FindAllString(written[1], -1) {
			target.tables = append(target.tables, nameParts(name))
		}
	}
	byKey := byKeyPattern.FindStringSubmatch(statement)
	if byKey == nil || len(target.tables) != 1 {
		return target
	}
	target.isDelete, target.where = byKey[1] != "", map[string]int{}
	equalities := equalityPattern.FindAllStringSubmatch(byKey[2], -1)
	for i, found := range equalities {
		index, column := i-len(equalities), nameParts(found[1])
		if number, err := strconv.Atoi(found[2]); err == nil {
			index = number - 1
		}
		target.where[column[len(column)-1]] = index
	}
	return target
}

// mayWrite reports whether the statement names the table.
func (s *statementTarget) mayWrite(t *table) bool {
	for _, parts := range s.tables {
		last := len(parts) - 1
		if strings.EqualFold(parts[last], t.name.Name) && (last == 0 || strings.EqualFold(parts[last-1], t.name.Schema)) {
			return true
		}
	}
	return false
}
