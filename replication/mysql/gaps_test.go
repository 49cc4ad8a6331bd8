package mysql

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"ecad/change"
	"ecad/replication"
)

// wantGap reads from a position twice: once to be stopped, and once accepting the gap, after which a new write
// must follow the writes given.
func (f *fixture) wantGap(from change.Position, words []string, writes ...string) {
	f.T.Helper()
	err := f.Stream(from, "t").Failure()
	f.WantGap(err, words...)
	if strings.Contains(err.Error(), "secret") {
		f.T.Errorf("row data in %v", err)
	}
	asked := make(chan *replication.Gap, 10)
	r := f.Open(replication.StreamRequest{From: from, Tables: f.Tables("t"), AcceptGap: func(gap *replication.Gap) bool { asked <- gap; return true }})
	f.alone("begin", "insert into t (id) values (999)", "delete from t where id = 999", "commit")
	got := withoutCommits(r.CatchUp())
	if len(asked) != 1 || len(got) != len(writes)+2 || !slices.Equal(got[:len(writes)], writes) {
		f.T.Errorf("asked %d times, and then read %q, want first %q", len(asked), got, writes)
	}
	f.Exec("insert into other (id) select coalesce(max(id), 0) + 1000 from other")
	f.Stream(r.At, "t").Expect()
}

func TestWritesLoggedAsStatements(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		file := filepath.Join(t.TempDir(), "rows")
		f.Must(os.WriteFile(file, []byte("50\tsecret\n"), 0o644))
		f.Exec("insert into t values (1, 'a'); insert into other values (1, 'a')", "create table audited (id int)", "create view seen as select * from t",
			"create trigger copying after insert on audited for each row insert into t (id) values (new.id)",
			"create function bump() returns int deterministic modifies sql data begin update t set v = 'bumped'; return 1; end")
		for _, statements := range [][]string{
			{"insert into t values (2, 'secret')"},
			{"use mysql", "/* other */ REPLACE /*!50000 LOW_PRIORITY */ `" + f.Name + "`.`t` set id = 3"},
			{"set sql_mode = 'ANSI_QUOTES'", `update "t" set v = 'secret'`},
			{"update other o join t as x using (id) set o.v = 'b', x.v = 'secret'"},
			{"delete x from other join t x on x.id = other.id + 1"},
			{"load data infile '" + file + "' into table t"},
			{"insert into audited values (60)"},
			{"insert into seen values (61, '')"},
			{"select bump()"},
		} {
			start := f.Setup("t")
			f.alone(append([]string{"set binlog_format = 'STATEMENT'"}, statements...)...)
			f.wantGap(start, []string{"binlog_format"})
		}
		start := f.Setup("t")
		f.alone("set binlog_format = 'STATEMENT'", "insert into other select id + 100, 'update t set' from t", "update other join t using (id) set other.v = t.v",
			"delete other from other, t where other.id = t.id", "update other t set t.v = ''", "load data infile '"+file+"' into table other",
			"create database x"+f.Name, "use x"+f.Name, "create table t (id int)", "insert into t values (1)", "truncate t")
		f.Stream(start, "t").Expect()
	})
}

func TestPartialImages(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		f.Exec("insert into t values (1, 'a'); insert into other values (1, 'a')")
		start := f.Setup("t")
		f.alone("set binlog_row_image = 'MINIMAL'", "update other set v = 'b'", "begin", "update t set v = 'secret'", "insert into t values (2, null)", "commit")
		f.wantGap(start, []string{"binlog_row_image", f.Name + ".t"}, inserted(2))

		start = f.Setup("t")
		f.setGlobal("binlog_row_metadata", "MINIMAL")
		f.Exec(insert(3), "set global binlog_row_metadata = FULL")
		f.wantGap(start, []string{"binlog_row_metadata"})
	})
}

func TestPartialJSON(t *testing.T) {
	f := mySQL.fixture(t)
	f.Exec("alter table t add j json", `insert into t values (1, 'a', json_object('a', 'secret', 'b', repeat('b', 99)))`)
	start := f.Setup("t")
	f.alone("set binlog_row_value_options = 'PARTIAL_JSON'", "update t set j = json_set(j, '$.a', 'x')")
	f.wantGap(start, []string{"binlog_row_value_options"})
}

func TestIncident(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		f.Exec("create table plain (b longblob) engine = MyISAM")
		start := f.Setup("t")
		f.setGlobal("binlog_stmt_cache_size", "4096")
		f.setGlobal("max_binlog_stmt_cache_size", "4096")
		if _, err := f.session().Exec("insert into plain values (repeat('x', 99999))"); err == nil {
			t.Fatal("the cache held the row")
		}
		f.wantGap(start, []string{"incident"})
	})
}

func TestDamagedEvent(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		for i, where := range []string{"row", "GTID"} {
			start := f.Setup("t").(*position)
			f.Exec(fmt.Sprintf("insert into t values (%d, 'secret')", i), insert(10+i))
			path := filepath.Join(f.server.DataDir(), start.file.name)
			log, err := os.ReadFile(path)
			f.Must(err)
			at := bytes.LastIndex(log, []byte("secret")) + 6
			if where == "GTID" {
				at = int(start.offset) // its timestamp
			}
			file, err := os.OpenFile(path, os.O_WRONLY, 0)
			f.Must(err)
			defer file.Close()
			_, err = file.WriteAt([]byte{^log[at]}, int64(at))
			f.Must(err)
			f.wantGap(start, []string{"checksum", start.file.name}, inserted(10+i))
			_, err = file.WriteAt(log[at:at+1], int64(at))
			f.Must(err)
		}
	})
}

func (f *fixture) purge() {
	f.Must(f.server.RotateLog())
	current := f.Head().(*position).file.name
	f.Eventually("the old files are gone", func() bool {
		f.Exec("purge binary logs to '" + current + "'")
		files, _ := filepath.Glob(filepath.Join(f.server.DataDir(), "binlog.0*"))
		return len(files) == 1
	})
}

func TestPurgedLog(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		start := f.Setup("t")
		f.Exec(insert(1))
		caughtUp := f.Head()
		f.purge()
		f.Exec(insert(2))
		f.Must(f.Source.Verify(f.Context(), caughtUp))
		f.WantGap(f.Source.Verify(f.Context(), start), "purged")
		f.wantGap(start, []string{"purged", "binlog_expire_logs_seconds"}, inserted(2))
	})
}

func TestTransactionsThatWereNeverLogged(t *testing.T) {
	f := mySQL.fixture(t)
	r := f.Stream(f.Setup("t"), "t")
	f.Exec("set global gtid_purged = '+99999999-2222-3333-4444-555555555555:1-9'")
	f.WantGap(r.Failure(), "gtid_purged", "99999999-2222-3333-4444-555555555555:1-9")
}

func TestHistoryThatLacksThePosition(t *testing.T) {
	onBoth(t, func(t *testing.T, f *fixture) {
		f.Exec(insert(1))
		head := *f.Head().(*position)
		unknown := span{origin: origin{uuid: [16]byte{9}}, first: 1, last: 1}
		if f.mariaDB {
			unknown = span{origin: origin{domain: 99}, last: 1, server: 1}
			forked := head
			forked.gtids = head.gtids.with(&span{last: head.gtids.last(0), server: 12345})
			f.wantGap(&forked, []string{"history"})
			head = *f.Head().(*position)
		}
		head.gtids = head.gtids.with(&unknown)
		f.wantGap(&head, []string{"history lacks"})
	})
}

func TestPositionsWithoutGTIDs(t *testing.T) {
	t.Parallel()
	f := newFixture(t, mySQL.ownServer(t, "--gtid-mode=OFF"))
	start := f.Setup("t")
	r := f.Stream(start, "t")
	f.Exec(insert(1), "flush binary logs", insert(2))
	first := r.Expect(inserted(1), "commit", inserted(2), "commit")
	if commit := first[3].Commit; commit.Position != first[3].End.String() || !strings.HasPrefix(commit.Position, "binlog.") || commit.ID == "" {
		t.Errorf("committed as %+v", commit)
	}
	if again := f.Stream(first[1].End, "t").Expect(inserted(2), "commit"); again[1].Commit != first[3].Commit {
		t.Errorf("read again as %+v", again[1].Commit)
	}
	f.Exec("flush binary logs")
	r.Expect()
	_ = r.Stop()
	f.Must(f.server.Crash())
	f.Must(f.server.Start())
	f.DB.SetMaxIdleConns(0)
	r = f.Stream(r.At, "t")
	r.Expect()

	elsewhere := *r.At.(*position)
	elsewhere.file = newLogFile("another", elsewhere.file.name)
	f.WantGap(f.Source.Verify(f.Context(), &elsewhere), "history lacks", "gtid_mode")

	f.Exec("set global gtid_mode = OFF_PERMISSIVE", insert(3), "set global gtid_mode = ON_PERMISSIVE", insert(4))
	r.Expect(inserted(3), "commit", inserted(4), "commit")
	f.Exec("set global gtid_mode = ON", insert(5))
	f.WantGap(f.Stream(start, "t").Failure(), "ON_PERMISSIVE")
	from := r.At
	r.Expect(inserted(5), "commit")
	r = f.Stream(from, "t")
	r.Expect(inserted(5), "commit")
	if r.At.String() != f.Head().String() {
		t.Errorf("at %v after the server went over to GTIDs", r.At)
	}
	f.Exec("set global gtid_mode = ON_PERMISSIVE")
	f.WantGap(f.Source.Verify(f.Context(), r.At), "gtid_mode")

	_ = r.Stop()
	f.purge()
	f.Exec(insert(6))
	f.wantGap(start, []string{"purged"}, inserted(6))
}
