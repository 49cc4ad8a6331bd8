package mysql

import (
	"encoding/binary"
	"fmt"

	binlog "github.com/go-mysql-org/go-mysql/replication"

	"ecad/change"
	"ecad/replication"
	"ecad/replication/mysql/internal/cell"
	"ecad/replication/mysql/internal/statement"
)

// query handles an event that holds SQL. The text never reaches an error or the log: it may hold rows' data.
func (d *decoder) query(eventType binlog.EventType, body []byte) error {
	variables, database, text, err := splitQuery(eventType, body)
	if err != nil {
		return err
	}
	if string(text) == "BEGIN" {
		d.txn.explicit = true
		return nil
	}
	mode, collation := readSession(variables)
	charset, err := d.shapes.charset(collation)
	if err != nil {
		return err
	}
	if charset != nil && charset != cell.UTF8 {
		text = charset.Append(nil, text)
	}
	sql := string(text)
	if !d.txn.explicit {
		d.txn.outcome = replication.Commit
	}
	switch parsed := statement.Parse(sql, string(database), mode); parsed.Kind {
	case statement.Begin:
		d.txn.explicit, d.txn.outcome = true, 0
	case statement.Commit:
		d.txn.outcome = replication.Commit
	case statement.Rollback:
		d.txn.outcome = replication.Rollback
	case statement.XACommit:
		d.txn.outcome, d.txn.xaName = replication.CommitPrepared, parsed.Name
	case statement.XARollback:
		d.txn.outcome, d.txn.xaName = replication.RollbackPrepared, parsed.Name
	case statement.Savepoint:
		return d.out.mark(replication.Savepoint, parsed.Name)
	case statement.RollbackTo:
		return d.out.mark(replication.RollbackTo, parsed.Name)
	case statement.Truncate:
		return d.truncate(parsed.Tables[0])
	case statement.Write:
		return d.loggedAsStatement(parsed.Tables)
	case statement.Call:
		if len(d.shapes.watched) > 0 {
			return d.skipGap(&replication.Gap{Remedy: d.rowFormatRemedy(), Cause: fmt.Sprintf(
				"a stored function in %s was logged as a statement (binlog_format was not ROW), and may have written to a watched table", d.place())})
		}
	default:
		d.shapes.schemaChanged(sql)
		return d.altered(parsed)
	}
	return nil
}

func splitQuery(eventType binlog.EventType, body []byte) (variables, database, text []byte, err error) {
	variablesAt := 13
	if eventType == binlog.EXECUTE_LOAD_QUERY_EVENT {
		variablesAt += 13
	}
	if len(body) < variablesAt {
		return nil, nil, nil, errMalformed
	}
	databaseAt := variablesAt + int(binary.LittleEndian.Uint16(body[11:]))
	textAt := databaseAt + int(body[8]) + 1
	if len(body) < textAt {
		return nil, nil, nil, errMalformed
	}
	if text = body[textAt:]; eventType == binlog.MARIADB_QUERY_COMPRESSED_EVENT {
		if text, err = cell.Inflate(text); err != nil {
			return nil, nil, nil, errMalformed
		}
	}
	return body[variablesAt:databaseAt], body[databaseAt : textAt-1], text, nil
}

// readSession finds sql_mode and the client's character set, which are among the first status variables.
func readSession(variables []byte) (mode statement.Mode, collation uint64) {
	const flags, sqlMode, autoIncrement, charset, catalog = 0, 1, 3, 4, 6
	for len(variables) > 2 {
		code, value, size := variables[0], variables[1:], 4
		switch code {
		case flags, autoIncrement:
		case sqlMode:
			size = 8
			mode = statement.Mode(cell.LittleEndian(value[:min(size, len(value))]))
		case catalog:
			size = 1 + int(value[0])
		case charset:
			return mode, cell.LittleEndian(value[:2])
		default:
			return mode, 0
		}
		variables = value[min(size, len(value)):]
	}
	return mode, 0
}

func (d *decoder) truncate(table change.TableName) error {
	name, watched := d.shapes.watches(table)
	if !watched {
		return nil
	}
	return d.out.write(&change.Change{Op: change.Truncate, Table: &change.Table{TableName: name}})
}

func (d *decoder) loggedAsStatement(tables []change.TableName) error {
	for _, table := range tables {
		name, written, err := d.shapes.writtenThrough(table)
		if err != nil {
			return err
		}
		if written {
			return d.tableGap(name, "as a statement (binlog_format was not ROW)", d.rowFormatRemedy())
		}
	}
	return nil
}

func (d *decoder) rowFormatRemedy() string {
	return d.shapes.setting("binlog_format", "ROW") + " and let no session override it"
}

// altered reports the watched tables that a statement changed without logging rows.
func (d *decoder) altered(parsed statement.Statement) error {
	for _, name := range d.shapes.watchedAmong(parsed.Tables) {
		if parsed.Kind == statement.Discard {
			d.log.Warn("a watched table, or a partition or tablespace of it, was renamed, dropped or replaced; the server logs no rows for that, so no rule fires",
				"table", name.String(), "position", d.place())
		}
		if err := d.out.altered(name, d.shapes.alteration(parsed, name)); err != nil {
			return err
		}
	}
	return nil
}
