package copies_test

import (
	"strings"
	"testing"

	"ecad/internal/daemon"
	"ecad/internal/testing/testserver"
)

// migration changes the table t, which is not written afterwards.
type migration struct {
	name, postgres, mysql string // without mysql, it is the same there
	harmless              bool
}

var migrations = []migration{
	{name: "add, fill, drop, rename", postgres: "alter table t add cents int; update t set cents = a * 100; alter table t drop a; alter table t rename column cents to a"},
	{name: "swapped names", postgres: "alter table t rename column a to x; alter table t rename column b to a; alter table t rename column x to b"},
	{name: "drop and add", postgres: "alter table t drop a; alter table t add a int default 7"},
	{name: "retype", postgres: "alter table t alter a type int using a + 1", mysql: "alter table t modify price decimal(6, 1)"},
	{name: "truncated partition", postgres: "truncate low", mysql: "alter table t truncate partition low"},
	{name: "dropped partition", postgres: "drop table low", mysql: "alter table t drop partition low"},
	{name: "attached partition",
		postgres: "create table more (like t); alter table more replica identity full; insert into more values (25, 5, 5, 5, 5); alter table t attach partition more for values from (20) to (30)",
		mysql:    "create table more like t; alter table more remove partitioning; insert into more values (5, 5, 5, 5, 5); alter table t exchange partition low with table more"},
	{name: "swapped table", mysql: "create table next like t; insert into next values (3, 3, 3, 3, 3); rename table t to gone, next to t"},
	{name: "table made anew", mysql: "create table next like t; insert into next values (3, 3, 3, 3, 3); drop table t; create table t (primary key (id)) select * from next"},
	{name: "index and other columns", harmless: true, postgres: "create index by_a on t (a); alter table t add extra int default 3; alter table t drop unread"},
}

func migrate(t *testing.T, server testserver.Database) {
	schema := "create table t (id int primary key, a int, b int, price decimal(6, 2), unread int) partition by range (id) "
	isPostgres := server.Dialect() == testserver.PostgresDialect
	if isPostgres {
		schema += "; create table low partition of t for values from (0) to (10); create table high partition of t for values from (10) to (20)"
	} else {
		schema += "(partition low values less than (10), partition high values less than (20))"
	}
	for i, m := range migrations {
		statements := m.postgres
		if !isPostgres && m.mysql != "" {
			statements = m.mysql
		}
		if statements == "" {
			continue
		}
		t.Run(m.name, func(t *testing.T) {
			s := newShop(t, server, schema+"; insert into t values (1, 2, 3, 4.56, 0), (11, 12, 13, 14.56, 0)", "t: id a b price")
			s.begin()
			run := func() {
				for statement := range strings.SplitSeq(statements, ";") {
					s.run(statement)
				}
			}
			if i%3 == 0 {
				s.running(func(*daemon.Daemon) { run(); s.awaitAgreement() })
			} else {
				s.audit()
				run()
			}
			s.agree()
			if m.harmless {
				s.wantRenewal("")
			} else {
				s.wantRenewal("must be taken anew")
			}
		})
	}
}

// contradiction changes a row behind the log's back, and then a column of it that the copy lacks.
func contradiction(t *testing.T, server testserver.Database) {
	s := newShop(t, server, "create table t (id int primary key, a int, unread int); insert into t values (1, 1, 0), (2, 2, 0)", "t: id a")
	s.begin()
	s.run("set sql_log_bin = 0; update t set a = a + 10; set sql_log_bin = 1; update t set unread = 1 where id = 1")
	s.agree()
	s.wantRenewal("other values")
}

// generatedColumn rounds a column that the copy lacks, and so changes one that it has.
func generatedColumn(t *testing.T, server testserver.Database) {
	s := newShop(t, server, "create table t (id int primary key, Price decimal(6, 2), cents int as (Price * 100) stored); insert into t (id, Price) values (1, 4.56)", "t: id cents")
	s.begin()
	s.run("alter table t modify Price decimal(6, 1)")
	s.agree()
}

// keysThatReadAlike has two keys that SELECT gives as one text.
func keysThatReadAlike(t *testing.T, server testserver.Database) {
	s := newShop(t, server, `create table t (k varchar(2) charset cp932 collate cp932_bin primary key, n int);
		insert into t values ('a', 0), (_cp932 x'EEE0', 1), (_cp932 x'FBFC', 2)`, "t: k n")
	s.begin()
	s.run("update t set n = 5 where n = 1; delete from t where n = 2")
	s.agree()
	s.wantRenewal("")
}
