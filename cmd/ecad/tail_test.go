package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"strings"

	"ecad/internal/authoring/tail"
	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

func (s *site) setUp(schema, rules string) {
	s.t.Helper()
	s.exec(schema)
	s.setRules(rules)
	s.run(0, "setup")
}

func (s *site) tail(flags ...string) *testdaemon.Process {
	s.t.Helper()
	process, err := s.Spawn(append([]string{"tail"}, flags...)...)
	must(s.t, err)
	s.t.Cleanup(process.Kill)
	must(s.t, process.AwaitLog("watching"))
	return process
}

func (s *site) finish(process *testdaemon.Process) string {
	s.t.Helper()
	_, err := process.Wait()
	must(s.t, err)
	must(s.t, process.Err())
	return process.Output()
}

func (s *site) moments(process *testdaemon.Process) (moments []tail.Entry) {
	s.t.Helper()
	for line := range strings.Lines(s.finish(process)) {
		moments = append(moments, tail.Entry{})
		must(s.t, json.Unmarshal([]byte(line), &moments[len(moments)-1]))
	}
	return moments
}

func testTail(s *site) {
	const rules = `
tables: {orders: {redact: card}}
rules:
  - {name: paid, on: {table: orders}, when: new.status == "paid" && new.total > 10, do: {sink: out, key: new.note, data: {each: 100 / (new.total - 20)}}}
  - {name: settled, on: {table: orders, op: delete}, debounce: 300ms, do: {sink: out, data: old.id}}`
	s.exec("create table orders (id int primary key, status text, total numeric(6, 2), note text, card text); " +
		"insert into orders values (1, 'new', 30, 'a', 'cardsecret-old'), (2, 'new', 5, 'b', null)")
	must(s.t, s.SetBody("sinks: {out: {file: {path: out.jsonl}}}"+rules))
	if s.isPostgres() {
		s.has(s.run(1, "tail"), "not set up", "run ecad setup")
	}
	s.setUp("select 1", rules)
	daemon, err := s.Start()
	must(s.t, err)
	s.t.Cleanup(daemon.Kill)

	process := s.tail("--explain", "paid", "--record", "tests/seen.yaml")
	s.exec("begin; update orders set status = 'open' where id = 1; update orders set status = 'paid', card = 'cardsecret-new', note = '\x1b[2J\r\n' where id = 1; commit")
	s.exec("update orders set status = 'paid' where id = 2")
	s.exec("update orders set total = 20 where id = 2")
	s.exec("delete from orders where id = 2")
	must(s.t, process.Await("the timer", func() bool { return strings.Contains(process.Output(), "→ settled") }))
	must(s.t, process.Signal(os.Interrupt))
	s.has(s.finish(process), "2 writes, 1 net change", `update orders {id: 1}  status: new → paid, note: a → "\x1b[2J\r\n", card (redacted)`,
		`→ paid to out, key \x1b[2J\r\n: {each: 10}`, "new.total > 10  is false", "new.total  is 5.00", "✗ paid fails", "time passed", "!\x1b", "!\r", "!cardsecret")
	s.has(s.read("tests/seen.yaml"), "config: \"../ecad.yaml\"", "rule: settled", "dead:", "!cardsecret")
	s.has(s.run(0, "test", "tests/seen.yaml"), "3 results")

	// The daemon alone delivered, and each action once.
	must(s.t, daemon.Await("its actions", func() bool { lines, _ := s.Lines("out.jsonl"); return len(lines) >= 2 }))
	must(s.t, daemon.Stop())
	if lines, _ := s.Lines("out.jsonl"); len(lines) != 2 {
		s.t.Errorf("the daemon delivered %q\n%s", lines, daemon.Log())
	}
	must(s.t, s.SetBody("sinks: {out: {file: {path: out.jsonl}}}"+strings.Replace(rules, "> 10", "> 1000", 1)))
	s.has(s.run(1, "test", "tests/seen.yaml"), "1 missing action")
}

func testTailAbridges(s *site) {
	s.setUp("create table t (id int primary key, v text); create table digits (d int); insert into digits values (0),(1),(2),(3),(4),(5),(6),(7),(8),(9)",
		"rules: {name: r, on: {table: t}, do: {sink: out, data: new.id}}")
	must(s.t, os.RemoveAll(s.DataDir()))
	process := s.tail("--json", "-n", "2", "--show", "3", "--record", "seen.yaml")
	s.exec("insert into t values (-1, 'small')")
	s.exec("insert into t select a.d + 10 * b.d + 100 * c.d + 1000 * e.d, repeat('x', 2000) from digits a, digits b, digits c, digits e")
	m := s.moments(process)[1]
	if want := (tail.Omitted{Changes: 9997, Actions: 9997}); m.Writes != 10000 || len(m.Changes) != 3 || len(m.Actions) != 3 || m.Omitted != want {
		s.t.Errorf("%d writes, %d changes, %d actions, omitted %+v", m.Writes, len(m.Changes), len(m.Actions), m.Omitted)
	}
	s.has(process.Log(), "the recording ends before this")
	s.has(s.run(0, "test", "seen.yaml"), "1 step, 1 result")
	for _, file := range []string{s.DataDir(), s.Path("out.jsonl")} {
		if info, err := os.Stat(file); err == nil && (info.IsDir() || info.Size() > 0) {
			s.t.Errorf("tail wrote %s", file)
		}
	}
}

func testTailLookups(s *site) {
	placeholder := map[bool]string{true: "$1", false: "?"}[s.isPostgres()]
	s.setUp("create table orders (id int primary key, customer int); create table customers (id int primary key, name text, pin text); "+
		"create table big (id int primary key); insert into big values (1), (2), (3); insert into customers values (7, 'Shop', 'hiddenvalue')", `
tables: {customers: {redact: pin}}
rules:
  - name: whole
    on: {table: orders}
    with:
      customer: {row: customers, where: it.id == new.customer}
      above: {query: "select count(*) as n from big where id > `+placeholder+`", args: new.id, timeout: 30s}
    do: {sink: out, data: [customer, "above[0].n"]}
  - {name: greedy, on: {table: orders}, with: {b: {row: big, where: it.id == new.id}}, do: {sink: out, data: b}}`)
	process := s.tail("-n", "1", "--copy-rows", "2", "--record", "seen.yaml")
	s.exec("insert into orders values (1, 7)")
	s.has(s.finish(process), "→ whole to out, key 1: [{id: 7, name: Shop}, 2]", "!greedy")
	s.has(process.Log(), "leaving out greedy", "--copy-rows 2")
	s.has(s.read("seen.yaml"), "only:", "replies:", "!hiddenvalue")
	s.has(s.run(0, "test", "seen.yaml"), "1 result")
}

func testTailCascades(s *site) {
	s.setUp(`create table stores (id int primary key, pin text); create table audits (id int primary key);
		create table clerks (id int primary key, store int, foreign key (store) references stores (id) on update cascade on delete cascade);
		insert into stores values (1, 'hiddenvalue'), (2, 'hiddenvalue'); insert into clerks values (10, 1), (11, 2)`,
		`rules: {name: staff, on: {table: audits}, with: {c: {rows: clerks}}, do: {sink: out, data: "map(c, [.id, .store])"}}`)
	process := s.tail("-n", "2", "--record", "seen.yaml")
	s.exec("insert into audits values (1)")
	s.exec("begin; update stores set id = 5 where id = 1; delete from stores where id = 2; insert into audits values (2); commit")
	s.has(s.finish(process), "key 1: [[10, 1], [11, 2]]", "key 2: [[10, 5]]", "!hiddenvalue")
	s.has(s.read("seen.yaml"), "!hiddenvalue")
	s.run(0, "test", "seen.yaml")
}

// testTailCopiesExactly starts tail while transactions keep two tables equal: its copies must agree with the log.
func testTailCopiesExactly(s *site) {
	s.setUp("create table a (id int primary key); create table b (id int primary key)", `
rules:
  - name: sizes
    on: {table: a}
    with: {xs: {rows: a}, ys: {rows: b}}
    do: {sink: out, data: [len(xs) - new.id, len(ys) - new.id]}`)
	ctx, stop := context.WithCancel(s.t.Context())
	done := make(chan error)
	go func() {
		var err error
		for id := 1; ctx.Err() == nil && err == nil; id++ {
			_, err = s.db.Exec(fmt.Sprintf("begin; insert into a values (%d); insert into b values (%[1]d); commit", id))
		}
		done <- err
	}()
	defer func() { stop(); must(s.t, <-done) }()
	process, err := s.Spawn("tail", "--json", "-n", "3")
	must(s.t, err)
	moments := s.moments(process)
	for i := range 3 {
		s.has(string(moments[i].Actions[0].Data), "[0,0]")
	}
}

func testTailRecordsEveryType(s *site) {
	columns := `j json, "Raw Bytes" blob, at timestamp(6) null, local datetime(3), day date, span time, f float, tags set('a', 'b'), place point, bits bit(3)`
	values := `'{"a": [1.50, "<any>"], "<<": null}', x'00ff', '2026-03-01 09:30:00.12', '0000-00-00', '2026-03-01', '-838:59:59', 1e20, 'a,b', point(1, 2.5), 5`
	if s.dialect == testserver.PostgresDialect {
		columns = `j json, "Raw Bytes" bytea, at timestamptz, local timestamp, day date, span time, f real, tags text[], place point, ` +
			"grid numeric[], docs jsonb[], times timestamptz[], yes boolean, n numeric"
		values = `'{"a": [1.50, "<any>"], "<<": null, "a": 1e400}', '\x00ff', 'infinity', '0044-03-15 12:00 BC', '12026-03-01', '24:00', 1e20, '{007,null,""}', '(1,2.5)', ` +
			`'{{1.10,NaN}}', array['[1]'::jsonb, '"x"'], array['2026-03-01 09:30Z'::timestamptz], true, '-Infinity'`
	}
	s.setUp(`create table "odd one" (`+columns+`, "key" text); insert into "odd one" values (`+values+", 'before')",
		"rules: [{name: r, on: {table: odd one, op: [insert, delete, truncate]}, do: {sink: out}}, {name: e, on: {event: e}, do: {sink: out}}]")
	process := s.tail("-n", "3", "--record", "seen.yaml")
	s.exec(`update "odd one" set "key" = 'é 👨‍💻 ${X}'`)
	if insert := `insert into "odd one" values (` + values + ", '')"; s.isPostgres() {
		s.exec(insert + `; select pg_logical_emit_message(true, 'ecad.e', '{"n": 1}')`)
	} else {
		s.exec(insert)
	}
	s.exec(`truncate "odd one"`)
	s.has(s.finish(process), "truncate odd one")
	s.has(s.run(0, "test", "seen.yaml"), "3 steps")
}

func testTailWildcard(s *site) {
	var tables string
	for i := range 12 {
		tables += fmt.Sprintf("create table t%d (id int primary key, card text); ", i)
	}
	s.setUp(tables+"create table total (id int primary key, amount int); insert into t3 values (1, 'cardsecret')", `
tables: {"t*": {redact: card}}
rules: {name: all, on: {table: "t*"}, when: row.amount != 0, do: {sink: out}}`)
	process := s.tail("-n", "2", "--record", "test.yaml")
	s.exec("insert into t7 values (1, 'cardsecret')")
	s.exec("delete from t3")
	s.has(s.finish(process), ".t7 {id: 1}", "schema: ", "!cardsecret")
	s.has(process.Log(), "and 3 more tables]", "wrote test.yaml")
	s.has(s.read("test.yaml"), "\n  t3: ", "\n  t7: ", "\n  total: ", "!\n  t1: ", "!cardsecret")
	s.has(s.run(0, "backfill", "all", "--dry-run"), "table: t7", "1 row of 13 tables", "!cardsecret")
}

func testTailManyCopies(s *site) {
	var tables string
	for i := range 21 {
		tables += fmt.Sprintf("create table t%d (id int primary key, n int); ", i)
	}
	s.setUp(tables+"insert into t3 values (1, 1)", `
tables: {"t*": {old_rows: copy}}
rules: {name: all, on: {table: "t*"}, do: {sink: out, data: "[old, new.n]"}}`)
	process := s.tail("-n", "2")
	s.exec("update t3 set n = 2")
	s.exec("update t3 set n = 3")
	printed := s.finish(process)
	s.has(printed, `[{id: 1, "n": 2}, 3]`)
	if s.isPostgres() { // MySQL logs old rows anyway
		s.has(printed, "[{id: 1}, 2]")
		s.has(process.Log(), "too much to copy")
	}
}
