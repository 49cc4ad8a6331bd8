package main

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
)

// delivered lists the data of the actions in out.jsonl.
func (s *site) delivered() string {
	s.t.Helper()
	actions, err := s.Actions("out.jsonl")
	must(s.t, err)
	var all []string
	for _, action := range actions {
		all = append(all, string(action.Data))
	}
	return strings.Join(all, " ")
}

func (s *site) want(what, got, want string) {
	s.t.Helper()
	if got != want {
		s.t.Errorf("%s:\n got %s\nwant %s", what, got, want)
	}
}

func testBackfillOfATableLeftOut(s *site) {
	schema := "create table a1 (id int primary key); create table a2 (id int primary key); create table a3 (other int primary key)"
	if s.isPostgres() {
		schema += `; create table a4 (id int primary key) partition by hash (id); create table a4_0 partition of a4 for values with (modulus 1, remainder 0)`
	}
	s.setUp(schema, `
tables: {"a*": {key: id}}
rules: [{name: all, on: {table: "a*", except: a2}, do: {sink: out}}]`)
	for _, mode := range [][]string{{"backfill", "all"}, {"backfill", "all", "--dry-run"}} {
		s.has(s.run(2, append(mode, "--table", "a2")...), "its except leaves out", "!did you mean")
		s.has(s.run(2, append(mode, "--table", "*3")...), `no column "id" for its key`, "!did you mean")
		if s.isPostgres() {
			s.has(s.run(2, append(mode, "--table", "a4_0")...), "a partition of public.a4; backfill that table")
		}
	}
	s.has(s.run(2, "backfill", "all", "--cancel", "--table", "a1"), "takes no --table")
}

func testDryRunIntoAClosedPipe(s *site) {
	s.setUp("create table t (id int primary key, note text); insert into t values (1, repeat('x', 9000))", "rules: [{name: all, on: {table: t}, do: {sink: out}}]")
	reader, writer, err := os.Pipe()
	must(s.t, err)
	defer writer.Close()
	must(s.t, reader.Close())
	temporary, log := s.t.TempDir(), &strings.Builder{}
	command := exec.CommandContext(s.t.Context(), s.Binary, "backfill", "all", "--dry-run")
	command.Dir, command.Env, command.Stdout, command.Stderr = s.Dir, append(os.Environ(), "TMPDIR="+temporary), writer, log
	s.want("its end", fmt.Sprint(command.Run(), log), "exit status 141 ")
	left, err := os.ReadDir(temporary)
	must(s.t, err)
	s.want("temporary files", fmt.Sprint(left), "[]")
}

func testBackfillOptions(s *site) {
	s.setUp(`create table a1 (id int primary key, n int, card text); create table a2 (id int primary key); create table b (id int primary key, n int);
		create table names (id int primary key, name text); insert into names values (1, 'one');
		insert into a1 values (3, 0, 'cardsecret'), (2, 5, null), (1, 1, null); insert into a2 values (1), (2); insert into b values (1, 1), (2, 9)`, `
tables: {a1: {redact: card}}
rules:
  - {name: ids, on: {table: [a1, a2, b]}, do: {sink: out, data: "[table, row.id]"}}
  - {name: named, on: {table: a1}, with: {found: {row: names, where: it.id == row.id}}, do: [{emit: seen, data: found.name}, {sink: out}]}
  - {name: seen, on: {event: seen}, when: event != null, do: {sink: out, data: event}}
  - {name: quiet, on: {table: b}, debounce: 1h, do: {sink: out}}`)
	for _, mode := range [][]string{{"backfill", "ids"}, {"backfill", "ids", "--dry-run"}} {
		s.has(s.run(2, append(mode, "--table", "a3")...), `has no table "a3"`, "did you mean")
		s.has(s.run(2, append(mode, "--table", "names")...), `has no table "names"`, "names exists, but", "!choose from")
		s.has(s.run(2, append(mode, "--table", "a2", "--where", "row.n > 1")...), "where:", `"n"`)
		s.has(s.run(2, append(mode, "--where", `row.card == "x"`)...), "redacted")
		s.has(s.run(2, append(mode, "--where", "row.id + 1")...), "true or false")
		s.has(s.run(2, append(mode, "--where", "")...), "needs a condition")
	}
	s.has(s.run(0, "backfill", "ids", "--dry-run", "--table", "a*", "--where", "row.n != null && 5 / row.n > 1"),
		`→ ids to out, key 1: [a1, 1]`, "![a1, 2]", "division by zero", "5 rows of 2 tables would give 1 action and 1 dead letter", "!cardsecret")
	s.has(s.run(0, "backfill", "named", "--dry-run", "--json"), `"rule":"seen"`, `"data":"one"`, `"new":{"id":3,"n":0}`, "!cardsecret")
	s.has(s.run(0, "backfill", "quiet", "--dry-run"), "0 actions", "timers")
	must(s.t, s.CatchUp())
	s.want("after refusals and dry runs", s.delivered(), "")
	if s.isPostgres() {
		var slots string
		must(s.t, s.db.QueryRow("select string_agg(slot_name, ' ') from pg_replication_slots where database = current_database()").Scan(&slots))
		s.want("slots", slots, s.Config.Name)
	}

	for range 2 { // the repeats add nothing
		s.run(0, "backfill", "ids", "--table", "b", "--table", "a1", "--where", "5 / row.n > 1")
		s.run(0, "backfill", "ids", "--table", "*2")
	}
	s.has(s.run(0, "status"), ".a1 (table 1 of 3)", "covers b, a1 where 5 / row.n > 1 (2 tables to go)", "then *2 (1 table to go)")
	must(s.t, s.CatchUp())
	s.want("stored requests", s.delivered(), `["a1",1] ["b",1] ["a2",1] ["a2",2]`)
	s.has(s.run(0, "dlq", "list"), "the backfill's where", "division by zero")

	daemon, err := s.Start()
	must(s.t, err)
	defer daemon.Kill()
	reply, err := s.HTTP(http.MethodPost, "/v1/rules/ids/backfill/dry-run", `{"tables": ["a2"], "where": "row.id == 2"}`, nil)
	must(s.t, err)
	s.want("a dry run over HTTP", string(reply), `{"action":{"rule":"ids","sink":"out","key":"2","data":["a2",2]}}`+"\n"+
		`{"totals":{"tables":1,"rows":2,"actions":1,"dead_letters":0}}`+"\n")
	s.has(s.run(0, "backfill", "ids", "--where", fmt.Sprintf("table == %q && row.n == 9", "b")), "is finished")
	must(s.t, daemon.Await("the action", func() bool { return strings.HasSuffix(s.delivered(), `["a2",2] ["b",2]`) }))
}
