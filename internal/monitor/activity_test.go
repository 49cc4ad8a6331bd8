package monitor

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/netdelta"
	"ecad/replication"
	"ecad/rules"
	"ecad/txnassembler"
)

// attachedActivity has rules on the table of oneInsert.
func attachedActivity(t testing.TB) *Activity {
	settings := &config.Config{Part: config.Part{Tables: config.Map[config.Table]{{Name: "t"}}}}
	engine, mistakes := rules.Compile(settings, rules.Schema{})
	if len(mistakes) > 0 {
		t.Fatal(mistakes)
	}
	f := new(Activity)
	f.Attach(engine)
	return f
}

func oneInsert(t testing.TB) (*txnassembler.Transaction, *netdelta.Effect) {
	table := &change.Table{TableName: change.TableName{Name: "t"}, Key: []int{0}}
	row := change.Row{Table: table}
	for i := range 10 {
		table.Columns, row.Data = append(table.Columns, change.Column{Name: fmt.Sprint("c", i)}), change.AppendCell(row.Data, []byte("twenty bytes of text"))
	}
	assembler := txnassembler.New(txnassembler.Options{})
	_, written := assembler.Add(&replication.Event{Kind: replication.Write, Change: change.Change{Op: change.Insert, Table: table, New: row}})
	txn, err := assembler.Add(&replication.Event{Kind: replication.Commit})
	if err := errors.Join(written, err); err != nil {
		t.Fatal(err)
	}
	effect, err := netdelta.New(netdelta.Options{}).Fold(txn)
	if err != nil {
		t.Fatal(err)
	}
	return txn, effect
}

func TestActivityShowsWhatIsSyncedWhileSomeoneLooks(t *testing.T) {
	f := attachedActivity(t)
	txn, effect := oneInsert(t)
	record := func() (synced func()) {
		f.nextSecond(time.Now())
		f.BeginTransaction(txn, effect)
		f.EndTransaction()
		return f.Committing()
	}
	f.Page(0)
	synced := record()
	if len(f.Page(0).Entries) != 0 {
		t.Fatal("an entry is shown before its sync")
	}
	synced()
	if len(f.Page(0).Entries) != 1 {
		t.Fatal("an entry is not shown after its sync")
	}
	for range 2 * activityLength {
		record()()
	}
	if page := f.Page(0); len(page.Entries) != activityLength || len(f.Page(page.Next).Entries) != 0 {
		t.Errorf("it holds %d entries", len(page.Entries))
	}
	f.Forget()
	f.Committing()()
	if len(f.Page(0).Entries) != 0 {
		t.Error("entries outlast the rules that they were recorded under")
	}
	f.nextSecond(time.Now().Add(activityTimeout))
	record()()
	if len(f.Page(0).Entries) != 0 {
		t.Error("it records although nobody looks")
	}
}

func TestActivitySaysWhereEntriesAreMissing(t *testing.T) {
	f := attachedActivity(t)
	txn, effect := oneInsert(t)
	record := func(count int) {
		for range count {
			f.nextSecond(time.Now())
			f.BeginTransaction(txn, effect)
			f.EndTransaction()
			f.Committing()()
		}
	}
	page := f.Page(0)
	next := func(entries, gaps int) {
		t.Helper()
		if page = f.Page(page.Next); len(page.Entries) != entries || len(page.Gaps) != gaps {
			t.Fatalf("want %d entries and %d gaps, got %d and %q", entries, gaps, len(page.Entries), page.Gaps)
		}
	}
	record(activityLength)
	next(activityLength, 0)
	record(activityLength + 1)
	next(activityLength, 1)

	record(1)
	f.nextSecond(time.Now().Add(activityTimeout))
	record(5)
	f.Page(0) // another reader
	record(1)
	next(2, 1)
	if before, gap, after := fmt.Sprint(page.Entries[0].ID), page.Gaps[0], fmt.Sprint(page.Entries[1].ID); before >= gap || gap >= after {
		t.Errorf("the gap %s is not between %s and %s", gap, before, after)
	}
	next(0, 0)
}

// BenchmarkActivity measures what the activity adds to a transaction with one write and one action.
func BenchmarkActivity(b *testing.B) {
	txn, effect := oneInsert(b)
	sent := &rules.Sent{Rule: "r", Sink: "s", Key: []byte("1"), Data: make([]byte, 300)}
	for _, mode := range []string{"unwatched", "skipped", "recorded"} {
		b.Run(mode, func(b *testing.B) {
			f := attachedActivity(b)
			watched, recorded := mode != "unwatched", mode == "recorded"
			if watched {
				f.lookedAt.Store(1)
			}
			for b.Loop() {
				if recorded {
					f.allow(1)
					f.unsynced = f.unsynced[:0]
				}
				f.BeginTransaction(txn, effect)
				if watched {
					f.observe(sent)
				}
				f.EndTransaction()
			}
		})
	}
}
