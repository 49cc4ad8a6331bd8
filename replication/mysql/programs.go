package mysql

import (
	"context"
	"slices"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"ecad/change"
	"ecad/replication/mysql/internal/statement"
)

func (l *liveCatalog) programs(name change.TableName) ([]string, error) {
	rows, err := withConn(l.ctx, l.source, func(c *connection) ([][]string, error) {
		visible, err := c.hasPrivileges(l.ctx, name.Schema, "TRIGGER", "SHOW VIEW")
		if err != nil {
			return nil, err
		}
		if !visible {
			l.source.warnOnce("a write to a table that is not watched was logged as a statement, and ecad cannot check that no trigger or view leads it to a watched one",
				change.TableName{}, "database", name.Schema,
				"fix", "let no session override binlog_format, or "+c.missingGrant("TRIGGER, SHOW VIEW", quoteName(name.Schema)+".*").Remedy)
		}
		return c.query(l.ctx, "SELECT ACTION_STATEMENT FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = "+quoteText(name.Schema)+
			" AND EVENT_OBJECT_TABLE = "+quoteText(name.Name)+" UNION ALL SELECT VIEW_DEFINITION FROM information_schema.VIEWS WHERE"+whereTable(name))
	})
	return slices.Concat(rows...), err
}

// hasPrivileges reports whether the user has the privileges on a database, or with "" on all. It does not see those of roles.
func (c *connection) hasPrivileges(ctx context.Context, database string, privileges ...string) (bool, error) {
	own := " WHERE GRANTEE = " + quoteText(c.account)
	rows, err := c.query(ctx, "SELECT PRIVILEGE_TYPE FROM information_schema.USER_PRIVILEGES"+own+
		" UNION SELECT PRIVILEGE_TYPE FROM information_schema.SCHEMA_PRIVILEGES"+own+" AND TABLE_SCHEMA = "+quoteText(database))
	held := slices.Concat(rows...)
	return !slices.ContainsFunc(privileges, func(privilege string) bool { return !slices.Contains(held, privilege) }), err
}

func (l *liveCatalog) mayNestSavepoints() (bool, error) {
	return withConn(l.ctx, l.source, func(c *connection) (bool, error) {
		if visible, err := c.hasPrivileges(l.ctx, "", "SELECT", "TRIGGER"); !visible {
			return true, err
		}
		rows, err := c.query(l.ctx, "SELECT 'TRIGGER', ACTION_STATEMENT FROM information_schema.TRIGGERS WHERE TRIGGER_SCHEMA <> 'sys' UNION ALL "+
			"SELECT ROUTINE_TYPE, ROUTINE_DEFINITION FROM information_schema.ROUTINES WHERE ROUTINE_SCHEMA <> 'sys'")
		says := func(procedure bool, word string) bool {
			return slices.ContainsFunc(rows, func(row []string) bool {
				return (row[0] == "PROCEDURE") == procedure && statement.Mentions(row[1], word)
			})
		}
		// A procedure's savepoints are those of its caller.
		return says(false, "SAVEPOINT") || says(false, "CALL") && says(true, "SAVEPOINT"), err
	})
}

// sameSavepoint finds out by trying whether the server treats two names as the same, since the collation that it uses
// for them cannot be queried.
func (l *liveCatalog) sameSavepoint(a, b string) (bool, error) {
	pair := [2]string{a, b}
	if same, known := l.savepointNames[pair]; known {
		return same, nil
	}
	same, err := withConn(l.ctx, l.source, func(c *connection) (bool, error) {
		err := c.exec(l.ctx, "START TRANSACTION READ ONLY", "SAVEPOINT "+quoteName(a), "RELEASE SAVEPOINT "+quoteName(b))
		if err != nil && errorCode(err) != gomysql.ER_SP_DOES_NOT_EXIST {
			return false, err
		}
		return err == nil, c.exec(l.ctx, "ROLLBACK")
	})
	if err != nil {
		return false, err
	}
	if l.savepointNames == nil || len(l.savepointNames) >= maxRemembered {
		l.savepointNames = map[[2]string]bool{}
	}
	l.savepointNames[pair] = same
	return same, nil
}
