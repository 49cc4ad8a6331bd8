package ddl

import (
	"strings"
	"testing"

	"ecad/change"
	"ecad/internal/config"
)

// FuzzRead cuts each seed at every byte too, as a dump may have been. Package e2e compares whole dumps with the catalog.
func FuzzRead(f *testing.F) {
	f.Add(`\c x
create type e as enum ('a'); alter type e add value 'b'; create domain d as numeric(3, 1)[] default (array[]); create type p as (a int);
create table if not exists s.t (a d not null, b e default 'a'::e, c int default (-1), constraint k unique (a)); create table h (like s.t) inherits (s.t);
create table y of p (a not null); create unique index i on only s.t (b); alter table s.t add primary key using index i, alter a type text, rename b to z, drop c;
copy s.t from stdin;
'
\.
select $a$ ' $a$, E'\''; /* /* */ */ drop table h;`)
	f.Add("/*M!999999\\- sandbox */\nuse d; create table `t` (a enum('x') default _utf8'x', b bit default b'1', key k (a(1))) engine=x;\n" +
		"delimiter $$\ncreate procedure p() begin select 1; end$$\ndelimiter ;\nalter table t modify a int, change b c int, add key (a), drop primary key; rename table t to u;")
	f.Fuzz(func(t *testing.T, sql string) {
		for end := len(sql); end >= max(0, len(sql)-1000); end-- {
			for _, url := range []config.DatabaseURL{"postgres://h/d", "mysql://h/d"} {
				schema, _ := Read(url, "", Script{SQL: sql[:end]})
				for i := 0; schema != nil && i < len(schema.Tables); i++ {
					checkShape(t, schema.Tables[i])
				}
			}
			if table, err := ParseColumns(change.TableName{}, sql[end:], false); err == nil {
				checkShape(t, table)
			}
		}
	})
}

func TestNothingIsMadeFromItself(t *testing.T) {
	for sql, want := range map[string]string{
		"create table t (a int) inherits (t)":                                        "no statement before it makes",
		"create table t partition of t default":                                      "no statement before it makes",
		"create table t (a int, like t)":                                             "no statement before it makes",
		"create table u (a int) inherits (t); create table t (b int) inherits (u)":   "no statement before it makes",
		"create table t (a int); create table t (b int) inherits (t)":                "",
		"create domain d as d; create domain d as d[]; create table t (a d)":         "",
		"create type p as (a p); create table t of p; alter table t inherit t":       "",
		"create table t (a int); alter table t attach partition t for values in (1)": "",
	} {
		_, mistakes := Read("postgres://h/d", "", Script{SQL: sql + "; alter table t add z int;"})
		if (want == "") != (mistakes == nil) || !strings.Contains(mistakes.Error(), want) {
			t.Errorf("%s: got %v, want %q", sql, mistakes, want)
		}
	}
}

func checkShape(t *testing.T, table *Table) {
	for _, at := range table.Key {
		if at < 0 || !table.Details[at].NotNull {
			t.Errorf("%+v has a key over a column that is missing or may be null", table)
		}
	}
}
