package writelog

import (
	"fmt"
	"testing"

	"ecad/internal/memory"
	"ecad/internal/state"
	"ecad/internal/store"
	"ecad/internal/testing/faultydisk"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestTheLogIsBoundedAndKnowsWhatItLacks(t *testing.T) {
	data, err := store.Open("", store.Options{FS: faultydisk.New(), NoFolder: true, Memory: memory.Divide(256 << 20)})
	must(t, err)
	defer data.Close()
	hasLetters, sequence := true, uint64(100)
	log := &Log{Sink: "db", Update: data.Update, HasLetters: func() bool { return hasLetters }, Tables: func() []string { return []string{"t"} }, MaxRecords: 5}
	row := func(id int) Target { return TargetOf("t", fmt.Sprint(id)) }
	write := func(ids ...int) {
		for _, id := range ids {
			isOpen, err := log.Prepare(sequence, sequence+1)
			must(t, err)
			if sequence++; isOpen {
				must(t, log.Add([]Record{{Target: row(id), Columns: []string{"id", "v"}, Age: sequence}}, sequence))
			}
		}
	}
	want := func(age uint64, id, newer int, isComplete bool, records int) {
		t.Helper()
		found, complete, err := log.Newer(age, row(id))
		must(t, err)
		stored := 0
		must(t, data.Update(func(s state.Store) error {
			state.ScanPrefix(s, state.WriteLogs.Key("db\x00"), func(_, _ []byte) bool { stored++; return true })
			return nil
		}))
		if len(found) != newer || complete != isComplete || stored != records {
			t.Fatalf("got %d newer records, complete: %t, of %d; want %d, %t, %d", len(found), complete, stored, newer, isComplete, records)
		}
	}
	write(1, 1, 1, 1, 1, 1, 2)
	want(100, 1, 1, true, 2)
	want(106, 1, 0, true, 2)
	want(99, 3, 0, false, 2) // from before the log
	write(3, 4, 5, 6, 7)
	want(100, 1, 0, false, 1)

	hasLetters = false
	must(t, data.Update(func(s state.Store) error { KeepThrough(s, sequence+1); return nil }))
	write(8)
	want(sequence-1, 8, 1, true, 2)
	write(9)
	want(sequence-2, 8, 0, false, 0)
}

func TestARaiseOfShardsPutsEarlierLettersInDoubt(t *testing.T) {
	data, err := store.Open("", store.Options{FS: faultydisk.New(), NoFolder: true, Memory: memory.Divide(256 << 20)})
	must(t, err)
	defer data.Close()
	log := &Log{Sink: "db", Update: data.Update, HasLetters: func() bool { return true }, Tables: func() []string { return []string{"t"} }}
	for _, step := range []struct {
		shards     int
		next, age  uint64
		isComplete bool
	}{{0, 110, 105, true}, {2, 120, 105, false}, {2, 130, 125, true}, {2, 140, UnknownAge, false}, {4, 150, 125, false}} {
		log.Shards = step.shards
		_, err := log.Prepare(100, step.next)
		must(t, err)
		if _, isComplete, err := log.Newer(step.age); err != nil || isComplete != step.isComplete {
			t.Errorf("%+v: got %t, %v", step, isComplete, err)
		}
	}
}
