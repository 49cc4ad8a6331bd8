package e2e

import (
	"flag"
	"os"
	"strings"
	"testing"
)

// The folder is a release's data_dir. It is written once, and never again: a later format gets a folder of its own.
const firstFormat = "testdata/format-1"

var writeFormat = flag.Bool("write-format", false, "write "+firstFormat+", which must not exist")

const (
	formatSchema = "create table t (id int primary key, v int); create table u (id int primary key, v int)"
	formatRules  = outSink + `  held: {file: {path: held.jsonl}}
rules:
  - {name: queued, on: {table: t}, do: {sink: held, data: "[new.id, txn.id != null, '` + formatPadding + `']"}}
  - {name: ratio, on: {table: t}, when: new.id == 1, do: {sink: out, data: 6 / (new.v + SHIFT)}}
  - {name: paused, on: {table: u}, do: {sink: out}}
  - name: pair
    on: {sequence: [{as: a, table: t, when: new.id == 2, by: new.v}, {as: b, table: u, by: new.v}], within: 36500d}
    do: {sink: out, data: "[a.new.id, b.new.id]"}
  - {name: alarm, on: {table: t}, when: new.v == 7, for: 0s, do: {sink: held, data: 0}, resolve: {sink: out, data: row.id}}
  - {name: sum, on: {table: [t, u]}, window: {size: 31 rows, aggregate: {total: sum(new.id)}}, do: {sink: out, data: total}}
  - {name: ever, on: {table: [t, u]}, window: {size: 36500d, advance: each, aggregate: {n: count()}, having: n > 30}, do: {sink: out, data: n}}
  - {name: told, on: {event: ping}, do: {sink: held}}
channels:
  - {name: mine, params: [v], from: {x: u}, where: x.v == params.v, data: x.id}
`
	formatPadding = "so that the actions are stored compressed"
)

func TestADataDirOfTheFirstFormatOpensWhole(t *testing.T) {
	t.Parallel()
	f := newFixture(t, postgres.shared(t), formatSchema, "")
	f.Config.Name = "first_format"
	configure := func(shift string) { must(t, f.SetBody(strings.Replace(formatRules, "SHIFT", shift, 1))) }
	if *writeFormat {
		configure("0")
		f.writeFormat()
		return
	}
	configure("2")
	f.call("setup") // for the tables
	must(t, os.RemoveAll(f.DataDir()))
	f.exec("select pg_drop_replication_slot('first_format')")
	must(t, os.CopyFS(f.DataDir(), os.DirFS(firstFormat)))
	f.exec("insert into t values (3, 7)")
	f.catchUp("--accept-gap", "log") // the server that it was reading is gone
	f.call("dlq retry --all")
	f.call("resume sink held")
	f.exec("insert into u values (100, 5)")
	f.exec("update t set v = 8 where id = 3")
	f.catchUp()
	f.expect(`ratio:3 pair:[2,100] ever:31 mine:{"change":"added","result":100,"subscriptions":["s"]} sum:565 alarm:3`)
	held, err := f.Actions("held.jsonl")
	must(t, err)
	if len(held) != 33 { // the thirty rows, the alarm, the event, and the update since
		t.Errorf("%d held actions were delivered, want 33", len(held))
	}
}

func (f *fixture) writeFormat() {
	f.call("setup")
	f.call("pause sink held")
	f.call("pause rule paused")
	daemon := f.start()
	_, err := f.HTTP("PUT", "/v1/channels/mine/subscriptions/s", `{"params": {"v": 5}, "broker": "out"}`, nil)
	must(f.t, err)
	_, err = f.HTTP("POST", "/v1/events/ping", "1", map[string]string{"Idempotency-Key": "k"})
	must(f.t, err)
	must(f.t, daemon.Stop())
	f.exec("insert into t select n, case n when 1 then 0 when 2 then 5 when 3 then 7 else 9 end from generate_series(1, 30) n")
	f.catchUp()
	must(f.t, os.CopyFS(firstFormat, os.DirFS(f.DataDir())))
}

// That release started with such an action, and its data_dir need not remember the config that had it.
func TestAnUpgradeIsNotRefusedForASQLAction(t *testing.T) {
	t.Parallel()
	body := strings.NewReplacer("SHIFT", "2", "\nrules:\n", "\n  db: {sql: {}}\nrules:\n  - {name: w, on: {table: t}, do: {sink: db, table: nowhere}}\n").Replace(formatRules)
	f := newFixture(t, postgres.shared(t), formatSchema, body)
	must(t, os.CopyFS(f.DataDir(), os.DirFS(firstFormat)))
	f.exec("alter table t replica identity full; alter table u replica identity full")
	f.refused("check", 1, "warning: .*nowhere") // 1 is for the log of the server that is gone
	f.catchUp("--accept-gap", "log")
	f.refused("check", 0, "warning: .*nowhere")
	must(t, f.SetBody(strings.Replace(body, "nowhere", "elsewhere", 1)))
	f.refused("run", 2, "elsewhere")
}
