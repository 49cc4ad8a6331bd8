package mysql

import (
	"fmt"
	"strings"

	"ecad/replication"
	"ecad/replication/mysql/internal/cell"
)

// selectStatement names every column, since * leaves out the invisible ones.
func (t *catalogTable) selectStatement(request replication.SnapshotRequest) (string, error) {
	var selectors, order []string
	for i := range t.columns {
		selectors = append(selectors, t.columns[i].format.Selector(quoteName(t.columns[i].name)))
	}
	var key []*catalogColumn
	for _, name := range request.Key {
		if t.column(name) == nil {
			return "", &replication.Problem{Cause: fmt.Sprintf("%s has no column %s", t.name, name), Remedy: "correct the table's key in the config"}
		}
		key, order = append(key, t.column(name)), append(order, t.column(name).sortKey())
	}
	sql := "SELECT " + strings.Join(selectors, ", ") + " FROM " + quoteTable(t.name)
	if len(request.After) > 0 {
		condition, err := laterThan(key, request.After)
		if err != nil {
			return "", err
		}
		sql += " WHERE " + condition
	}
	if len(order) > 0 {
		sql += " ORDER BY " + strings.Join(order, ", ")
	}
	if request.Limit > 0 {
		sql += fmt.Sprint(" LIMIT ", request.Limit)
	}
	return sql, nil
}

// sortKey settles the order of a SET with 64 members, whose last bit MySQL sorts as a sign.
func (c *catalogColumn) sortKey() string {
	if c.format.Type == cell.Set {
		return "CAST(" + quoteName(c.name) + " AS UNSIGNED)"
	}
	return quoteName(c.name)
}

// laterThan spells (a, b) > (x, y) out, which is the only form that the server answers from an index.
func laterThan(key []*catalogColumn, after [][]byte) (string, error) {
	if len(after) != len(key) {
		return "", fmt.Errorf("the key has %d columns, but %d were given to continue after", len(key), len(after))
	}
	var choices []string
	var equal string
	for i, column := range key {
		name := quoteName(column.name)
		later, same := name+" IS NOT NULL", name+" IS NULL"
		if after[i] != nil {
			value, err := column.format.Literal(after[i])
			if err != nil {
				return "", fmt.Errorf("continue after a value of column %s: %w", column.name, err)
			}
			switch column.format.Type {
			case cell.Text, cell.TextJSON:
				value = fmt.Sprintf("CONVERT(%s USING %s) COLLATE %s", value, column.charset, column.collation)
			case cell.Enum, cell.Set:
				name = "CAST(" + name + " AS UNSIGNED)"
			}
			later, same = name+" > "+value, name+" = "+value
		}
		choices = append(choices, "("+equal+later+")")
		equal += same + " AND "
	}
	return strings.Join(choices, " OR "), nil
}
