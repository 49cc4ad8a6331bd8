package mysql

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"ecad/change"
	"ecad/internal/sqlconn"
	"ecad/replication"
	"ecad/replication/internal/result"
	"ecad/replication/mysql/internal/cell"
)

// userSession runs a user's statements.
type userSession struct {
	*connection
	visible string // the last transaction that was waited for
	limit   int    // the seconds after which the server gives up on a statement
	tables  map[change.TableName]*catalogTable
}

// OpenSession implements replication.Querier.
func (s *source) OpenSession(ctx context.Context) (replication.Session, error) {
	c, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.exec(ctx, "USE "+quoteName(s.address.Database), "SET SESSION TRANSACTION READ ONLY"); err != nil {
		c.close()
		return nil, err
	}
	c.socket.timeout = 0 // each statement has a deadline
	return &userSession{connection: c, tables: map[change.TableName]*catalogTable{}}, nil
}

func (u *userSession) Close() { u.close() }

var oneGTID = regexp.MustCompile(`^[0-9a-f-]{36}(:\w+)?:\d+$`)

func (u *userSession) Query(ctx context.Context, statement replication.Statement, after change.Commit) ([]change.Row, error) {
	rows, err := u.read(ctx, statement, after)
	refusal, refused := errors.AsType[*gomysql.MyError](err)
	switch errorCode(err) {
	case gomysql.ER_LOCK_WAIT_TIMEOUT, gomysql.ER_LOCK_DEADLOCK, gomysql.ER_SERVER_SHUTDOWN, gomysql.ER_QUERY_INTERRUPTED,
		1927, 4031: // MariaDB's killed connection, and MySQL's idle one
	default:
		if refused {
			err = result.Refused(refusal.Message)
		}
	}
	return rows, err
}

func (u *userSession) read(ctx context.Context, statement replication.Statement, after change.Commit) (rows []change.Row, err error) {
	if err := u.begin(ctx, after); err != nil {
		return nil, err
	}
	var formats []cell.Format
	var origins []*gomysql.Field
	table, budget := &change.Table{}, result.Budget{Limit: statement.MaxBytes}
	err = u.do(ctx, func() error {
		prepared, err := u.client.Prepare(statement.SQL)
		switch {
		case err != nil:
			return err
		case prepared.ColumnNum() == 0:
			return result.Refused("it returns no rows")
		case prepared.ParamNum() != len(statement.Args):
			return result.Refused(fmt.Sprintf("it has %d placeholders (?), and there are %d args", prepared.ParamNum(), len(statement.Args)))
		}
		var reply gomysql.Result
		var tooLarge error
		err = prepared.ExecuteSelectStreaming(&reply, func(values []gomysql.FieldValue) (err error) {
			row := change.Row{Table: table}
			for i := range values {
				if row.Data, err = formats[i].AppendSelected(row.Data, &values[i]); err != nil {
					return err
				}
			}
			rows, tooLarge = append(rows, row), budget.Spend(len(row.Data))
			return tooLarge
		}, func(reply *gomysql.Result) error {
			origins = reply.Fields
			for _, field := range reply.Fields {
				formats = append(formats, formatOfField(field))
				table.Columns = append(table.Columns, formats[len(formats)-1].Column(string(field.Name)))
			}
			return nil
		}, sqlconn.MySQLArguments(statement.Args)...)
		if tooLarge != nil {
			return tooLarge
		} else if err != nil {
			return err
		}
		return prepared.Close()
	})
	if err == nil {
		err = u.exec(ctx, "ROLLBACK")
	}
	if err == nil && u.mariaDB {
		err = u.markJSON(ctx, table, origins)
	}
	return rows, err
}

func (u *userSession) begin(ctx context.Context, after change.Commit) error {
	// Closing the connection would not stop a statement, so the server gets the deadline too.
	if deadline, limited := ctx.Deadline(); limited {
		if limit := int(math.Ceil(time.Until(deadline).Seconds())) + 1; limit != u.limit {
			u.limit = limit
			if err := u.exec(ctx, u.pick(fmt.Sprint("SET max_execution_time = ", 1000*limit), fmt.Sprint("SET max_statement_time = ", limit))); err != nil {
				return err
			}
		}
	}
	// A commit is in the log a moment before other sessions see it.
	if after.ID != "" && after.Position != u.visible && oneGTID.MatchString(after.Position) {
		if err := u.exec(ctx, fmt.Sprintf("DO WAIT_FOR_EXECUTED_GTID_SET(%s, %d)", quoteText(after.Position), u.limit)); err != nil {
			return err
		}
		u.visible = after.Position
	}
	return u.exec(ctx, "START TRANSACTION READ ONLY")
}

// markJSON finds MariaDB's JSON columns, which a result describes as text.
func (u *userSession) markJSON(ctx context.Context, table *change.Table, origins []*gomysql.Field) (err error) {
	for i, field := range origins {
		if field.Type != gomysql.MYSQL_TYPE_BLOB || table.Columns[i].Kind != change.TextColumn || len(field.OrgTable) == 0 {
			continue
		}
		name := change.TableName{Schema: string(field.Schema), Name: string(field.OrgTable)}
		origin, known := u.tables[name]
		if !known {
			if origin, err = u.describe(ctx, name); err != nil && !needsPerson(err) {
				return err
			}
			u.tables[name] = origin
		}
		if origin != nil {
			if column := origin.column(string(field.OrgName)); column != nil && column.format.Type == cell.TextJSON {
				table.Columns[i].Kind = change.JSONColumn
			}
		}
	}
	return nil
}

var fieldTypes = map[byte]cell.Type{
	gomysql.MYSQL_TYPE_TINY: cell.Integer, gomysql.MYSQL_TYPE_SHORT: cell.Integer, gomysql.MYSQL_TYPE_INT24: cell.Integer,
	gomysql.MYSQL_TYPE_LONG: cell.Integer, gomysql.MYSQL_TYPE_LONGLONG: cell.Integer, gomysql.MYSQL_TYPE_YEAR: cell.Year,
	gomysql.MYSQL_TYPE_BIT: cell.Bit, gomysql.MYSQL_TYPE_DECIMAL: cell.Decimal, gomysql.MYSQL_TYPE_NEWDECIMAL: cell.Decimal,
	gomysql.MYSQL_TYPE_FLOAT: cell.Float, gomysql.MYSQL_TYPE_DOUBLE: cell.Double,
	gomysql.MYSQL_TYPE_DATE: cell.Date, gomysql.MYSQL_TYPE_TIME: cell.Time, gomysql.MYSQL_TYPE_DATETIME: cell.DateTime,
	gomysql.MYSQL_TYPE_TIMESTAMP: cell.Timestamp, gomysql.MYSQL_TYPE_JSON: cell.BinaryJSON,
	gomysql.MYSQL_TYPE_GEOMETRY: cell.Geometry, gomysql.MYSQL_TYPE_VECTOR: cell.Vector,
}

func formatOfField(field *gomysql.Field) cell.Format {
	const binaryCollation = 63
	t, listed := fieldTypes[field.Type]
	switch {
	case listed:
	case field.Flag&gomysql.SET_FLAG != 0:
		t = cell.Set
	case field.Charset == binaryCollation:
		t = cell.Bytes
	default:
		t = cell.Text
	}
	return cell.Format{Type: t, Charset: cell.UTF8, Scale: min(int(field.Decimal), 6)}
}
