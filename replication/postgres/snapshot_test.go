package postgres

import (
	"context"
	"errors"
	"slices"
	"testing"

	"ecad/change"
	"ecad/replication"
)

func TestSnapshotPagesFollowTheDatabasesOrder(t *testing.T) {
	f := newFixture(t, `create extension citext; create type size as enum ('s', 'm', 'l');
		create table t (ci citext not null, b bytea not null, e size not null, z timestamptz not null, r real not null, a text[] not null, n int, m int);
		insert into t values ('a', '\x5c', 's', '2026-03-01', 0.1, '{"a\"b"}', 1, null), ('B', '\xff', 'm', 'infinity', 0.2, '{{c},{NULL}}', null, 1),
			('c', '', 'l', '0044-03-15 BC', 'NaN', '{}', null, null);
		create table heir () inherits (t); insert into heir select * from t`)
	for _, key := range [][]string{{"ci"}, {"b"}, {"e"}, {"z"}, {"r"}, {"n", "m"}, {"ci", "e"}} {
		request := replication.SnapshotRequest{Table: f.Tables("t")[0], Key: key}
		_, all := f.Snapshot(request)
		if len(all) != 3 {
			t.Fatalf("%d rows", len(all))
		}
		for i, last := range all {
			request.After = nil
			for _, name := range key {
				request.After = append(request.After, last.Cell(last.Table.ColumnIndex(name)))
			}
			if _, rest := f.Snapshot(request); !slices.EqualFunc(rest, all[i+1:], func(a, b change.Row) bool { return slices.Equal(a.Data, b.Data) }) {
				t.Errorf("by %v, %d rows come after %q", key, len(rest), request.After)
			}
		}
	}
	_, err := f.Source.Snapshot(f.Context(), replication.SnapshotRequest{Table: f.Tables("t")[0], Key: []string{"a"}, After: [][]byte{[]byte(`["c"]`)}})
	if !errors.Is(err, replication.ErrStaleCursor) {
		t.Errorf("after a list, whose bounds are lost: %v", err)
	}
	_, err = f.Source.Snapshot(f.Context(), replication.SnapshotRequest{Table: f.Tables("t")[0], Key: []string{"nope"}})
	f.WantProblem(err, "nope")
}

func TestSnapshotIsReadAsItIsConsumed(t *testing.T) {
	f := newFixture(t, partitions+`; insert into t select n, 'open', repeat('x', 20000) from generate_series(1, 4000) n; analyze t`)
	ctx, cancel := context.WithCancel(f.Context())
	opened, err := f.Source.Snapshot(ctx, replication.SnapshotRequest{Table: f.Tables("t")[0]})
	f.Must(err)
	defer opened.Close()
	cancel()
	if row, err := opened.Next(f.Context()); err != nil || len(row.Cell(2)) != 20000 || opened.EstimatedRows() != 4000 {
		t.Fatalf("an estimate of %d: %v", opened.EstimatedRows(), err)
	}
	f.Eventually("the server waits for us", func() bool {
		return f.Query(`select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'ClientWrite'`) == "1"
	})
	if _, err := opened.Next(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	f.Exec(`select pg_terminate_backend(pid) from pg_stat_activity where datname = current_database() and wait_event = 'ClientWrite'`)
	for ctx := f.Context(); ; {
		row, err := opened.Next(ctx)
		if err != nil {
			break
		}
		if !row.Exists() {
			t.Fatal("a broken snapshot ended as if complete")
		}
	}
}

func TestSnapshotRefusesATableEmptiedBeneathIt(t *testing.T) {
	f := newFixture(t, simpleTable+`; insert into t values (1, 'a')`)
	s := f.Source.(*source)
	conn, err := s.connect(f.Context(), nil)
	f.Must(err)
	opened := &snapshot{source: s, conn: conn}
	defer opened.Close()
	_, err = s.importSnapshot(f.Context(), conn)
	f.Must(err)
	f.Exec(`truncate t`)
	f.WantRetryable(opened.prepare(f.Context(), replication.SnapshotRequest{Table: f.Tables("t")[0]}), "truncated")
}
