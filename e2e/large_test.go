package e2e

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"ecad/internal/monitor"
	"ecad/internal/testing/testdaemon"
)

const (
	wideTable = "create table t (id int primary key, v int, filler varchar(200))"
	wideRule  = "rules:\n  - {name: t, on: {table: t}, do: {sink: out, data: {id: row.id, old: old.v, new: new.v, filler: row.filler}}}\n"
)

// fill is the statement that inserts the ids from 0, in order, with v = 0.
func fill(k *kind, rows int) string {
	numbers := fmt.Sprintf("select seq as i from seq_0_to_%d", rows-1)
	switch k {
	case postgres:
		numbers = fmt.Sprintf("select generate_series(0, %d) as i", rows-1)
	case mySQL:
		numbers = fmt.Sprintf(`with recursive n (i) as (select 0 union all select i + 1 from n where i < 999)
			select a.i * 1000000 + b.i * 1000 + c.i as i from n a, n b, n c where a.i <= %d and b.i <= %d`, (rows-1)/1_000_000, rows/1000)
	}
	return fmt.Sprintf("insert into t select i, 0, repeat('x', 160) from (%s) numbers where i < %d order by i", numbers, rows)
}

type wideChange struct {
	ID       int
	Old, New *int
}

// eachChange reads a file too large for memory. A repeat is known by its sequence, which must be that of the same id.
func (f *fixture) eachChange(visit func(wideChange)) {
	file, err := os.Open(f.Path(outFile))
	must(f.t, err)
	defer file.Close()
	lines, sequences, last := bufio.NewScanner(file), map[string]string{}, ""
	for lines.Scan() {
		var action struct {
			ID, Sequence string
			Data         wideChange
		}
		must(f.t, json.Unmarshal(lines.Bytes(), &action))
		if known, repeated := sequences[action.ID]; !repeated && action.Sequence > last {
			sequences[action.ID], last = action.Sequence, action.Sequence
			visit(action.Data)
		} else if known != action.Sequence {
			f.t.Fatalf("out of order, or a repeat that differs: %s", lines.Bytes())
		}
	}
	must(f.t, lines.Err())
}

func sizeOf(pattern string) (size int64) {
	paths, _ := filepath.Glob(pattern)
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			size += info.Size()
		}
	}
	return size
}

// killAt kills a run once some files have reached a size. It looks often, so as not to miss the moment.
func (f *fixture) killAt(pattern string, size int64) *testdaemon.Process {
	daemon := f.spawn("run")
	for began := time.Now(); sizeOf(pattern) < size; time.Sleep(time.Millisecond) {
		if !daemon.Running() || time.Since(began) > f.Timeout {
			f.t.Fatalf("%s never reached %d bytes:\n%s", pattern, size, daemon.Log())
		}
	}
	daemon.Kill()
	return daemon
}

func (f *fixture) storeFiles() string { return filepath.Join(f.DataDir(), "store", "*") }

func logPeak(t *testing.T, runs ...*testdaemon.Process) {
	var peak int64
	for _, run := range runs {
		peak = max(peak, run.PeakMemory())
	}
	t.Logf("peak memory: %d MiB", peak>>20)
}

func TestHugeTransactionSurvivesKills(t *testing.T) {
	kinds := bothKinds
	if testing.Short() { // spilling and taking back come after the source
		kinds = []*kind{postgres}
	}
	on(t, kinds, func(t *testing.T, k *kind) {
		rows := setting(t, "ECAD_TEST_HUGE_ROWS", 150_000)
		f := prepared(t, k.own(t), wideTable, outSink+wideRule)
		f.Timeout = 20 * time.Minute
		f.exec("begin; " + fill(k, rows) + "; update t set v = id where id % 7 = 0; delete from t where id % 10 = 0; commit")
		f.exec("insert into t values (-1, -1, '')")

		evaluating := f.killAt(f.storeFiles(), 6<<20)
		if size := sizeOf(f.Path(outFile)); size > 0 {
			t.Logf("the first kill came late, after %d bytes were delivered", size)
		}
		delivering := f.killAt(f.Path(outFile), 4<<20)
		last := f.spawn("run --until-caught-up")
		f.ended(last, 0)
		logPeak(t, evaluating, delivering, last)

		next := 1
		f.eachChange(func(c wideChange) {
			want := 0
			if next >= rows {
				next, want = -1, -1
			} else if next%7 == 0 {
				want = next
			}
			if c.ID != next || c.Old != nil || c.New == nil || *c.New != want {
				t.Fatalf("want the insert of (%d, %d), got one of row %d", next, want, c.ID)
			}
			next++
			if next > 0 && next%10 == 0 {
				next++
			}
		})
		if next != 0 {
			t.Errorf("the actions end before row %d", next)
		}
	})
}

func TestHundredMegabyteValueReachesAFile(t *testing.T) {
	on(t, bothKinds, func(t *testing.T, k *kind) {
		const piece, pieces = "0123456789", 10_000_000
		column := map[*kind]string{postgres: "text", mySQL: "longtext"}[k]
		f := prepared(t, k.own(t), "create table t (id int primary key, v "+column+")", outSink+"rules:\n  - {name: t, on: {table: t}, do: {sink: out, data: new.v}}\n")
		f.exec(fmt.Sprintf("insert into t values (1, repeat('%s', %d)), (2, 'small')", piece, pieces))
		run := f.spawn("run --until-caught-up")
		f.ended(run, 0)
		logPeak(t, run)
		lines := f.lines()
		if len(lines) != 2 || !bytes.HasSuffix(lines[0], []byte(`"data":"`+strings.Repeat(piece, pieces)+`"}`)) || !bytes.HasSuffix(lines[1], []byte(`"small"}`)) {
			t.Errorf("the file has %d lines and %d bytes, and not the two values", len(lines), sizeOf(f.Path(outFile)))
		}
	})
}

// churn updates, deletes, inserts and renumbers rows all over the table, until ctx ends.
func (f *fixture) churn(ctx context.Context, random *rand.Rand, rows int) error {
	for fresh := 1; ctx.Err() == nil; fresh++ {
		id, beyond := random.IntN(rows), []int{-fresh, rows + fresh}[random.IntN(2)]
		if random.IntN(3) == 0 {
			id = rows - 1 - random.IntN(1000) // the last slice may be small
		}
		_, err := f.db.Exec([]string{
			fmt.Sprintf("update t set v = v + 1 where id between %d and %d", id, id+5),
			fmt.Sprintf("delete from t where id = %d", id),
			fmt.Sprintf("insert into t values (%d, 1, '')", beyond),
			fmt.Sprintf("update t set id = %d where id = %d", beyond, id),
		}[random.IntN(4)])
		if err != nil {
			return err
		}
		time.Sleep(2 * time.Millisecond)
	}
	return nil
}

func TestBackfillUnderWritesAndKillsEndsWithTheTable(t *testing.T) {
	on(t, unlessShort(allKinds, mySQL), func(t *testing.T, k *kind) {
		rows := setting(t, "ECAD_TEST_BACKFILL_ROWS", 220_000) // more than one slice
		f := prepared(t, k.own(t), wideTable+"; "+fill(k, rows), outSink+wideRule)
		f.Timeout = 20 * time.Minute
		writing, stop := context.WithCancel(t.Context())
		defer stop()
		var writer errgroup.Group
		writer.Go(func() error { return f.churn(writing, rand.New(rand.NewPCG(seed(t), 0)), rows) })

		began := time.Now()
		f.call("backfill t")
		inFirstSlice := f.killAt(f.storeFiles(), 6<<20)
		afterIt := f.killAt(f.Path(outFile), 8<<20)
		daemon := f.start()
		f.awaitStatus(daemon, "the backfill's end", func(s monitor.Status) bool { return len(s.Backfills) == 0 && s.Sinks[0].Queued < 100 })
		t.Logf("%d rows, with two kills, took %v", rows, time.Since(began))
		stop()
		must(t, writer.Wait())
		must(t, daemon.Stop())
		f.catchUp()
		logPeak(t, inFirstSlice, afterIt, daemon)

		copied := map[int]int{}
		f.eachChange(func(c wideChange) {
			// A row that the consumer has must be as the change found it, and a backfilled one as it stands.
			if held, has := copied[c.ID]; has && held != *cmp.Or(c.Old, c.New) {
				t.Fatalf("row %d is at %d, and an action has it at %d", c.ID, held, *cmp.Or(c.Old, c.New))
			}
			delete(copied, c.ID)
			if c.New != nil {
				copied[c.ID] = *c.New
			}
		})
		table := map[int]int{}
		for _, line := range f.rows("select id, v from t") {
			id, v, _ := strings.Cut(line, "\t")
			table[integer(t, id)] = integer(t, v)
		}
		if !maps.Equal(copied, table) {
			t.Errorf("the consumer's %d rows differ from the table's %d", len(copied), len(table))
		}
	})
}

func integer(t *testing.T, text string) int {
	number, err := strconv.Atoi(text)
	must(t, err)
	return number
}
