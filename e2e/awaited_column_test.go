package e2e

import (
	"strings"
	"testing"
	"time"

	"ecad/internal/monitor"
)

func TestARuleMayAwaitAColumn(t *testing.T) {
	on(t, costlyKinds(), func(t *testing.T, k *kind) {
		f := prepared(t, k.shared(t), oneTable+"; create table c (id int primary key, name text); insert into c values (1, 'a')", outSink+`
tables: {"t*": {redact: pin}}
rules:
  - name: row
    on: {table: t}
    with: {one: {row: c, where: "it.id == 1 && (it?.tier ?? 0) >= 0"}}
    do: {sink: out, data: "[old?.n, new?.n, one?.tier]"}
  - {name: pair, on: {sequence: [{table: t, op: insert, as: a, by: new.id}, {table: t, op: update, as: b, by: new.id}], within: 24h}, do: {sink: out, data: "[a.new?.n, b.row?.n]"}}
  - {name: sum, on: {table: t, op: insert}, window: {size: 3 rows, aggregate: {total: "sum(new?.n)"}}, do: {sink: out, data: total}}
  - {name: standing, on: {table: c}, window: {size: all, aggregate: {most: "max(row?.tier)"}, having: most != null}, do: {sink: out, data: most}}
  - {name: misfit, on: {table: t, op: delete}, when: "old?.label > 5", do: {sink: out}}
  - {name: nosy, on: {table: t, op: update}, when: "new?.pin != null", do: {sink: out, data: "new?.pin"}}
`)
		f.refused("check", 0, `yaml:\d+:\d+: warning: .*t has no column "n", so this is null until it is added`)
		daemon := f.start()
		f.exec("insert into t values (1, 0)")
		f.await(daemon, "row:[null,null,null]")

		f.exec("alter table c add column tier int default 3")
		f.await(daemon, "standing:3")
		f.exec("alter table t add column n int, add column label text")
		f.exec("insert into t (id, n) values (2, 20)")
		f.await(daemon, "row:[null,20,3]")
		f.awaitClock(daemon, time.Now())
		must(t, daemon.Stop())

		f.refused("check", 0, "warning: cannot compare") // and no state is at stake
		daemon = f.start()
		f.exec("update t set n = 10 where id = 1")
		f.await(daemon, "row:[null,10,3] pair:[null,10]")
		f.exec("insert into t (id, n) values (3, 30)")
		f.await(daemon, "row:[null,30,3] sum:50")

		f.exec("alter table t add column pin text")
		f.exec("update t set pin = 'hush' where id = 1")
		f.await(daemon, "row:[10,10,3]")
		f.awaitStatus(daemon, "a dead letter", func(s monitor.Status) bool { return s.Rules[5].Failed == 1 })
		if letters := f.call("dlq list --json"); !strings.Contains(letters, "is redacted") || strings.Contains(letters, "hush") {
			t.Error(letters)
		}
	})
}

func TestAMisspeltLabelIsAWarning(t *testing.T) {
	on(t, unlessShort(allKinds, postgres, mariaDB), func(t *testing.T, k *kind) {
		schema := "create table o (id int primary key, status enum('new', 'paid'), tags set('red', 'blue'), note text)"
		if k == postgres {
			schema = `create type stage as enum ('new', 'paid'); create domain status as stage; create type colour as enum ('red', 'blue');
				create table o (id int primary key, status status, tags colour[], note text)`
		}
		f := newFixture(t, k.shared(t), schema, outSink+`rules:
  - {name: a, on: {table: o}, when: new.status == "paied" || "nwe" != old.status, do: {sink: out}}
  - {name: b, on: {table: o}, when: 'row.status not in ["new", "Paid"] && "blu" in new.tags', do: {sink: out}}
  - {name: c, on: {table: o}, window: {size: 1h, aggregate: {n: count(new.status == "pad")}}, do: {sink: out}}
  - {name: d, on: {table: o}, when: new.status == "paid" && new.note == "paied" && "red" in new.tags, do: {sink: out}}
`)
		p, err := f.Try("check")
		must(t, err)
		f.ended(p, 0, `yaml:7:52: warning: new.status is never "paied", .*did you mean "paid"`, `"nwe", .*"new"`, `"Paid", .*"paid"`, `"blu", .*"blue"`, `"pad", .*"paid"`)
		if strings.Count(p.Log(), "is never") != 5 {
			t.Error(p.Log())
		}
	})
}
