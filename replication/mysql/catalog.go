package mysql

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"ecad/change"
	"ecad/replication/mysql/internal/cell"
	"ecad/replication/mysql/internal/statement"
)

// catalogTable is a table as it is now.
type catalogTable struct {
	name          change.TableName
	columns       []catalogColumn
	keys          [][]string // unique over NOT NULL columns, the primary key first
	cascadingKeys []string
	engine        string
	versioned     bool
	estimatedRows int64
}

type catalogColumn struct {
	name, charset, collation string
	dataType, columnType     string      // such as enum, and enum('a','b')
	format                   cell.Format // without its Charset, until that is loaded
	oldTemporal              bool
	nullable, primary        bool
}

func (c *catalogColumn) isText() bool {
	return c.format.Type == cell.Text || c.format.Type == cell.TextJSON
}

var catalogTypes = map[string]cell.Type{
	"tinyint": cell.Integer, "smallint": cell.Integer, "mediumint": cell.Integer, "int": cell.Integer, "bigint": cell.Integer,
	"year": cell.Year, "bit": cell.Bit, "decimal": cell.Decimal, "float": cell.Float, "double": cell.Double,
	"date": cell.Date, "time": cell.Time, "datetime": cell.DateTime, "timestamp": cell.Timestamp,
	"enum": cell.Enum, "set": cell.Set, "json": cell.BinaryJSON, "uuid": cell.UUID, "inet4": cell.Inet4, "inet6": cell.Inet6,
	"geometry": cell.Geometry, "point": cell.Geometry, "linestring": cell.Geometry, "polygon": cell.Geometry,
	"multipoint": cell.Geometry, "multilinestring": cell.Geometry, "multipolygon": cell.Geometry,
	"geomcollection": cell.Geometry, "geometrycollection": cell.Geometry,
}

const userTables = " FROM information_schema.TABLES WHERE TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED')"

func (s *source) Tables(ctx context.Context) (tables []change.TableName, err error) {
	rows, err := withConn(ctx, s, func(c *connection) ([][]string, error) {
		return c.query(ctx, "SELECT TABLE_SCHEMA, TABLE_NAME"+userTables+" AND (TABLE_SCHEMA = "+quoteText(s.address.Database)+
			" OR TABLE_SCHEMA NOT IN ('mysql', 'sys', 'performance_schema', 'information_schema')) ORDER BY 1, 2")
	})
	for _, row := range rows {
		tables = append(tables, change.TableName{Schema: row[0], Name: row[1]})
	}
	return tables, err
}

func (s *source) Describe(ctx context.Context, tables []change.TableName) (shapes []*change.Table, err error) {
	found, err := s.describeAll(ctx, tables)
	for _, table := range found {
		shapes = append(shapes, table.shape())
	}
	return shapes, err
}

// CascadingKeys returns, for each of the tables that has one, a foreign key whose actions change its rows unlogged.
func (s *source) CascadingKeys(ctx context.Context, tables []change.TableName) (map[change.TableName]string, error) {
	found, err := s.describeAll(ctx, tables)
	keys := map[change.TableName]string{}
	for _, table := range found {
		if len(table.cascadingKeys) > 0 {
			keys[table.name] = table.cascadingKeys[0]
		}
	}
	return keys, err
}

func (s *source) describeAll(ctx context.Context, names []change.TableName) ([]*catalogTable, error) {
	return withConn(ctx, s, func(c *connection) (tables []*catalogTable, err error) {
		for _, name := range names {
			table, err := c.describe(ctx, name)
			if err != nil {
				return nil, err
			}
			if table != nil {
				tables = append(tables, table)
			}
		}
		return tables, nil
	})
}

func whereTable(name change.TableName) string {
	return " TABLE_SCHEMA = " + quoteText(name.Schema) + " AND TABLE_NAME = " + quoteText(name.Name)
}

// describe returns nil for a table that does not exist, or that the user may not see.
func (c *connection) describe(ctx context.Context, name change.TableName) (*catalogTable, error) {
	table, err := c.describeColumns(ctx, name)
	if table == nil {
		return nil, err
	}
	row, err := c.queryRow(ctx, "SHOW CREATE TABLE "+quoteTable(name))
	if err != nil {
		return nil, c.explainDenial("SELECT", quoteTable(name), err)
	}
	definition := statement.ParseDefinition(row[1])
	if table.cascadingKeys, err = c.unlogged(ctx, definition.CascadingKeys); err != nil {
		return nil, err
	}
	for _, name := range definition.JSONColumns {
		if column := table.column(name); c.mariaDB && column != nil {
			refine(&column.format, cell.TextJSON)
		}
	}
	table.keys, err = c.uniqueKeys(ctx, table)
	return table, err
}

// unlogged returns the cascading keys, unless the server logs what they do, as MySQL does from 9.6.
func (c *connection) unlogged(ctx context.Context, keys []string) ([]string, error) {
	if len(keys) == 0 {
		return nil, nil
	}
	rows, err := c.query(ctx, "SHOW GLOBAL VARIABLES LIKE 'innodb_native_foreign_keys'")
	if len(rows) > 0 && rows[0][1] == "OFF" {
		return nil, nil
	}
	return keys, err
}

func (c *connection) describeColumns(ctx context.Context, name change.TableName) (*catalogTable, error) {
	rows, err := c.query(ctx, "SELECT TABLE_TYPE, ENGINE, TABLE_ROWS"+userTables+" AND"+whereTable(name))
	if len(rows) == 0 {
		return nil, err
	}
	table := &catalogTable{name: name, versioned: rows[0][0] == "SYSTEM VERSIONED", engine: rows[0][1]}
	table.estimatedRows, _ = strconv.ParseInt(rows[0][2], 10, 64)
	rows, err = c.query(ctx, "SELECT COLUMN_NAME, DATA_TYPE, COLUMN_TYPE, CHARACTER_SET_NAME, COLLATION_NAME, DATETIME_PRECISION, "+
		"IS_NULLABLE, COLUMN_KEY FROM information_schema.COLUMNS WHERE"+whereTable(name)+" ORDER BY ORDINAL_POSITION")
	if len(rows) == 0 {
		return nil, err
	}
	for _, row := range rows {
		column := catalogColumn{name: row[0], charset: cmp.Or(row[3], "binary"), collation: row[4], dataType: row[1], columnType: row[2],
			nullable: row[6] == "YES", primary: row[7] == "PRI"}
		t, listed := catalogTypes[row[1]]
		switch {
		case listed:
		case row[1] == "vector" && !c.mariaDB:
			t = cell.Vector
		case column.charset == "binary":
			t = cell.Bytes
		default:
			t = cell.Text
		}
		column.format = cell.Format{Type: t}
		column.format.Scale, _ = strconv.Atoi(row[5])
		column.oldTemporal = strings.HasSuffix(row[2], "/* mariadb-5.3 */")
		table.columns = append(table.columns, column)
	}
	return table, nil
}

func (c *connection) uniqueKeys(ctx context.Context, table *catalogTable) (keys [][]string, err error) {
	rows, err := c.query(ctx, "SELECT INDEX_NAME, COLUMN_NAME FROM information_schema.STATISTICS WHERE NON_UNIQUE = 0 AND"+
		whereTable(table.name)+" ORDER BY INDEX_NAME <> 'PRIMARY', INDEX_NAME, SEQ_IN_INDEX")
	for i, row := range rows {
		if i == 0 || rows[i-1][0] != row[0] {
			keys = append(keys, nil)
		}
		keys[len(keys)-1] = append(keys[len(keys)-1], row[1])
	}
	keys = slices.DeleteFunc(keys, func(key []string) bool {
		return slices.ContainsFunc(key, func(name string) bool { return table.column(name) == nil || table.column(name).nullable })
	})
	// Without a primary key the server promotes a unique one, and logs that as primary.
	isLogged := func(key []string) bool {
		return !slices.ContainsFunc(table.columns, func(c catalogColumn) bool { return c.primary != slices.Contains(key, c.name) })
	}
	if i := slices.IndexFunc(keys, isLogged); i > 0 {
		keys[0], keys[i] = keys[i], keys[0]
	}
	return keys, err
}

func (t *catalogTable) column(name string) *catalogColumn {
	if i := slices.IndexFunc(t.columns, func(c catalogColumn) bool { return c.name == name }); i >= 0 {
		return &t.columns[i]
	}
	return nil
}

func (t *catalogTable) shape() *change.Table {
	table := &change.Table{TableName: t.name}
	for i := range t.columns {
		table.Columns = append(table.Columns, t.columns[i].format.Column(t.columns[i].name))
	}
	table.Key = firstKey(table, t.keys)
	return table
}

// liveCatalog implements catalog for one stream, by querying the server.
type liveCatalog struct {
	ctx    context.Context
	source *source

	savepointNames map[[2]string]bool // whether the server treats two names as the same
}

func (l *liveCatalog) describe(name change.TableName) (*catalogTable, error) {
	return withConn(l.ctx, l.source, func(c *connection) (*catalogTable, error) { return c.describe(l.ctx, name) })
}

func (l *liveCatalog) createdBefore(name change.TableName, seconds uint32) (bool, error) {
	sql := fmt.Sprintf("SELECT 1 FROM information_schema.TABLES WHERE%s AND CREATE_TIME < FROM_UNIXTIME(%d)", whereTable(name), seconds)
	rows, err := withConn(l.ctx, l.source, func(c *connection) ([][]string, error) { return c.query(l.ctx, sql) })
	return len(rows) > 0, err
}

func (l *liveCatalog) charset(name string) (*cell.Charset, error) {
	return l.source.charset(l.ctx, name)
}

func (l *liveCatalog) ambiguousKey(table change.TableName, column string) func() {
	return l.source.ambiguousKey(table, column)
}
