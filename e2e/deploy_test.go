package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"ecad/internal/monitor"
	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

const (
	deploySchema = "create table t (id int primary key, v int, gone int, spare int); create table done (n int); create table lost (n int)"
	deployConfig = `sinks:
  out: {file: {path: out.jsonl}}
  slow: {file: {path: slow.jsonl}}
  db: {sql: {}}
rules:
  - {name: late, on: {table: t}, debounce: 1h, do: {sink: out}}
  - {name: queued, on: {table: t}, do: {sink: slow, data: row.id}}
  - {name: reads, on: {table: t, op: delete}, do: {sink: out, data: old.gone}}
  - {name: writes, on: {table: t, op: delete}, do: {sink: db, table: lost, data: {n: 1}}}
`
	lateRule = "  - {name: late, on: {table: t}, debounce: 1h, do: {sink: out}}\n"
)

// deployCase is an edit of deployConfig, whose rule late has a wait running and whose sink slow has a queue.
type deployCase struct {
	name, sql string
	edit      []string // old and new text, in turn
	flag      string
	// run and reload are the exit statuses of those commands, and so of check. said is part of what check prints.
	run, reload int
	said        string
}

// deployCases follow one another, so those that change the database or the state come last.
var deployCases = []deployCase{
	{name: "an unknown column", edit: []string{"row.id", "row.di"}, run: 2, reload: 2, said: `unknown column "di"`},
	{name: "a rule with state goes", edit: []string{lateRule, ""}, run: 2, reload: 2, said: "removing the rule late"},
	{name: "a sink with a queue goes", edit: []string{"slow", "fast"}, flag: " --reset-changed", run: 2, reload: 2, said: "ecad reset sink slow"},
	{name: "a new statement is wrong", edit: []string{"table: lost", "table: lots"}, run: 2, reload: 2, said: `did you mean "lost"`},
	{name: "a setting needs a restart", edit: []string{"sinks:", "memory: 128MiB\nsinks:"}, reload: 2, said: "memory cannot change|^ok"},
	{name: "a sink is down", edit: []string{"{file: {path: slow.jsonl}}", `{webhook: {url: "DOWN"}}`}, said: "warning: sink slow"},
	{name: "a new rule reads a column that has gone", sql: "alter table t drop column spare", edit: []string{"row.id", "row.spare"}, run: 2, reload: 2, said: `unknown column "spare"`},
	{name: "a column has gone", sql: "alter table t drop column gone", said: `warning: unknown column "gone"`},
	{name: "a second rule reads it", edit: []string{"row.id", "row.gone"}, run: 2, reload: 2, said: `unknown column "gone"`},
	{name: "a sink's table has gone", sql: "drop table lost", edit: []string{"row.id", "row.v"}, said: "warning: .*lost"},
	{name: "state may go", edit: []string{"name: late", "name: later"}, flag: " --reset-changed", said: "would discard the state of late"},
}

// withPendingState returns a fixture in the state that deployCases begin with. No daemon runs.
func withPendingState(t *testing.T, k *kind, head string) *fixture {
	f := prepared(t, k.shared(t), deploySchema, head+deployConfig)
	f.call("pause sink slow")
	f.exec("insert into t values (1, 1, 1, 1)")
	f.catchUp()
	return f
}

func (f *fixture) applyCase(c deployCase, head string) {
	f.t.Logf("case: %s", c.name)
	if c.sql != "" {
		f.exec(c.sql)
	}
	down := "http://" + f.member().Address // a port of this test's own, on which nothing listens
	must(f.t, f.SetBody(head+strings.ReplaceAll(strings.NewReplacer(c.edit...).Replace(deployConfig), "DOWN", down)))
}

func TestCheckFailsExactlyWhenRunWould(t *testing.T) {
	on(t, bothKinds, func(t *testing.T, k *kind) {
		head := ""
		if k == mySQL {
			head = clusterKey(sharedKafka(t).Brokers())
		}
		f := withPendingState(t, k, head)
		for _, c := range deployCases {
			f.applyCase(c, head)
			f.refused("check"+c.flag, c.run, c.said)
			f.refused("run --until-caught-up"+c.flag, c.run)
		}
		f.refused("check --strict", 2, "removing the rule|unknown column")

		taken, err := net.Listen("tcp", f.Address)
		must(t, err)
		for _, command := range []string{"check", "run"} {
			f.refused(command, 1, "set listen to a free address")
		}
		must(t, taken.Close())
		must(t, f.SetBody(head+outSink+oneRule))
		must(t, os.WriteFile(filepath.Join(f.DataDir(), "FORMAT"), []byte("999\n"), 0o600))
		for _, command := range []string{"check", "run"} {
			f.refused(command, 1, "from a newer ecad")
		}
	})
}

func TestCheckBesideADaemonFailsExactlyWhenReloadWould(t *testing.T) {
	on(t, bothKinds, func(t *testing.T, k *kind) {
		head := ""
		if k == postgres {
			head = clusterKey(sharedKafka(t).Brokers())
		}
		f := withPendingState(t, k, head)
		f.start()
		for _, c := range deployCases {
			f.applyCase(c, head)
			f.refused("check"+c.flag, c.reload, c.said)
			if c.run != c.reload {
				f.refused("check --restart"+c.flag, c.run)
			}
			f.refused("reload"+c.flag, c.reload)
		}
	})
}

func TestCheckForARestartDoesNotTakeTheDaemonsEnvironmentOrSource(t *testing.T) {
	t.Parallel()
	const notJudged = "the stored state was not judged"
	f := prepared(t, postgres.shared(t), oneTable, outSink+oneRule)
	f.start()
	f.Env = append(f.Env, "NEW_PATH=new.jsonl")
	must(t, f.SetBody(strings.Replace(outSink, "out.jsonl", `"${NEW_PATH}"`, 1)+oneRule))
	f.refused("check", 2, "NEW_PATH")
	f.refused("check --restart", 0, notJudged)

	moved := f.Config
	moved.URL = newFixture(t, postgres.shared(t), "create table t (id int primary key)", "").Config.URL
	moved.Body = outSink + "rules: [{name: t, on: {table: t}, do: {sink: out, data: row.v}}]"
	must(t, f.Configure(moved))
	f.refused("check --restart", 2, `unknown column "v"`, notJudged)
}

func TestCheckWithoutASchemaTakesAConstantForAPossibleKey(t *testing.T) {
	t.Parallel()
	const body = outSink + "rules: [{name: t, on: {table: t}, with: {first: {row: t, where: it.id == 1}}, do: {sink: out, data: first}}]"
	f := newFixture(t, postgres.shared(t), oneTable, body)
	f.call("check --offline --strict")
	must(t, f.SetBody(strings.Replace(body, "==", "!=", 1)))
	f.refused("check --offline --strict", 2, "no index fits")
}

func TestResetChangedDiscardsOnlyWhatItMust(t *testing.T) {
	t.Parallel()
	const before = outSink + `rules:
  - {name: kept, on: {sequence: [{table: t, op: insert, as: a, by: new.id}, {table: t, op: update, as: b, by: new.id}], within: 24h}, do: {sink: out, data: a.new.id}}
  - {name: edited, on: {table: t, op: [insert, update]}, window: {size: 2 rows, aggregate: {n: sum(new.v)}}, do: {sink: out, data: n}}
  - {name: renamed, on: {table: t}, debounce: 1h, do: {sink: out}}
  - {name: t, on: {table: t, op: insert}, do: {sink: out, data: new.id}}
channels:
  - {name: c, params: [n], from: {r: t}, where: r.v == params.n, data: {id: r.id}}
`
	after := strings.NewReplacer("sum(new.v)", "sum(new.v * 2)", "renamed", "other", "params: [n]", "params: [m]", "params.n", "params.m").Replace(before)
	f := prepared(t, postgres.shared(t), oneTable, before)
	daemon := f.start()
	_, err := f.HTTP("PUT", "/v1/channels/c/subscriptions/s", `{"params": {"n": 99}}`, nil)
	must(t, err)
	f.call("pause sink out")
	f.exec("insert into t values (1, 100)")
	f.awaitClock(daemon, time.Now())
	must(t, daemon.Stop())

	must(t, f.SetBody(after))
	f.refused("run", 2, "edited", "renamed", "channel c", "--reset-changed")
	p, err := f.Try("run", "--until-caught-up", "--reset-changed")
	must(t, err)
	f.ended(p, 0, `rule=edited held="1 open windows`, `rule=renamed held="1 `, `rule=c held="1 subscriptions`)
	if strings.Contains(p.Log(), "rule=kept") || len(f.letters()) != 1 {
		t.Errorf("the dead letters are %+v, and the log: %s", f.letters(), p.Log())
	}
	f.call("resume sink out")
	f.exec("update t set v = 1")
	f.exec("update t set v = 2")
	f.catchUp()
	f.expect("t:1 kept:1 edited:6")

	f.exec("update t set v = 50")
	daemon = f.start("--reset-changed")
	f.awaitClock(daemon, time.Now())
	must(t, f.SetBody(before)) // a rollback
	f.refused("reload", 2, "edited")
	f.refused("reload --reset-changed", 0, "discarded the state of edited", "discarded the state of other")
	f.exec("update t set v = 3")
	f.exec("update t set v = 4")
	f.await(daemon, "edited:7")

	must(t, daemon.Stop())
	must(t, f.SetBody(after))
	f.refused("setup", 2, "renamed")
	f.refused("setup --reset-changed", 0, "rule=renamed")
	f.call("check")
}

func TestResetChangedSaysThatABackfillIsNotRepeated(t *testing.T) {
	t.Parallel()
	const before = outSink + "rules: [{name: w, on: {table: t}, backfill: true, window: {size: 9 rows, aggregate: {n: sum(new.v)}}, do: {sink: out}}]"
	f := prepared(t, postgres.shared(t), oneTable, before)
	f.exec("insert into t values (1, 1)")
	f.catchUp()
	must(t, f.SetBody(strings.Replace(before, "new.v", "new.id", 1)))
	f.refused("check --reset-changed", 0, "run: ecad backfill w")
	f.refused("run --until-caught-up --reset-changed", 0, "run: ecad backfill w")
}

func TestResetChangedLetsANewMemberTakeOverButNotAnOldOne(t *testing.T) {
	t.Parallel()
	a := clustered(t, postgres, "rules:\n"+lateRule)
	leftBehind, fresh := a.member(), a.member()
	must(t, fresh.SetBody(strings.Replace(a.Config.Body, "late", "later", 1)))
	active := a.start("--reset-changed")
	a.exec("insert into t values (1, 1)")
	a.awaitClock(active, time.Now())
	fresh.refused("check", 2, "removing the rule late")
	fresh.call("check --reset-changed")
	next, old := fresh.start("--reset-changed"), leftBehind.start("--reset-changed")

	must(t, old.Signal(syscall.SIGSTOP)) // so that the new member gets the lock
	must(t, active.Stop())
	fresh.awaitActive(next)
	must(t, next.AwaitLog("rule=late "))
	a.exec("insert into t values (2, 2)")
	fresh.awaitClock(next, time.Now())
	must(t, next.Stop())
	must(t, old.Signal(syscall.SIGCONT))
	must(t, old.Await("the old member to refuse", func() bool { return strings.Contains(old.Log(), "removing the rule later") }))
	if strings.Contains(old.Log(), "discarded the state that") {
		t.Error(old.Log())
	}
}

func TestARotatedPasswordIsUsedAndNoSecretIsShown(t *testing.T) {
	on(t, costlyKinds(), func(t *testing.T, k *kind) {
		const key = "key-from-a-file"
		var server testserver.Database
		administrator, create, alter := "root@", "create user %s identified by '%s'; grant all on *.* to %[1]s", "alter user %s identified by '%s'"
		if k == postgres {
			server = postgresWithPasswords(t)
			administrator, create, alter = "postgres@", "create role %s superuser login password '%s'", "alter role %s password '%s'"
		} else {
			server = k.shared(t)
		}
		f := newFixture(t, server, oneTable+"; create table done (n int)", "")
		f.exec(fmt.Sprintf(create, f.name, "first-p@ss/%41"))
		save := func(name, secret string) { must(t, os.WriteFile(f.Path(name), []byte(secret+"\r\n"), 0o600)) }
		save("password", "first-p@ss/%41")
		save("key", key)
		must(t, f.Configure(testdaemon.Config{URL: strings.Replace(f.Config.URL, administrator, f.name+":${file:password}@", 1), Name: f.name, Body: outSink + `  db: {sql: {}}
rules:
  - {name: t, on: {table: t}, with: {q: {query: select 7 as n, timeout: 1m}}, do: [{sink: out, data: "q[0].n"}, {sink: db, table: done, data: {n: new.id}}]}
  - {name: fails, on: {table: t}, do: {sink: out, data: 'number("${file:key}" + string(new.id))'}}
`}))
		f.call("setup")
		daemon := f.start()
		useAllConnections := func(id int64) {
			f.disconnectUser(k)
			f.exec(fmt.Sprintf("insert into t values (%d, 0)", id))
			f.await(daemon, "t:7")
			must(t, daemon.Await("the sql action", func() bool { return f.number("select count(*) from done") == id }))
		}
		useAllConnections(1)

		save("password", "second-secret")
		f.exec(fmt.Sprintf(alter, f.name, "second-secret"))
		f.call("check")
		f.call("reload")
		useAllConnections(2)
		save("password", "third-secret") // and no reload
		f.exec(fmt.Sprintf(alter, f.name, "third-secret"))
		useAllConnections(3)
		f.awaitStatus(daemon, "three dead letters", func(s monitor.Status) bool { return s.Rules[1].Failed == 3 })
		shown := f.call("dlq list --json") + f.call("status --json")
		wrong := f.Config
		wrong.URL = strings.Replace(wrong.URL, "${file:password}", "wrong-secret", 1)
		must(t, f.Configure(wrong))
		f.refused("check", 1, "password")
		f.refused("reload", 1, "password")
		must(t, daemon.Stop())

		must(t, filepath.WalkDir(f.DataDir(), func(path string, entry os.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() && !strings.Contains(path, "reserve") {
				var content []byte
				content, err = os.ReadFile(path)
				shown += string(content)
			}
			return err
		}))
		for _, secret := range []string{key, "first-p", "second-secret", "third-secret", "wrong-secret"} {
			if strings.Contains(shown+daemon.Log(), secret) {
				t.Errorf("%s is in the log, a dead letter, the status or data_dir", secret)
			}
		}
	})
}

// disconnectUser ends the sessions of the user that has the fixture's name.
func (f *fixture) disconnectUser(k *kind) {
	if k == postgres {
		f.exec("select pg_terminate_backend(pid) from pg_stat_activity where usename = '" + f.name + "'")
		return
	}
	var ids string
	must(f.t, f.db.QueryRow("select group_concat(id) from information_schema.processlist where user = ?", f.name).Scan(&ids))
	for id := range strings.SplitSeq(ids, ",") {
		_, _ = f.db.Exec("kill " + id) // it may have ended by itself
	}
}

// postgresWithPasswords starts a server that asks every role but postgres for its password.
func postgresWithPasswords(t *testing.T) testserver.Database {
	server := postgres.own(t).(*testserver.Postgres)
	must(t, server.WriteFile("pg_hba.conf", []byte("local all all trust\nhost all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n")))
	must(t, server.Stop())
	must(t, server.Start())
	return server
}
