package loop_test

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"time"

	"ecad/change"
	"ecad/internal/commands"
	"ecad/internal/config"
	"ecad/internal/evaluator"
	"ecad/internal/evaluator/loop"
	"ecad/internal/monitor"
	"ecad/internal/plan"
	"ecad/internal/scratch"
	"ecad/internal/state"
	"ecad/internal/store"
	"ecad/internal/testing/faultydisk"
	"ecad/replication"
	"ecad/txnassembler"
)

func open(t *testing.T) (*loop.Loop, *store.Store) {
	t.Helper()
	return openOn(t, faultydisk.New(), nil)
}

func openOn(t *testing.T, disk *faultydisk.Disk, files txnassembler.Scratch) (*loop.Loop, *store.Store) {
	t.Helper()
	data, err := store.Open("", store.Options{FS: disk, NoFolder: true})
	if err != nil {
		t.Fatal(err)
	}
	queue, err := commands.OpenQueue(data)
	if err != nil {
		t.Fatal(err)
	}
	l, err := loop.Open(loop.Options{
		Options: evaluator.Options{
			Store: data, Plan: plan.Unbound(new(config.Config), "public"), Log: slog.New(slog.DiscardHandler), Scratch: files, MemoryLimit: 16 << 10,
		},
		Commands: queue, Activity: new(monitor.Activity),
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		l.Close()
		_ = data.Close()
	})
	return l, data
}

var key = state.Backfills.Key("test")

func isStored(t *testing.T, data *store.Store) (found bool) {
	err := data.Update(func(stored state.Store) error {
		found = stored.Get(key) != nil
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestACancelledRequestNeverRuns(t *testing.T) {
	l, _ := open(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for range 100 {
		if err := l.Do(ctx, func(*evaluator.Evaluator) error { return nil }); !errors.Is(err, context.Canceled) {
			t.Fatalf("got %v", err)
		}
	}
}

func TestNothingIsCommittedAfterAFailure(t *testing.T) {
	l, data := open(t)
	_ = l.Do(t.Context(), func(e *evaluator.Evaluator) error {
		e.Writer().Set(key, []byte("half done"))
		e.Writer().Fail(errors.New("damaged"))
		return nil
	})
	if _, isFailure := errors.AsType[loop.Failure](l.Commit(t.Context())); !isFailure || isStored(t, data) {
		t.Error("the next commit went through")
	}
}

func TestInterruptedWorkIsTakenBack(t *testing.T) {
	l, data := open(t)
	ctx, cancel := context.WithCancel(t.Context())
	err := l.Evaluate(ctx, func(e *evaluator.Evaluator) error {
		e.Writer().Set(key, make([]byte, 5<<20)) // so large that it goes to disk before its commit
		cancel()
		for e.Err() == nil {
			runtime.Gosched()
		}
		return nil
	})
	if !errors.Is(err, store.ErrInterrupted) {
		t.Fatalf("got %v", err)
	}
	if err := l.Commit(t.Context()); err != nil || isStored(t, data) {
		t.Errorf("the write has outlasted its interruption, or the loop has not: %v", err)
	}
}

func TestWorkThatIsTakenBackLeavesNoFile(t *testing.T) {
	files := &scratch.Memory{}
	l, _ := openOn(t, faultydisk.New(), files)
	_ = l.Evaluate(t.Context(), func(e *evaluator.Evaluator) error {
		for range 1000 {
			e.Add(&replication.Event{Kind: replication.Message, Name: "a"})
		}
		e.Writer().Fail(store.ErrDiskFull)
		return nil
	})
	if err := l.Commit(t.Context()); err != nil || files.Created() == 0 || len(files.Contents()) > 0 {
		t.Errorf("%d of %d files are left: %v", len(files.Contents()), files.Created(), err)
	}
}

// hugePosition makes a commit spill.
type hugePosition struct{ change.Position }

func (hugePosition) Token() string { return strings.Repeat("x", 5<<20) }

// The rows of a copy are written in many requests, of which none would notice that earlier ones were taken back.
func TestAFullDiskTakesNothingBackDuringAHold(t *testing.T) {
	disk := faultydisk.New()
	disk.Size.Store(8 << 20)
	l, _ := openOn(t, disk, nil)
	release, _ := l.Hold(t.Context())
	defer release()
	_ = l.Do(t.Context(), func(e *evaluator.Evaluator) error {
		e.Writer().Set(key, []byte("a row"))
		e.Writer().NextSequence() // so that the loop commits at once
		e.Begin(hugePosition{}, time.Time{})
		return nil
	})
	_ = l.Do(t.Context(), func(e *evaluator.Evaluator) error {
		if e.Writer().Get(key) == nil {
			t.Error("the work goes on without what it has written")
		}
		return nil
	})
}
