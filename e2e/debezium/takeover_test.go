//go:build debezium

package debezium

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"ecad/internal/testing/testdaemon"
	"ecad/internal/testing/testserver"
)

// accounts is overwritten, so it shows a wrong order. entries only grows, so it shows a gap and counts repeats.
var takeoverTables = []string{"accounts", "entries"}

const takeoverWriters = 3

// guide has the code blocks of docs/from-debezium.md, in their order.
type guide struct {
	config, offset, setup, awaitPassing, stop, fromPostgres, fromMySQL, cleanUp string
}

func readGuide(t *testing.T, connector string) (g guide) {
	text := strings.ReplaceAll(readFile(t, "../../docs/from-debezium.md"), "shop", connector)
	blocks := regexp.MustCompile("(?s)```\\w+\n(.*?)```").FindAllStringSubmatch(text, -1)
	fields := []*string{&g.offset, &g.config, &g.setup, &g.awaitPassing, &g.stop, &g.fromPostgres, &g.fromMySQL, &g.cleanUp}
	if len(blocks) != len(fields) {
		t.Fatalf("the guide has %d code blocks, and this test follows %d", len(blocks), len(fields))
	}
	for i, field := range fields {
		*field = blocks[i][1]
	}
	return g
}

func TestATakeoverByTheGuideEndsWithTheTables(t *testing.T) {
	for name, c := range map[string]struct {
		start  func() (testserver.Database, error)
		script func(guide) []string
	}{
		"postgres": {
			func() (testserver.Database, error) { return testserver.Start(testserver.PostgresDialect) },
			func(g guide) []string { return []string{g.offset, g.setup, g.awaitPassing, g.stop, g.fromPostgres} },
		},
		"mysql": {
			func() (testserver.Database, error) { return testserver.Start(testserver.MySQLDialect) },
			func(g guide) []string { return []string{g.offset, g.setup, g.stop, g.fromMySQL} },
		},
		"mysql_without_gtids": {
			func() (testserver.Database, error) {
				return testserver.StartMySQL(testserver.MySQLOptions{Flags: []string{"--gtid-mode=OFF"}})
			},
			func(g guide) []string { return []string{g.offset, g.setup, g.stop, g.fromMySQL} },
		},
	} {
		t.Run(name, func(t *testing.T) {
			server, err := c.start()
			check(t, err)
			t.Cleanup(server.Close)
			g := readGuide(t, name)
			takeOver(t, server, name, g, strings.Join(c.script(g), ""))
		})
	}
}

func takeOver(t *testing.T, server testserver.Database, connector string, g guide, script string) {
	broker, connect := kafka(t), worker(t)
	database, err := server.Create()
	check(t, err)
	db, err := server.Open(database)
	check(t, err)
	defer db.Close()
	c := &consumer{t: t, kafka: broker, prefix: connector + "." + database + "."}
	var overrides map[string]string
	if server.Dialect() == testserver.PostgresDialect {
		c.prefix, overrides = connector+".public.", map[string]string{"slot.name": "debezium", "publication.name": "dbz_publication"}
		check(t, broker.CreateTopic(connector+".message", 1)) // as step 2 says, since this broker makes none by itself
	}
	for _, table := range takeoverTables {
		_, err = db.Exec(fmt.Sprintf("create table %s (id bigint primary key, amount bigint not null); insert into %[1]s values (-1, 1), (-2, 2)", table))
		check(t, err)
		check(t, broker.CreateTopic(c.prefix+table, 3))
	}
	check(t, connect.StartDebezium(connector, server, database, overrides))
	c.await("Debezium's snapshot", func(r consumed) bool { return len(r.rows["entries"]) == 2 || connect.Err(connector) != nil })
	load := startLoad(db)
	defer func() {
		if err := load.stop(); t.Failed() { // either would leave the guide's commands waiting
			t.Logf("the writers' error: %v; the connector's: %v", err, connect.Err(connector))
		}
	}()
	c.await("Debezium to stream", func(r consumed) bool { return len(r.rows["entries"]) > 200 || connect.Err(connector) != nil })
	check(t, connect.Err(connector))

	_, body, _ := strings.Cut(g.config, "\nsinks:") // the source is the test's own
	ecad, err := testdaemon.New(t.TempDir(), testdaemon.Config{URL: server.URL(database), Name: "ecad", Body: "sinks:" + body})
	check(t, err)
	ecad.Env = []string{"KAFKA_BROKERS=" + broker.Brokers()[0], "CONNECT=" + connect.URL()}
	runScript(t, ecad, script)
	byDebezium := c.read()
	load.await(t, 100) // a backlog that only ecad can deliver
	daemon, err := ecad.Start()
	check(t, err)
	defer daemon.Kill()
	load.await(t, 300)
	check(t, load.stop())
	if server.Dialect() == testserver.PostgresDialect {
		_, err = db.Exec(g.cleanUp)
		check(t, err)
	}
	check(t, daemon.Stop())
	check(t, ecad.CatchUp())

	all := c.read()
	for _, table := range takeoverTables {
		if want := selectAll(t, db, table); !maps.Equal(all.rows[table], want) {
			t.Errorf("the consumer's %s has %d rows, and differs from the table, which has %d", table, len(all.rows[table]), len(want))
		}
	}
	// Only the transactions that were under way at Debezium's offset may come twice.
	repeats := all.repeats - byDebezium.repeats
	if all.snapshotted != byDebezium.snapshotted || repeats > 20*takeoverWriters {
		t.Errorf("ecad sent %d rows of a snapshot, and %d entries again", all.snapshotted-byDebezium.snapshotted, repeats)
	}
	t.Logf("%d records from Debezium and %d from ecad; %d entries came twice", byDebezium.records, all.records-byDebezium.records, repeats)
}

// runScript runs shell commands in ecad's folder, with ecad on the path.
func runScript(t *testing.T, ecad *testdaemon.Ecad, script string) {
	bin := t.TempDir()
	check(t, os.Symlink(ecad.Binary, filepath.Join(bin, "ecad")))
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", "-euxo", "pipefail", "-c", script)
	shell.Dir, shell.Env = ecad.Dir, slices.Concat(os.Environ(), ecad.Env, []string{"PATH=" + bin + ":" + os.Getenv("PATH")})
	output, err := shell.CombinedOutput()
	if err != nil {
		t.Fatalf("the guide's commands: %v\n%s", err, output)
	}
	t.Logf("%s", output[max(0, strings.LastIndex(string(output), "+ ecad setup --from")):])
}

func selectAll(t *testing.T, db *sql.DB, table string) map[int64]int64 {
	rows, err := db.Query("select id, amount from " + table)
	check(t, err)
	defer rows.Close()
	amounts := map[int64]int64{}
	for rows.Next() {
		var id, amount int64
		check(t, rows.Scan(&id, &amount))
		amounts[id] = amount
	}
	check(t, rows.Err())
	return amounts
}

// takeoverLoad is writers whose transactions overlap in the log.
type takeoverLoad struct {
	commits atomic.Int64
	stop    func() error
}

func startLoad(db *sql.DB) *takeoverLoad {
	var stopped atomic.Bool
	failures := make(chan error, takeoverWriters)
	l := &takeoverLoad{stop: sync.OnceValue(func() (first error) {
		stopped.Store(true)
		for range takeoverWriters {
			if err := <-failures; first == nil {
				first = err
			}
		}
		return first
	})}
	for number := range takeoverWriters {
		go func() {
			w, err := &takeoverWriter{random: rand.New(rand.NewPCG(1, uint64(number))), lastID: int64(number) << 32}, error(nil)
			for err == nil && !stopped.Load() {
				err = w.transaction(db)
				l.commits.Add(1)
			}
			failures <- err
		}()
	}
	return l
}

func (l *takeoverLoad) await(t *testing.T, commits int64) {
	target := l.commits.Load() + commits
	check(t, testdaemon.Await("the writers", time.Minute, func() (bool, error) { return l.commits.Load() >= target, nil }))
}

// takeoverWriter has ids of its own, so that no two wait for each other.
type takeoverWriter struct {
	random   *rand.Rand
	lastID   int64
	accounts []int64
}

func (w *takeoverWriter) transaction(db *sql.DB) error {
	txn, err := db.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = txn.Rollback() }()
	for range 1 + w.random.IntN(4) {
		w.lastID++
		for _, statement := range []string{fmt.Sprintf("insert into entries values (%d, 1)", w.lastID), w.accountWrite()} {
			if _, err := txn.Exec(statement); err != nil {
				return err
			}
		}
		time.Sleep(5 * time.Millisecond)
	}
	return txn.Commit()
}

func (w *takeoverWriter) accountWrite() string {
	if len(w.accounts) < 20 {
		w.accounts = append(w.accounts, w.lastID)
		return fmt.Sprintf("insert into accounts values (%d, 0)", w.lastID)
	}
	at := w.random.IntN(len(w.accounts))
	id := w.accounts[at]
	switch w.random.IntN(10) {
	case 0:
		w.accounts = slices.Delete(w.accounts, at, at+1)
		return fmt.Sprint("delete from accounts where id = ", id)
	case 1:
		w.accounts[at] = w.lastID
		return fmt.Sprintf("update accounts set id = %d where id = %d", w.lastID, id)
	}
	return fmt.Sprint("update accounts set amount = amount + 1 where id = ", id)
}

// consumer applies a connector's topics, without knowing who wrote which record.
type consumer struct {
	t      *testing.T
	kafka  *testserver.Kafka
	prefix string
}

type consumed struct {
	rows                          map[string]map[int64]int64 // by table and id
	records, snapshotted, repeats int
}

func (c *consumer) read() consumed {
	all := consumed{rows: map[string]map[int64]int64{}}
	for _, table := range takeoverTables {
		records, err := c.kafka.Read(c.prefix + table)
		check(c.t, err)
		rows, partitions := map[int64]int64{}, map[int64]int{}
		for _, record := range records {
			var key struct{ ID int64 }
			var value struct {
				Op    string
				After *struct{ Amount int64 }
			}
			check(c.t, json.Unmarshal(record.Key, &key))
			if record.Value != nil { // else it is a tombstone
				check(c.t, json.Unmarshal(record.Value, &value))
			}
			if partition, seen := partitions[key.ID]; seen && partition != record.Partition {
				c.t.Fatalf("%s has the key %s in two partitions", table, record.Key)
			} else if seen && table == "entries" {
				all.repeats++
			}
			partitions[key.ID] = record.Partition
			if value.Op == "r" {
				all.snapshotted++
			}
			if value.After == nil {
				delete(rows, key.ID)
			} else {
				rows[key.ID] = value.After.Amount
			}
		}
		all.rows[table], all.records = rows, all.records+len(records)
	}
	return all
}

func (c *consumer) await(what string, holds func(consumed) bool) {
	check(c.t, testdaemon.Await(what, 3*time.Minute, func() (bool, error) {
		time.Sleep(250 * time.Millisecond)
		return holds(c.read()), nil
	}))
}
