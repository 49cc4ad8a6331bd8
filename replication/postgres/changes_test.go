package postgres

import (
	"slices"
	"strings"
	"testing"

	"ecad/replication"
)

func TestUnchangedLargeValuesComeFromTheOldImage(t *testing.T) {
	f := newFixture(t, `create table t (a text, id int primary key, b bytea, v text);
		alter table t alter a set storage external, alter b set storage external;
		insert into t values (repeat('x', 300000), 1, repeat('y', 5000)::bytea, 'old')`)
	r := f.Stream(f.Setup("t"), "t")
	f.Exec(`update t set v = 'new'`)
	row := r.CatchUp()[0].Change.New
	if string(row.Cell(0)) != strings.Repeat("x", 300000) || string(row.Cell(2)) != strings.Repeat("y", 5000) || string(row.Cell(3)) != "new" {
		t.Errorf("cells of %d and %d bytes, and %q", len(row.Cell(0)), len(row.Cell(2)), row.Cell(3))
	}
}

func TestEachWriteHasTheShapeOfItsMoment(t *testing.T) {
	f := newFixture(t, simpleTable)
	r := f.Stream(f.Setup("t"), "t")
	f.Exec(`insert into t values (1, 'a'); analyze t; insert into t values (2, 'b'); alter table t add n int default 7; update t set v = 'c' where id = 1`)
	events := r.Expect(`insert t {"id":1,"v":"a"}`, `insert t {"id":2,"v":"b"}`, `update t {"id":1,"v":"a","n":7} {"id":1,"v":"c","n":7}`, "commit")
	if events[0].Change.Table != events[1].Change.Table {
		t.Error("a table that did not change got a new shape")
	}
}

func TestKeysComeFromTheCatalog(t *testing.T) {
	f := newFixture(t, `
		create table deferred (v int, id int primary key deferrable initially deferred);
		create table covering (a int, b int not null, unique (b) include (a));
		create table narrowest (a int not null, b int not null, c int not null, unique (a, b), unique (c));
		create table partial (a int not null); create unique index on partial (a) where a > 0;
		create table computed (a int not null); create unique index on computed (a, (a + 1))`)
	tables, err := f.Source.Describe(f.Context(), f.Tables("deferred", "covering", "narrowest", "partial", "computed"))
	f.Must(err)
	for i, want := range [][]int{{1}, {1}, {2}, nil, nil} {
		if !slices.Equal(tables[i].Key, want) {
			t.Errorf("%s has the key %v", tables[i].Name, tables[i].Key)
		}
	}
	f.Exec(`insert into deferred values (10, 1), (20, 2)`)
	r := f.Stream(f.Setup("deferred"), "deferred")
	f.Exec(`update deferred set id = 3 - id`)
	events := r.Expect(`update deferred {"v":10,"id":1} {"v":10,"id":2}`, `update deferred {"v":20,"id":2} {"v":20,"id":1}`, "commit")
	if key := events[0].Change.Table.Key; !slices.Equal(key, []int{1}) {
		t.Errorf("streamed with the key %v", key)
	}
}

func TestKeyIsEnforcedOnlyIfItWasAtTheTime(t *testing.T) {
	f := newFixture(t, simpleTable+`; insert into t values (1, 'a'); create table deferred (id int primary key deferrable); create table steady (id int primary key)`)
	start := f.Setup("t", "deferred", "steady")
	f.Exec(`insert into steady values (1); insert into deferred values (1);
		alter table t drop constraint t_pkey; insert into t values (1, 'b'); delete from t where v = 'a'; alter table t add primary key (id)`,
		`alter table t add n int; insert into t values (2, 'c')`)
	var got []bool
	for _, event := range f.Stream(start, "t", "deferred", "steady").CatchUp() {
		if event.Kind == replication.Write {
			got = append(got, slices.Equal(event.Change.Table.Enforced, []int{0}))
		}
	}
	if want := []bool{true, false, false, false, true}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestBacklogOutlivesItsTablesAndTypes(t *testing.T) {
	f := newFixture(t, `create type mood as enum ('fine'); create domain yes as boolean; create domain ints as int[];
		create table gone (id int primary key, m mood, ms mood[], y yes, i ints);`+simpleTable)
	start := f.Setup("gone", "t")
	_, err := f.Source.Describe(f.Context(), f.Tables("gone"))
	f.Must(err)
	f.Exec(`insert into gone values (1, 'fine', '{fine}', true, '{1}'); insert into t values (1, 'a')`,
		`drop table gone; drop type mood; drop domain yes, ints; alter table t rename id to number`)
	events := f.Stream(start, "gone", "t").Expect(`insert gone {"id":1,"m":"fine","ms":["fine"],"y":true,"i":[1]}`, `insert t {"id":1,"v":"a"}`, "commit")
	for _, event := range events[:2] {
		if table := event.Change.Table; !slices.Equal(table.Key, []int{0}) {
			t.Errorf("%s has the key %v", table.Name, table.Key)
		}
	}
	wantFinding(f, newAudits(f, "gone", "t").next().Problems, replication.Warning, "public.gone", "dropped or renamed")
}

func TestGeneratedColumns(t *testing.T) {
	f := newFixture(t, `create table t (id int primary key, twice int generated always as (2 * id) stored, v text)`)
	r := f.Stream(f.Setup("t"), "t")
	f.Exec(`insert into t (id) values (1)`, `delete from t`)
	row, unsent := `{"id":1,"v":null}`, []string{"twice"}
	if isVersion18(f) {
		row, unsent = `{"id":1,"twice":2,"v":null}`, nil
		f.Exec(`create table virtual (id int, twice int generated always as (2 * id) virtual);
			create table shared (id int primary key, twice int generated always as (2 * id) stored); create publication theirs for table shared`)
		wantFinding(f, check(f, "virtual"), replication.Blocking, "virtual generated column twice")
		wantFinding(f, check(f, "shared"), replication.Blocking, "theirs", "publish_generated_columns")
	}
	streamed := r.Expect("insert t "+row, "commit", "delete t "+row, "commit")[0].Change.Table
	described, err := f.Source.Describe(f.Context(), f.Tables("t"))
	f.Must(err)
	if !slices.Equal(streamed.Unsent, unsent) || !describedAsStreamed(described[0], streamed) {
		t.Errorf("streamed as %v, described as %v", streamed, described[0])
	}
}

const partitions = `
create table t (id int, state text, v text, primary key (id, state)) partition by list (state);
create table t_open partition of t for values in ('open');
create table t_done (v text, state text not null, id int not null) partition by range (id);
alter table t attach partition t_done for values in ('done');
create table t_done_all partition of t_done default`

func TestPartitionsAreReportedAsTheirRoot(t *testing.T) {
	f := newFixture(t, partitions+`; create table other (id int); insert into t values (1, 'open', 'a')`)
	r := f.Stream(f.Setup("t", "other"), "t", "other")
	f.Exec(`update t set state = 'done'`, `update t_done_all set v = null`, `truncate t, other; insert into t values (2, 'open', null); delete from t`)
	r.Expect(`delete t {"id":1,"state":"open","v":"a"}`, `insert t {"id":1,"state":"done","v":"a"}`, "commit",
		`update t {"id":1,"state":"done","v":"a"} {"id":1,"state":"done","v":null}`, "commit",
		"truncate t", "truncate other", `insert t {"id":2,"state":"open","v":null}`, `delete t {"id":2,"state":"open","v":null}`, "commit")
}

func TestNewPartitionWithoutIdentity(t *testing.T) {
	for _, write := range []string{`delete from t where state = 'new'`, `update t set v = 'b' where state = 'new'`, `update t set id = 5 where state = 'new'`} {
		f := newFixture(t, partitions)
		r := f.Stream(f.Setup("t"), "t")
		f.Exec(`create table t_new partition of t for values in ('new')`)
		wantFinding(f, newAudits(f, "t").next().Problems, replication.Warning, "t_new", "REPLICA IDENTITY FULL")
		wantFinding(f, check(f, "t"), replication.NeedsSetup, `ALTER TABLE "public"."t_new" REPLICA IDENTITY FULL`)
		f.Exec(`insert into t values (1, 'new', 'a'), (2, 'open', 'b'); delete from t where id = 2`)
		r.Expect(`insert t {"id":1,"state":"new","v":"a"}`, `insert t {"id":2,"state":"open","v":"b"}`, `delete t {"id":2,"state":"open","v":"b"}`, "commit")
		f.Exec(write)
		f.WantGap(r.Failure(), "REPLICA IDENTITY", "t_new")
	}
}

func TestPartitionThatGetsItsIdentityInTime(t *testing.T) {
	f := newFixture(t, partitions)
	r := f.Stream(f.Setup("t"), "t")
	f.Exec(`create table t_new partition of t for values in ('new'); insert into t values (1, 'new', null)`)
	f.Prepare("t")
	f.Exec(`delete from t`)
	r.Expect(`insert t {"id":1,"state":"new","v":null}`, "commit", `delete t {"id":1,"state":"new","v":null}`, "commit")
}

func TestWriteWithoutAWholeOldImage(t *testing.T) {
	for _, write := range []string{`update t set v = 'b'`, `update t set id = id + 10`, `delete from t`} {
		f := newFixture(t, simpleTable+`; insert into t values (1, 'a'), (2, 'a')`)
		start := f.Setup("t")
		f.Exec(`alter table t replica identity default`, write+`; insert into t values (3, 'c')`)
		f.WantGap(f.Stream(start, "t").Failure(), "REPLICA IDENTITY FULL", "public.t")
		asked := 0
		f.Open(replication.StreamRequest{From: start, Tables: f.Tables("t"), AcceptGap: func(*replication.Gap) bool {
			asked++
			return asked == 1
		}}).Expect(`insert t {"id":3,"v":"c"}`, "commit")
	}
}

func TestOnlyOurTransactionalMessagesPass(t *testing.T) {
	f := newFixture(t, "")
	r := f.Stream(f.Setup())
	f.Must(f.Begin(`select pg_logical_emit_message(false, 'ecad.loose', '1'), pg_logical_emit_message(true, 'ecad.undone', '2')`).Rollback())
	f.Exec(`select pg_logical_emit_message(true, 'other.x', '3')`,
		`select pg_logical_emit_message(true, 'ecad.paid', '{"id":4}'), pg_logical_emit_message(true, 'ecadx', '5')`)
	r.Expect(`message paid {"id":4}`, "commit")
}

func TestOnlyCommittedWorkIsSent(t *testing.T) {
	f := newFixture(t, simpleTable)
	r := f.Stream(f.Setup("t"), "t")
	f.Exec(`begin; insert into t values (1, 'a'); savepoint s; insert into t values (2, 'b'); rollback to s; prepare transaction '`+f.Name+`'`,
		`insert into t values (3, 'c')`)
	r.Expect(`insert t {"id":3,"v":"c"}`, "commit")
	f.Exec(`commit prepared '` + f.Name + `'`)
	r.Expect(`insert t {"id":1,"v":"a"}`, "commit")
}

func TestWritesUnderAnEarlierName(t *testing.T) {
	f := newFixture(t, simpleTable)
	start := f.Setup("t")
	f.Exec(`alter table t rename to aside`, `insert into aside values (1, 'a')`, `alter table aside rename to t`)
	r := f.Stream(start, "t")
	r.Expect(`insert t {"id":1,"v":"a"}`, "commit")
	_ = r.Stop()

	f.Exec(`insert into t values (2, 'b')`, `alter table t rename to renamed`, `insert into renamed values (3, 'c')`)
	f.Prepare("renamed")
	f.Stream(r.At, "renamed").Expect(`insert renamed {"id":2,"v":"b"}`, "commit", `insert renamed {"id":3,"v":"c"}`, "commit")
}
