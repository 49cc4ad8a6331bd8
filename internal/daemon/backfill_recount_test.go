package daemon

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ecad/internal/snapshot"
	"ecad/internal/testing/testserver"
	"ecad/replication"
)

// The order of the keys is not that of the days. The table w has no key.
const salesSchema = `create table t (id int primary key, day date, amount int); create table w (id int, day date, amount int);
	insert into t values (10, '2026-01-03', 1), (20, '2026-01-01', 2), (30, '2026-01-09', 4), (40, '2026-01-02', 8), (50, '2026-01-01', 16), (60, '2026-01-03', 32);
	insert into w values (1, '2026-01-02', 64)`

// slicingSource calls a function before each snapshot, with its number from 1.
type slicingSource struct {
	replication.Source
	before func(slice int)
	slices int
}

func (s *slicingSource) Snapshot(ctx context.Context, request replication.SnapshotRequest) (replication.Snapshot, error) {
	s.slices++
	s.before(s.slices)
	return s.Source.Snapshot(ctx, request)
}

// salesFixture is a rule that sums both tables by day. It has counted one sale from the log.
type salesFixture struct{ *rowsFixture }

func newSalesFixture(t *testing.T, server testserver.Database) salesFixture {
	f := salesFixture{newRowsFixture(t, server, salesSchema, "")}
	f.edit("{table: t}, do: {sink: out, data: {id: row.id}}", "{table: [t, w]}, window: {time: new.day, size: 1d, aggregate: {total: sum(new.amount)}}, do: {sink: out}")
	f.with(func(d *Daemon) error {
		_, err := d.Rollout.Setup(f.Context())
		return err
	})
	f.exec("insert into t values (70, '2026-01-03', 100)")
	f.run()
	return f
}

func (f salesFixture) edit(from, to string) {
	path := filepath.Join(f.folder, "ecad.yaml")
	text, err := os.ReadFile(path)
	f.check(err)
	f.check(os.WriteFile(path, bytes.Replace(text, []byte(from), []byte(to), 1), 0o600))
}

func (f salesFixture) run() { f.with(func(d *Daemon) error { return d.Run(f.Context()) }) }

func (f salesFixture) request() {
	f.with(func(d *Daemon) error {
		_, err := d.Backfills.Request(f.Context(), "rows", snapshot.Selection{})
		return err
	})
}

// runUntil stops the daemon as it begins to read a slice.
func (f salesFixture) runUntil(slice int) {
	f.with(func(d *Daemon) error {
		ctx, stop := context.WithCancel(f.Context())
		defer stop()
		d.Backfills.Source = &slicingSource{Source: d.source, before: func(next int) {
			if next == slice {
				stop()
			}
		}}
		if err := d.Run(ctx); ctx.Err() == nil {
			return errors.Join(err, errors.New("the backfill had too few slices"))
		}
		return nil
	})
}

func (f salesFixture) cancel() {
	f.with(func(d *Daemon) error { return d.Backfills.Cancel(f.Context(), "rows") })
}

// want closes the days of January, and compares all that was sent, as day:total.
func (f salesFixture) want(totals string) {
	f.Helper()
	f.run()
	f.exec("insert into t values (999, '2026-02-01', 0)")
	f.run()
	written, err := os.ReadFile(filepath.Join(f.folder, "out"))
	f.check(err)
	var got []string
	for line := range strings.Lines(string(written)) {
		var action struct {
			Data struct {
				Start string `json:"window_start"`
				Total int
			}
		}
		f.check(json.Unmarshal([]byte(line), &action))
		got = append(got, fmt.Sprint(action.Data.Start[9:10], ":", action.Data.Total))
	}
	if strings.Join(got, " ") != totals {
		f.Errorf("the rule sent %s, want %s", got, totals)
	}
}

func TestABackfillCountsWindowsAnew(t *testing.T) {
	server, err := testserver.StartPostgres(testserver.PostgresOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	const whole = "1:18 2:72 3:133 9:4"
	t.Run("beside live writes", func(t *testing.T) {
		f := newSalesFixture(t, server)
		f.request()
		f.exec("insert into t values (5, '2026-01-05', 1000)") // it would close the 3rd
		f.with(func(d *Daemon) error {
			d.Backfills.Source = &slicingSource{Source: d.source, before: func(slice int) {
				if slice == 2 { // a row behind the cursor, one ahead of it, and one without a key
					f.exec(`insert into t values (1, '2026-01-01', 200), (65, '2026-01-02', 300) on conflict do nothing;
						insert into w select 2, '2026-01-09', 500 where not exists (select from w where id <> 1)`)
					if _, err := d.Backfills.Request(f.Context(), "rows", snapshot.Selection{}); err != nil {
						f.Error(err)
					}
				}
			}}
			return d.Run(f.Context())
		})
		f.want("1:218 2:372 3:133 5:1000 9:504")
	})
	t.Run("when the setting is added, across a restart", func(t *testing.T) {
		f := newSalesFixture(t, server)
		f.edit("window:", "backfill: true, window:")
		f.runUntil(3)
		f.want(whole)
	})
	t.Run("from the start after a reset", func(t *testing.T) {
		f := newSalesFixture(t, server)
		f.request()
		f.runUntil(3)
		f.with(func(d *Daemon) error {
			_, err := d.Rollout.ResetRule(f.Context(), "rows")
			return err
		})
		f.want(whole)
	})
	t.Run("cancelled before its first rows, it loses nothing", func(t *testing.T) {
		f := newSalesFixture(t, server)
		f.request()
		f.runUntil(1)
		f.cancel()
		f.want("3:100")
	})
	t.Run("cancelled later, it sends no part", func(t *testing.T) {
		f := newSalesFixture(t, server)
		f.request()
		f.runUntil(3)
		f.cancel()
		f.exec("insert into t values (80, '2026-01-03', 7)")
		f.want("3:7")
	})
}
