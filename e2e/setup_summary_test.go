package e2e

import (
	"fmt"
	"strings"
	"testing"
)

func TestSetupSumsUpManyTables(t *testing.T) {
	on(t, []*kind{postgres, mariaDB}, func(t *testing.T, k *kind) {
		schema := "create table parent (id int primary key)"
		for i := range 12 {
			schema += fmt.Sprintf(`; create table t%d (id int primary key, a int, b int,
				foreign key (a) references parent (id) on update cascade, foreign key (b) references parent (id) on delete cascade)`, i)
		}
		f := newFixture(t, k.shared(t), schema, outSink+`rules: {name: all, on: {table: "t*"}, do: {sink: out}}`)
		if script := f.call("setup --dry-run"); k == postgres && (strings.Count(script, "REPLICA IDENTITY FULL") != 12 || strings.Contains(script, "…")) {
			t.Errorf("a dry run's script is not whole: %s", script)
		}
		p, err := f.Try("setup")
		must(t, err)
		want := "24 foreign keys cascade into .*t0, .*t9, and"
		if k == postgres {
			want = "and 9 more of ALTER TABLE"
		}
		f.ended(p, 0, want)
		if said := p.Output() + p.Log(); len(said) > 2000 || strings.Count(said, "warning:") > 1 {
			t.Errorf("setup says too much: %s", said)
		}
	})
}
