package main

import (
	"encoding/json"
	"os"
	"strings"
	"time"

	"ecad/internal/authoring/tail"
)

// nextSecond waits for one to begin, since MariaDB logs no finer times.
func nextSecond() string {
	at := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(at) + 10*time.Millisecond)
	return at.Format(time.RFC3339)
}

func (s *site) setRules(rules string) {
	s.t.Helper()
	must(s.t, s.SetBody("sinks: {out: {file: {path: out.jsonl}}}\n"+rules))
}

func testTailSince(s *site) {
	s.exec("create table stock (id int primary key, n int); insert into stock values (1, 0)")
	s.setRules(`rules:
  - {name: low, on: {table: stock}, when: new.n < 5, for: 2s, do: {sink: out, data: new.id}}
  - {name: new, on: {table: stock, op: insert}, do: {sink: out, data: new.id}}`)
	s.has(s.run(2, "tail", "--since", "yesterday"), "such as 2h")
	s.has(s.run(2, "tail", "--since", "2999-01-01"), "in the future")
	if s.isPostgres() {
		s.has(s.run(1, "tail", "--since", "2h"), "cluster.shards", "--dry-run")
		return
	}
	since := nextSecond()
	s.exec("insert into stock values (2, 0), (3, 0); flush binary logs")
	s.exec("begin; insert into stock values (4, 9); update stock set n = 9 where id = 4; commit")
	time.Sleep(3 * time.Second)
	s.exec("flush binary logs; update stock set n = 9 where id = 2")
	s.exec("begin; insert into stock values (5, 9); rollback")

	process, err := s.Try("tail", "--since", since, "--json", "--record", "seen.yaml")
	must(s.t, err)
	var fired []string
	var began, timer time.Time
	for _, entry := range s.moments(process) {
		for _, action := range entry.Actions {
			fired = append(fired, action.Rule+":"+string(action.Data))
		}
		if began.IsZero() {
			began = entry.Time
		} else if entry.Kind == "time" {
			timer = entry.Time
		}
	}
	// The wait of row 2 ran out before its update, which would not be so by the clock of the reading.
	s.has(strings.Join(fired, " "), "new:2 new:3", "new:4", "low:2 low:3", "!:1", "!:5")
	if waited := timer.Sub(began); waited < 2*time.Second || waited > 3*time.Second {
		s.t.Errorf("the timer fired after %s", waited)
	}
	s.has(process.Log(), "state from before then is not known", "read 3 transactions", "low fired 2 times, new fired 3 times", "!does not reach back")
	s.has(s.run(0, "test", "seen.yaml"), "5 results")

	s.has(s.run(0, "tail", "--since", "2001-01-01", "--only", "new", "-n", "1"),
		"the binlog does not reach back to 2001-01-01T00:00:00Z: it begins at 20", "Z  transaction", "key 1: 1", "!key 2", "new fired 1 time")
	var last tail.Entry
	process, err = s.Try("tail", "--since", "1h", "--json", "--explain", "low")
	must(s.t, err)
	lines := strings.Split(strings.TrimSpace(s.finish(process)), "\n")
	if must(s.t, json.Unmarshal([]byte(lines[len(lines)-1]), &last)); len(last.Misses) != 1 {
		s.t.Errorf("the last entry is %+v", last)
	}
	for _, file := range []string{s.DataDir(), s.Path("out.jsonl")} {
		if _, err := os.Stat(file); err == nil {
			s.t.Errorf("tail wrote %s", file)
		}
	}
}

func testTailSinceLookups(s *site) {
	if s.isPostgres() {
		return
	}
	s.exec(`create table orders (id int primary key, customer int); create table notes (id int primary key);
		create table customers (id int primary key, tier text, pin text); insert into customers values (1, 'iron', 'hiddenvalue'), (2, 'tin', null), (3, 'lead', null)`)
	s.setRules(`tables: {customers: {redact: pin}}
rules:
  - {name: tiers, on: {table: orders}, with: {all: {rows: customers}}, do: {sink: out, data: "map(all, [.id, .tier])"}}
  - {name: asks, on: {table: orders}, with: {n: {query: "select count(*) as n from orders"}}, do: {sink: out, data: "n[0].n"}}
  - {name: noted, on: {table: orders}, with: {note: {row: notes, where: it.id == new.id}}, do: {sink: out, data: note}}`)
	since := nextSecond()
	s.exec("insert into orders values (1, 1)")
	s.exec("update customers set tier = 'gold' where id = 1; update customers set id = 7 where id = 2; insert into customers values (2, 'zinc', null)")
	s.exec("insert into orders values (2, 1)")
	s.exec("update customers set tier = 'salt' where id = 1; delete from customers where id = 7; truncate notes")
	s.has(s.run(0, "tail", "--since", since),
		"tiers to out, key 1: [[1, iron], [2, tin], [3, lead]]", "tiers to out, key 2: [[1, gold], [2, zinc], [3, lead], [7, tin]]",
		"so [asks] get today's", "asks to out, key 1: 2", "leaving out noted", "it was truncated at", "!may be wrong", "!hiddenvalue")
}

func testTailSinceMigrations(s *site) {
	if s.isPostgres() {
		return
	}
	s.exec("create table users (id int primary key, password text, token text); insert into users values (1, 'hiddenvalue', 'hiddenvalue')")
	s.exec("alter table users rename column password to hash, drop column token; alter table users add column password text, add column age int")
	s.exec("insert into users values (2, 'hiddenvalue', null, 30)")
	s.exec("set binlog_row_image = minimal; update users set age = 31 where id = 2; set binlog_row_image = full")
	s.setRules(`tables: {users: {redact: hash}}
rules:
  - {name: all, on: {table: users}, do: {sink: out}}
  - {name: adult, on: {table: users}, when: new.age >= 18, do: {sink: out, data: new.id}}`)
	s.has(s.run(0, "tail", "--since", "1h"), "!hiddenvalue", "withholding [password, token]", "lack [hash, age]", "changes are missing after",
		"all fired 2 times, adult fired 1 time, adult failed 1 time")
}
