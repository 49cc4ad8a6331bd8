package ruletest

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"ecad/change"
	"ecad/internal/authoring/sandbox"
	"ecad/internal/config"
	"ecad/internal/plan"
	"ecad/netdelta"
	"ecad/txnassembler"
)

const testConfig = `
version: 1
source: {url: "${URL}"}
tables: {users: {redact: password}}
sinks: {out: {file: {path: "-"}}}
rules:
  - {name: rows, on: {table: t}, do: {sink: out, data: row}}
  - {name: users, on: {table: [users, bag], op: [insert, update, delete, truncate]}, do: {sink: out}}
  - {name: quiet, on: {table: users}, debounce: 3s, do: {sink: out, data: [txn.time, 1 / (row.n - 1)]}}
  - {name: tick, on: {every: 1ms}, do: {sink: out}, enabled: "${TICK:-no}"}
  - {name: ping, on: {event: ping}, do: {sink: out}}
  - {name: reading, on: {event: reading}, do: {sink: out, data: [event, txn.time]}}
feeds: {event: reading, kafka: {brokers: "${BROKERS}", topic: "${TOPIC}"}}
`

func folder(t testing.TB) string {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "ecad.yaml"), []byte(testConfig), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

// outcome is "ok", or all that a test prints.
func outcome(dir, test string) string {
	path := filepath.Join(dir, "test.yaml")
	var results []Result
	err := os.WriteFile(path, []byte(test), 0o600)
	if err == nil {
		results, err = Run(path, Options{})
	}
	if err != nil {
		return "bad: " + strings.ReplaceAll(err.Error(), path, "")
	}
	for _, result := range results {
		for _, failure := range result.Failures {
			return "fail: " + failure.Message + "\n" + strings.Join(failure.Diff, "\n")
		}
	}
	return "ok"
}

func TestColumnsGiveWhatTheDatabaseWould(t *testing.T) {
	dir := folder(t)
	for _, c := range []struct{ column, written, want string }{
		{"varchar(10)", "007", `"007"`}, {"text", "''", `""`}, {"text default 'it''s, ok'", "", `"it's, ok"`},
		{"bigint unsigned", "18446744073709551615", "18446744073709551615"}, {"tinyint(1)", "true", "1"}, {"int default -1", "", "-1"},
		{"numeric(10, 2)", "1", "1.00"}, {"numeric(10,2)", "-1.005", "-1.01"}, {"decimal(5)", "2.5", "3"}, {"numeric", "1.10", "1.10"},
		{"numeric check (v > 0)", "0.5", "0.5"}, {"numeric(4,1)", "NaN", `"NaN"`}, {"double precision", "1.50", "1.5"},
		{"boolean", "True", "true"}, {"bytea", "AP8=", `"AP8="`}, {"jsonb", "{b: [1.0, x], a: null}", `{"b":[1.0,"x"],"a":null}`},
		{"jsonb default '{}'::jsonb", "", "{}"}, {"timestamp with time zone", "2026-03-01 10:30:00.120+01:00", `"2026-03-01T09:30:00.12Z"`},
		{"timestamp", "2026-03-01", `"2026-03-01T00:00:00"`}, {"timestamptz default now()", "", `"2026-01-05T00:00:00Z"`},
		{"date", "infinity", `"infinity"`}, {"time", "'09:30'", `"09:30:00"`}, {"numeric(3,1)[]", "[[1, null], []]", "[[1.0,null],[]]"},
		{"set('a','b')", "[a]", `["a"]`}, {"point", "[1, 2.5]", `{"type":"Point","coordinates":[1,2.5]}`}, {"text", "", "null"},
	} {
		table, err := parseTable(change.TableName{Name: "t"}, "v "+c.column, false)
		if err != nil {
			t.Fatal(err)
		}
		row := "{}"
		if c.written != "" {
			row = "{v: " + c.written + "}"
		}
		data, _ := config.Decode[config.Data]("f", []byte(row), nil)
		d := database{rows: map[change.TableName]contents{table.TableName: {}}, now: defaultStart}
		if err := d.insert(table, *data); err != nil {
			t.Errorf("%s %s: %v", c.column, c.written, err)
		} else if got := string(d.writes[0].New.AppendJSON(nil)); got != `{"v":`+c.want+"}" {
			t.Errorf("%s %s: got %s, want %s", c.column, c.written, got, c.want)
		}
	}
	const mysql = "{only: rows, env: {URL: 'mysql://h/shop'}, tables: {shop.t: 'b boolean, at timestamp'}, steps: " +
		"{insert: {t: {b: true, at: 2026-03-01}}, expect: {rule: rows, data: {b: 1, at: '2026-03-01T00:00:00Z'}}}}"
	if got := outcome(dir, mysql); got != "ok" {
		t.Errorf("on MySQL: %s", got)
	}
}

func TestKeys(t *testing.T) {
	for definition, want := range map[string]string{
		"a int, b int primary key": "[1]", "a int, `b c` int, constraint k primary key (`b c`, a)": "[1 0]",
		"a int unique, b int not null unique": "[1]", "a int, key text, key by_a (a) -- none, really": "[]",
		`"primary" int, b int check (b is not null) unique`: "[]",
	} {
		if table, err := parseTable(change.TableName{}, definition, false); err != nil || fmt.Sprint(table.Key) != want {
			t.Errorf("%s: got %+v, %v, want %s", definition, table, err, want)
		}
	}
}

func TestVerdicts(t *testing.T) {
	const (
		head = "only: [rows, ping, reading]\ntables: {t: 'id int primary key, v jsonb'}\nsteps:\n- "
		two  = "insert: {t: [{id: 1, v: 9007199254740993}, {id: 2, v: {a: 1, b: [x]}}]}\n  "
	)
	first := func(data string) string { return two + "expect: [{rule: rows, data: " + data + "}, {rule: rows}]" }
	second := func(v string) string {
		return two + "expect: [{rule: rows}, {rule: rows, data: {id: 2, v: " + v + "}}]"
	}
	dir := folder(t)
	for _, c := range [][2]string{
		{first("{v: 9007199254740993.0, id: 1}"), "ok"},
		{first("{id: 1, v: 9007199254740992}"), "data.v is 9007199254740993, not 9007199254740992"},
		{first("{id: true, v: <any>}"), "data.id is 1, not true"},
		{first("{id: '1', v: <any>}"), `data.id is 1, not "1"`},
		{first("{id: 1, v: '<any>'}"), `not "<any>"`},
		{first("{id: 1}"), "data also has v"},
		{first("{id: 1, w: <any>, ...: <any>}"), "data has no w"},
		{first("null"), "not null"},
		{second("{b: [<any>], ...: <any>}"), "ok"},
		{second("{a: 1, b: []}"), "data.v.b has length 1, not 0"},
		{two + "expect: [{rule: rows, key: 2}, {rule: rows, key: 1}]", "another order"},
		{two + "any_order: true\n  expect: [{rule: rows}, {rule: rows, key: 1}]", "ok"},
		{two + "any_order: true\n  expect: [{rule: rows, key: 1}, {rule: rows, key: 1}]", "fail: 1 missing action, 1 unexpected action"},
		{two + "expect: {rule: rows}", "fail: 1 unexpected action\n+ {rule: rows, sink: out, key: 2, data: {id: 2, v: {a: 1, b: [x]}}}"},
		{two + "expect: [{rule: rows, time: 2026-01-06}, {rule: rows}]", `time is "2026-01-05T00:00:00Z"`},
		{two + "expect: [{rule: rows, headers: {a: 1}}, {rule: rows}]", `headers has no a`},
		{two + "expect: [{rule: rows, topic: x}, {rule: rows}]", `topic is "", not x`},
		{two, "fail: 2 unexpected actions"},
		{"wait: 1s", "fail: this test expects nothing"},
		{"{wait: 1s, expect: []}", "ok"},
		{"{wait: 1s, dead: {rule: rows}}", "fail: 1 missing dead letter"},
		{"transaction: {message: {name: ping, text: '{'}}", "fail: 1 unexpected dead letter"},
		{"{transaction: {message: {name: ping, text: '{'}}, dead: {rule: ping, cause: not JSON}}", "ok"},
		{"{transaction: {message: {name: ping, text: '{'}}, dead: {rule: ping, cause: zero}}", "the cause does not contain zero"},
		{"{transaction: [{insert: {t: {id: 1}}}, {savepoint: s}, {truncate: t}, {message: {name: ping}}, {rollback_to: s}, " +
			"{update: {t: {where: {id: 1}, set: {id: 5}}}}], expect: {rule: rows, key: 5}}", "ok"},
		{"{insert: {t: {id: 1}}, rollback: true}\n- delete: {t: {id: 1}}", "bad: :5:15: t has no row {id: 1}"},
		{"insert: {t: [{id: 1}, {id: 1}]}", "two rows of t would have the key {id: 1}"},
		{"insert: {t: {v: 1}}", "id cannot be null"},
		{"insert: {t: {id: one}}", "bad: :4:20: id takes a whole number, not one"},
		{"insert: {t: {idd: 1}}", `did you mean "id"?`},
		{"insert: {tt: {id: 1}}", `the table "tt" is not under tables`},
		{"update: {t: {v: 1}}", "add id"},
		{two + "\n- delete: {t: {}}", "several rows"},
		{"transaction: {rollback_to: s}", `no savepoint "s"`},
		{"{wait: 1s, truncate: t}", "only one of: truncate, wait"},
		{"{wait: 1s, expect: {rule: row}}", `unknown rule "row"; did you mean "rows"?`},
		{"{event: {name: reading, data: 1}, expect: {rule: reading, data: [1, '2026-01-05T00:00:00Z']}}", "ok"},
		{"{event: {name: reading, text: '2'}, txn: {time: 2025-01-01}, expect: {rule: reading, data: [2, '2025-01-01T00:00:00Z']}}", "ok"},
		{"{event: {name: reading, text: '{'}, dead: {rule: 'feed:reading', cause: not JSON}}", "ok"},
		{"{event: {name: reading}, txn: {id: a}}", "only a time"},
		{"event: {name: ping, text: '1'}", "any other event takes data"},
		{"event: {name: pong}", `unknown event "pong"`},
		{"subscribe: {channel: c, id: a, broker: out}", `bad: :4:14: there is no channel "c"`},
		{"until: 2020-01-01", "never goes back"},
		{"{wait: 1s, replies: {lookup: x, value: 1}}", `unknown query or get lookup "x"`},
	} {
		if got := outcome(dir, head+c[0]); c[1] == "ok" && got != "ok" || !strings.Contains(got, c[1]) {
			t.Errorf("%s\ngot  %s\nwant %s", c[0], got, c[1])
		}
	}
	for test, want := range map[string]string{
		"{only: rows, steps: {wait: 1s}}":      "the rules use the table t; declare it",
		"{only: rows, tables: {t: id intger}}": `did you mean "integer"?`,
		`{only: rows, tables: {t: "create type e as enum ('paid'); create table t (v e)"}, steps: {insert: {t: {v: payd}}}}`: `did you mean "paid"?`,
		"{only: rows, tables: {t: id int}}":                "fail: this test expects nothing",
		"{only: tick, env: {TICK: on}, steps: {wait: 1w}}": "over 100000 actions",
	} {
		if got := outcome(dir, test); !strings.Contains(got, want) {
			t.Errorf("%s\ngot  %s\nwant %s", test, got, want)
		}
	}
}

// TestRecordingsPass records random histories that begin with rows which the recorder has not seen.
func TestRecordingsPass(t *testing.T) {
	dir := folder(t)
	settings, _ := config.Load(filepath.Join(dir, "ecad.yaml"), func(name string) (string, bool) { return "postgres://h/d", name == "URL" })
	settings = settings.Only([]string{"users", "quiet"})
	users, _ := parseTable(change.TableName{Schema: "public", Name: "users"}, "id int primary key, n int, password bytea", false)
	bag, _ := parseTable(change.TableName{Schema: "public", Name: "bag"}, `"where" int, "set" int, "a ""b" text`, false)
	schema := plan.Schema(settings, "public", []*change.Table{users.Table, bag.Table})
	rapid.Check(t, func(t *rapid.T) {
		recorder := NewRecorder(Recording{ConfigPath: "ecad.yaml", Config: settings, Partial: true, Schema: schema, Start: defaultStart})
		box, err := sandbox.New(sandbox.Options{Config: settings, Schema: schema, Start: defaultStart,
			Observe: func(txn *txnassembler.Transaction, _ *netdelta.Effect) error { recorder.Transaction(txn); return nil }})
		if err != nil {
			t.Fatal(err)
		}
		defer box.Close()
		box.Emit = recorder.Output
		rows, now := map[*table]map[int]change.Row{users: {}, bag: {}}, defaultStart
		write := func() change.Change {
			in, from, to := rapid.SampledFrom([]*table{users, bag}).Draw(t, "table"), rapid.IntRange(0, 3).Draw(t, "from"), rapid.IntRange(-1, 3).Draw(t, "to")
			w := change.Change{Op: change.Update, Table: in.Table, Old: rows[in][from]}
			delete(rows[in], from)
			if to < 0 && !w.Old.Exists() {
				clear(rows[in])
				return change.Change{Op: change.Truncate, Table: in.Table}
			} else if to < 0 {
				w.Op = change.Delete
				return w
			} else if rows[in][to].Exists() {
				to = from
			}
			id := map[*table]int{users: to}[in]
			w.New = in.row(change.Row{}, cells{0: fmt.Append(nil, id), 1: fmt.Append(nil, rapid.IntRange(0, 2).Draw(t, "n")),
				2: rapid.SampledFrom([][]byte{nil, []byte("a"), []byte("b")}).Draw(t, "text")})
			rows[in][to] = w.New
			if !w.Old.Exists() {
				w.Op = change.Insert
			}
			return w
		}
		for range 8 {
			write()
		}
		for i := range rapid.IntRange(1, 8).Draw(t, "transactions") {
			now = now.Add(time.Duration(rapid.IntRange(-1, 4).Draw(t, "seconds")) * time.Second)
			box.Advance(now)
			recorder.Waited(box.Engine.Clock(), box.Engine.Clock().After(now))
			commit := change.Commit{ID: fmt.Sprint(i), Position: "0/1", Time: now}
			if err := box.Transaction(commit, write(), write(), write()); err != nil {
				t.Fatal(err)
			}
			recorder.Committed(commit)
		}
		if got := outcome(dir, string(recorder.Test())); got != "ok" || recorder.Stopped != nil {
			t.Fatalf("%s, %v\n%s", got, recorder.Stopped, recorder.Test())
		}
	})
}

func FuzzRun(f *testing.F) {
	f.Add("{only: rows, tables: {t: 'id numeric(4,1) primary key, v text[] default ''{}'''}, steps: {insert: {t: {id: 1}}, expect: {rule: rows}}}")
	f.Add("{only: rows, tables: {t: 'a date, key (a)'}, rows: {t: {a: 2026-01-01}}, steps: {transaction: [{savepoint: a}, {delete: {t: {}}}, {rollback_to: a}]}}")
	dir := folder(f)
	f.Fuzz(func(t *testing.T, test string) {
		if strings.Contains(test, "config") {
			return // it would read other files
		}
		if got := outcome(dir, test); strings.HasPrefix(got, "bad: ") && !strings.HasPrefix(got, "bad: :") && !strings.HasPrefix(got, "bad: "+dir) {
			t.Errorf("a mistake without a place: %s", got)
		}
	})
}
