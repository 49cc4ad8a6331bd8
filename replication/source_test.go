package replication_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"ecad/change"
	"ecad/internal/testing/testserver"
	"ecad/replication"
	"ecad/replication/internal/sourcetest"
	"ecad/replication/mysql"
	"ecad/replication/postgres"
)

var sources = []struct {
	name      string
	start     func() (testserver.Database, error)
	construct sourcetest.Constructor
}{
	{"postgres", func() (testserver.Database, error) { return testserver.StartPostgres(testserver.PostgresOptions{}) }, postgres.New},
	{"mysql", func() (testserver.Database, error) { return testserver.StartMySQL(testserver.MySQLOptions{}) }, mysql.New},
	{"mariadb", func() (testserver.Database, error) { return testserver.StartMariaDB(testserver.MySQLOptions{}) }, mysql.New},
}

const schema = `
create table t (id int primary key, v varchar(20));
create table other (id int primary key)`

// TestSource holds every source to the promises of the interface.
func TestSource(t *testing.T) {
	for _, source := range sources {
		t.Run(source.name, func(t *testing.T) {
			t.Parallel()
			server, err := source.start()
			if err != nil {
				t.Fatal(err)
			}
			t.Cleanup(server.Close)
			for _, test := range []struct {
				name string
				run  func(*testing.T, *sourcetest.Fixture)
			}{
				{"describes tables", describesTables},
				{"prepares once", preparesOnce},
				{"streams commits in order", streamsCommitsInOrder},
				{"resumes with the same commits", resumesWithTheSameCommits},
				{"follows a schema change", followsASchemaChange},
				{"reaches the head without writes", reachesTheHead},
				{"watches without a position", watchesWithoutAPosition},
				{"returns the error of Emit", returnsTheErrorOfEmit},
				{"snapshots at an exact position", snapshotsAtAnExactPosition},
				{"snapshots in pages", snapshotsInPages},
				{"locks out a second reader", locksOutASecondReader},
				{"survives a cut connection", survivesACutConnection},
				{"survives a restart", survivesARestart},
			} {
				t.Run(test.name, func(t *testing.T) { test.run(t, sourcetest.New(t, server, source.construct, schema)) })
			}
		})
	}
}

func describesTables(t *testing.T, f *sourcetest.Fixture) {
	f.Exec(`create table pair (a int, b int, n decimal(6,2), primary key (b, a));
		create table uniq (a int unique, b int not null unique);
		create table bag (a int unique)`)
	all, err := f.Source.Tables(f.Context())
	f.Must(err)
	for _, name := range f.Tables("t", "pair", "bag") {
		if !slices.Contains(all, name) {
			t.Errorf("%v lacks %v", all, name)
		}
	}
	tables, err := f.Source.Describe(f.Context(), f.Tables("pair", "missing", "uniq", "bag"))
	f.Must(err)
	keys := map[string][]int{}
	for _, table := range tables {
		keys[table.Name] = table.Key
	}
	if got := fmt.Sprint(keys); got != "map[bag:[] pair:[1 0] uniq:[1]]" {
		t.Fatalf("keys: %s", got)
	}
	want := []change.Column{{Name: "a", Kind: change.IntegerColumn}, {Name: "b", Kind: change.IntegerColumn}, {Name: "n", Kind: change.DecimalColumn}}
	if pair := tables[slices.IndexFunc(tables, func(t *change.Table) bool { return t.Name == "pair" })]; !slices.Equal(pair.Columns, want) {
		t.Errorf("columns: %v", pair.Columns)
	}
}

func preparesOnce(t *testing.T, f *sourcetest.Fixture) {
	start := f.Setup("t")
	if again := f.Prepare("t"); len(again) > 0 {
		t.Errorf("the second time ran %q", again)
	}
	problems, err := f.Source.Check(f.Context(), f.Tables("t"))
	f.Must(err)
	for _, problem := range problems {
		if problem.Severity != replication.Warning {
			t.Errorf("after setup: %v", problem)
		}
	}
	f.Must(f.Source.Verify(f.Context(), start))
	kept, err := f.Source.Kept(f.Context())
	f.Must(err)
	if (kept != nil) != f.Source.KeepsPosition() || kept != nil && kept.Token() != start.Token() {
		t.Errorf("kept %v after starting at %v", kept, start)
	}
	_, err = f.Source.Teardown(f.Context(), false)
	f.Must(err)
	if kept, err := f.Source.Kept(f.Context()); kept != nil || err != nil {
		t.Errorf("after teardown: %v, %v", kept, err)
	}
	if _, err := f.Source.ParsePosition("nonsense"); err == nil {
		t.Error("nonsense is a position")
	}
}

func streamsCommitsInOrder(t *testing.T, f *sourcetest.Fixture) {
	f.Exec(`insert into t values (0, 'before')`)
	r := f.Stream(f.Setup("t", "other"), "t")
	slow := f.Begin(`insert into t values (1, 'begun first')`)
	f.Must(f.Begin(`insert into t values (9, 'rolled back')`).Rollback())
	f.Exec(`insert into other values (1)`,
		`begin; insert into t values (2, ''); insert into other values (2); update t set v = null where id = 2; delete from t where id = 0; commit`)
	f.Must(slow.Commit())
	f.Exec(`truncate table t`)
	events := r.Expect(
		`insert t {"id":2,"v":""}`, `update t {"id":2,"v":""} {"id":2,"v":null}`, `delete t {"id":0,"v":"before"}`, "commit",
		`insert t {"id":1,"v":"begun first"}`, "commit",
		"truncate t", "commit")
	if key := events[0].Change.Table.Key; !slices.Equal(key, []int{0}) {
		t.Errorf("key: %v", key)
	}
	first, second := events[3], events[5]
	if age := time.Since(first.Commit.Time); age < -time.Second || age > sourcetest.Timeout || first.Commit.Time.Location() != time.UTC {
		t.Errorf("committed at %v", first.Commit.Time)
	}
	if first.Commit.Position == second.Commit.Position || first.End.Reached(second.End) || !second.End.Reached(first.End) {
		t.Errorf("positions: %v, then %v", first, second)
	}
}

func resumesWithTheSameCommits(t *testing.T, f *sourcetest.Fixture) {
	r := f.Stream(f.Setup("t"), "t")
	f.Exec(`insert into t values (1, 'a')`, `insert into t values (2, 'b')`)
	before := r.Expect(`insert t {"id":1,"v":"a"}`, "commit", `insert t {"id":2,"v":"b"}`, "commit")
	if err := r.Stop(); !errors.Is(err, context.Canceled) {
		t.Errorf("stopped with %v", err)
	}
	f.Must(f.Server.RotateLog())
	f.Exec(`insert into t values (3, 'c')`)
	from, err := f.Source.ParsePosition(before[1].End.Token())
	f.Must(err)
	if backlog, err := f.Source.Backlog(f.Context(), from); err != nil || backlog.Unread <= 0 || backlog.Retained < backlog.Unread {
		t.Errorf("backlog: %+v, %v", backlog, err)
	}
	after := f.Stream(from, "t").Expect(`insert t {"id":2,"v":"b"}`, "commit", `insert t {"id":3,"v":"c"}`, "commit")
	if after[1].Commit != before[3].Commit {
		t.Errorf("read first as %v, then as %v", before[3].Commit, after[1].Commit)
	}
}

func followsASchemaChange(_ *testing.T, f *sourcetest.Fixture) {
	start := f.Setup("t")
	f.Exec(`insert into t values (1, 'a')`, `alter table t add column n int`, `insert into t values (2, 'b', 5)`,
		`alter table t drop column v`, `delete from t where id = 2`)
	f.Stream(start, "t").Expect(`insert t {"id":1,"v":"a"}`, "commit", `insert t {"id":2,"v":"b","n":5}`, "commit", `delete t {"id":2,"n":5}`, "commit")
}

func reachesTheHead(_ *testing.T, f *sourcetest.Fixture) {
	r := f.Stream(f.Setup())
	r.Expect()
	f.Exec(`insert into other values (1)`)
	r.Expect()
	f.Must(f.Server.RotateLog())
	r.Expect()
	open := f.Begin(`insert into other values (2)`)
	r.Expect()
	f.Must(open.Rollback())
	r.Expect()
}

func watchesWithoutAPosition(_ *testing.T, f *sourcetest.Fixture) {
	daemon := f.Stream(f.Setup("t"), "t")
	f.Exec(`insert into t values (1, 'a')`)
	watcher := f.Stream(nil, "t")
	f.Exec(`insert into t values (2, 'b')`)
	watcher.Expect(`insert t {"id":2,"v":"b"}`, "commit")
	daemon.Expect(`insert t {"id":1,"v":"a"}`, "commit", `insert t {"id":2,"v":"b"}`, "commit")
}

func returnsTheErrorOfEmit(t *testing.T, f *sourcetest.Fixture) {
	start, full := f.Setup("t"), errors.New("the disk is full")
	f.Exec(`insert into t values (1, 'a')`)
	err := f.Source.Stream(f.Context(), replication.StreamRequest{
		From: start, Tables: f.Tables("t"), Started: func() {},
		Emit:      func(context.Context, *replication.Event) error { return full },
		Confirmed: func() change.Position { return nil },
		AcceptGap: func(*replication.Gap) bool { return false },
	})
	if !errors.Is(err, full) {
		t.Errorf("got %v", err)
	}
}

func snapshotsAtAnExactPosition(t *testing.T, f *sourcetest.Fixture) {
	start := f.Setup("t")
	writing, stop := context.WithCancel(f.Context())
	defer stop()
	written := make(chan error, 1)
	go func() {
		var err error
		for id := 0; err == nil && writing.Err() == nil; id++ {
			_, err = f.DB.Exec(fmt.Sprintf(`insert into t values (%d, 'é')`, id))
		}
		written <- err
	}()
	f.Eventually("there are rows", func() bool { return f.Query(`select count(*) from t`) != "0" })
	at, rows := f.Snapshot(replication.SnapshotRequest{Table: f.Tables("t")[0], Key: []string{"id"}})
	stop()
	f.Must(<-written)
	f.Exec(`insert into t values (-1, 'later')`)
	events := f.Stream(start, "t").CatchUp()
	before := 0
	for ; at.Reached(events[2*before+1].End); before++ {
		if streamed := events[2*before].Change.New; before >= len(rows) || string(rows[before].Data) != string(streamed.Data) || !rows[before].Table.SameColumns(streamed.Table) {
			t.Fatalf("the snapshot lacks %s", streamed.AppendJSON(nil))
		}
	}
	if before != len(rows) {
		t.Errorf("the snapshot has %d rows, and %d were committed before its position", len(rows), before)
	}
}

func snapshotsInPages(t *testing.T, f *sourcetest.Fixture) {
	f.Exec(`create table pair (n int, s varchar(9), primary key (s, n));
		insert into pair values (10, 'a'), (9, 'a'), (1, 'b''c'), (2, 'b''c'), (-3, 'z')`)
	f.Setup("pair")
	request := replication.SnapshotRequest{Table: f.Tables("pair")[0], Key: []string{"s", "n"}, Limit: 3}
	var pages []string
	for range 3 {
		_, rows := f.Snapshot(request)
		var page []string
		for _, row := range rows {
			page, request.After = append(page, string(row.Cell(0))), [][]byte{row.Cell(1), row.Cell(0)}
		}
		pages = append(pages, strings.Join(page, " "))
	}
	if want := []string{"9 10 1", "2 -3", ""}; !slices.Equal(pages, want) {
		t.Errorf("got %q, want %q", pages, want)
	}
}

func locksOutASecondReader(t *testing.T, f *sourcetest.Fixture) {
	second, unrelated := f.Source, f.Connect(f.Server.URL(f.Name), f.Name+"_b")
	proxy := f.Proxied()
	lease, err := f.Source.Lock(f.Context())
	f.Must(err)
	defer lease.Release()
	if _, err := second.Lock(f.Context()); !errors.Is(err, replication.ErrLocked) {
		t.Fatalf("the second got %v", err)
	}
	for range 2 {
		other, err := unrelated.Lock(f.Context())
		f.Must(err)
		other.Release()
	}
	select {
	case <-lease.Lost():
		t.Fatal("lost for no reason")
	default:
	}
	proxy.Cut()
	select {
	case <-lease.Lost():
	case <-f.Context().Done():
		t.Fatal("the loss went unnoticed")
	}
	f.Eventually("the second has the lock", func() bool {
		taken, err := second.Lock(f.Context())
		if err == nil {
			taken.Release()
		}
		return err == nil
	})
}

// reconnect opens a stream as a daemon would, trying again after errors that pass.
func reconnect(f *sourcetest.Fixture, from change.Position) (r *sourcetest.Reader) {
	f.Eventually("the stream is back", func() bool {
		r = f.Stream(from, "t")
		select {
		case <-r.Ended():
			f.WantRetryable(r.Stop())
			return false
		default:
			return true
		}
	})
	return r
}

func survivesACutConnection(_ *testing.T, f *sourcetest.Fixture) {
	proxy := f.Proxied()
	r := f.Stream(f.Setup("t"), "t")
	f.Exec(`insert into t values (1, 'a')`)
	r.Expect(`insert t {"id":1,"v":"a"}`, "commit")
	proxy.Cut()
	f.WantRetryable(r.Failure())
	f.Exec(`insert into t values (2, 'b')`)
	reconnect(f, r.At).Expect(`insert t {"id":2,"v":"b"}`, "commit")
}

func survivesARestart(_ *testing.T, f *sourcetest.Fixture) {
	f.DB.SetMaxIdleConns(0)
	r := f.Stream(f.Setup("t"), "t")
	for id, end := range []func() error{f.Server.Stop, f.Server.Crash} {
		f.Exec(fmt.Sprintf(`insert into t values (%d, 'a')`, id))
		r.Expect(fmt.Sprintf(`insert t {"id":%d,"v":"a"}`, id), "commit")
		f.Must(end())
		f.WantRetryable(r.Failure())
		f.WantRetryable(f.Stream(r.At, "t").Failure())
		f.Must(f.Server.Start())
		r = reconnect(f, r.At)
	}
	f.Exec(`insert into t values (5, 'b')`)
	r.Expect(`insert t {"id":5,"v":"b"}`, "commit")
}
