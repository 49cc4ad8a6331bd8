package mysql

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	gomysql "github.com/go-mysql-org/go-mysql/mysql"

	"ecad/change"
	"ecad/replication"
)

const (
	shortRetention   = 24 * time.Hour
	advisedRetention = 7 * 24 * time.Hour
)

// inspection collects what Check finds.
type inspection struct {
	*connection
	problems []*replication.Problem
}

func (s *source) Check(ctx context.Context, tables []change.TableName) ([]*replication.Problem, error) {
	problems, err := ask(ctx, s, func(c *connection) ([]*replication.Problem, error) {
		in := &inspection{connection: c}
		err := in.inspect(ctx, s, tables)
		return in.problems, err
	})
	if refused, ok := errors.AsType[*replication.Problem](err); ok {
		return append(problems, refused), nil
	}
	return problems, err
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
	if err := in.note(s.probeDump(ctx)); err != nil {
		return err
	}
	for _, name := range tables {
		if err := in.note(in.table(ctx, s, name)); err != nil {
			return err
		}
	}
	return nil
}

// note keeps a Problem, once, and returns any other error.
func (in *inspection) note(err error) error {
	problem, ok := errors.AsType[*replication.Problem](err)
	if !ok {
		return err
	}
	if !slices.ContainsFunc(in.problems, func(p *replication.Problem) bool { return *p == *problem }) {
		in.problems = append(in.problems, problem)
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
	rows, err := in.query(ctx, "SHOW GLOBAL VARIABLES WHERE Variable_name LIKE 'binlog%' OR Variable_name IN "+
		"('gtid_mode', 'log_slave_updates', 'log_replica_updates', 'expire_logs_days')")
	if err != nil {
		return err
	}
	values := map[string]string{}
	for _, row := range rows {
		values[row[0]] = row[1]
	}
	for _, need := range [][2]string{{"binlog_format", "ROW"}, {"binlog_row_image", "FULL"}, {"binlog_row_metadata", "FULL"}, {"binlog_row_value_options", ""}} {
		if value, exists := values[need[0]]; exists && value != need[1] {
			in.add(replication.Blocking, fmt.Sprintf("%s is %s, and ecad needs %s", need[0], value, quoteText(need[1])),
				setStatement(in.mariaDB, need[0], quoteText(need[1]))+" then reconnect the application")
		}
	}
	if mode := values["gtid_mode"]; !in.mariaDB && mode != "ON" {
		in.add(replication.Warning, "gtid_mode is "+mode+", so ecad cannot follow a failover",
			"SET PERSIST enforce_gtid_consistency = ON; then SET PERSIST gtid_mode = OFF_PERMISSIVE, ON_PERMISSIVE and ON in turn")
	}
	in.retention(values)
	if values["log_slave_updates"] == "OFF" || values["log_replica_updates"] == "OFF" {
		// Without the privilege to ask, the server is taken to be a primary.
		if sources, _ := in.query(ctx, "SHOW REPLICA STATUS"); len(sources) > 0 {
			name := in.pick("log_replica_updates", "log_slave_updates")
			in.add(replication.Blocking, "the server is a replica with "+name+" OFF, so its binlog lacks what it replicates",
				"put "+name+"=ON under [mysqld] in its option file and restart it, or point source.url at the primary")
		}
	}
	return nil
}

func (in *inspection) retention(values map[string]string) {
	seconds, _ := strconv.ParseFloat(values["binlog_expire_logs_seconds"], 64)
	if days, _ := strconv.ParseFloat(values["expire_logs_days"], 64); seconds == 0 {
		seconds = days * 24 * 3600
	}
	if seconds > 0 && seconds < shortRetention.Seconds() && values["binlog_expire_logs_auto_purge"] != "OFF" {
		in.add(replication.Warning,
			fmt.Sprintf("binlog_expire_logs_seconds keeps the binlog for only %s: if ecad is down for longer, changes are lost", time.Duration(seconds)*time.Second),
			setStatement(in.mariaDB, "binlog_expire_logs_seconds", fmt.Sprint(int(advisedRetention.Seconds()))))
	}
}

func (in *inspection) filters(ctx context.Context, tables []change.TableName) error {
	status, err := in.logStatus(ctx)
	if err != nil {
		return err
	}
	lists := func(list, database string) bool { return slices.Contains(strings.Split(list, ","), database) }
	for _, table := range tables {
		if status.onlyDatabases != "" && !lists(status.onlyDatabases, table.Schema) {
			in.add(replication.Blocking, "binlog_do_db leaves the database "+table.Schema+" out of the binlog",
				"add binlog_do_db="+table.Schema+" to the server's option file, and restart it")
		} else if status.onlyDatabases == "" && lists(status.ignoredDB, table.Schema) {
			in.add(replication.Blocking, "binlog_ignore_db leaves the database "+table.Schema+" out of the binlog",
				"remove binlog_ignore_db="+table.Schema+" from the server's option file, and restart it")
		}
	}
	return nil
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
	return c.needing("REPLICATION SLAVE", "*.*", err)
}

func (in *inspection) table(ctx context.Context, s *source, name change.TableName) error {
	err := in.exec(ctx, "SELECT * FROM "+quoteTable(name)+" LIMIT 0")
	if code := errorCode(err); err != nil && code != gomysql.ER_NO_SUCH_TABLE && code != gomysql.ER_BAD_DB_ERROR {
		return in.needing("SELECT", quoteTable(name), err)
	}
	table, err := in.describe(ctx, name)
	if err != nil {
		return err
	}
	if table == nil {
		return noSuchTable(name)
	}
	in.problems = append(in.problems, table.obstacles()...)
	if err := in.note(s.loadCharsets(ctx, table)); err != nil {
		return err
	}
	for _, key := range table.cascadingKeys {
		in.add(replication.Warning,
			fmt.Sprintf("the foreign key %s cascades into %s, and the server does not log cascaded changes: "+
				"no row rule fires for them, though lookups, size: all and channels see them", key, name),
			"if a row rule must see them, change those rows in the application, or use MySQL 9.6 or later")
	}
	// The privilege is checked before the table is looked for, so this locks nothing.
	err = in.exec(ctx, "LOCK TABLES "+quoteName(name.Schema)+".`ecad privilege check` READ", "UNLOCK TABLES")
	if errorCode(err) == gomysql.ER_DBACCESS_DENIED_ERROR {
		in.add(replication.Warning, fmt.Sprintf("%s lacks the privilege LOCK TABLES on %s, which lookups, channels and backfills need", in.account, name.Schema),
			fmt.Sprintf("GRANT LOCK TABLES ON %s.* TO %s;", quoteName(name.Schema), in.account))
	} else if errorCode(err) == 0 {
		return err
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
