package e2e

import (
	"fmt"
	"strings"
	"testing"

	"ecad/internal/monitor"
)

// A mirror's table refuses a negative v, and its rule fails on a v of 0.
const (
	mirrorSchema = `create table t (id int primary key, v int, note varchar(9));
		create table m (id int primary key, v int, note varchar(9), constraint positive check (v > 0)); create table calls (id int)`
	mirrorRules = dbSink + `rules:
  - name: mirror
    on: {table: t, op: [insert, update]}
    do:
      - {sink: db, table: m, mode: upsert, data: {id: new.id, v: new.v * new.v / new.v}}
      - {sink: db, table: calls, data: {id: new.id}}
  - {name: remove, on: {table: t, op: delete}, do: {sink: db, sql: "delete from m where id = ?", args: [old.id]}}
`
)

func (f *fixture) execEach(statements ...string) {
	f.t.Helper()
	for _, statement := range statements {
		f.exec(statement)
	}
}

func (f *fixture) wantSaid(words string, phrases ...string) {
	f.t.Helper()
	said := f.call(words)
	for _, phrase := range phrases {
		if !strings.Contains(said, phrase) {
			f.t.Fatalf("ecad %s does not say %q: %s", words, phrase, said)
		}
	}
}

func TestARetriedUpsertGivesWayToNewerWrites(t *testing.T) {
	on(t, unlessShort(allKinds, postgres, mariaDB), func(t *testing.T, k *kind) {
		f := prepared(t, k.shared(t), mirrorSchema, placed(k, mirrorRules))
		for base, bad := range map[int]int{10: -1, 20: 0} { // refused, and failed
			insert := func(id int) string { return fmt.Sprintf("insert into t (id, v) values (%d, %d)", base+id, bad) }
			update := func(id, v int) string {
				return fmt.Sprintf("update t set v = %d, note = '%[1]d' where id = %d", v, base+id)
			}
			f.execEach(
				insert(1),               // nothing follows
				insert(2), update(2, 5), // a newer value is applied
				insert(3), fmt.Sprint("delete from t where id = ", base+3),
				insert(4), update(4, -2), update(4, -3), // several letters
				insert(5), // a newer value will be queued
			)
		}
		f.catchUp()
		f.wantRows("select id, v from m order by id", "12,5 22,5")
		f.wantSaid("dlq retry --rule mirror", "5 failed again") // which must not make any of them newer
		f.catchUp()

		f.exec("alter table m drop constraint positive")
		must(t, f.SetBody(placed(k, strings.Replace(mirrorRules, "new.v * new.v / new.v", "new.v", 1))))
		daemon := f.start()
		for _, letter := range f.letters() { // the newest of a key goes first, and supersedes the others
			if strings.Contains(string(letter.Action), `"v":-3`) {
				f.wantSaid(fmt.Sprint("dlq retry ", letter.ID), "retried 2 dead letters")
			}
		}
		f.awaitStatus(daemon, "those retries", func(s monitor.Status) bool { return s.Sinks[1].Queued == 0 })
		f.call("pause sink db")
		f.exec("update t set v = 7 where id in (15, 25)")
		f.awaitStatus(daemon, "the newer writes to be queued", func(s monitor.Status) bool { return s.Sinks[1].Queued == 4 })
		f.wantSaid("dlq retry --all", "still queued for db")
		f.call("resume sink db")
		f.awaitStatus(daemon, "the retries", func(s monitor.Status) bool { return s.Sinks[1].Queued == 0 })

		f.wantRows("select id, v from m order by id", f.rowsOf("select id, v from t order by id"))
		f.wantRows("select count(*) from calls", "18") // the rest of each group is applied
		f.wantLetters(0, "")
		const superseded = 8 // those of 12 and 13 gave way at the first retry
		if counted, logged := f.status().Sinks[1].Superseded, strings.Count(daemon.Log(), "dead letter is superseded"); counted != superseded || logged != superseded {
			t.Errorf("want %d superseded actions; status has %d, and the log %d", superseded, counted, logged)
		}

		// A replay is meant to write old values again.
		f.exec("delete from m")
		f.call("replay db --since 1h")
		f.awaitStatus(daemon, "the replay", func(s monitor.Status) bool { return s.Sinks[1].Queued == 0 })
		f.wantRows("select id, v from m where id < 20 order by id", "11,-1 12,5 14,-3 15,7")
	})
}

func TestARetriedUpsertBesideOtherWriters(t *testing.T) {
	on(t, []*kind{postgres, mySQL}, func(t *testing.T, k *kind) {
		f := prepared(t, k.shared(t), mirrorSchema+"; create table e (id int primary key, target int, what varchar(9))", dbSink+placed(k, `rules:
  - {name: mirror, on: {table: t}, do: {sink: db, table: m, mode: upsert, data: new}}
  - {name: note, on: {table: e}, when: new.what == "note", do: {sink: db, table: m, mode: upsert, data: {id: new.target, note: '"newer"'}}}
  - {name: bump, on: {table: e}, when: new.what == "bump", do: {sink: db, sql: "update m set v = ? where id = ?", args: [9, new.target]}}
  - {name: purge, on: {table: e}, when: new.what == "purge", do: {sink: db, sql: "delete from m where id >= ?", args: [new.target]}}
`))
		daemon := f.start()
		settle := func(letters int64, statements ...string) {
			t.Helper()
			before := f.status().Sinks[1].Settled
			f.execEach(statements...)
			f.awaitStatus(daemon, "the actions", func(s monitor.Status) bool {
				return s.Sinks[1].Settled == before+int64(len(statements)) && s.DeadLetters == letters
			})
		}
		// retry waits for the sink itself, in case the command has given that up.
		retry := func(phrase string) {
			t.Helper()
			said := f.call(fmt.Sprint("dlq retry ", f.letters()[0].ID))
			if !strings.Contains(said, phrase) && !strings.Contains(said, "still queued") {
				t.Fatalf("the retry does not say %q: %s", phrase, said)
			}
			f.awaitStatus(daemon, "the retry", func(s monitor.Status) bool { return s.Sinks[1].Queued == 0 })
		}
		settle(3, "insert into t values (1, -1, 'old')", "insert into t values (2, -1, 'old')", "insert into t values (3, -1, 'old')",
			"insert into e values (1, 1, 'note')", "insert into e values (3, 2, 'bump')")
		f.exec("alter table m drop constraint positive")

		retry("1 superseded")
		f.wantRows("select * from m", "1,-1,newer") // only the column that was written since
		retry("1 refused again, with new ids")
		settle(2, "insert into e values (4, 3, 'purge')")
		retry("cannot tell")
		f.wantRows("select * from m", "1,-1,newer")
		f.wantLetters(2, "retry once more")
		retry("retried 1 dead letter\n")
		f.wantRows("select * from m order by id", "1,-1,newer 2,-1,old")
	})
}

func TestARetriedUpsertGivesWayToWhatAnotherMemberWrote(t *testing.T) {
	t.Parallel()
	a := prepared(t, postgres.shared(t), mirrorSchema, clusterKey(sharedKafka(t).Brokers())+placed(postgres, mirrorRules))
	first := a.start()
	a.execEach("insert into t (id, v) values (1, -1)", "insert into t (id, v) values (2, -1)", "update t set v = 5 where id = 2")
	must(t, first.Await("the newer write", func() bool { return a.rowsOf("select id, v from m") == "2,5" }))
	first.Kill()

	a.exec("alter table m drop constraint positive")
	b := a.member()
	second := b.start()
	b.awaitActive(second)
	b.awaitStatus(second, "the letters of both refused groups", func(s monitor.Status) bool { return s.DeadLetters == 4 && s.Sinks[1].Queued == 0 })
	b.call("dlq retry --all")
	b.awaitStatus(second, "the retries", func(s monitor.Status) bool { return s.DeadLetters == 0 && s.Sinks[1].Queued == 0 })
	b.wantRows("select id, v from m order by id", "1,-1 2,5")
}
