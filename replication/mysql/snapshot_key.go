package mysql

import (
	"encoding/json"
	"fmt"
	"strings"

	"ecad/replication"
	"ecad/replication/mysql/internal/cell"
)

// longKeyPrefix bounds how much of a TEXT or BLOB counts towards the order of slices, and so the size of a cursor.
const longKeyPrefix = "3072"

// keyColumn is a column as slices are ordered by it.
type keyColumn struct {
	column *catalogColumn
	sql    string      // the expression that is compared and, except for an ENUM, sorted by
	exact  cell.Format // reads its value without loss: text as its bytes, labels as their numbers
	// order changes with every ALTER that could reorder the values. Appending labels only extends it, so the old one
	// stays a prefix.
	order string
}

// isStructured reports a type that the server cannot sort, or sorts and compares differently. Its bytes are used instead.
func (k keyColumn) isStructured() bool {
	t := k.column.format.Type
	return t == cell.BinaryJSON || t == cell.Geometry || t == cell.Vector
}

type key []keyColumn

func (t *catalogTable) key(names []string) (k key, err error) {
	for _, name := range names {
		column := t.column(name)
		if column == nil {
			return nil, &replication.Problem{Cause: fmt.Sprintf("%s has no column %s", t.name, name), Remedy: "correct the table's key in the config"}
		}
		part := keyColumn{column: column, sql: quoteName(name), exact: column.format, order: column.dataType + ";"}
		switch column.format.Type {
		case cell.Integer:
			part.order = "integer;"
		case cell.Enum, cell.Set:
			// Sorted or compared with a number as it is, a SET's 64th member would count as a sign.
			part.sql, part.exact = "CAST("+part.sql+" AS UNSIGNED)", cell.Format{Type: cell.Integer}
			part.order = strings.TrimSuffix(column.columnType, ")") + ","
		case cell.Text, cell.TextJSON:
			part.exact, part.order = cell.Format{Type: cell.Bytes}, column.collation+";"
		}
		// MariaDB's index pads these with spaces and its comparisons do not, so a search of the index misses rows.
		if column.dataType == "char" && strings.Contains(column.collation, "_nopad_") {
			part.sql = "CONCAT(" + part.sql + ")"
		}
		if part.isStructured() {
			part.sql, part.exact = "CAST("+part.sql+" AS BINARY)", cell.Format{Type: cell.Bytes}
		}
		if part.isStructured() || strings.HasSuffix(column.dataType, "text") || strings.HasSuffix(column.dataType, "blob") {
			part.sql = "LEFT(" + part.sql + ", " + longKeyPrefix + ")"
		}
		k = append(k, part)
	}
	return k, nil
}

func (k key) orderBy() string {
	var parts []string
	for _, part := range k {
		if part.column.format.Type == cell.Enum {
			parts = append(parts, quoteName(part.column.name)) // sorts by number too, and unlike the cast can use an index
		} else {
			parts = append(parts, part.sql)
		}
	}
	return " ORDER BY " + strings.Join(parts, ", ")
}

// literals turns exact values into SQL, with "" for NULL.
func (k key) literals(values [][]byte) ([]string, error) {
	literals := make([]string, len(k))
	for i, part := range k {
		if values[i] == nil {
			continue
		}
		literal, err := part.exact.Literal(values[i])
		if err != nil {
			return nil, fmt.Errorf("continue after a value of column %s: %w", part.column.name, err)
		}
		if part.column.isText() {
			literal = "_" + part.column.charset + " " + literal + " COLLATE " + part.column.collation
		}
		literals[i] = literal
	}
	return literals, nil
}

// compare returns the conditions for the rows after a key, and for all others. They write (a, b) > (x, y) with AND and
// OR, which is the only form that the server answers from an index. NULL sorts first.
func (k key) compare(values [][]byte) (after, upTo string, err error) {
	literals, err := k.literals(values)
	if err != nil {
		return "", "", err
	}
	var laters, earliers []string
	var equal string
	for i, part := range k {
		later, same, earlier := part.sql+" IS NOT NULL", part.sql+" IS NULL", "FALSE"
		if literals[i] != "" {
			later, same, earlier = part.sql+" > "+literals[i], part.sql+" = "+literals[i], part.sql+" < "+literals[i]
		}
		if literals[i] != "" && part.column.nullable {
			earlier = "(" + earlier + " OR " + part.sql + " IS NULL)"
		}
		laters, earliers = append(laters, equal+later), append(earliers, equal+earlier)
		equal += same + " AND "
	}
	earliers = append(earliers, strings.TrimSuffix(equal, " AND "))
	return "(" + strings.Join(laters, " OR ") + ")", "(" + strings.Join(earliers, " OR ") + ")", nil
}

// cursorPart is one column of a cursor, which is stored in data_dir as a JSON list.
type cursorPart struct {
	Order string `json:"order"`
	Value []byte `json:"value"`
}

func (k key) cursor(values [][]byte) ([]byte, error) {
	parts := make([]cursorPart, len(k))
	for i := range k {
		parts[i] = cursorPart{k[i].order, values[i]}
	}
	return json.Marshal(parts)
}

func (k key) readCursor(cursor []byte) (values [][]byte, err error) {
	var parts []cursorPart
	if err := json.Unmarshal(cursor, &parts); err != nil || len(parts) != len(k) {
		return nil, replication.ErrStaleCursor
	}
	for i, part := range parts {
		if !strings.HasPrefix(k[i].order, part.Order) {
			return nil, replication.ErrStaleCursor
		}
		values = append(values, part.Value)
	}
	return values, nil
}

// fromCells returns the exact values of a key that is known only by its cells. If the cells are ambiguous, it returns a
// condition that finds the rows with such cells.
func (k key) fromCells(cells [][]byte) (values [][]byte, search string, err error) {
	if len(cells) != len(k) {
		return nil, "", fmt.Errorf("the key has %d columns, but %d were given to continue after", len(k), len(cells))
	}
	var conditions []string
	certain := true
	for i, part := range k {
		if part.isStructured() {
			return nil, "", replication.ErrStaleCursor
		}
		name, format, value := quoteName(part.column.name), &part.column.format, cells[i]
		exact, known := format.Exact(value)
		values, certain = append(values, exact), certain && known
		switch {
		case value == nil:
			conditions = append(conditions, name+" IS NULL")
		case known:
			literals, err := k[i : i+1].literals([][]byte{exact})
			if err != nil {
				return nil, "", err
			}
			conditions = append(conditions, name+" = "+literals[0])
		default:
			conditions = append(conditions, fmt.Sprintf("CAST(CONVERT(%s USING utf8mb4) AS BINARY) = X'%x'", name, format.Printed(value)))
		}
	}
	if certain {
		return values, "", nil
	}
	return nil, strings.Join(conditions, " AND "), nil
}
