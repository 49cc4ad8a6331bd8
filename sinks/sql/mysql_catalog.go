package sql

import (
	"context"
	"errors"
	"fmt"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"ecad/change"
	"ecad/sinks"
)

func (m *mysql) describe(ctx context.Context, name change.TableName) (*table, error) {
	const named = " WHERE TABLE_SCHEMA = ? AND TABLE_NAME = ?"
	columns, err := m.query(ctx, `SELECT COLUMN_NAME, DATA_TYPE, IS_NULLABLE = 'NO' AND COLUMN_DEFAULT IS NULL AND EXTRA = '' AND DATA_TYPE <> 'enum',
		GENERATION_EXPRESSION <> '', EXTRA LIKE '%auto_increment%', IS_NULLABLE = 'NO'
		FROM information_schema.COLUMNS`+named+" ORDER BY ORDINAL_POSITION", name.Schema, name.Name)
	if err != nil || len(columns) == 0 {
		return nil, err
	}
	t := &table{name: name, dialect: mysqlDialect}
	ask := func(statement string) (rows [][]string) {
		if err == nil {
			rows, err = m.query(ctx, statement, name.Schema, name.Name)
		}
		return rows
	}
	triggers := ask("SELECT 1 FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = ? AND EVENT_OBJECT_TABLE = ?")
	for _, row := range columns {
		t.columns = append(t.columns, column{
			name: row[0], form: mysqlForms[row[1]], required: row[2] == "1" && triggers == nil, generated: row[3] == "1", identity: row[4] == "1",
		})
	}
	t.setKeys(ask("SELECT INDEX_NAME, COLUMN_NAME FROM information_schema.STATISTICS" + named +
		" AND NON_UNIQUE = 0 ORDER BY INDEX_NAME <> 'PRIMARY', INDEX_NAME, SEQ_IN_INDEX"))
	for _, row := range ask("SELECT ENGINE FROM information_schema.TABLES JOIN information_schema.ENGINES USING (ENGINE)" + named + " AND TRANSACTIONS = 'NO'") {
		t.withoutRollback = row[0]
	}
	if m.isMariaDB() { // whose JSON is text with a check
		for _, row := range ask("SELECT CHECK_CLAUSE FROM information_schema.CHECK_CONSTRAINTS WHERE CONSTRAINT_SCHEMA = ? AND TABLE_NAME = ?") {
			for i := range t.columns {
				// With ANSI_QUOTES the name is quoted as on Postgres.
				if name := t.columns[i].name; row[0] == "json_valid("+mysqlDialect.quote(name)+")" || row[0] == "json_valid("+postgresDialect.quote(name)+")" {
					t.columns[i].form = asJSON
				}
			}
		}
	}
	for i, row := range columns {
		t.columns[i].notNullJSON = t.columns[i].form == asJSON && row[5] == "1"
	}
	return t, err
}

var mysqlForms = map[string]form{
	"json": asJSON, "set": asSet,
	"geometry": asGeometry, "point": asGeometry, "linestring": asGeometry, "polygon": asGeometry, "multipoint": asGeometry,
	"multilinestring": asGeometry, "multipolygon": asGeometry, "geomcollection": asGeometry, "geometrycollection": asGeometry,
}

func classifyMySQL(err error) error {
	refusal, refused := errors.AsType[*gomysql.MyError](err)
	if !refused {
		return err
	}
	fault := sinks.BadAction
	switch refusal.Code {
	case gomysql.ER_LOCK_WAIT_TIMEOUT, gomysql.ER_LOCK_DEADLOCK, gomysql.ER_CHECKREAD, gomysql.ER_TABLE_DEF_CHANGED, gomysql.ER_NEED_REPREPARE,
		gomysql.ER_SERVER_SHUTDOWN, gomysql.ER_QUERY_INTERRUPTED, gomysql.ER_UNKNOWN_COM_ERROR, gomysql.ER_ERROR_DURING_COMMIT,
		gomysql.ER_CON_COUNT_ERROR, gomysql.ER_TOO_MANY_USER_CONNECTIONS, gomysql.ER_USER_LIMIT_REACHED, gomysql.ER_CANT_CREATE_THREAD,
		gomysql.ER_OUTOFMEMORY, gomysql.ER_OUT_OF_RESOURCES, gomysql.ER_MAX_PREPARED_STMT_COUNT_REACHED, gomysql.ER_ABORTING_CONNECTION,
		gomysql.ER_NET_READ_ERROR, gomysql.ER_NET_READ_INTERRUPTED, gomysql.ER_NET_ERROR_ON_WRITE, gomysql.ER_NET_WRITE_INTERRUPTED,
		1927, 3169, 4031, // a connection was killed, or idle
		1969, 3024, 3572, // a statement timed out, or would not wait for a lock
		3100, 3101: // group replication rolled it back
		fault = sinks.Transient
	case gomysql.ER_ACCESS_DENIED_ERROR, gomysql.ER_DBACCESS_DENIED_ERROR, gomysql.ER_TABLEACCESS_DENIED_ERROR, gomysql.ER_COLUMNACCESS_DENIED_ERROR,
		gomysql.ER_PROCACCESS_DENIED_ERROR, gomysql.ER_SPECIFIC_ACCESS_DENIED_ERROR, gomysql.ER_MUST_CHANGE_PASSWORD,
		gomysql.ER_OPTION_PREVENTS_STATEMENT, gomysql.ER_CANT_EXECUTE_IN_READ_ONLY_TRANSACTION, gomysql.ER_READ_ONLY_MODE,
		gomysql.ER_DISK_FULL, gomysql.ER_RECORD_FILE_FULL, gomysql.ER_GET_ERRNO:
		fault = sinks.BadSink
	}
	return &sinks.Failure{Fault: fault, Err: fmt.Errorf("%s (error %d)", refusal.Message, refusal.Code)}
}
