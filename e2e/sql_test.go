package e2e

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"

	"ecad/internal/monitor"
	"ecad/internal/testing/testserver"
	"ecad/sinks"
)

const dbSink = outSink + "  db: {sql: {}, retain: 1h}\n"

// placed numbers a config's placeholders for Postgres.
func placed(k *kind, body string) string {
	var lines []string
	for line := range strings.Lines(body) {
		for n := 1; k == postgres && strings.Contains(line, "?"); n++ {
			line = strings.Replace(line, "?", fmt.Sprint("$", n), 1)
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "")
}

// wantRows compares a query's rows with a text such as "1,a 2,null".
func (f *fixture) wantRows(query, want string) {
	f.t.Helper()
	if got := f.rowsOf(query); got != want {
		f.t.Fatalf("%s\n got %s\nwant %s", query, got, want)
	}
}

func (f *fixture) rowsOf(query string) string {
	f.t.Helper()
	rows, err := f.db.Query(query)
	must(f.t, err)
	defer rows.Close()
	columns, _ := rows.Columns()
	var all []string
	for rows.Next() {
		cells, targets, texts := make([]sql.NullString, len(columns)), make([]any, len(columns)), make([]string, len(columns))
		for i := range cells {
			targets[i] = &cells[i]
		}
		must(f.t, rows.Scan(targets...))
		for i, cell := range cells {
			texts[i] = cell.String
			if !cell.Valid {
				texts[i] = "null"
			}
		}
		all = append(all, strings.Join(texts, ","))
	}
	must(f.t, rows.Err())
	return strings.Join(all, " ")
}

func (f *fixture) wantLetters(count int, phrase string) {
	f.t.Helper()
	letters := f.letters()
	if len(letters) != count || count > 0 && !strings.Contains(letters[0].Cause, phrase) {
		f.t.Fatalf("want %d dead letters with %q, got %d: %+.3v", count, phrase, len(letters), letters[:min(len(letters), 3)])
	}
}

func TestSQLValuesKeepTheirTypes(t *testing.T) {
	on(t, allKinds, func(t *testing.T, k *kind) {
		prelude, columns := "", "id int primary key, d decimal(50,20), big bigint unsigned, f double, r float, b boolean, s text, y blob, j json, "+
			"ts timestamp(6) null, dt datetime(6), day date, tod time(6), bits bit(64), tags set('a','b'), p point"
		rows := `(1, 123456789012345678901234567890.00000000000000000001, 18446744073709551615, 0.1e-300, 1.1, true, 'it''s \\ "é😀"; --', x'00ff5c80',
			'{"n":9007199254740993,"a":[1,null]}', '2026-03-01 09:30:00.123456', '2026-03-01 09:30:00.000001', '2026-03-01', '09:30:00.12',
			18446744073709551615, 'a,b', point(1.5, 2)), (2, -0.5, 0, 0, 0, false, '', '', '"12"', null, null, null, null, 0, '', null)`
		if k == postgres {
			prelude = "create domain doc as jsonb; create type mood as enum ('ok');"
			columns = "id int primary key, d numeric, big bigint, f float8, r real, b boolean, s text, y bytea, j doc, ts timestamptz, dt timestamp, day date, " +
				"tod time, ys bytea[], grid text[][], js jsonb[], moods mood[], span interval, u uuid, p point"
			rows = `(1, 123456789012345678901234567890.00000000000000000010, -9223372036854775808, 0.1e-300, 1.1, true, 'it''s \ "é😀"; --', '\x00ff5c80',
				'{"n": 12345678901234567890.10, "a": [1, null]}', '2026-03-01 09:30:00.123456+02', '2026-03-01 09:30:00.000001', '2026-03-01', '09:30:00.12',
				array['\x00ff'::bytea, null], array[['a"\,}', null], ['NULL', '']], array['[1]', '"x"', '{"a":1}']::jsonb[], '{ok}', '1 mon 2 days', gen_random_uuid(), '(1.5,2)'),
				(2, 'NaN', 0, '-Infinity', 0, false, '', '', '"12"', 'infinity', null, '0044-03-15 BC', null, '{}', null, null, null, null, null, null)`
		}
		var names, marks, args []string
		for column := range strings.SplitSeq(columns, ", ") {
			if name, _, _ := strings.Cut(column, " "); name != "p" && name != "tags" && (name != "j" || k == postgres) {
				names, marks, args = append(names, name), append(marks, "?"), append(args, "new."+name)
			}
		}
		f := prepared(t, k.shared(t), fmt.Sprintf("%s create table a (%s); create table b (%[2]s); create table c (%[2]s);"+
			"create table sums (d decimal(40,2), v varchar(20)); insert into sums values (12345678901234567890.01, null)", prelude, columns),
			dbSink+placed(k, fmt.Sprintf(`rules:
  - name: copy
    on: {table: a}
    do:
      - {sink: db, table: b, data: new}
      - {sink: db, sql: "insert into c (%s) values (%s)", args: [%s]}
      - {sink: db, sql: "update sums set v = ?", args: [null]}
      - {sink: db, sql: "update sums set d = d + ?", args: [0.1]}
      - {sink: db, sql: "select 1"}
`, strings.Join(names, ", "), strings.Join(marks, ", "), strings.Join(args, ", "))))
		f.call("check")
		f.exec("insert into a values " + rows + "; insert into a (id) values (3)")
		f.catchUp()
		f.wantLetters(0, "")
		f.wantRows("select * from b order by id", f.rowsOf("select * from a order by id"))
		some := "select " + strings.Join(names, ", ") + " from %s order by id"
		f.wantRows(fmt.Sprintf(some, "c"), f.rowsOf(fmt.Sprintf(some, "a")))
		f.wantRows("select * from sums", "12345678901234567890.31,null")
	})
}

func TestSQLKeepsTables(t *testing.T) {
	on(t, costlyKinds(), func(t *testing.T, k *kind) {
		quoted := strings.NewReplacer("«", "`", "»", "`", "`", "``")
		if k == postgres {
			quoted = strings.NewReplacer("«", `"`, "»", `"`, `"`, `""`)
		}
		odd := quoted.Replace("«Se\"en `by»")
		f := prepared(t, k.shared(t), `create table clicks (id int primary key, url varchar(9), seen timestamp null);
			create table latest (url varchar(9), hits int); create table urls (url varchar(9) primary key);`+
			quoted.Replace("create table «Se\"en `by» (n serial, url varchar(9) unique, «order» int, note int default 7)"), dbSink+`rules:
  - name: seen
    on: {table: clicks}
    do:
      - {sink: db, table: "Se\"en `+"`"+`by", mode: upsert, data: {url: new.url, order: new.id}}
      - {sink: db, table: urls, mode: upsert, data: {url: new.url}}
  - name: hits
    on: {table: clicks}
    window: {time: new.seen, size: 1m, group_by: {url: new.url}, aggregate: {hits: count()}, having: hits > 1}
    do: {sink: db, table: latest, mode: replace, data: {url: url, hits: hits}}
`)
		f.call("check")
		id := 0
		click := func(minute int, urls ...string) {
			for _, url := range urls {
				id++
				f.exec(fmt.Sprintf("insert into clicks values (%d, '%s', '2020-03-01 10:%02d:00')", id, url, minute))
			}
		}
		const latest = "select * from latest order by url"
		click(0, "a", "a", "b", "b", "b")
		click(1, "c", "c")
		f.catchUp()
		f.wantRows(latest, "a,2 b,3")
		f.wantRows("select url, "+quoted.Replace("«order»")+", note from "+odd+" order by url", "a,2,7 b,5,7 c,7,7")
		f.wantRows("select url from urls order by url", "a b c")

		// A close that fails leaves the one before it whole, and does not take its transaction's own actions with it.
		f.exec("alter table latest add constraint no_c check (url <> 'c')")
		click(2, "d", "d")
		f.catchUp()
		f.wantRows(latest, "a,2 b,3")
		f.wantRows("select count(*) from urls", "4")
		f.wantLetters(1, "no_c")

		click(3, "e")
		f.catchUp()
		f.exec("alter table latest drop constraint no_c")
		f.call("dlq retry --sink db")
		f.catchUp()
		f.wantRows(latest, "d,2") // not the older close

		click(4, "f", "f") // no group of minute 3 passes having
		f.catchUp()
		f.wantRows(latest, "")
		click(5, "g")
		f.catchUp()
		f.wantRows(latest, "f,2")
		click(7, "g", "g")
		click(9, "h") // minute 8 has no events at all
		f.catchUp()
		f.wantRows(latest, "")
		f.wantLetters(0, "")
	})
}

func TestSQLGroupsFailAndAreRetriedWhole(t *testing.T) {
	on(t, []*kind{postgres, mariaDB}, func(t *testing.T, k *kind) {
		const rows = 2500 // more than one read of the queue, and than one batch of the store
		f := prepared(t, k.shared(t), "create table a (id int primary key); create table b (id int primary key); insert into b values (2400)",
			dbSink+"rules: {name: copy, on: {table: a}, do: [{sink: db, table: b, data: new}, {sink: out}]}")
		values := make([]string, rows)
		for i := range values {
			values[i] = fmt.Sprintf("(%d)", i+1)
		}
		f.exec("insert into a values (-1)")
		f.exec("insert into a values " + strings.Join(values, ", "))
		f.exec("insert into a values (-2)")
		f.catchUp()
		f.wantRows("select id from b order by id", "-2 -1 2400")
		f.wantLetters(rows, "none of the 2500 actions")
		letter := f.letters()[7]
		if want := `"data":{"table":"b","mode":"append","data":{"id":8}}}`; !strings.HasSuffix(string(letter.Action), want) || len(f.actions()) != rows+2 {
			t.Fatalf("the action is %s, and the file has %d", letter.Action, len(f.actions()))
		}

		daemon := f.start()
		f.call("dlq retry --sink db")
		f.awaitStatus(daemon, "an empty queue", func(s monitor.Status) bool { return dbStatus(s).Queued == 0 })
		f.wantLetters(rows, "none of the 2500 actions")
		must(t, daemon.Stop())

		f.exec("delete from b where id = 2400")
		f.call(fmt.Sprint("dlq retry ", f.letters()[7].ID))
		f.catchUp()
		f.wantLetters(0, "")
		f.wantRows("select count(*) from b", fmt.Sprint(rows+2))

		f.exec("delete from b")
		f.call("replay db --since 1h")
		f.catchUp()
		f.wantRows("select count(*) from b", fmt.Sprint(rows+2))
	})
}

func dbStatus(status monitor.Status) monitor.SinkStatus {
	for _, sink := range status.Sinks {
		if sink.Name == "db" {
			return sink
		}
	}
	return monitor.SinkStatus{}
}

func TestSQLCascadesAreCutOff(t *testing.T) {
	on(t, unlessShort(allKinds, postgres, mariaDB), func(t *testing.T, k *kind) {
		f := newFixture(t, k.shared(t), "create table a (id int primary key, n int); create table b (id int primary key, n int)", "")
		// The second sink reaches the source's database under another URL.
		body := dbSink + fmt.Sprintf("  other: {sql: {url: '%s'}}\n", strings.Replace(f.server.URL(f.name), "127.0.0.1", "localhost", 1)) + placed(k, `rules:
  - {name: there, on: {table: a}, do: {sink: other, table: b, mode: upsert, data: {id: new.id, n: new.n + 1}}}
  - {name: back, on: {table: b}, do: [{sink: db, sql: "update a set n = ? where id = ?", args: [new.n + 1, new.id]}, {sink: out, data: new.n}]}
`)
		must(t, f.SetBody(body))
		f.call("setup")
		daemon := f.start()
		f.exec("insert into a values (1, 0)")
		f.exec("insert into a values (2, 100)")
		f.awaitStatus(daemon, "the cut", func(s monitor.Status) bool { return s.DeadLetters == 2 })
		f.wantRows("select a.n, b.n from a join b using (id) order by id", "16,15 116,115")
		f.wantLetters(2, "depth 17, and max_cascade is 16")

		must(t, f.SetBody(body+"max_cascade: 17\n"))
		f.call("reload")
		f.call("dlq retry --sink other")
		f.awaitStatus(daemon, "the next cut", func(s monitor.Status) bool { return s.DeadLetters == 2 && len(f.actions()) == 18 })
		f.wantRows("select a.n, b.n from a join b using (id) order by id", "16,17 116,117")
		f.wantLetters(2, "depth 18")
	})
}

func TestCheckLooksAtSQLActions(t *testing.T) {
	on(t, allKinds, func(t *testing.T, k *kind) {
		f := newFixture(t, k.shared(t), "create table a (id int primary key); create table totals (id int primary key, amount int not null)", dbSink+placed(k, `rules:
  - name: r
    on: {table: a}
    do:
      - {sink: db, sql: "update totals set amount = ? where id = ?", args: [1]}
      - {sink: db, sql: "update totals set amont = 1"}
      - {sink: db, table: total, data: new}
      - {sink: db, table: totals, data: {id: new.id, amont: 1}}
      - {sink: db, table: totals, data: {id: new.id}}
      - {sink: db, table: totals, mode: upsert, data: {amount: 1}}
      - {sink: db, sql: "commit"}
`))
		f.refused("check", 2, `yaml:\d+:25: args must .* it has 1, for 2`, `:25: the database refuses .*amont`, `:27: .*no table .*did you mean "totals"`,
			`:54: .*no column "amont"; did you mean "amount"`, `"amount" .* NOT NULL`, `data must have the columns \(id\)`, `begins with one of: insert`)
		if k != postgres {
			f.exec("create table loose (id int) engine = MyISAM")
			must(t, f.SetBody(dbSink+"rules: {name: r, on: {table: a}, do: {sink: db, table: loose, data: new}}"))
			f.refused("check", 2, "ENGINE = InnoDB")
		}
		must(t, f.SetBody(dbSink+`rules: {name: r, on: {table: a}, do: {sink: db, sql: "insert into totals values (1, 1)"}}`))
		f.refused("check", 0, "ecad_applied does not exist", "ecad setup")
		f.refused("setup --dry-run", 0, "CREATE TABLE .*ecad_applied")
		f.wantRows("select count(*) from totals", "0")
		if f.hasApplied() {
			t.Fatal("ecad_applied was created")
		}
	})
}

func (f *fixture) hasApplied() bool {
	_, err := f.db.Exec("select 1 from ecad_applied")
	return err == nil
}

func TestEcadsShareTheAppliedTable(t *testing.T) {
	on(t, bothKinds, func(t *testing.T, k *kind) {
		first := prepared(t, k.shared(t), counterSchema, counterRules(k, dbSink))
		second := *first
		other := newFixture(t, first.server, "", "")
		second.Ecad = other.Ecad
		config := first.Config
		config.Name += "_b"
		must(t, second.Configure(config))
		second.call("setup")
		first.exec("insert into payments values (1, 5)")
		first.catchUp()
		first.call("teardown --yes")
		second.catchUp()
		first.wantRows("select total from counter", "10")
		first.wantRows("select source, sink from ecad_applied", config.Name+",db")
		second.call("teardown --yes")
		if first.hasApplied() {
			t.Fatal("ecad_applied is left")
		}
	})
}

func TestSQLSinkInAnotherDatabaseIsHeldUntilPutRight(t *testing.T) {
	on(t, bothKinds, func(t *testing.T, k *kind) {
		sourceKind := map[*kind]*kind{postgres: mariaDB, mySQL: postgres}[k]
		target := newFixture(t, k.shared(t), counterSchema, "")
		user := target.name + "_w"
		account, administrator := user, "postgres"
		if k.dialect != testserver.PostgresDialect {
			account, administrator = user+"@'%'", "root"
		}
		url := strings.Replace(target.server.URL(target.name), "//"+administrator, "//"+user, 1)
		f := prepared(t, sourceKind.shared(t), counterSchema, counterRules(k, outSink+"  db: {sql: {url: '"+url+"'}, max_attempts: 1}\n"))
		daemon := f.start()
		f.exec("insert into payments values (1, 5)")
		awaitHold := func(phrase string) {
			f.awaitStatus(daemon, "a hold for "+phrase, func(s monitor.Status) bool {
				return dbStatus(s).State == sinks.Held && strings.Contains(dbStatus(s).LastError, phrase)
			})
		}
		awaitHold("correct the sink's url")
		if k == postgres {
			target.exec("create user " + account + "; grant create on schema public to " + account)
		} else {
			target.exec("create user " + account + "; grant create, select, insert, update on ecad_applied to " + account + "; grant select on counter to " + account)
		}
		awaitHold("grant the privilege")
		target.exec("grant select, update on counter to " + account)
		must(t, daemon.Stop()) // spares the test the next pause
		f.catchUp()
		target.wantRows("select total from counter", "5")
		f.wantRows("select total from counter", "0")
		f.wantLetters(0, "")
	})
}
