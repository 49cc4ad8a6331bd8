package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// migrator changes the columns of users at random, all but id and n. It writes secrets to the one called password.
type migrator struct {
	*fixture
	random  *rand.Rand
	kind    *kind
	columns []string
	serial  int
}

func (m *migrator) pick() string { return m.columns[m.random.IntN(len(m.columns))] }

// freeName takes from so few that names are soon used again.
func (m *migrator) freeName() string {
	names := slices.DeleteFunc(strings.Fields("password city a b c d e f g"), func(name string) bool { return slices.Contains(m.columns, name) })
	return names[m.random.IntN(min(3, len(names)))]
}

func (m *migrator) run(format string, args ...any) {
	m.t.Logf(format, args...)
	_, err := m.db.Exec(fmt.Sprintf(format, args...))
	for err != nil && strings.Contains(strings.ToLower(err.Error()), "deadlock") { // with the load
		_, err = m.db.Exec(fmt.Sprintf(format, args...))
	}
	must(m.t, err)
}

func (m *migrator) place(other string) string {
	if m.kind == postgres {
		return ""
	}
	return []string{"", " first", " after " + other}[m.random.IntN(3)]
}

func (m *migrator) add(name string) {
	m.run("alter table users add %s varchar(99)%s", name, m.place(m.pick()))
	m.columns = append(m.columns, name)
}

func (m *migrator) drop(name string) {
	m.run("alter table users drop %s", name)
	m.columns = slices.DeleteFunc(m.columns, func(other string) bool { return other == name })
}

func (m *migrator) rename(from, to string) {
	m.run("alter table users rename column %s to %s", from, to)
	m.columns[slices.Index(m.columns, from)] = to
}

func (m *migrator) migrate() {
	a, b, free := m.pick(), m.pick(), m.freeName()
	switch choice := m.random.IntN(8); {
	case len(m.columns) < 2 || choice == 0 && len(m.columns) < 6:
		m.add(free)
	case len(m.columns) >= 6 || choice == 1:
		m.drop(a)
	case choice == 2:
		m.rename(a, free)
	case choice == 3:
		m.rename(a, free)
		m.add(a)
	case choice == 4 && a != b && m.kind == postgres:
		m.run(`alter table users rename %s to x; update users set n = n + 1; alter table users rename %s to %[1]s; alter table users rename x to %[2]s`, a, b)
	case choice == 4 && a != b:
		m.run("alter table users rename column %s to %s, rename column %[2]s to %[1]s", a, b)
	case choice == 5 && m.kind == postgres:
		m.run("alter table users alter %s type varchar(%d)", a, 50+m.random.IntN(50))
	case choice == 5 || choice == 6 && m.kind != postgres:
		m.run("alter table users modify %s varchar(%d)%s", a, 50+m.random.IntN(50), m.place("n"))
	default: // the only way to reorder on Postgres
		m.add(free)
		m.run("update users set %s = %s", free, a)
		m.drop(a)
		m.rename(free, a)
	}
}

// work runs some migrations, and ends with a schema that the config fits.
func (m *migrator) work(migrations int) {
	for range migrations {
		m.migrate()
		if m.random.IntN(2) == 0 {
			m.write(m.pick())
		}
	}
	if !slices.Contains(m.columns, "password") {
		m.add("password")
	}
	m.write("password")
	m.exec(fmt.Sprintf("insert into pings values (%d)", m.serial))
}

func (m *migrator) write(column string) {
	value := "plain"
	m.serial++
	if column == "password" {
		value = secret
	}
	m.run("update users set %s = '%s-%d'", column, value, m.serial)
}

// underLoad updates a row for as long as a function runs.
func (m *migrator) underLoad(do func()) {
	ctx, stop := context.WithCancel(m.t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	load.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
			if _, err := m.db.Exec("update users set n = n + 1 where id = 2"); err != nil {
				m.t.Log(err) // a migration may pick it as a deadlock's victim
			}
		}
	})
	do()
}

func TestNoRedactedValueLeavesUnderRandomMigrations(t *testing.T) {
	seed, rounds := setting(t, "ECAD_TEST_SEED", 1), setting(t, "ECAD_TEST_MIGRATION_ROUNDS", 2)
	on(t, costlyKinds(), func(t *testing.T, k *kind) {
		f := prepared(t, k.shared(t), usersSchema, usersRules+lookupRule)
		m := &migrator{fixture: f, kind: k, columns: []string{"password", "city"}, random: rand.New(rand.NewPCG(uint64(seed), uint64(slices.Index(allKinds, k))))}
		for range rounds {
			t.Log("live")
			daemon, tail := f.start(), f.spawn("tail --json --copy-rows 0")
			must(t, tail.AwaitLog("watching"))
			activity := f.activity()
			m.underLoad(func() {
				for range 4 {
					m.work(2)
					activity += f.activity()
				}
				must(t, daemon.Await("rows in the activity", func() bool { activity += f.activity(); return strings.Contains(activity, `"n"`) }))
			})
			m.run("update users set n = -%d where id = 1", m.serial)
			f.awaitClock(daemon, time.Now())
			must(t, tail.Await("the last update", func() bool { return strings.Contains(tail.Output(), fmt.Sprint(`"n":-`, m.serial)) }))
			activity += f.activity()
			daemon.Kill()
			must(t, tail.Stop())

			t.Log("in a backlog")
			m.underLoad(func() { m.work(8) })
			f.call("backfill rows")
			f.catchUp()
			f.wantNoSecret(activity, daemon.Log(), tail.Output(), tail.Log())
		}
		counts, updates := map[string]int64{}, map[string]bool{}
		for _, action := range f.actions() {
			counts[action.Type]++
			if action.PartitionKey == "2" && strings.Contains(string(action.Data), `"changed":["n"`) {
				updates[action.ID] = true
			}
		}
		if want := f.number("select n from users where id = 2"); int64(len(updates)) < want || counts["looks"] == 0 || len(f.letters()) == 0 {
			t.Errorf("%d of %d updates arrived, among the actions %v", len(updates), want, counts)
		}
	})
}
