package mysql

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"ecad/change"
	"ecad/replication"
	"ecad/replication/internal/sourcetest"
	"ecad/txnassembler"
)

func TestXA(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		start, a, b := f.Setup("t"), f.session(), f.session()
		f.run(a, "xa start 'a'", insert(1), "xa end 'a'", "xa prepare 'a'")
		f.run(b, "xa start 0xAB, 'q', 7", insert(2), "xa end 0xAB, 'q', 7", "xa prepare 0xAB, 'q', 7")
		f.alone("xa start 'c'", insert(3), "xa end 'c'", "xa commit 'c' one phase")
		first := f.Stream(start, "t")
		first.Expect(inserted(1), marker(replication.Prepare, "X'61',X'',1"), inserted(2), marker(replication.Prepare, "X'ab',X'71',7"), inserted(3), "commit")
		f.run(b, "xa rollback 0xAB, 'q', 7")
		f.run(a, "xa commit 'a'")
		events := f.Stream(first.At, "t").Expect(marker(replication.RollbackPrepared, "X'ab',X'71',7"), marker(replication.CommitPrepared, "X'61',X'',1"))
		if commit := events[1].Commit; commit.Position == "" || commit.Time.IsZero() {
			t.Errorf("committed as %+v", commit)
		}
	})
}

// With a non-transactional write MariaDB cannot cut its cache, and logs what was rolled back.
func TestRolledBackRowsAreTakenBack(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		if !f.mariaDB {
			f = newFixture(t, mySQL.ownServer(t, "--gtid-mode=OFF", "--enforce-gtid-consistency=OFF"))
		}
		f.Exec("create table plain (id int primary key) engine = MyISAM")
		start := f.Setup("t", "plain")
		f.alone("begin", insert(1), "savepoint `Sp``1`", insert(2), "insert into plain values (1)", "rollback to `sP``1`", insert(3), "commit",
			"begin", "savepoint first", insert(4), "insert into plain values (2)", "rollback to first", insert(5), "commit",
			"begin", insert(6), "insert into plain values (3)", "rollback",
			"begin", insert(7), "create temporary table scratch (id int)", "rollback",
			"begin", insert(8), "savepoint café", insert(9), "insert into plain values (4)", "rollback to cafe", "commit")
		events := f.Stream(start, "t", "plain").CatchUp()
		if f.mariaDB && !slices.Contains(sourcetest.Lines(events), marker(replication.RollbackTo, "1")) {
			t.Errorf("no ROLLBACK TO in %q", sourcetest.Lines(events))
		}
		var got []string
		assembler := txnassembler.New(txnassembler.Options{})
		for _, event := range events {
			txn, err := assembler.Add(&event)
			f.Must(err)
			if txn != nil {
				f.Must(txn.Each(func(c *change.Change) error {
					got = append(got, c.Table.Name+string(c.New.Cell(0)))
					return nil
				}))
			}
		}
		slices.Sort(got)
		if strings.Join(got, " ") != "plain1 plain2 plain3 plain4 t1 t3 t5 t8" {
			t.Errorf("committed %v from %q", got, sourcetest.Lines(events))
		}
	})
}

func TestStatementsThatCarryRows(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		start := f.Setup("t")
		f.alone("insert into t values (1, 'a')", "replace into t values (1, 'b')", "insert into t values (1, 'x') on duplicate key update v = 'c'",
			"create table copy (primary key (id)) select * from t", "truncate other", "use mysql", "/* tidy */ TRUNCATE `"+f.Name+"` . `t`")
		f.Stream(start, "t", "copy").Expect(`insert t {"id":1,"v":"a"}`, "commit", `update t {"id":1,"v":"a"} {"id":1,"v":"b"}`, "commit",
			`update t {"id":1,"v":"b"} {"id":1,"v":"c"}`, "commit", `insert copy {"id":1,"v":"c"}`, "commit", "truncate t", "commit")
	})
}

func TestTablesAreFollowedByName(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		start := f.Setup("t")
		f.Exec(insert(1), "create table shadow (w int, id int primary key)", "insert into shadow values (0, 1)",
			"rename table t to old, shadow to t", "insert into old values (2, '')", "insert into t values (5, 2)", "drop table t")
		events := f.Stream(start, "t").Expect(inserted(1), "commit", `insert t {"w":5,"id":2}`, "commit")
		if key := events[2].Change.Table.Key; !slices.Equal(key, []int{1}) {
			t.Errorf("key: %v", key)
		}
		if !strings.Contains(f.Log(), "dropped or replaced") {
			t.Errorf("the drop was not reported: %s", f.Log())
		}
	})
}

func TestStreamAndCatalogAgreeOnShapes(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		for i, test := range []struct{ columns, key, row string }{
			{"a int, b int not null, c int not null default 3, unique z (c), unique y (b), unique x (a)", "[2]", `{"a":1,"b":2,"c":3}`},
			{"a int, b varchar(20) not null, unique (b(5))", "[1]", `{"a":1,"b":"2"}`},
			{"a int, b varchar(20), primary key (b(5), a)", "[1 0]", `{"a":1,"b":"2"}`},
			{"a int, b text, " + f.pick("key ((a + 1))", "unique (b)"), "[]", `{"a":1,"b":"2"}`},
			{"a int primary key, v int as (a + b) virtual, b int, s int as (a * b) stored, i int invisible default 9", "[0]", `{"a":1,"v":3,"b":2,"s":2,"i":9}`},
		} {
			name := fmt.Sprint("k", i)
			f.Exec(fmt.Sprintf("create table %s (%s)", name, test.columns))
			r := f.Stream(f.Setup(name), name)
			f.Exec("insert into " + name + " (a, b) values (1, 2)")
			_, rows := f.Snapshot(replication.SnapshotRequest{Table: f.Tables(name)[0]})
			f.Exec("delete from " + name + " where a = 1")
			streamed := r.Expect("insert "+name+" "+test.row, "commit", "delete "+name+" "+test.row, "commit")[0].Change.Table
			described, err := f.Source.Describe(f.Context(), f.Tables(name))
			f.Must(err)
			if fmt.Sprint(streamed.Key) != test.key || fmt.Sprint(described[0].Key) != test.key || !streamed.SameColumns(described[0]) || string(rows[0].AppendJSON(nil)) != test.row {
				t.Errorf("%s: streamed %#v, described %#v, selected %s", test.columns, *streamed, *described[0], rows[0].AppendJSON(nil))
			}
		}
	})
}

func TestANewUniqueKeyIsNoticed(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		f.Exec("create table bag (a varchar(20) not null)")
		r := f.Stream(f.Setup("bag"), "bag")
		f.Exec("insert into bag values ('a')")
		before := r.CatchUp()[0].Change.Table.Key
		f.Exec("create unique index u on bag (a(5))", "insert into bag values ('b')")
		if after := r.CatchUp()[0].Change.Table.Key; len(before) != 0 || len(after) != 1 {
			t.Errorf("the key was %v, then %v", before, after)
		}
	})
}

func TestCompressedAndLongEvents(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		f.Exec("create table big (id int primary key, b longblob)")
		start, db := f.Setup("t", "big"), f.session()
		const overOnePacket = 17 << 20
		f.run(db, fmt.Sprintf("insert into big values (0, repeat('x', %d))", overOnePacket))
		if f.mariaDB {
			f.setGlobal("log_bin_compress_min_len", "10")
			f.setGlobal("log_bin_compress", "1")
		} else {
			f.run(db, "set binlog_transaction_compression = on")
		}
		f.run(db, "insert into t values (1, repeat('a', 20))", "update t set v = repeat('b', 20)", "delete from t", "truncate table t /* long enough */",
			"xa start 'z'", insert(2), "xa end 'z'", "xa prepare 'z'", "xa commit 'z'",
			// Too random to compress into the read buffer.
			"insert into big with recursive n (i) as (select 1 union all select i + 1 from n where i < 900) select i, random_bytes(1000) from n")
		events := f.Stream(start, "t", "big").CatchUp()
		if got := events[0].Change.New.Cell(1); len(got) != overOnePacket || strings.Trim(string(got), "x") != "" {
			t.Errorf("a long value came as %d bytes", len(got))
		}
		a, b := `{"id":1,"v":"`+strings.Repeat("a", 20)+`"}`, `{"id":1,"v":"`+strings.Repeat("b", 20)+`"}`
		want := []string{"insert t " + a, "commit", "update t " + a + " " + b, "commit", "delete t " + b, "commit", "truncate t", "commit",
			inserted(2), marker(replication.Prepare, "X'7a',X'',1"), marker(replication.CommitPrepared, "X'7a',X'',1")}
		if got := sourcetest.Lines(events[2 : 2+len(want)]); !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
		_, rows := f.Snapshot(replication.SnapshotRequest{Table: f.Tables("big")[0], Key: []string{"id"}, After: [][]byte{[]byte("0")}})
		events = events[2+len(want):]
		if len(events) != 901 || events[900].Kind != replication.Commit {
			t.Fatalf("%d events for 900 rows", len(events))
		}
		for i, row := range rows {
			if string(row.Data) != string(events[i].Change.New.Data) {
				t.Fatalf("row %d differs", i)
			}
		}
	})
}

func TestGTIDsOfEveryKind(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		const foreign = "11111111-2222-3333-4444-555555555555"
		steps := [][2]string{{"gtid_next = '" + foreign + ":7'", foreign + ":7"}, {"gtid_next = '" + foreign + ":5'", foreign + ":5"}}
		if f.mySQLFrom("8.3") {
			steps = append(steps, [2]string{"gtid_next = '" + foreign + ":Batch_1:3'", foreign + ":batch_1:3"})
		} else if f.mariaDB {
			steps = [][2]string{{"gtid_domain_id = 7, server_id = 3", "7-3-1"}, {"gtid_domain_id = 7, server_id = 4, gtid_seq_no = 9", "7-4-9"}}
		}
		at := f.Setup("t")
		for i, step := range steps {
			f.alone("set "+step[0], insert(i))
			f.Exec(insert(100 + i))
			r := f.Stream(at, "t")
			if got := r.Expect(inserted(i), "commit", inserted(100+i), "commit")[1].Commit.Position; got != step[1] {
				t.Errorf("got %s, want %s", got, step[1])
			}
			var err error
			at, err = f.Source.ParsePosition(r.At.Token())
			f.Must(err)
			if head := f.Head(); at.String() != head.String() {
				t.Errorf("at %v, and the server at %v", at, head)
			}
		}
	})
}

func TestChecksumsMayComeAndGo(t *testing.T) {
	onBoth(t, func(_ *testing.T, f *fixture) {
		start := f.Setup("t")
		f.setGlobal("binlog_checksum", "NONE")
		f.Exec(insert(1), "set global binlog_checksum = CRC32", insert(2))
		f.Stream(start, "t").Expect(inserted(1), "commit", inserted(2), "commit")
	})
}

func TestATableThatGoesAwayIsReported(t *testing.T) {
	f := mariaDB.fixture(t)
	r := f.Stream(f.Setup("t"), "t")
	for i, statement := range []string{"rename table t to old, other to t", "alter table t rename to other", "drop database " + f.Name} {
		f.Exec(statement)
		r.Expect()
		if strings.Count(f.Log(), "dropped or replaced") != i+1 || len(r.Altered) != i+1 {
			t.Fatalf("after %s: %s", statement, f.Log())
		}
	}
}
