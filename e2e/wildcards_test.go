package e2e

import (
	"fmt"
	"strings"
	"testing"

	"ecad/internal/monitor"
)

const everyTable = outSink + "rules:\n  - {name: r, on: {table: \"*\"}, do: {sink: out, data: '[table, op, row.id]'}}\n"

// withAutoSetup is newFixture for a source that has it.
func withAutoSetup(t *testing.T, k *kind, schema, body string) *fixture {
	f := newFixture(t, k.shared(t), schema, body)
	f.Config.AutoSetup = true
	must(t, f.Configure(f.Config))
	f.call("setup")
	return f
}

func TestADaemonTakesInNewTables(t *testing.T) {
	on(t, bothKinds, func(t *testing.T, k *kind) {
		f := withAutoSetup(t, k, "create table hidden (id int primary key); insert into hidden values (9)",
			strings.Replace(everyTable, `"*"`, `"*", except: [hidden]`, 1))
		daemon := f.start()
		f.exec("create table a (id int primary key); insert into a values (1)")
		f.await(daemon, `r:["a","insert",1]`)
		f.exec("alter table hidden rename to b")
		f.await(daemon, `r:["b","insert",9]`)
		f.exec("delete from a; drop table a; create table a (id int); insert into a values (2)")
		f.await(daemon, `r:["a","delete",1] r:["a","insert",2]`)
		f.exec("delete from a; drop table a; drop table b")
		f.await(daemon, `r:["a","delete",2]`)
		f.awaitStatus(daemon, "the dropped tables are let go", func(s monitor.Status) bool { return *s.Wildcards == monitor.WildcardStatus{} })
		if warnings := f.status().Source.Warnings; len(warnings) > 0 {
			t.Errorf("the warnings are %v", warnings)
		}
	})
}

func TestAutoSetupPreparesPartitionsAsTheyAreMade(t *testing.T) {
	t.Parallel()
	f := withAutoSetup(t, postgres, "create table bag (id int, day int) partition by list (day); create table keyed (id int primary key)",
		"tables: {keyed: {old_rows: none}}\n"+everyTable)
	// No daemon runs, so only the event trigger can make these updates work, and log their old rows.
	f.exec("create table bag_1 partition of bag for values in (1); insert into bag values (1, 1)")
	f.exec("create table bag_2 (id int, day int) partition by list (id); create table bag_2_rest partition of bag_2 default")
	f.exec("alter table bag attach partition bag_2 for values in (2); insert into bag values (2, 2)")
	f.exec("update bag set id = id + 10")
	f.exec("insert into keyed values (3); alter table keyed drop constraint keyed_pkey; update keyed set id = 3 where false; alter table keyed add primary key (id)")
	f.catchUp()
	f.expect(`r:["bag","insert",1] r:["bag","insert",2] r:["bag","delete",1] r:["bag","insert",11] r:["bag","delete",2] r:["bag","insert",12] r:["keyed","insert",3]`)
	f.call("teardown --yes")
	if left := f.number("select count(*) from pg_event_trigger") + f.number("select count(*) from pg_proc where proname like '%replica_identity'"); left != 0 {
		t.Errorf("teardown has left %d objects", left)
	}
}

// withOldRows is a config that mirrors the tables a*, with what a copy knows of their old rows.
const withOldRows = "tables: {\"*\": {old_rows: copy}}\n" + outSink +
	"rules:\n  - {name: r, on: {table: \"a*\"}, do: {sink: out, data: '[op, old.v, new.v]'}}\n"

const oneRow = "create table a (id int primary key, v int); insert into a values (1, 0)"

func TestAutoSetupKeepsUpdatesWorkingInPartitionsThatLoseTheirKey(t *testing.T) {
	t.Parallel()
	f := withAutoSetup(t, postgres, `create table a (id int primary key, v int) partition by list (id);
		create table sub partition of a default partition by list (id); create table leaf partition of sub default; insert into a values (1, 0)`, withOldRows)
	f.exec("alter table a drop constraint a_pkey")
	f.exec("update a set v = 1")
}

func TestATableThatIsWrittenUnderAnotherNameComesBackWhole(t *testing.T) {
	t.Parallel()
	f := prepared(t, postgres.shared(t), oneRow, withOldRows)
	daemon := f.start()
	f.exec("alter table a rename to moved")
	f.exec("update moved set v = 1")
	end := f.logEnd() // a write that is read after the second rename counts as the table's own
	f.awaitStatus(daemon, "the write is read", func(s monitor.Status) bool {
		return f.number(fmt.Sprintf("select ('%s'::pg_lsn >= '%s')::int", s.Source.Position, end)) == 1
	})
	f.exec("alter table moved rename to a")
	f.await(daemon, `r:["insert",null,1]`)
	f.exec("update a set v = 2")
	f.await(daemon, `r:["update",1,2]`)
}

func TestATableThatAnotherSetupWithdrewComesBackWhole(t *testing.T) {
	for _, seen := range []bool{false, true} {
		t.Run(fmt.Sprint("the daemon runs in between: ", seen), func(t *testing.T) {
			t.Parallel()
			f := prepared(t, postgres.shared(t), oneRow, withOldRows)
			f.catchUp()
			f.twin().setUpWith(strings.Replace(withOldRows, `"a*"`, `"b*"`, 1))
			f.exec("update a set v = 1")
			if seen {
				f.refused("run --until-caught-up", 0, "matches public.a, but it is not watched")
			}
			f.twin().setUpWith(withOldRows)
			f.catchUp()
			f.exec("update a set v = 2")
			f.catchUp()
			f.expect(`r:["insert",null,1] r:["update",1,2]`)
		})
	}
}

func TestATableThatHasLeftItsWildcardMayLoseItsKey(t *testing.T) {
	t.Parallel()
	f := prepared(t, postgres.shared(t), oneRow, withOldRows)
	daemon := f.start()
	f.exec("alter table a rename to retired; alter table retired drop constraint a_pkey")
	f.awaitStatus(daemon, "it is unpublished", func(monitor.Status) bool { return f.number("select count(*) from pg_publication_rel") == 0 })
	f.exec("update retired set v = 1")
}

// The change of a column has the copy taken anew, by a plan that finds the other table replaced.
func TestARenewalOfCopiesPreparesTheTablesThatItFinds(t *testing.T) {
	t.Parallel()
	f := withAutoSetup(t, postgres, oneRow+"; create table a2 (id int primary key, v int)", withOldRows)
	daemon := f.start()
	f.exec("alter table a add w int; update a set v = 1; drop table a2; create table a2 (id int primary key, v int); insert into a2 values (1, 5)")
	f.await(daemon, `r:["update",0,1] r:["insert",null,5]`)
	f.exec("update a2 set v = 6")
	f.await(daemon, `r:["update",5,6]`)
}

// A full outbox stops the showing of the new table's rows part of the way, and the second rule is loaded then.
func TestAFirstBackfillCoversANewTableThatIsHalfShown(t *testing.T) {
	t.Parallel()
	const rows = 3000
	rule := func(name string) string {
		return fmt.Sprintf("  - {name: %s, on: {table: '*'}, backfill: true, do: {sink: out, data: {id: row.id, pad: row.pad}}}\n", name)
	}
	f := prepared(t, postgres.shared(t), "", "max_outbox: 1B\n"+outSink+"rules:\n"+rule("first"))
	f.exec(fmt.Sprintf("create table a (id int primary key, pad text); insert into a select generate_series(1, %d), repeat('x', 4000)", rows))
	f.call("setup")
	f.call("pause sink out")
	daemon := f.spawn("run")
	must(t, daemon.Await("a full outbox", func() bool { return strings.Contains(daemon.Log(), "have reached max_outbox") }))
	must(t, daemon.Stop())
	if shown := f.status().Sinks[0].Queued; shown == 0 || shown >= rows {
		t.Fatalf("%d of %d rows were shown", shown, rows)
	}
	must(t, f.SetBody(outSink+"rules:\n"+rule("first")+rule("second")))
	f.call("resume sink out")
	f.catchUp()
	distinct := map[string]bool{}
	actions := f.actions()
	for _, action := range actions {
		distinct[action.Type+string(action.Data)] = true
	}
	if len(actions) != 2*rows || len(distinct) != 2*rows {
		t.Errorf("two rules made %d actions of %d rows, and %d differ", len(actions), rows, len(distinct))
	}
}

func (f *fixture) setUpWith(body string) {
	f.t.Helper()
	must(f.t, f.SetBody(body))
	f.call("setup")
}

func TestARuleThatIsAddedAgainGetsOnlyLaterChanges(t *testing.T) {
	t.Parallel()
	f := prepared(t, postgres.shared(t), oneRow, everyTable)
	f.setUpWith(strings.Replace(everyTable, `"*"`, `"b*"`, 1))
	f.setUpWith(everyTable)
	f.exec("insert into a values (2, 0)")
	f.catchUp()
	f.expect(`r:["a","insert",2]`)
}

func TestARuleThatNamesANewTableGetsItsFirstBackfill(t *testing.T) {
	t.Parallel()
	f := prepared(t, postgres.shared(t), "", everyTable)
	f.exec(oneRow)
	f.setUpWith(everyTable + "  - {name: named, on: {table: a}, backfill: true, do: {sink: out, data: row.id}}\n")
	f.catchUp()
	f.expect(`r:["a","insert",1] named:1`)
}
