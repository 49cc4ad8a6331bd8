package netdelta

import (
	"errors"
	"go/build"
	"slices"
	"strconv"
	"strings"
	"testing"

	"ecad/change"
	"ecad/replication"
)

func TestEveryScratchFailureIsAnError(t *testing.T) {
	events := parseEvents(t, "insert t 1,a; savepoint r; savepoint s; insert t 2,a; insert t 3,a; rollback-to r;"+
		"insert t 1,b; update t 1,c 1,d; update t 4,a 5,a; insert bag a; insert bag a; insert bag a; update bag a b;"+
		"shape t *id a b; update t 1,a,0 1,e,0; delete t 5,a,0; insert t 4,a,1; insert u 1,a")
	want := describeAll(netOf(newStages(0).steps(t, events)))
	diskFull := errors.New("disk full")
	stages := newStages(1)
	for failAt := 1; ; failAt++ {
		calls := 0
		stages.scratch.Fault = func() error {
			calls++
			if calls == failAt {
				return diskFull
			}
			return nil
		}
		var steps []Step
		effect, err := stages.fold(events)
		if err == nil {
			steps, err = collect(effect)
		}
		// A read ahead of need may fail without harm, but then the answer must be whole.
		if got := describeAll(netOf(steps)); err == nil && !slices.Equal(got, want) || err != nil && !errors.Is(err, diskFull) {
			t.Fatalf("failure of call %d: got %q, %v", failAt, got, err)
		}
		stages.assembler.Reset()
		stages.folder.Close()
		if open := len(stages.scratch.Contents()); open > 0 {
			t.Fatalf("failure of call %d left %d files", failAt, open)
		}
		if calls < failAt {
			if calls < 100 || err != nil {
				t.Fatalf("%d calls, then %v", calls, err)
			}
			return
		}
	}
}

func TestManyImagesOfOneKey(t *testing.T) {
	const count = 3000
	keyed, bag, wider := newShape("t *id a"), newShape("bag a"), newShape("bag a b")
	var events []replication.Event
	for i := range count {
		events = append(events,
			writeEvent(newRow(keyed, "1", strconv.Itoa(i)), newRow(keyed, "1", strconv.Itoa(i+1))),
			writeEvent(change.Row{}, newRow(bag, "x")))
	}
	for range count - 1 {
		events = append(events, writeEvent(newRow(wider, "x", "~"), change.Row{}))
	}
	want := []string{"update t 1,0 1,3000 @0", "insert bag x @2999"}
	for _, limit := range memoryLimits {
		if got := describeAll(netOf(newStages(limit).steps(t, events))); !slices.Equal(got, want) {
			t.Errorf("limit %d: got %q", limit, got)
		}
	}
}

func TestEachRepeatsNestsAndStops(t *testing.T) {
	events := parseEvents(t, "insert t 1,a; update t 2,a 3,a; update t 1,a 1,b")
	want := []string{"insert t 1,b @0", "delete t 2,a @1", "insert t 3,a @1"}
	for _, limit := range memoryLimits {
		effect, err := newStages(limit).fold(events)
		if err != nil {
			t.Fatal(err)
		}
		stop := errors.New("stop")
		if err := effect.Each(func(*Step) error { return stop }); !errors.Is(err, stop) {
			t.Errorf("limit %d: got %v", limit, err)
		}
		var outer []string
		err = effect.Each(func(step *Step) error {
			inner, err := collect(effect)
			if got := describeAll(netOf(inner)); !slices.Equal(got, want) {
				t.Errorf("limit %d: the inner run gave %q", limit, got)
			}
			outer = append(outer, describeAll(step.Net)...)
			return err
		})
		if err != nil || !slices.Equal(outer, want) {
			t.Errorf("limit %d: got %q, %v", limit, outer, err)
		}
	}
}

func TestALoneHugeRowIsNotCopied(t *testing.T) {
	row := newRow(newShape("t *id a"), "1", strings.Repeat("x", 1<<20))
	stages := newStages(1000)
	net := netOf(stages.steps(t, []replication.Event{writeEvent(change.Row{}, row)}))
	if &net[0].New.Data[0] != &row.Data[0] || stages.scratch.Created() > 0 {
		t.Error("the row was copied")
	}
}

func TestSteadyStateDoesNotAllocate(t *testing.T) {
	for _, script := range []string{
		"update t 1,a 1,b",
		"insert t 1,a; insert u 1,a; update bag a b",
		"insert t 1,a; update t 1,a 1,b; delete bag a; insert bag a; truncate u",
	} {
		stages, events := newStages(0), parseEvents(t, script)
		allocations := testing.AllocsPerRun(100, func() {
			effect, err := stages.fold(events)
			if err != nil || effect.Each(func(*Step) error { return nil }) != nil {
				t.Fatal("folding failed")
			}
		})
		if allocations > 0 {
			t.Errorf("%s: %v allocations", script, allocations)
		}
	}
}

func TestTheCoreImportsNoIO(t *testing.T) {
	for _, dir := range []string{".", "../txnassembler", "../internal/spill", "../internal/codec"} {
		pkg, err := build.ImportDir(dir, 0)
		if err != nil {
			t.Fatal(err)
		}
		for _, path := range pkg.Imports {
			root, _, _ := strings.Cut(path, "/")
			forbidden := slices.Contains([]string{"os", "net", "syscall", "database"}, root) ||
				strings.Contains(root, ".") && !strings.HasPrefix(path, "golang.org/x/text/") ||
				strings.HasPrefix(path, "ecad/replication/") || path == "ecad/internal/scratch"
			if forbidden {
				t.Errorf("%s imports %s", pkg.Name, path)
			}
		}
	}
}
