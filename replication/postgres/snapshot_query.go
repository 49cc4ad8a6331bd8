package postgres

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"ecad/change"
	"ecad/replication"
)

// fromSQL leaves out the tables that inherit from this one, as the stream does.
func (t *catalogTable) fromSQL() string {
	if t.partitioned {
		return quoteTable(t.TableName)
	}
	return "only " + quoteTable(t.TableName)
}

func (t *catalogTable) selectSQL() string {
	var columns []string
	for _, column := range t.columns {
		columns = append(columns, quoteName(column.Name))
	}
	return "select " + strings.Join(columns, ", ") + " from " + t.fromSQL()
}

// sliceCursor is a key as the server wrote it. It is stored, so later releases must read it.
type sliceCursor struct {
	Key    [][]byte `json:"key"`
	Orders []string `json:"orders"` // each column's keyColumn.order
}

func orders(key []keyColumn) (orders []string) {
	for _, column := range key {
		orders = append(orders, column.order)
	}
	return orders
}

// lastKey returns the server's text for the key to go on after, or nil to begin at the start.
func lastKey(request replication.SnapshotRequest, key []keyColumn, of *shape, converts bool) (last [][]byte, err error) {
	if request.Cursor != nil {
		var cursor sliceCursor
		if json.Unmarshal(request.Cursor, &cursor) != nil || len(cursor.Key) != len(key) || !slices.Equal(cursor.Orders, orders(key)) {
			return nil, replication.ErrStaleCursor
		}
		return cursor.Key, nil
	}
	if len(request.After) > 0 && len(request.After) != len(key) {
		return nil, fmt.Errorf("the key has %d columns, and the place to go on from has %d", len(key), len(request.After))
	}
	for i, cell := range request.After {
		switch kind := of.types[key[i].index].kind; {
		case cell == nil:
		case kind == change.BytesColumn:
			cell = hex.AppendEncode([]byte(`\x`), cell)
		case kind == change.ListColumn, kind == change.GeometryColumn, converts && !isASCII(cell):
			return nil, replication.ErrStaleCursor // the cell may stand for more than one value
		}
		last = append(last, cell)
	}
	return last, nil
}

// sliceQuery selects the rows after a key.
type sliceQuery struct {
	sql       string
	arguments [][]byte
	types     []uint32
	// searchPath must be in force as the query begins. It is empty if pg_catalog will do.
	searchPath string
}

func newSliceQuery(table *catalogTable, key []keyColumn, last [][]byte, limit int) sliceQuery {
	q := sliceQuery{sql: table.selectSQL()}
	if last != nil {
		q.addCondition(key, last)
	}
	var sorted []string
	for _, column := range key {
		sorted = append(sorted, column.sorted)
	}
	if sorted != nil {
		q.sql += " order by " + strings.Join(sorted, ", ")
	}
	if limit > 0 && sorted != nil {
		// A unique index may tell apart what the column's own collation sorts as equal.
		q.sql += fmt.Sprintf(" fetch first %d rows with ties", limit)
	}
	return q
}

func (q *sliceQuery) addCondition(key []keyColumn, last [][]byte) {
	var columns, parameters, schemas []string
	nullable := false
	for i, column := range key {
		parameter := ""
		if last[i] != nil {
			q.arguments, q.types = append(q.arguments, last[i]), append(q.types, column.parameterType)
			parameter = column.operand(fmt.Sprintf("$%d", len(q.arguments)))
		}
		columns, parameters = append(columns, column.operand(column.compared)), append(parameters, parameter)
		nullable = nullable || !column.notNull || last[i] == nil
		if column.operatorSchema != "" {
			schemas = append(schemas, column.operatorSchema)
		}
	}
	if nullable {
		q.sql += " where " + afterNullableSQL(key, columns, parameters)
	} else {
		q.sql += " where (" + strings.Join(columns, ", ") + ") > (" + strings.Join(parameters, ", ") + ")"
	}
	if schemas != nil {
		// A comparison of rows can name only one schema for its operators. The path goes back before the first row,
		// since it changes the text of a regclass.
		q.searchPath = "pg_catalog, " + strings.Join(schemas, ", ")
		q.sql += " and (select set_config('search_path', 'pg_catalog', true)) is not null"
	}
}

// afterNullableSQL spells out a comparison of rows in which NULL, an empty parameter, sorts last.
func afterNullableSQL(key []keyColumn, columns, parameters []string) string {
	if len(key) == 0 {
		return "false"
	}
	isNull := key[0].sorted + " is not distinct from null" // IS NULL is also true of a composite whose fields are all null
	rest := afterNullableSQL(key[1:], columns[1:], parameters[1:])
	if parameters[0] == "" {
		return fmt.Sprintf("(%s and %s)", isNull, rest)
	}
	return fmt.Sprintf("(%[1]s > %[2]s or %[3]s or %[1]s = %[2]s and %[4]s)", columns[0], parameters[0], isNull, rest)
}
