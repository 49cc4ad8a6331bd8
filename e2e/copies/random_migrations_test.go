package copies_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"

	"ecad/internal/daemon"
	"ecad/internal/testing/testserver"
)

// migrator alters the table t, which has the columns a, b and c before and after each migration.
type migrator struct {
	*shop
	*rand.Rand
}

func (m migrator) migration() string {
	order := m.Perm(3)
	x, y := "abc"[order[0]:][:1], "abc"[order[1]:][:1]
	isPostgres := m.server.Dialect() == testserver.PostgresDialect
	switch kind := m.IntN(7); {
	case kind == 0:
		return fmt.Sprintf("add next decimal(12, 2); update t set next = %[1]s * 3 + id; drop %[1]s; rename column next to %[1]s", x)
	case kind == 1:
		return fmt.Sprintf("rename column %[1]s to next; rename column %[2]s to %[1]s; rename column next to %[2]s", x, y)
	case kind == 2:
		return fmt.Sprintf("drop %[1]s; add %[1]s decimal(12, 2) default %d.25", x, m.IntN(100))
	case kind == 3:
		return "drop unread; add unread int default 1"
	case kind == 4 && isPostgres:
		return fmt.Sprintf("alter %[1]s type decimal(12, 2) using %[1]s + 1", x)
	case kind == 4:
		return fmt.Sprintf("change %[1]s %[2]s decimal(12, 2), change %[2]s %[1]s decimal(12, 2)", x, y)
	case isPostgres: // rounds, and leaves no trace in the type
		return fmt.Sprintf("alter %[1]s type decimal(12, 0); alter %[1]s type decimal(12, 2)", x)
	case kind == 5:
		return fmt.Sprintf("modify %[1]s decimal(12, 0); modify %[1]s decimal(12, 2)", x)
	}
	return fmt.Sprintf("modify %s decimal(12, 2) after %s", x, y)
}

func (m migrator) migrate() {
	for range 1 + m.IntN(3) {
		for step := range strings.SplitSeq(m.migration(), "; ") {
			if !strings.HasPrefix(step, "update") {
				step = "alter table t " + step
			}
			err := m.try(step)
			for err != nil && strings.Contains(strings.ToLower(err.Error()), "deadlock") {
				err = m.try(step)
			}
			m.check(err)
		}
	}
}

// migrateUnderLoad has another session write to some of the rows, or in one round of three to none.
func (m migrator) migrateUnderLoad() {
	random, writes := rand.New(rand.NewPCG(m.Uint64(), 0)), m.IntN(3)*20
	var load sync.WaitGroup
	load.Go(func() {
		for range writes {
			id, value := random.IntN(8), random.IntN(1000)
			_, _ = m.db.Exec([]string{ // it fails while its column is away
				fmt.Sprintf("update t set %c = %d.75 where id = %d", "abc"[random.IntN(3)], value, id),
				fmt.Sprintf("insert into t (id, a, b, c) values (%d, %d.5, 1.25, 2.75)", id, value),
				fmt.Sprintf("delete from t where id = %d", id),
			}[random.IntN(3)])
		}
	})
	defer load.Wait()
	m.migrate()
}

func randomMigrations(t *testing.T, server testserver.Database) {
	m := migrator{Rand: rand.New(rand.NewPCG(uint64(sizeFrom("ECAD_TEST_SEED", 1)), 0))}
	m.shop = newShop(t, server, "create table t (id int primary key, a decimal(12, 2), b decimal(12, 2), c decimal(12, 2), unread int)", "t: id a b c")
	for id := range 16 {
		m.run(fmt.Sprintf("insert into t values (%d, %[1]d.25, 1%[1]d.5, 2%[1]d.75, 0)", id))
	}
	m.configure(`  - {name: sums, on: {table: t}, window: {size: all, group_by: {odd: row.id % 2}, aggregate: {n: count(), s: sum(row.a * 100)}}, do: {sink: out, data: "[odd, n, s]"}}`, "")
	m.begin()
	for round := range sizeFrom("ECAD_TEST_MIGRATIONS", 6) {
		if round%3 == 2 {
			m.running(func(*daemon.Daemon) { m.migrateUnderLoad(); m.awaitAgreement() })
		} else {
			m.migrateUnderLoad()
		}
		m.agree()
		m.wantGroups("sums", "select id % 2, count(*), round(sum(a * 100)) from t group by 1")
	}
}
