package e2e

import "testing"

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
