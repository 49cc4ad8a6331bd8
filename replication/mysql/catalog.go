package mysql

import (
	"context"
	"fmt"
	"slices"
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
	estimatedRows int64 // only if it was described alone
	// The server is slow to open a table, so these spare it the statements that would tell nothing new.
	readable bool // mayRead would pass
	plain    bool // readDefinition would add nothing
}

type catalogColumn struct {
	name, charset, collation string
	dataType, columnType     string      // such as enum, and enum('a','b')
	format                   cell.Format // without its Charset, until that is loaded
	declared                 change.Declaration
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
			" OR TABLE_SCHEMA NOT IN ('"+strings.Join(systemSchemas, "', '")+"')) ORDER BY 1, 2")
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
		found, err := c.readTables(ctx, names)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if table := found[name]; table != nil {
				if err := c.readDefinition(ctx, table); err != nil {
					return nil, err
				}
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
	return table, c.readDefinition(ctx, table)
}

// describeColumns is describe without readDefinition.
func (c *connection) describeColumns(ctx context.Context, name change.TableName) (*catalogTable, error) {
	found, err := c.readTables(ctx, []change.TableName{name})
	return found[name], err
}

// readDefinition adds what information_schema lacks, or hides from a user who may only SELECT.
func (c *connection) readDefinition(ctx context.Context, table *catalogTable) error {
	if table.plain {
		return nil
	}
	row, err := c.queryRow(ctx, "SHOW CREATE TABLE "+quoteTable(table.name))
	if err != nil {
		return c.explainDenial("SELECT", quoteTable(table.name), err)
	}
	definition := statement.ParseDefinition(row[1])
	for _, name := range definition.JSONColumns {
		if column := table.column(name); c.mariaDB && column != nil {
			refine(&column.format, cell.TextJSON)
		}
	}
	table.cascadingKeys, err = c.unlogged(ctx, definition.CascadingKeys)
	return err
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
		table.Declare(t.columns[i].name, t.columns[i].declared)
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

func (l *liveCatalog) columns(name change.TableName) ([]catalogColumn, error) {
	return withConn(l.ctx, l.source, func(c *connection) ([]catalogColumn, error) {
		found, err := c.readColumns(l.ctx, []change.TableName{name})
		return found[c.fold(name.Name)], err
	})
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
