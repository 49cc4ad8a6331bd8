package mysql

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	binlog "github.com/go-mysql-org/go-mysql/replication"

	"ecad/change"
	"ecad/replication"
	"ecad/replication/internal/sourcetest"
	"ecad/txnassembler"
)

const asStatements = "set binlog_format = 'STATEMENT'"

func TestATemporaryTableHidesAWatchedOne(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		db := f.session()
		f.run(db, asStatements, "create temporary table t (id int)")
		r := f.Stream(f.Setup("t"), "t") // which has not seen that
		f.run(db, "truncate t", insert(1), "alter table t rename column id to secret", "alter table t rename to away")
		f.alone(asStatements, "create temporary table u (id int) engine = MyISAM", f.pick("alter table u rename t", "rename table u to t"), "truncate t", insert(2))
		r.Expect()
		if len(r.Altered) > 0 || strings.Contains(f.Log(), "WARN") {
			t.Errorf("altered: %v; log: %s", r.Altered, f.Log())
		}
		f.run(db, "truncate t", "alter table away rename to t")
		f.alone("truncate t")
		r.Expect("truncate t", "commit", "truncate t", "commit")
		f.run(db, "drop table t", "truncate t")
		r.Expect("truncate t", "commit")
	})
}

// The server marks this procedure's TRUNCATE as it does that of a temporary table.
const createNightly = "create procedure nightly() begin create temporary table scratch (id int); insert into scratch values (1); truncate t; drop table scratch; end"

func TestATruncateThatMayBeOfATemporaryTable(t *testing.T) {
	t.Parallel()
	for _, kind := range []*flavour{mySQL, mariaDB} {
		t.Run(kind.name, func(t *testing.T) {
			f := newFixture(t, kind.ownServer(t))
			start, old := f.Setup("t"), f.session()
			f.run(old, createNightly, "call nightly()", asStatements, "create temporary table t (id int)", "call nightly()", "drop table t", "call nightly()")
			r := f.Stream(start, "t")
			r.Expect("truncate t", "commit", "truncate t", "commit")
			_ = r.Stop()

			f.run(old, "create temporary table t (id int)")
			f.purge()
			r = f.Stream(f.Head(), "t")
			f.Exec(insert(1))
			r.Expect(inserted(1), "commit")
			f.alone("call nightly()")
			r.Expect("truncate t", "commit")

			start = f.Head()
			f.run(old, "truncate t")
			f.wantGap(start, []string{"TRUNCATE", "temporary table"})

			if !f.mariaDB {
				start = f.Head()
				f.alone(asStatements, "set sql_log_bin = 0", "create temporary table t (id int)", "set sql_log_bin = 1", "truncate t")
				f.wantGap(start, []string{"TRUNCATE", "temporary table"})
			}

			// A crash logs no DROP, and the next run gives the same thread ids out again.
			f.run(f.session(), asStatements, "create temporary table t (id int)", "create table `é` (id int) engine = MEMORY")
			start = f.Head()
			f.Must(f.server.Crash())
			f.Must(f.server.Start())
			f.DB.SetMaxIdleConns(0)
			// The server also logs that a MEMORY table was emptied, when a session first opens it.
			f.alone("call nightly()", "set names latin1", "select * from `\xe9`")
			f.Stream(start, "t", "é").Expect("truncate t", "commit", "truncate é", "commit")
		})
	}
}

// committedIDs assembles the events, and returns the first column of each row.
func (f *fixture) committedIDs(events []replication.Event) (ids []string) {
	f.T.Helper()
	assembler := txnassembler.New(txnassembler.Options{})
	for _, event := range events {
		txn, err := assembler.Add(&event)
		f.Must(err)
		if txn != nil {
			f.Must(txn.Each(func(c *change.Change) error {
				ids = append(ids, string(c.New.Cell(0)))
				return nil
			}))
		}
	}
	return ids
}

// Only MariaDB logs a ROLLBACK TO among rows.
func TestRollbacksFindTheServersSavepoint(t *testing.T) {
	f := mariaDB.fixture(t)
	f.Exec("create table plain (id int) engine = MyISAM")
	g, start, id := generator{rand.New(rand.NewPCG(7, 8))}, f.Setup("t"), 0
	names := []string{"a", "A", "á", "a ", "s", "ß", "ss", "й", "и", "Й", "İ", "i", "ı", "K", "k", "a`b", `a"b`, `a\`, "savepoint", "1e1", "チ", "表", ""}
	for range 40 {
		db := f.session()
		f.run(db, "set sql_mode = '"+g.oneOf("", "ANSI_QUOTES", "NO_BACKSLASH_ESCAPES", "MSSQL", "ORACLE")+"', sql_quote_show_create = "+g.oneOf("0", "1"),
			"start transaction", "insert into plain values (1)")
		for range 40 {
			id++
			f.run(db, insert(id), "set names "+g.oneOf("utf8mb4", "utf8mb4", "latin1", "sjis"))
			// The server refuses a name that is not set, or is not well formed in that character set.
			_, _ = db.Exec(g.oneOf("savepoint ", "savepoint ", "savepoint ", "rollback to ", "rollback to ", "release savepoint ") + quoteName(g.oneOf(names...)))
		}
		f.run(db, "commit")
		db.Close()
	}
	events := f.Stream(start, "t").CatchUp()
	rollbacks := slices.DeleteFunc(slices.Clone(events), func(e replication.Event) bool { return e.Kind != replication.RollbackTo })
	if got, want := f.committedIDs(events), f.column("select id from t order by id"); !slices.Equal(got, want) || len(rollbacks) < 50 {
		t.Errorf("after %d rollbacks, committed\n%v, and the table has\n%v", len(rollbacks), got, want)
	}
}

func TestASavepointThatATriggerMayHaveSet(t *testing.T) {
	f := mariaDB.fixture(t)
	f.Exec("create table plain (id int) engine = MyISAM")
	start := f.Setup("t")
	f.alone("begin", insert(1), "savepoint sp", insert(2), "savepoint sp", insert(3), "insert into plain values (1)", "rollback to sp", "commit")
	if got := f.committedIDs(f.Stream(start, "t").CatchUp()); !slices.Equal(got, []string{"1", "2"}) {
		t.Errorf("committed %v", got)
	}
	root := f.Source
	f.asUser()
	f.WantGap(f.Stream(start, "t").Failure(), "savepoint", "GRANT SELECT, TRIGGER")

	f.Source = root
	f.Exec("create procedure mark() savepoint sp")
	for i, body := range []string{"savepoint sp", "call mark()"} {
		f.Exec("delete from t", "create trigger marking after insert on other for each row "+body)
		start = f.Head()
		f.alone("begin", insert(1), "savepoint sp", insert(2), fmt.Sprintf("insert into other (id) values (%d)", i), "insert into plain values (1)",
			"rollback to sp", insert(3), "rollback to sp", insert(4), "commit")
		f.WantGap(f.Stream(start, "t").Failure(), "savepoint", "trigger")
		r := f.Open(replication.StreamRequest{From: start, Tables: f.Tables("t"), AcceptGap: func(*replication.Gap) bool { return true }})
		if got, want := f.committedIDs(r.CatchUp()), f.column("select id from t order by id"); !slices.Equal(got, want) {
			t.Errorf("committed %v, and the table has %v", got, want)
		}
		f.Exec("drop trigger marking")
	}
}

func TestTheServerIsAskedAboutSavepoints(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		catalog := &liveCatalog{ctx: f.Context(), source: f.Source.(*source)}
		for pair, want := range map[[2]string]bool{{"ß", "s"}: true, {"й", "и"}: false} {
			if same, err := catalog.sameSavepoint(pair[0], pair[1]); same != want || err != nil {
				t.Errorf("%v: got %v, %v", pair, same, err)
			}
		}
		for i, step := range []string{"create function marks() returns int deterministic begin savepoint sp; return 1; end", "drop function marks"} {
			f.Exec(step)
			if may, err := catalog.mayNestSavepoints(); may != (i == 0) || err != nil {
				t.Errorf("after %s: got %v, %v", step, may, err)
			}
		}
	})
}

func TestARollbackToAForgottenSavepointIsAGap(t *testing.T) {
	s := newScript().begin(1)
	for i := range maxSavepoints + 1 {
		s.add(binlog.QUERY_EVENT, queryBody(fmt.Sprint("SAVEPOINT s", i)))
	}
	s.add(binlog.QUERY_EVENT, queryBody(fmt.Sprint("ROLLBACK TO s", maxSavepoints))).add(binlog.QUERY_EVENT, queryBody("ROLLBACK TO s0"))
	dump := s.add(binlog.WRITE_ROWS_EVENTv2, rowsBody(2)).commit().Bytes()
	if _, err := decode(dump, firstOffset, false); !needsPerson(err) || !sourcetest.Mentions(err, "savepoint") {
		t.Errorf("got %v", err)
	}
	events, err := decode(dump, firstOffset, true)
	wantLines(t, events[maxSavepoints+2:], err, marker(replication.RollbackTo, fmt.Sprint(maxSavepoints+1)), marker(replication.Rollback, ""),
		marker(replication.Savepoint, "0"), `insert t {"id":2}`, "commit")
}

func TestEveryWayToNameATable(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		f.Exec("create table `é` (id int)", "create table `チ` (id int)", "create table `1t` (id int)")
		tests := [][3]string{
			{"names latin1", "truncate `\xe9`", "é"}, {"names binary", "truncate `é`", "é"}, {"names sjis", "truncate `\x83\x60`", "チ"},
			{"names sjis", "truncate \x83\x60", "チ"}, {"sql_mode = 'ANSI'", `truncate "t"`, "t"},
			{"@a = 1", "/*!999999 truncate other */ truncate /*!99999 /* a */ other */ /*!40000 table */ -- other\n t", "t"},
			{"@a = 1", f.pick("truncate /*M! other */ t", "truncate /*M!999999 other */ /*M! t */"), "t"},
			{"@a = 1", f.pick("truncate /*!800001t*/", "truncate /*!1000001t*/"), "1t"},
			{"@a = 1", "prepare p from 'truncate t'; execute p", "t"},
		}
		if f.mariaDB {
			tests = append(tests, [3]string{"sql_mode = 'MSSQL'", "truncate [t]", "t"}, [3]string{"@a = 1", "set statement lock_wait_timeout = 9 for truncate t nowait", "t"})
		}
		r := f.Stream(f.Head(), "t", "other", "é", "チ", "1t", "è")
		for _, test := range tests {
			f.alone("set "+test[0], test[1])
			r.Expect("truncate "+test[2], "commit")
		}
		f.alone("set names latin1", "drop table `\xe9`", "create table `\xe8` select * from t")
		r.Expect()
		if len(r.Altered) != 2 {
			t.Errorf("altered: %v", r.Altered)
		}
	})
}

func TestATwoPhaseAlterCountsOnce(t *testing.T) {
	f := mariaDB.fixture(t)
	f.Exec("insert into t values (1, 'a'), (2, 'a')")
	r, db := f.Stream(f.Setup("t"), "t"), f.session()
	f.run(db, "set binlog_alter_two_phase = 1", "alter table t rename column id to v, rename column v to id, force")
	if _, err := db.Exec("alter table t rename column v to w, add unique (id)"); err == nil {
		t.Fatal("the values are not unique")
	}
	r.Expect()
	if len(r.Altered) != 1 {
		t.Errorf("altered: %v", r.Altered)
	}
}

func TestTriggersThatCannotBeSeenAreWarnedOf(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		start := f.Setup("t")
		f.alone(asStatements, "insert into other values (1, '')")
		for i, grants := range [][]string{nil, {"trigger, show view on " + f.Name + ".*"}} {
			f.asUser(grants...)
			f.Stream(start, "t").Expect()
			if strings.Count(f.Log(), "GRANT TRIGGER, SHOW VIEW") != 1 {
				t.Errorf("run %d: %s", i, f.Log())
			}
		}
	})
}

func TestTruncatesThatAReplicaLogsAgain(t *testing.T) {
	t.Parallel()
	for _, kind := range []*flavour{mySQL, mariaDB} {
		t.Run(kind.name, func(t *testing.T) {
			f := newFixture(t, kind.ownServer(t))
			replica, err := f.server.StartReplica()
			f.Must(err)
			defer replica.Close()
			f.Exec(createNightly)
			f.Must(replica.CatchUp(f.server))
			f.Source = f.Connect(replica.URL(f.Name), "ecad")
			start := f.Head()
			f.alone(asStatements, "create temporary table t (id int)", insert(1), "truncate t")
			f.alone("call nightly()")
			f.Must(replica.CatchUp(f.server))
			f.Stream(start, "t").Expect("truncate t", "commit")
		})
	}
}

// Applications run these at every start or every day, and each Altered event has the table's copy read again.
func TestRoutineDefinitionsAlterNothing(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		f.Exec("create table days (id int primary key) partition by range (id) (partition first values less than (10))")
		r := f.Stream(f.Setup("t", "days"), "t", "days")
		for _, sql := range []string{"create table if not exists t (id int primary key)", "create table if not exists t like other",
			"alter table days add partition (partition second values less than (20), partition third values less than (30))"} {
			f.alone("set timestamp = unix_timestamp() + 5", sql) // a table's age is known only to the second
			r.Expect()
			if len(r.Altered) > 0 {
				t.Errorf("%s: altered %v", sql, r.Altered)
			}
			r.Altered = nil
		}
		f.Exec("drop table t", "create table if not exists t (id int primary key)")
		r.Expect()
		if len(r.Altered) != 2 {
			t.Errorf("dropped and created: altered %v", r.Altered)
		}
	})
}
