package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

func TestCheckAndStatusSeeALostStore(t *testing.T) {
	on(t, bothKinds, func(t *testing.T, k *kind) {
		f := prepared(t, k.shared(t), oneTable, outSink+oneRule)
		daemon := f.start()
		f.call("check")
		elsewhere, err := testdaemon.New(t.TempDir(), f.Config)
		must(t, err)
		_, err = elsewhere.Call("check") // the slot is that of a running daemon
		must(t, err)
		must(t, daemon.Stop())
		f.call("check")
		f.refused("status", 0, "start it with: ecad run")

		must(t, os.RemoveAll(f.DataDir()))
		status, said := 1, []string{"ecad-data is empty", "restore data_dir", "--accept-gap store"}
		if k == mySQL {
			status, said = 0, []string{"ecad-data holds no position", "begins at the log's end", "restore it"}
		}
		f.refused("check", status, said...)
		f.refused("status", 0, said...)
		if _, err := os.Stat(f.DataDir()); err == nil {
			t.Error("looking made a data_dir")
		}
		f.refused("run", 1, said...)
		f.refused("run --until-caught-up --accept-gap store", 0, "--accept-gap store: .*empty rule state")
		f.call("check")
	})
}

func TestCommandsNameWhatStandsInTheWay(t *testing.T) {
	t.Parallel()
	f := prepared(t, postgres.shared(t), oneTable, outSink+oneRule)
	f.call("pause sink out")
	f.exec("insert into t values (1, 1)")
	f.catchUp()
	f.refused("dlq drop --sink otu", 2, `did you mean "out"`)
	f.refused("dlq list --rule tt", 2, `did you mean "t"`)
	f.refused("dlq retry --rule tt", 2, `did you mean "t"`)
	must(t, f.SetBody("sinks: {other: {file: {path: other.jsonl}}}\nrules: {name: t, on: {table: t}, do: {sink: other}}"))
	f.refused("check", 2, "ecad reset sink out")
}

func TestARoleThatOnlyReadsOnPostgres(t *testing.T) {
	t.Parallel()
	f := newFixture(t, postgres.shared(t), oneTable, outSink+oneRule)
	f.exec(fmt.Sprintf("create role %s login; grant select on t to %[1]s", f.name))
	administrator, reader := f.Config, f.Config
	reader.URL = strings.Replace(reader.URL, "postgres@", f.name+"@", 1)
	must(t, f.Configure(reader))
	f.refused("setup --dry-run", 1, "ALTER ROLE .* REPLICATION")
	f.exec("alter role " + f.name + " replication")

	f.refused("setup --dry-run", 0, "administrator")
	for statement := range strings.Lines(f.call("setup --dry-run")) {
		f.exec(statement)
	}
	f.exec("insert into t values (1, 1)")
	f.call("check")
	f.refused("status", 0, "start it with: ecad run")
	f.catchUp()
	f.expect("t:1")

	f.exec("insert into t values (2, 2)")
	f.refused("teardown --yes", 1, `(?s)nothing was removed.*pg_drop_replication_slot.*REPLICA IDENTITY DEFAULT.*DROP PUBLICATION`)
	f.catchUp()
	f.expect("t:2")
	must(t, f.Configure(administrator))
	f.call("teardown --yes")
	if f.number("select count(*) from pg_replication_slots where database = current_database()") != 0 {
		t.Error("the slot is left")
	}
}

func TestUnreachablePostgresIsSaidOnceWithAFix(t *testing.T) {
	t.Parallel()
	server, err := testserver.Start(testserver.PostgresDialect)
	must(t, err)
	url := strings.Replace(server.URL("shop"), "sslmode=disable", "sslmode=prefer", 1)
	server.Close()
	ecad, err := testdaemon.New(t.TempDir(), testdaemon.Config{URL: url, Name: "ecad", Body: outSink + oneRule})
	must(t, err)
	for _, command := range []string{"check", "status", "setup", "setup --dry-run", "tail", "teardown --yes", "init -c new.yaml " + url} {
		p, err := ecad.Try(strings.Fields(command)...)
		must(t, err)
		if said := p.Output() + p.Log(); strings.Count(said, "dial error") != 1 || strings.Count(said, "fix:") != 1 {
			t.Errorf("%s said: %s", command, said)
		}
	}
}

func TestCheckWarnsOfAMaxOutboxThatCannotFit(t *testing.T) {
	t.Parallel()
	f := newFixture(t, postgres.shared(t), oneTable, "max_outbox: 9000000GiB\n"+outSink+oneRule)
	f.refused("check", 0, "warning: max_outbox is .* but the disk of data_dir has room for")
	must(t, f.SetBody("max_outbox: 1MiB\n"+outSink+oneRule))
	if output := f.call("check"); strings.Contains(output, "max_outbox") {
		t.Error(output)
	}
}
