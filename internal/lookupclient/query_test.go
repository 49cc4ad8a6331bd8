package lookupclient

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"
	"time"

	"ecad/change"
	"ecad/internal/testing/testserver"
	"ecad/replication"
	"ecad/replication/mysql"
	"ecad/replication/postgres"
	"ecad/rules"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type database struct {
	*testing.T
	*sql.DB
	client *Client
	after  change.Commit
}

func open(t *testing.T, server testserver.Database, schema string) *database {
	t.Cleanup(server.Close)
	name := must(server.Create())
	var source replication.Source
	if server.Dialect() == testserver.PostgresDialect {
		source = must(postgres.New(server.URL(name), "ecad", nil))
	} else {
		source = must(mysql.New(server.URL(name), "ecad", nil))
	}
	d := &database{T: t, DB: must(server.Open(name)), client: New(source, nil)}
	t.Cleanup(func() { d.client.Close(); source.Close(); d.Close() })
	must(d.Exec(schema))
	return d
}

// expect takes the args as JSON, and wants either a result or a part of an error.
func (d *database) expect(timeout time.Duration, statement, args, want string) {
	d.Helper()
	query := &rules.Query{SQL: statement, Args: must(change.ParseJSON([]byte(args))).Items(), After: d.after}
	query.Timeout = timeout
	rows, err := d.client.Asker(d.Context()).Query(query)
	if got := string(rows.AppendJSON(nil)); err == nil && got != want || err != nil && (want[0] == '[' || !strings.Contains(err.Error(), want)) {
		d.Errorf("%s\n got %s, %v\nwant %s", statement, got, err, want)
	}
}

// interrupt ends the context of a statement that would outlast the test.
func (d *database) interrupt(statement string) {
	d.Helper()
	ctx, cancel := context.WithCancel(d.Context())
	time.AfterFunc(100*time.Millisecond, cancel)
	query := &rules.Query{SQL: statement}
	query.Timeout = time.Hour
	if _, err := d.client.Asker(ctx).Query(query); !errors.Is(err, context.Canceled) {
		d.Errorf("%s: got %v", statement, err)
	}
}

func TestQueriesOnPostgres(t *testing.T) {
	t.Parallel()
	d := open(t, must(testserver.StartPostgres(testserver.PostgresOptions{})), `
		create type mood as enum ('ok');
		create table t (id bigint, n numeric(25,2), f real, b bool, s text, y bytea, j jsonb, at timestamptz, a mood[], p point);
		insert into t values (1, 12345678901234567890.10, 1.1, true, '', 'hi', '{"a": 1.0}', '2026-03-01 10:30:00.12+01', '{ok,null}', '(1,2)');
		create sequence counter`)
	d.expect(longTimeout, "select * from t where n = $1", "[12345678901234567890.1]",
		`[{"id":1,"n":12345678901234567890.10,"f":1.1,"b":true,"s":"","y":"aGk=","j":{"a":1.0},"at":"2026-03-01T09:30:00.12Z","a":["ok",null],"p":{"type":"Point","coordinates":[1,2]}}]`)
	d.expect(longTimeout, "select $1::text as a, $2::text[] as b, $3::jsonb as c, $4::int as d", `["'; drop table t; --", ["\"\\,}", null], [1], null]`,
		`[{"a":"'; drop table t; --","b":["\"\\,}",null],"c":[1],"d":null}]`)
	d.expect(longTimeout, "select id from t where s = $1", `[""]`, `[{"id":1}]`)
	d.expect(longTimeout, "select id from t where id = any($1)", "[[2, 3]]", "[]")
	d.expect(longTimeout, "delete from t", "[]", "read-only")
	d.expect(longTimeout, "select nextval('counter')", "[]", "read-only")
	d.expect(longTimeout, "commit; delete from t", "[]", "multiple commands")
	d.expect(longTimeout, "select $1::int, $2::int", "[1]", "refused")
	d.expect(longTimeout, "select 1 as a, 2 as a", "[]", "rename one")
	d.expect(longTimeout, "select repeat('x', 1000000) from generate_series(1, 100)", "[]", "over 16 MiB")
	d.expect(200*time.Millisecond, "select pg_sleep(60)", "[]", "timeout of 200ms")
	d.interrupt("select pg_sleep(3600)")
	d.expect(longTimeout, "select count(*) from t", "[]", `[{"count":1}]`)
	must(d.Exec("select pg_terminate_backend(pid) from pg_stat_activity where application_name = 'ecad'"))

	// A transaction that is in the log, but not yet visible, looks like this one.
	writer := must(d.Begin())
	if err := writer.QueryRow("insert into t (id) values (2) returning pg_current_xact_id()::text").Scan(&d.after.ID); err != nil {
		t.Fatal(err)
	}
	d.expect(200*time.Millisecond, "select count(*) from t", "[]", "timeout")
	time.AfterFunc(100*time.Millisecond, func() { _ = writer.Commit() })
	d.expect(longTimeout, "select count(*) from t", "[]", `[{"count":2}]`)
}

func TestQueriesOnMySQLAndMariaDB(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testserver.MySQLOptions) (*testserver.MySQL, error){
		"mysql": testserver.StartMySQL, "mariadb": testserver.StartMariaDB,
	} {
		t.Run(name, func(t *testing.T) {
			d := open(t, must(start(testserver.MySQLOptions{})), `
				create table t (id bigint unsigned, n decimal(25,2), f float, s varchar(9) charset latin1, y blob, j json,
					at timestamp(3) null, d date, c time(1), e enum('ok'), m set('a', 'b'), bits bit(9), p point);
				set time_zone = '+00:00';
				insert into t values (18446744073709551615, 12345678901234567890.10, 1.1, 'é', 'hi', '{"a": 1}',
					'2026-03-01 09:30:00.12', '2026-03-01', '09:30:00.5', 'ok', 'a,b', 257, point(1, 2));
				insert into t (n) values (12345678901234567890.11)`)
			d.expect(longTimeout, "select * from t where n = ?", "[12345678901234567890.1]",
				`[{"id":18446744073709551615,"n":12345678901234567890.10,"f":1.1,"s":"é","y":"aGk=","j":{"a":1},"at":"2026-03-01T09:30:00.12Z",`+
					`"d":"2026-03-01","c":"09:30:00.5","e":"ok","m":["a","b"],"bits":257,"p":{"type":"Point","coordinates":[1,2]}}]`)
			d.expect(longTimeout, "select ? as a, ? as b", `["'; drop table t; --", null]`, `[{"a":"'; drop table t; --","b":null}]`)
			d.expect(longTimeout, "delete from t", "[]", "refused")
			d.expect(longTimeout, "drop table t", "[]", "refused")
			d.expect(longTimeout, "select ?, ?", "[1]", "2 placeholders")
			d.expect(longTimeout, "select repeat('x', 9000000) from t", "[]", "over 16 MiB")
			d.expect(200*time.Millisecond, "select sleep(60)", "[]", "timeout of 200ms")
			d.interrupt("select sleep(3600)")
			d.expect(longTimeout, "select count(*) as n from t", "[]", `[{"n":2}]`)
			if name == "mysql" {
				d.after = change.Commit{ID: "x", Position: "3e11fa47-71ca-11e1-9e33-c80aa9429562:23"}
				d.expect(200*time.Millisecond, "select 1", "[]", "timeout")
			}
		})
	}
}
