package postgres

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"ecad/change"
	"ecad/replication"
)

func published(f *fixture) string {
	return f.Query(`select string_agg(prrelid::regclass::text, ' ' order by prrelid::regclass::text) from pg_publication_rel
		join pg_publication p on p.oid = prpubid where pubname = '` + f.Name + `'`)
}

func identities(f *fixture) string {
	return f.Query(`select string_agg(relname || '=' || relreplident::text, ' ' order by relname) from pg_class
		where relnamespace = 'public'::regnamespace and relkind in ('r', 'p')`)
}

func TestDryRunChangesNothingAndItsStatementsWork(t *testing.T) {
	f := newFixture(t, simpleTable)
	statements, err := f.Source.Prepare(f.Context(), f.Tables("t"), replication.PrepareOptions{AlterTables: true, DryRun: true})
	f.Must(err)
	problems := check(f, "t")
	wantFinding(f, problems, replication.NeedsSetup, `ALTER TABLE "public"."t" REPLICA IDENTITY FULL;`)
	wantFinding(f, problems, replication.NeedsSetup, "CREATE PUBLICATION")
	wantFinding(f, problems, replication.NeedsSetup, "slot", "does not exist")
	place := func(word string) int {
		return slices.IndexFunc(statements, func(s string) bool { return strings.Contains(s, word) })
	}
	if !slices.IsSorted([]int{0, place("REPLICA IDENTITY"), place("ADD TABLE"), place("replication_slot")}) {
		t.Errorf("out of order: %q", statements)
	}
	f.Exec(statements...)
	if problems := check(f, "t"); len(problems) > 0 {
		t.Errorf("still: %v", problems)
	}
	kept, err := f.Source.Kept(f.Context())
	f.Must(err)
	f.Exec(`insert into t values (1, 'a')`)
	f.Prepare("t")
	f.Stream(kept, "t").Expect(`insert t {"id":1,"v":"a"}`, "commit")
}

func TestPrepareAltersNoTableUnlessAllowed(t *testing.T) {
	f := newFixture(t, `create table t (v text); insert into t values ('a')`)
	_, err := f.Source.Prepare(f.Context(), f.Tables("t"), replication.PrepareOptions{})
	f.WantProblem(err, "REPLICA IDENTITY FULL", "ecad setup")
	f.Exec(`update t set v = 'b'`, `alter table t replica identity full`)
	_, err = f.Source.Prepare(f.Context(), f.Tables("t"), replication.PrepareOptions{})
	if err != nil || published(f) != "t" {
		t.Errorf("published %q: %v", published(f), err)
	}
}

func TestOddNames(t *testing.T) {
	f := newFixture(t, `create schema "S.1"; create table "S.1"."a ""b'; \" ("Key ""1" int primary key)`)
	f.Source = f.Connect(f.Server.URL(f.Name), "1"+f.Name)
	tables := []change.TableName{{Schema: "S.1", Name: `a "b'; \`}}
	_, err := f.Source.Prepare(f.Context(), tables, replication.PrepareOptions{AlterTables: true})
	f.Must(err)
	start, err := f.Source.Start(f.Context())
	f.Must(err)
	f.Exec(`insert into "S.1"."a ""b'; \" values (1)`)
	r := f.Open(replication.StreamRequest{From: start, Tables: tables})
	r.Expect(`insert a "b'; \ {"Key \"1":1}`, "commit")
	if _, rows := f.Snapshot(replication.SnapshotRequest{Table: tables[0], Key: []string{`Key "1`}, After: [][]byte{[]byte("0")}}); len(rows) != 1 {
		t.Errorf("%d rows", len(rows))
	}
	_ = r.Stop()
	if statements, err := f.Source.Teardown(f.Context(), false); err != nil || len(statements) != 4 {
		t.Errorf("teardown ran %q: %v", statements, err)
	}
}

func TestPrepareGivesUpOnALockedTable(t *testing.T) {
	f := newTimedFixture(t, timed(func(t *timing) { t.lockWait = 30 * time.Millisecond }), simpleTable)
	reader := f.Begin(`select from t`)
	_, err := f.Source.Prepare(f.Context(), f.Tables("t"), replication.PrepareOptions{AlterTables: true})
	f.WantRetryable(err, "REPLICA IDENTITY", "holds a lock")
	if got := published(f); got != "" {
		t.Errorf("published %s without an identity", got)
	}
	f.Must(reader.Commit())
	f.Prepare("t")
}

func TestPrepareBesideAStreamWaitsOutOpenWriters(t *testing.T) {
	f := newFixture(t, simpleTable+`; create table u (id int); alter table u replica identity full`)
	r := f.Stream(f.Setup("t"), "t")
	writer := f.Begin(`insert into u values (1)`)
	for range 2 { // the second finds the table published, and must still wait
		ctx, cancel := context.WithCancel(f.Context())
		prepared := make(chan error, 1)
		go func() {
			_, err := f.Source.Prepare(ctx, f.Tables("t", "u"), replication.PrepareOptions{})
			prepared <- err
		}()
		f.Eventually("it is published", func() bool { return published(f) == "t u" })
		select {
		case err := <-prepared:
			t.Fatalf("returned %v with a writer open", err)
		case <-time.After(200 * time.Millisecond):
		}
		cancel()
		<-prepared
	}
	f.Must(writer.Commit())
	f.Prepare("t", "u")
	f.Exec(`insert into u values (2); insert into t values (1, 'a')`)
	from := r.At
	r.Expect(`insert t {"id":1,"v":"a"}`, "commit")
	_ = r.Stop()
	f.Stream(from, "t", "u").Expect(`insert u {"id":2}`, `insert t {"id":1,"v":"a"}`, "commit")
}

func TestTablesAreUnpublishedOnlyWithNoDaemon(t *testing.T) {
	f := newFixture(t, simpleTable+`; create table u (id int)`)
	daemon := f.Source
	r := f.Stream(f.Setup("t", "u"), "t", "u")
	f.Source = f.Connect(f.Server.URL(f.Name), f.Name)
	want := func(when, tables string) {
		t.Helper()
		f.Prepare("t")
		if published(f) != tables {
			t.Errorf("%s, the publication has %q", when, published(f))
		}
	}
	want("beside a stream", "t u")
	lease, err := daemon.Lock(f.Context())
	f.Must(err)
	_ = r.Stop()
	want("beside a daemon that is reconnecting", "t u")
	lease.Release()
	f.Eventually("the slot is free", func() bool { return slotField(f, "active") == "false" })
	want("alone", "t")
	f.Prepare("t", "u")
	f.Stream(r.At, "t", "u").Expect()
}

func TestTeardownRestoresIdentities(t *testing.T) {
	f := newFixture(t, partitions+`;
		create table was_full (id int); alter table was_full replica identity full;
		create table was_index (id int not null); create unique index i on was_index (id); alter table was_index replica identity using index i;
		create table was_nothing (id int); alter table was_nothing replica identity nothing;
		create table dropped (id int)`)
	before := strings.TrimPrefix(identities(f), "dropped=d ")
	f.Exec(`create table shared (id int)`)
	r := f.Stream(f.Setup("t", "was_full", "was_index", "was_nothing", "dropped", "shared"), "t")
	f.Exec(`drop table dropped; create publication theirs for table shared`)
	_, err := f.Source.Teardown(f.Context(), false)
	f.WantProblem(err, "stop ecad")
	_ = r.Stop()
	f.Source = f.Connect(f.Server.URL(f.Name), f.Name)
	planned, err := f.Source.Teardown(f.Context(), true)
	f.Must(err)
	ran, err := f.Source.Teardown(f.Context(), false)
	f.Must(err)
	if got := identities(f); got != "shared=f "+before || !slices.Equal(planned, ran) || slotField(f, "1") != "" {
		t.Errorf("identities: %s, before: %s\nplanned %q\nran %q", got, before, planned, ran)
	}
	if again, err := f.Source.Teardown(f.Context(), false); len(again) > 0 || err != nil {
		t.Errorf("again: %q, %v", again, err)
	}
}

func TestLapsesOfThePublicationAreNoticed(t *testing.T) {
	for name, meddling := range map[string]string{
		"recreated table":     `drop table t;` + simpleTable + `; alter table t replica identity full`,
		"removed table":       `alter publication NAME drop table t`,
		"removed and added":   `alter publication NAME drop table t; insert into t values (7, 'x'); alter publication NAME add table t`,
		"row filter":          `alter publication NAME set table t where (id > 5)`,
		"fewer operations":    `alter publication NAME set (publish = 'update')`,
		"dropped publication": `drop publication NAME`,
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, simpleTable)
			r := f.Stream(f.Setup("t"), "t")
			f.Exec(strings.ReplaceAll(meddling, "NAME", f.Name))
			f.WantProblem(r.Failure(), "publication", "ecad setup")
			f.WantProblem(f.Stream(r.At, "t").Failure(), "publication", "ecad setup")
			wantFinding(f, check(f, "t"), replication.NeedsSetup, "publication")
			f.Exec(`insert into t values (1, 'lost')`)

			f.Prepare("t")
			f.WantGap(f.Stream(r.At, "t").Failure(), "slot", "public.t")
			r = f.Open(replication.StreamRequest{From: r.At, Tables: f.Tables("t"), AcceptGap: acceptAll})
			r.CatchUp()
			_ = r.Stop()
			stored, err := f.Source.ParsePosition(r.At.Token())
			f.Must(err)
			f.Exec(`insert into t values (2, 'seen')`)
			f.Stream(stored, "t").Expect(`insert t {"id":2,"v":"seen"}`, "commit")
		})
	}
}

func TestPublicationDroppedInsideATransaction(t *testing.T) {
	f := newFixture(t, simpleTable)
	start := f.Setup("t")
	f.Exec(`insert into t values (1, 'a'); drop publication ` + f.Name + `; insert into t values (2, 'b')`)
	f.Prepare("t")
	r := f.Open(replication.StreamRequest{From: start, Tables: f.Tables("t"), AcceptGap: acceptAll})
	if events := r.CatchUp(); len(events) != 2 || events[1].End == nil {
		t.Errorf("the transaction was left open: %v", events)
	}
	f.Exec(`insert into t values (3, 'c')`)
	r.Expect(`insert t {"id":3,"v":"c"}`, "commit")
}
