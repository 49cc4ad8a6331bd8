package e2e

import (
	"errors"
	"strings"
	"testing"
)

func TestRedactionDoesNotWaitForANewCopy(t *testing.T) {
	t.Parallel()
	const rule = outSink + "rules:\n  - {name: u, on: {table: users}, do: {sink: out, data: new}}\n"
	const edited = rule + `  - {name: t, on: {table: t}, window: {size: all, aggregate: {n: count()}}, do: {sink: out}}
tables: {users: {redact: password}}`
	f := prepared(t, mySQL.shared(t), oneTable+"; create table users (id int primary key, password text)", rule)
	daemon := f.start()
	must(t, f.SetBody(edited))
	f.refused("reload", 1, "password", "redact first")
	must(t, daemon.Stop())
	f.exec("insert into users values (1, 'hush')")
	f.catchUp()
	f.expect(`u:{"id":1}`)
}

func TestASinkWithAQueueCannotChangeToOrFromSQL(t *testing.T) {
	t.Parallel()
	const (
		applied = "sinks: {out: {sql: {}}}\nrules: {name: t, on: {table: t}, do: {sink: out, sql: 'insert into done values (1)'}}"
		sent    = outSink + oneRule
	)
	f := prepared(t, postgres.shared(t), oneTable+"; create table done (n int)", applied)
	for _, edit := range [][2]string{{applied, sent}, {sent, applied}} {
		must(t, f.SetBody(edit[0]))
		f.call("pause sink out")
		f.exec("insert into t select count(*), 0 from t")
		f.catchUp()
		must(t, f.SetBody(edit[1]))
		f.refused("run --until-caught-up", 2, "to or from sql", "ecad reset sink out")
		must(t, f.SetBody(edit[0]))
		f.call("resume sink out")
		f.catchUp()
	}
	f.wantRows("select * from done", "1")
	f.expect("t:1")
}

func TestAnEditKeepsWaitsFromBeforeTheColumnThatItReads(t *testing.T) {
	t.Parallel()
	const rule = outSink + `rules:
  - name: due
    on: {table: rentals}
    when: new.id > 0
    at: new.due
    do: {sink: out, data: new.id}
    resolve: {sink: out, data: -row.id}`
	f := prepared(t, postgres.shared(t), "create table rentals (id int primary key, due timestamptz, note text)", rule)
	f.exec("insert into rentals values (1, '2020-01-01'), (2, '2020-01-01'), (3, '2999-01-01')")
	f.catchUp()
	f.exec("alter table rentals add active boolean default true, add grace int default 60")
	edit := strings.NewReplacer("new.id > 0", "new.id != 2 && new?.active == true", "new.due", "new.due + duration(new.grace)")
	must(t, f.SetBody(edit.Replace(rule)))
	run, err := f.Try("run", "--until-caught-up")
	must(t, errors.Join(err, run.Err()))
	log := run.Log()
	for _, want := range []string{"called off 1 of its 3", "stored events of 2 keys"} {
		if !strings.Contains(log, want) {
			t.Errorf("the log lacks %q:\n%s", want, log)
		}
	}
	f.exec("update rentals set note = 'unrelated'")
	f.exec("update rentals set due = '2021-01-01' where id = 3")
	f.catchUp()
	f.expect("due:1 due:2 due:-2 due:3")
}
