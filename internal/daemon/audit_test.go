package daemon

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"ecad/internal/testing/testserver"
)

func TestWhatHappensToAnUnwatchedTableIsNoGap(t *testing.T) {
	server, err := testserver.StartPostgres(testserver.PostgresOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	f := newRowsFixture(t, server, `create table t (id int primary key, v text) partition by range (id);
		create table part partition of t default; insert into t values (1); create table other (id int primary key)`, "key: [id]")
	path := filepath.Join(f.folder, "ecad.yaml")
	original, err := os.ReadFile(path)
	f.check(err)
	// The config's tables name t throughout.
	watch := func(table string) {
		f.check(os.WriteFile(path, []byte(strings.Replace(string(original), "table: t", "table: "+table, 1)), 0o600))
		f.with(func(d *Daemon) error {
			_, err := d.Rollout.Setup(t.Context())
			return err
		})
		f.with(func(d *Daemon) error { return d.Run(t.Context()) })
	}
	watch("other")
	f.exec("alter table part set unlogged; alter table part set logged")
	watch("t")
}
