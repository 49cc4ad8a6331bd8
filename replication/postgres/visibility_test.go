package postgres

import (
	"slices"
	"strings"
	"testing"
	"time"

	"ecad/replication/internal/sourcetest"
)

// withStandby makes a server that waits for the named synchronous standby, but only in commits that ask for it.
func withStandby(t *testing.T, name string) *fixture {
	server := ownServer(t, "synchronous_standby_names="+name, "synchronous_commit=local")
	return sourcetest.New(t, server, timed(func(limits *timing) { limits.query, limits.audit = 4*time.Second, time.Hour }), simpleTable)
}

// commitUnseen returns once the statements' commit is in the log. Other sessions do not see it until reveal returns.
func commitUnseen(f *fixture, statements string) (reveal func()) {
	const waiting = ` from pg_stat_activity where wait_event = 'SyncRep'`
	ended := make(chan error, 1)
	go func() {
		_, err := f.DB.ExecContext(f.T.Context(), `set local synchronous_commit = on; `+statements)
		ended <- err
	}()
	f.Eventually("the commit waits for the standby", func() bool { return f.Query(`select count(*)`+waiting) == "1" })
	return func() {
		f.Exec(`select pg_cancel_backend(pid)` + waiting)
		f.Must(<-ended)
	}
}

func TestAMigrationIsReadOnceTheCatalogShowsIt(t *testing.T) {
	f := withStandby(t, "absent")
	start := f.Setup("t")
	reveal := commitUnseen(f, `alter table t drop constraint t_pkey, add primary key (id, v); insert into t values (1, 'a'), (1, 'b')`)
	f.WantRetryable(f.Stream(start, "t").Failure(), "altered or locked public.t", "synchronous standby")
	reveal()
	events := f.Stream(start, "t").Expect(`insert t {"id":1,"v":"a"}`, `insert t {"id":1,"v":"b"}`, "commit")
	if key := events[0].Change.Table.Key; !slices.Equal(key, []int{0, 1}) {
		t.Errorf("the rows have the key %v", key)
	}
}

func TestARenameIsReadOnceTheCatalogShowsIt(t *testing.T) {
	f := withStandby(t, "absent")
	start := f.Setup("t")
	r := f.Stream(start, "t")
	f.Exec(`alter table t rename to away`)
	reveal := commitUnseen(f, `insert into away values (1, 'a'); alter table away rename to t`)
	f.WantRetryable(r.Failure(), "altered or locked public.away")
	reveal()
	f.Stream(start, "t").Expect(`insert t {"id":1,"v":"a"}`, "commit")
}

func TestWritesDoNotWaitForAStandby(t *testing.T) {
	f := withStandby(t, "absent")
	r := f.Stream(f.Setup("t"), "t")
	reveal := commitUnseen(f, `insert into t values (1, 'a')`)
	r.Expect(`insert t {"id":1,"v":"a"}`, "commit")
	reveal()
}

// The role is not a superuser, who would see more of the server's replication state than ecad's usual role does.
func TestAMigrationThatWaitsForEcadIsRead(t *testing.T) {
	f := withStandby(t, "ecad")
	start := f.Setup("t")
	f.Exec(`create role plain login replication; grant select on t to plain`)
	f.Source = f.Connect(strings.Replace(f.Server.URL(f.Name), "postgres@", "plain@", 1), f.Name)
	reveal := commitUnseen(f, `alter table t add n int; insert into t values (1, 'a', 2)`)
	f.Stream(start, "t").Expect(`insert t {"id":1,"v":"a","n":2}`, "commit")
	reveal()
}

func TestATableIsWatchedAgainWhenItsSchemaGetsItsNameBack(t *testing.T) {
	f := newTimedFixture(t, timed(func(limits *timing) { limits.audit = time.Hour }), simpleTable)
	r := f.Stream(f.Setup("t"), "t")
	for _, c := range [][2]string{{`insert into t values (1, 'a')`, `insert t {"id":1,"v":"a"}`}, {`truncate t`, `truncate t`}} {
		f.Exec(`alter schema public rename to away`, `analyze away.t`, `insert into away.t values (0, 'x')`, `delete from away.t where id = 0`)
		r.Expect()
		f.Exec(`alter schema away rename to public`, c[0])
		r.Expect(c[1], "commit")
	}
}
