package postgres

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"ecad/internal/testing/testserver"
	"ecad/replication"
	"ecad/replication/internal/sourcetest"
)

func TestCheckRefusesWhatIsNotLogged(t *testing.T) {
	f := newFixture(t, partitions+`;
		create view v as select 1; create materialized view m as select 1; create unlogged table u (id int);
		create foreign data wrapper w; create server s foreign data wrapper w; create foreign table far (id int) server s;
		create table parent (id int); create table heir () inherits (parent);
		create table listed (id int primary key, v text); create publication theirs for table listed (id)`)
	problems := check(f, "v", "m", "u", "far", "missing", "t", "t_open", "parent", "listed")
	for _, words := range [][]string{
		{"public.v is a view"}, {"public.m is a materialized view"}, {"public.u is unlogged", "SET LOGGED"}, {"public.far is a foreign table"},
		{"public.missing does not exist"}, {"public.t_open is a partition of public.t"}, {"theirs", "column list"},
	} {
		wantFinding(f, problems, replication.Blocking, words...)
	}
	wantFinding(f, problems, replication.NeedsSetup, `"t_done_all" REPLICA IDENTITY FULL`)
	wantFinding(f, problems, replication.Warning, "inherit from public.parent")
	before := identities(f)
	_, err := f.Source.Prepare(f.Context(), f.Tables("t", "listed"), replication.PrepareOptions{AlterTables: true})
	f.WantProblem(err, "theirs")
	if identities(f) != before {
		t.Errorf("a refused setup left %s", identities(f))
	}
}

func TestOthersSlotsAndPublicationsAreLeftAlone(t *testing.T) {
	f, neighbour := newFixture(t, ""), newFixture(t, "")
	neighbour.Setup()
	f.Exec(`select pg_create_logical_replication_slot('`+f.Name+`_plugin', 'test_decoding')`,
		`select pg_create_physical_replication_slot('`+f.Name+`_physical')`, `create publication `+f.Name+` for all tables`)
	wantFinding(f, check(f), replication.Blocking, "all tables")
	for name, words := range map[string]string{neighbour.Name: "belongs to the database", f.Name + "_plugin": "test_decoding", f.Name + "_physical": "physical one"} {
		f.Source = f.Connect(f.Server.URL(f.Name), name)
		wantFinding(f, check(f), replication.Blocking, words, "source.name")
		_, err := f.Source.Start(f.Context())
		f.WantProblem(err, words)
		if ran, err := f.Source.Teardown(f.Context(), false); len(ran) > 0 || err != nil {
			t.Errorf("teardown ran %q: %v", ran, err)
		}
	}
}

func TestCheckNamesServerSettings(t *testing.T) {
	t.Parallel()
	server := ownServer(t, "wal_level=replica", "max_replication_slots=0", "max_wal_senders=0", "synchronous_standby_names=*", "synchronous_commit=local")
	f := sourcetest.New(t, server, New, "")
	problems := check(f)
	wantFinding(f, problems, replication.Blocking, "ALTER SYSTEM SET wal_level = logical")
	wantFinding(f, problems, replication.Blocking, "max_replication_slots")
	wantFinding(f, problems, replication.Blocking, "max_wal_senders")
	wantFinding(f, problems, replication.Warning, "max_slot_wal_keep_size")
	wantFinding(f, problems, replication.Warning, "synchronous_standby_names")
	_, crowded := f.Source.Start(f.Context())
	f.WantRetryable(crowded, "fix: raise max_wal_senders")

	f.Source = f.Connect(server.URL("nowhere"), f.Name)
	wantFinding(f, check(f), replication.Blocking, "nowhere", "source.url")
	f.Must(server.Crash())
	_, away := f.Source.Check(f.Context(), nil)
	f.WantRetryable(away, "cannot reach Postgres")
}

func TestCouldBeSynchronous(t *testing.T) {
	for setting, want := range map[string]bool{"": false, "*": true, "ANY 1 (a, *)": true, `FIRST 1 ("ECAD",b)`: true, "ecad2, b": false} {
		if couldBeSynchronous(setting, "ecad") != want {
			t.Errorf("%q: want %v", setting, want)
		}
	}
}

func TestBadURLsKeepTheirPasswords(t *testing.T) {
	for _, url := range []string{"postgres://u:hunter2@h:port/d", "postgres://u:hunter2%zz@h/d", "postgres://u:hunter2@h/d?sslmode=maybe",
		"postgres://h/d?password=hunter2&connect_timeout=x", "hunter2"} {
		if _, err := New(url, "ecad", nil); err == nil || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", url, err)
		}
	}
	if _, err := New("postgres://h/d", `a"b`, nil); err == nil {
		t.Error("a bad slot name passed")
	}
}

// requireTLS admits every role but the administrator only with TLS and SCRAM, and returns the certificate's path.
func requireTLS(f *fixture, server *testserver.Postgres) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	f.Must(err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	f.Must(err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	f.Must(err)
	f.Must(server.WriteFile("server.crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})))
	f.Must(server.WriteFile("server.key", pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})))
	f.Must(server.WriteFile("pg_hba.conf", []byte("host all postgres 127.0.0.1/32 trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n")))
	f.Exec(`alter system set ssl = on`)
	f.DB.SetMaxIdleConns(0)
	f.Must(server.Stop())
	f.Must(server.Start())
	return filepath.Join(server.DataDir(), "server.crt")
}

func TestDocumentedPrivilegesOverTLS(t *testing.T) {
	t.Parallel()
	server := ownServer(t)
	f := sourcetest.New(t, server, watchful, `create role app; create role ecad login password 'hunter2';`+simpleTable+`; alter table t owner to app`)
	administrator, certificate := f.Source, requireTLS(f, server)
	login := func(password string) {
		f.Source = f.Connect(fmt.Sprintf("postgres://ecad:%s@%s/%s?sslmode=verify-full&sslrootcert=%s", password, server.Address(), f.Name, certificate), f.Name)
	}
	login("hunter3")
	if problems := check(f, "t"); len(problems) != 1 || !sourcetest.Mentions(problems[0], "password") || sourcetest.Mentions(problems[0], "hunter") {
		t.Errorf("with a wrong password: %v", problems)
	}
	login("hunter2")
	problems := check(f, "t")
	wantFinding(f, problems, replication.Blocking, `ALTER ROLE "ecad" REPLICATION;`)
	wantFinding(f, problems, replication.Blocking, "GRANT CREATE ON DATABASE")
	wantFinding(f, problems, replication.Blocking, "only the owner, app", "REPLICA IDENTITY FULL")
	wantFinding(f, problems, replication.Warning, "GRANT SELECT ON")
	planned, err := f.Source.Prepare(f.Context(), f.Tables("t"), replication.PrepareOptions{AlterTables: true, DryRun: true})
	f.WantProblem(err, "REPLICATION")
	if len(planned) == 0 {
		t.Error("a dry run gave no statements for an administrator")
	}

	works := func(id int) {
		t.Helper()
		lease, err := f.Source.Lock(f.Context())
		f.Must(err)
		defer lease.Release()
		start := f.Setup("t")
		r := f.Stream(start, "t")
		f.Exec(fmt.Sprintf(`set local synchronous_commit = off; insert into t values (%d, 'a')`, id))
		r.Expect(fmt.Sprintf(`insert t {"id":%d,"v":"a"}`, id), "commit")
		if _, rows := f.Snapshot(replication.SnapshotRequest{Table: f.Tables("t")[0]}); len(rows) != id {
			t.Errorf("%d rows", len(rows))
		}
		_, err = f.Source.Backlog(f.Context(), start)
		f.Must(err)
		f.Must(f.Source.Verify(f.Context(), start))
		_ = r.Stop()
	}
	// An administrator runs setup, and the role only reads.
	f.Exec(`alter role ecad replication; grant select on t to ecad; revoke execute on function pg_logical_emit_message(` + messageArguments(f) + `) from public`)
	_, err = administrator.Prepare(f.Context(), f.Tables("t"), replication.PrepareOptions{AlterTables: true})
	f.Must(err)
	works(1)
	f.Exec(`alter table t enable row level security`)
	wantFinding(f, check(f, "t"), replication.Warning, "BYPASSRLS")
	_, err = f.Source.Snapshot(f.Context(), replication.SnapshotRequest{Table: f.Tables("t")[0]})
	f.WantProblem(err, "BYPASSRLS")
	_, err = administrator.Teardown(f.Context(), false)
	f.Must(err)

	// The role runs setup itself.
	f.Exec(`grant app to ecad; grant create on database ` + f.Name + ` to ecad`)
	works(2)
	_, err = f.Source.Teardown(f.Context(), false)
	f.Must(err)
}

func messageArguments(f *fixture) string {
	return f.Query(`select oidvectortypes(proargtypes) from pg_proc where prosrc = 'pg_logical_emit_message_text'`)
}
