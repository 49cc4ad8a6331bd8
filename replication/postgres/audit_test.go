package postgres

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"ecad/change"
	"ecad/replication"
	"ecad/replication/internal/sourcetest"
)

// audits keeps the records from one audit to the next, as the store does.
type audits struct {
	f       *fixture
	request replication.AuditRequest
}

func newAudits(f *fixture, tables ...string) *audits {
	return &audits{f, replication.AuditRequest{Tables: f.Tables(tables...), Records: map[change.TableName][]byte{}}}
}

func (a *audits) next() replication.Audit {
	a.f.T.Helper()
	result, err := a.f.Source.(replication.Auditor).Audit(a.f.Context(), a.request)
	a.f.Must(err)
	maps.Copy(a.request.Records, result.Records)
	return result
}

// after returns all that two audits say about t: one with the statements still unread in the log, and one after that.
func (a *audits) after(r *sourcetest.Reader, statements ...string) (said string, altered bool) {
	a.f.T.Helper()
	a.request.Read = r.At
	a.next()
	a.f.Exec(statements...)
	first := a.next()
	r.CatchUp()
	a.request.Read = r.At
	second := a.next()
	if second.Gap != nil {
		said = "gap: " + second.Gap.Cause + "\n"
	}
	for _, problem := range second.Problems {
		said += map[replication.Severity]string{replication.Blocking: "stop: ", replication.Warning: "warning: "}[problem.Severity] + problem.Cause + "\n"
	}
	return said, len(first.Altered)+len(second.Altered) > 0
}

// partitioned has rows in t_1 and t_2, and none in t_3.
func partitioned(valueType string) string {
	return fmt.Sprintf(`create table t (id int primary key, v %s) partition by range (id);
		create table t_1 partition of t for values from (10) to (20); create table t_2 partition of t for values from (20) to (30);
		create table t_3 partition of t for values from (30) to (40); insert into t values (10, '1'), (20, '2')`, valueType)
}

func TestAuditFindsWhatHappensToPartitions(t *testing.T) {
	const (
		create = `create table t_4 partition of t for values from (40) to (50); alter table t_4 replica identity full`
		beside = `create table t_4 (like t including all); alter table t_4 replica identity full`
		attach = `alter table t attach partition t_4 for values from (40) to (50)`
	)
	for name, c := range map[string]struct {
		statements []string
		want       string // how the first thing that is said begins; empty if the log misses nothing
	}{
		"writes":                {[]string{`insert into t values (11, '1')`, `delete from t where id = 20`}, ""},
		"whole table truncated": {[]string{`truncate t`, `insert into t values (11, '1')`}, ""},
		"vacuumed":              {[]string{`vacuum full t`, `vacuum full t_1`, `vacuum (freeze, analyze) t`, `reindex table t`}, ""},
		"one clustered":         {[]string{`cluster t_1 using t_1_pkey`}, ""},
		"made and filled":       {[]string{create, `insert into t values (40, '4')`}, ""},
		"attached while empty":  {[]string{beside, attach}, ""},
		"truncated":             {[]string{`truncate t_1`}, "warning: the partition public.t_1 of public.t was truncated"},
		"truncated, refilled":   {[]string{`truncate t_1; insert into t values (11, '1')`, `analyze t`}, "warning: the partition public.t_1 of public.t was truncated"},
		"filled, truncated":     {[]string{`insert into t values (30, '3')`, `truncate t_3`}, "warning: the partition public.t_3 of public.t was truncated"},
		"all truncated by name": {[]string{`truncate t_1, t_2, t_3`}, "warning: each of the partitions public.t_1, public.t_2"},
		"made and truncated":    {[]string{create, `insert into t values (40, '4')`, `truncate t_4`}, "warning: the partition public.t_4 of public.t was truncated"},
		"dropped":               {[]string{`drop table t_1`}, "warning: the partition public.t_1 was detached or dropped"},
		"made and dropped":      {[]string{create, `insert into t values (40, '4')`, `drop table t_4`}, "warning: the partition public.t_4 was detached or dropped"},
		"attached with rows":    {[]string{beside, `insert into t_4 values (40, '4')`, attach}, "warning: the partition public.t_4 was attached"},
		"loaded and attached":   {[]string{beside + `; insert into t_4 values (40, '4');` + attach}, "warning: the partition public.t_4 was attached"},
		"away for a while": {[]string{`alter table t detach partition t_1`, `delete from t_1`, `alter table t attach partition t_1 for values from (10) to (20)`},
			"warning: the partition public.t_1 was attached"},
		"unlogged": {[]string{`alter table t_1 set unlogged`}, "gap: for a while, the partition public.t_1 of public.t was unlogged"},
		"unlogged for a while": {[]string{`alter table t_1 set unlogged`, `insert into t values (11, '1')`, `alter table t_1 set logged`},
			"gap: the partition public.t_1 of public.t was rewritten as by SET UNLOGGED"},
		"made unlogged, then logged": {[]string{strings.Replace(create, "create", "create unlogged", 1), `insert into t values (40, '4')`, `alter table t_4 set logged`},
			"gap: the partition public.t_4 of public.t was rewritten as by SET UNLOGGED"},
	} {
		for _, valueType := range []string{"int", "text"} { // only the second gives a partition a TOAST table
			t.Run(name+"/"+valueType, func(t *testing.T) {
				f := newFixture(t, partitioned(valueType))
				said, altered := newAudits(f, "t").after(f.Stream(f.Setup("t"), "t"), c.statements...)
				if missed := c.want != ""; !strings.HasPrefix(said, c.want) || missed != (said != "") || missed != altered {
					t.Errorf("want %q; got %q, altered %v", c.want, said, altered)
				}
			})
		}
	}
}

func TestAuditRepeatsAGapUntilItIsAccepted(t *testing.T) {
	f := newFixture(t, partitioned("int"))
	f.Setup("t")
	a := newAudits(f, "t")
	a.next()
	f.Exec(`alter table t_1 set unlogged`)
	wantFinding(f, a.next().Problems, replication.Blocking, "t_1", "SET LOGGED")
	f.Exec(`alter table t_1 set logged`)
	for _, a.request.AcceptGap = range []bool{false, false, true} {
		if a.next().Gap == nil {
			t.Fatal("the gap was forgotten")
		}
	}
	a.request.AcceptGap = false
	if last := a.next(); last.Gap != nil || len(last.Problems) > 0 {
		t.Errorf("after it was accepted: %+v", last)
	}
}

// Neither extension can be installed for the tests, so its catalog is made by hand.
func TestAuditFindsRowsThatGoElsewhere(t *testing.T) {
	for want, statement := range map[string]string{
		"warning: writes to the tables that inherit from public.t, such as public.child": `create table child () inherits (t)`,
		"stop: the table public.t is a TimescaleDB hypertable": `create schema _timescaledb_catalog;
			create table _timescaledb_catalog.hypertable as select 'public'::name as schema_name, 't'::name as table_name`,
		"stop: the table public.t is a Citus table": `set local allow_system_table_mods = on;
			create table pg_catalog.pg_dist_partition as select 't'::regclass as logicalrelid`,
		"warning: the options of the publication": `alter publication NAME set (publish = 'update'); alter publication NAME set (publish = 'insert, update, delete, truncate')`,
	} {
		f := newFixture(t, simpleTable)
		if said, _ := newAudits(f, "t").after(f.Stream(f.Setup("t"), "t"), strings.ReplaceAll(statement, "NAME", f.Name)); !strings.Contains(said, want) {
			t.Errorf("want %q, got %q", want, said)
		}
	}
}

func TestAuditFindsWhatMakesPostgresRejectUpdates(t *testing.T) {
	f := newFixture(t, simpleTable+`; create table u (id int primary key); insert into u values (1)`)
	f.Setup("t", "u")
	f.Exec(`create publication theirs for table t (id)`)
	wantFinding(f, newAudits(f, "t").next().Problems, replication.Warning, "theirs", "rejects the application's updates")
	if !isVersion18(f) {
		return
	}
	f.Exec(`alter table u add twice int generated always as (2 * id)`)
	if _, err := f.DB.Exec(`update u set id = 2`); err == nil {
		t.Error("Postgres took the update")
	}
	wantFinding(f, newAudits(f, "u").next().Problems, replication.Warning, "virtual generated column twice", "rejects the application's updates")
}

func TestAuditNamesTheColumnsThatAnAlterChanged(t *testing.T) {
	f := newFixture(t, `create type mood as enum ('fine'); create table t (id int primary key, a int, m mood[]); insert into t values (1, 1, '{fine}')`)
	f.Setup("t")
	a := newAudits(f, "t")
	a.next()
	for _, step := range []struct{ statement, columns string }{
		{`vacuum full t`, ""},
		{`alter table t alter a set default 1; create index on t (a); alter type mood add value 'sad'`, ""},
		{`alter table t alter a type int using a + 1`, "a"},
		{`alter table t rename a to b`, "a b"},
		{`alter type mood rename value 'fine' to 'good'`, "m"},
		{`alter table t add c int default 1`, "c"},
	} {
		f.Exec(step.statement)
		if got, altered := a.next().Altered[f.Tables("t")[0]]; !slices.Equal(got, strings.Fields(step.columns)) || altered != (step.columns != "") {
			t.Errorf("%s: altered %v, in %q", step.statement, altered, got)
		}
	}
}

func TestAuditNeedsOnlyAGrantOnTheRoot(t *testing.T) {
	f := newFixture(t, partitioned("int"))
	start := f.Setup("t")
	role := f.Name + "_reader"
	f.Exec(`create role ` + role + ` login replication; grant select on t to ` + role)
	f.Source = f.Connect(strings.Replace(f.Server.URL(f.Name), "postgres@", role+"@", 1), f.Name)
	a, r := newAudits(f, "t"), f.Stream(start, "t")
	if said, _ := a.after(r, `vacuum full t_1`); said != "" {
		t.Errorf("after VACUUM FULL: %s", said)
	}
	if said, _ := a.after(r, `alter table t_1 set unlogged`, `alter table t_1 set logged`); !strings.HasPrefix(said, "gap") {
		t.Errorf("after SET UNLOGGED: %s", said)
	}
	f.Exec(`create schema _timescaledb_catalog; create table _timescaledb_catalog.hypertable ()`)
	wantFinding(f, a.next().Problems, replication.Warning, "may not read _timescaledb_catalog.hypertable", "cannot tell")
}
