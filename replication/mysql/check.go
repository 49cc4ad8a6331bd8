package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"ecad/change"
	"ecad/replication"
)

// inspection collects what Check finds.
type inspection struct {
	*connection
	problems  []*replication.Problem
	noted     map[replication.Problem]bool
	lockTried map[string]bool // by database

	cascadedInto []*catalogTable
}

func newInspection(c *connection) *inspection {
	return &inspection{connection: c, noted: map[replication.Problem]bool{}, lockTried: map[string]bool{}}
}

func (s *source) Check(ctx context.Context, tables []change.TableName) ([]*replication.Problem, error) {
	problems, err := withConn(ctx, s, func(c *connection) ([]*replication.Problem, error) {
		in := newInspection(c)
		err := in.inspect(ctx, s, tables)
		return in.problems, err
	})
	if refused, ok := errors.AsType[*replication.Problem](err); ok {
		return append(problems, refused), nil
	}
	if err != nil {
		return problems, err
	}
	return append(problems, s.checkStandbys(ctx, tables)...), nil
}

func (in *inspection) inspect(ctx context.Context, s *source, tables []change.TableName) error {
	if in.mariaDB && !in.atLeast(10, 5) || !in.atLeast(8, 0) {
		return &replication.Problem{Cause: "the server is version " + in.version + ", whose binlog has no column names",
			Remedy: "upgrade to MySQL 8.0 or MariaDB 10.5, or later"}
	}
	if err := in.settings(ctx); err != nil {
		return err
	}
	if err := in.note(in.filters(ctx, tables)); err != nil {
		return err
	}
	if err := in.note(in.replica(ctx, tables)); err != nil {
		return err
	}
	if err := in.note(s.probeDump(ctx)); err != nil {
		return err
	}
	found, err := in.readTables(ctx, tables)
	if err != nil {
		return err
	}
	for _, name := range tables {
		before := len(in.problems)
		if err := in.note(in.table(ctx, s, name, found[name])); err != nil {
			return err
		}
		for _, problem := range in.problems[before:] {
			problem.Table = name
		}
	}
	if len(in.cascadedInto) > 0 {
		in.problems = append(in.problems, cascadeWarning(in.cascadedInto))
	}
	return nil
}

// note keeps a Problem, once, and returns any other error.
func (in *inspection) note(err error) error {
	problem, ok := errors.AsType[*replication.Problem](err)
	if !ok {
		return err
	}
	if !in.noted[*problem] {
		in.problems, in.noted[*problem] = append(in.problems, problem), true
	}
	return nil
}

func (in *inspection) add(severity replication.Severity, cause, remedy string) {
	_ = in.note(&replication.Problem{Severity: severity, Cause: cause, Remedy: remedy})
}

func setStatement(mariaDB bool, name, value string) string {
	if mariaDB {
		return fmt.Sprintf("SET GLOBAL %s = %s; (also in the server's option file)", name, value)
	}
	return fmt.Sprintf("SET PERSIST %s = %s;", name, value)
}

func (in *inspection) settings(ctx context.Context) error {
	values, err := in.namedValues(ctx, "SHOW GLOBAL VARIABLES WHERE Variable_name LIKE 'binlog%' OR Variable_name IN "+
		"('gtid_mode', 'expire_logs_days', 'basedir', 'aurora_version')")
	if err != nil {
		return err
	}
	needs := [][2]string{{"binlog_format", "ROW"}, {"binlog_row_image", "FULL"}, {"binlog_row_metadata", "FULL"}}
	if !in.mariaDB {
		needs = append(needs, [2]string{"binlog_row_value_options", ""})
	}
	for _, need := range needs {
		if value, shown := values[need[0]]; !shown {
			in.add(replication.Warning, fmt.Sprintf("ecad cannot check that %s is %s: the server does not show it", need[0], quoteText(need[1])),
				"point source.url straight at a MySQL or MariaDB server")
		} else if value != need[1] {
			in.add(replication.Blocking, fmt.Sprintf("%s is %s, and ecad needs %s", need[0], value, quoteText(need[1])),
				setStatement(in.mariaDB, need[0], quoteText(need[1]))+" then reconnect the application")
		}
	}
	if mode := values["gtid_mode"]; !in.mariaDB && mode != "ON" {
		in.add(replication.Warning, "gtid_mode is "+mode+", so ecad cannot follow a failover",
			"SET PERSIST enforce_gtid_consistency = ON; then SET PERSIST gtid_mode = OFF_PERMISSIVE, ON_PERMISSIVE and ON in turn")
	}
	return in.retention(ctx, values)
}

func (in *inspection) filters(ctx context.Context, tables []change.TableName) error {
	status, err := in.logStatus(ctx)
	if err != nil {
		return err
	}
	for _, table := range tables {
		switch in.databaseFilter("binlog", status.onlyDatabases, status.ignoredDB, table.Schema) {
		case "binlog_do_db":
			in.add(replication.Blocking, "binlog_do_db leaves the database "+table.Schema+" out of the binlog",
				"add binlog_do_db="+table.Schema+" to the server's option file, and restart it")
		case "binlog_ignore_db":
			in.add(replication.Blocking, "binlog_ignore_db leaves the database "+table.Schema+" out of the binlog",
				"remove binlog_ignore_db="+table.Schema+" from the server's option file, and restart it")
		}
	}
	if status.onlyDatabases != "" || status.ignoredDB != "" {
		in.add(replication.Warning, "binlog_do_db or binlog_ignore_db is set, and the server filters TRUNCATE, ALTER and other statements by the session's "+
			"default database: ecad misses those that are run on a watched table from a database that is not logged",
			"remove both from the server's option file and restart it, or USE the table's database before such statements")
	}
	return nil
}

// databaseFilter names the option of a pair, PREFIX_do_db and PREFIX_ignore_db, that leaves a database out, if one does.
func (c *connection) databaseFilter(prefix, only, ignored, database string) string {
	switch {
	case only != "" && !c.lists(only, database):
		return prefix + "_do_db"
	case only == "" && c.lists(ignored, database):
		return prefix + "_ignore_db"
	}
	return ""
}

// lists reports whether a name is among names with commas between them.
func (c *connection) lists(names, name string) bool {
	return strings.Contains(","+c.fold(names)+",", ","+c.fold(name)+",")
}

// probeDump asks for a file that does not exist: the server checks the privilege first.
func (s *source) probeDump(ctx context.Context) error {
	c, err := s.connect(ctx)
	if err != nil {
		return err
	}
	defer c.abort()
	err = c.do(ctx, func() error {
		c.client.ResetSequence()
		if err := c.client.WritePacket(dumpCommand(&position{file: &logFile{name: "ecad-privilege-check"}, offset: firstOffset})); err != nil {
			return err
		}
		return newPacketReader(c.client.Conn.Conn).awaitEvent()
	})
	if errorCode(err) == gomysql.ER_MASTER_FATAL_ERROR_READING_BINLOG {
		return nil
	}
	return c.explainDenial("REPLICATION SLAVE", "*.*", err)
}

// table takes what readTables found, which may be nil.
func (in *inspection) table(ctx context.Context, s *source, name change.TableName, table *catalogTable) error {
	if table == nil || !table.readable {
		if err := in.mayRead(ctx, name); err != nil {
			return err
		}
	}
	if table == nil {
		return noSuchTable(name)
	}
	if err := in.readDefinition(ctx, table); err != nil {
		return err
	}
	in.problems = append(in.problems, table.obstacles()...)
	if err := in.note(s.loadCharsets(ctx, table)); err != nil {
		return err
	}
	if len(table.cascadingKeys) > 0 {
		in.cascadedInto = append(in.cascadedInto, table)
	}
	if slices.Contains(proxyEngines, strings.ToUpper(table.engine)) {
		in.add(replication.Warning, fmt.Sprintf("%s is a %s table, whose rows are kept elsewhere: ecad misses the changes that are made to them there", name, table.engine),
			"watch the tables that hold the rows")
	}
	return in.lockPrivilege(ctx, name.Schema)
}

var proxyEngines = []string{"MRG_MYISAM", "FEDERATED", "SPIDER", "CONNECT"}

func (in *inspection) lockPrivilege(ctx context.Context, database string) error {
	if in.lockTried[database] {
		return nil
	}
	in.lockTried[database] = true
	// The privilege is checked before the table is looked for, so this locks nothing.
	err := in.exec(ctx, "LOCK TABLES "+quoteName(database)+".`ecad privilege check` READ", "UNLOCK TABLES")
	switch errorCode(err) {
	case 0:
		return err
	case gomysql.ER_NO_SUCH_TABLE, gomysql.ER_TABLEACCESS_DENIED_ERROR: // the second is about SELECT, which may be granted table by table
	case gomysql.ER_DBACCESS_DENIED_ERROR:
		in.add(replication.Warning, fmt.Sprintf("%s lacks the privilege LOCK TABLES on %s, which lookups, channels and backfills need", in.account, database),
			in.missingGrant("LOCK TABLES", quoteName(database)+".*").Remedy)
	default:
		in.add(replication.Warning, fmt.Sprintf("ecad cannot check that it may lock tables in %s, which lookups, channels and backfills need: %v", database, err),
			"see that "+in.account+" can run LOCK TABLES there")
	}
	return nil
}

func noSuchTable(name change.TableName) *replication.Problem {
	return &replication.Problem{Cause: "there is no table " + name.String(), Remedy: "create it, or correct the name in the config; a view cannot be watched"}
}

// obstacles lists why the table's rows cannot be read.
func (t *catalogTable) obstacles() (problems []*replication.Problem) {
	add := func(cause, remedy string) {
		problems = append(problems, &replication.Problem{Cause: cause, Remedy: remedy})
	}
	if t.versioned {
		add(t.name.String()+" is system-versioned: the binlog mixes its history with its rows", unversionRemedy(t.name))
	}
	for _, column := range t.columns {
		if column.oldTemporal {
			add(fmt.Sprintf("column %s of %s is in MariaDB's old temporal format, whose size the binlog does not give", column.name, t.name), rebuildRemedy(t.name))
		}
	}
	return problems
}

func unversionRemedy(table change.TableName) string {
	return "ALTER TABLE " + quoteTable(table) + " DROP SYSTEM VERSIONING;"
}

func rebuildRemedy(table change.TableName) string {
	return "SET GLOBAL mysql56_temporal_format = ON; ALTER TABLE " + quoteTable(table) + " FORCE;"
}
