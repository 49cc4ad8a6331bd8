package config

import (
	"strings"
	"testing"
)

const sqlHeader = header + "  db: {sql: {}}\n  my: {sql: {url: 'mysql://u@h/db'}}\nrules:\n- name: r\n  on: {table: t}\n"

func TestSQLDefaults(t *testing.T) {
	c := mustParse(t, sqlHeader+`  do: {sink: db, sql: "/* why */ -- note\n (SELECT $1)", args: new.id}`)
	if sink, _ := c.Sinks.Get("db"); sink.SQL.URL != c.Source.URL || c.MaxCascade != 16 || len(c.Rules[0].Do[0].Args) != 1 {
		t.Errorf("got %+v, max_cascade %d", sink.SQL, c.MaxCascade)
	}
}

func TestSQLMistakes(t *testing.T) {
	const replace = "do: {sink: db, table: t, mode: replace}"
	for text, want := range map[string]string{
		"do: {sink: db}": "10:7: an action for a sql sink needs one of: sql, table",
		"do: {sink: db, sql: select 1, table: t}":               "only one of: sql, table",
		"do: {sink: out, table: t}":                             "go with a sql sink",
		"do: {emit: e, args: 1}":                                "go with a sql sink",
		"do: {sink: db, sql: select 1, data: new}":              "give the values of sql as args",
		"do: {sink: db, table: t, args: 1}":                     "args go with sql",
		"do: {sink: db, table: t, data: [1]}":                   "data must be a map",
		"do: {sink: db, table: t, key: new.id}":                 "10:33: a sql sink keeps the whole order",
		"do: {sink: db, table: t, mode: upsrt}":                 `did you mean "upsert"`,
		"do: {sink: db, sql: ROLLBACK}":                         "10:23: sql runs inside a transaction",
		"do: {sink: my, sql: truncate t}":                       "sql runs inside a transaction",
		"do: {sink: my, sql: '/*! create table t */ select 1'}": "sql runs inside a transaction",
		replace:                             "10:34: replace keeps the rows of the latest window close",
		"window: {size: all}\n  " + replace: "use upsert",
		"window: {size: 1m, advance: each}\n  " + replace:                                                        "use upsert",
		"window: {size: 1m}\n  throttle: 1m\n  " + replace:                                                       "every row of a close",
		"window: {size: 1m}\n  " + replace + "\n- name: s\n  on: {table: t}\n  window: {size: 1m}\n  " + replace: "the rule r replaces t too",
		"do: {sink: out}\nmax_cascade: 0":                                                                        "must be at least 1",
	} {
		if _, mistakes := Parse("ecad.yaml", []byte(sqlHeader+"  "+text), nil); len(mistakes) != 1 || !strings.Contains(mistakes.Error(), want) {
			t.Errorf("%s\n got %v\nwant %s", text, mistakes, want)
		}
	}
}
