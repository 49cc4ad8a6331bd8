package delivery

import (
	"log/slog"
	"sync/atomic"
	"testing"

	"ecad/internal/commands"
	"ecad/internal/config"
	"ecad/internal/deadletter"
	"ecad/internal/evaluator"
	"ecad/internal/evaluator/loop"
	"ecad/internal/memory"
	"ecad/internal/monitor"
	"ecad/internal/plan"
	"ecad/internal/stamp"
	"ecad/internal/store"
	"ecad/internal/testing/faultydisk"
	"ecad/sinks"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// onFullDisk stores some dead letters, and then leaves so many bytes free.
func onFullDisk(t *testing.T, setting, free int64, bury func(*store.Writer)) *DeadLetters {
	const text = "{version: 1, source: {url: 'postgres://h/db'}, sinks: {db: {sql: {url: 'postgres://h/other'}}}, rules: {name: r, on: {table: t}, do: {emit: e}}}"
	settings, mistakes := config.Parse("ecad.yaml", []byte(text), nil)
	must(t, mistakes.Err())
	disk := faultydisk.New()
	disk.Size.Store(512 << 20)
	var isFull atomic.Bool
	disk.BeforeUsage = func() {
		if isFull.Load() {
			disk.Size.Store(disk.Used("/") + free)
		}
	}
	data, err := store.Open("", store.Options{FS: disk, NoFolder: true, Memory: memory.Divide(setting)})
	must(t, err)
	bury(data.Writer())
	must(t, data.Writer().Commit(nil))
	queue, err := commands.OpenQueue(data)
	must(t, err)
	l, err := loop.Open(loop.Options{
		Options:  evaluator.Options{Store: data, Plan: plan.Unbound(settings, "public"), Log: slog.New(slog.DiscardHandler)},
		Commands: queue, Activity: new(monitor.Activity),
	})
	must(t, err)
	t.Cleanup(func() {
		l.Close()
		_ = data.Close()
	})
	data.Writer().Wait()
	isFull.Store(true)
	return &DeadLetters{Store: data, Loop: l}
}

func TestManyLettersAreDroppedOnAFullDiskWithLittleMemory(t *testing.T) {
	const count = 50_000 // their keys alone are more than a batch keeps in memory
	letters := onFullDisk(t, memory.Min, 3<<20, func(w *store.Writer) {
		for range count {
			w.Bury(&deadletter.Letter{Rule: "r"})
		}
	})
	if result, err := letters.Drop(t.Context(), LetterFilter{}); err != nil || result.Done != count {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestARetryOnAFullDiskTakesWholeGroups(t *testing.T) {
	const groups, size = 3, 5
	letters := onFullDisk(t, memory.Default, 8<<20, func(w *store.Writer) {
		for i := range uint64(groups * size) {
			stamped := stamp.Stamp{Group: stamp.Group{ID: 1 + i/size*size}, Sequence: 1 + i}
			w.DeadLetterAction("db", &sinks.Action{Topic: stamped.Append(nil, stamp.SQL), Body: make([]byte, retryOnFullDisk/3)}, "refused")
		}
	})
	if result, err := letters.Retry(t.Context(), LetterFilter{}); err != nil || result.Done != size || result.Left != (groups-1)*size {
		t.Errorf("got %+v, %v", result, err)
	}
}
