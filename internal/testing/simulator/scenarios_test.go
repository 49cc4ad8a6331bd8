package simulator

import (
	"errors"
	"strings"
	"testing"
	"time"

	"ecad/change"
	"ecad/internal/config"
	"ecad/internal/delivery"
	"ecad/internal/evaluator"
	"ecad/internal/monitor"
	"ecad/internal/refusal"
	"ecad/internal/snapshot"
	"ecad/internal/testing/fakesource"
)

// These are races too narrow, and waits too long, for a random script or for real time.

const (
	plainRule  = "- {name: plain, on: {table: accounts}, do: {sink: ordered, data: row.id}}\n"
	askingRule = "- {name: asking, on: {table: accounts}, with: {a: {query: select n}}, do: {sink: ordered, data: 'a[0].n'}}\n"
	copyRule   = "- {name: copy, on: {table: accounts}, with: {p: {rows: payments, where: it.account == row.id}}, do: {sink: ordered, data: len(p)}}\n"
)

// scenario runs a test on a daemon that is streaming, with these rules in place of rules.yaml.
func scenario(t *testing.T, rules string, test func(*world)) {
	simulate(t, func(t *testing.T) {
		w := newWorld(t, 1, &settings{maxOutbox: largeOutbox, rules: rules})
		w.process.syncTime.Store(0)
		test(w)
	})
}

func (w *world) edit(maxOutbox, rules string) {
	w.settings.Store(&settings{maxOutbox: maxOutbox, rules: rules})
}

func (w *world) beginReload() <-chan error {
	outcome, p := make(chan error, 1), w.process
	w.reloads.Go(func() {
		_, err := p.Rollout.Reload(p.ctx)
		outcome <- err
	})
	return outcome
}

func (w *world) insertAccounts(first, count int) {
	var writes []fakesource.Write
	for i := range count {
		writes = append(writes, fakesource.Write{Table: "accounts", ID: first + i, Cells: []int{1}})
	}
	w.commit(writes...)
}

func (w *world) slowQueries(duration time.Duration) {
	w.db.Break(func(f *fakesource.Faults) { f.SlowQueries = time.Now().Add(duration) })
}

func (w *world) openTransaction(duration time.Duration) {
	w.db.Break(func(f *fakesource.Faults) { f.OpenTransaction = time.Now().Add(duration) })
}

// expectAfter waits, and then checks how many actions the sink has got, and the last one's rule and data.
func (w *world) expectAfter(wait time.Duration, count int, last string) {
	w.Helper()
	time.Sleep(wait)
	actions, got := w.delivered("ordered"), ""
	if len(actions) > 0 {
		got = actions[len(actions)-1].Type + ":" + string(actions[len(actions)-1].Data)
	}
	if len(actions) != count || got != last || len(w.process.ended) > 0 {
		w.Fatalf("want %d actions up to %s, got %d up to %s; the status is %+v", count, last, len(actions), got, w.status())
	}
}

func TestACopyMissesNothingWhenAPostponedStartIsTriedAgain(t *testing.T) {
	for outage := time.Duration(0); outage < 100*time.Millisecond; outage += 10 * time.Millisecond {
		scenario(t, plainRule, func(w *world) {
			w.stop()
			w.edit(largeOutbox, plainRule+copyRule)
			w.openTransaction(3100 * time.Millisecond)
			w.start(w.process.left)
			time.AfterFunc(2990*time.Millisecond+outage, func() { // about when the start gives up on its snapshot
				w.db.Break(func(f *fakesource.Faults) { f.Down = time.Now().Add(time.Millisecond) })
			})
			for id := range 600 {
				w.commit(fakesource.Write{Table: "payments", ID: id, Cells: []int{1, 1}})
				time.Sleep(10 * time.Millisecond)
			}
			w.insertAccounts(1, 1)
			w.expectAfter(time.Minute, 2, "copy:600")
		})
	}
}

func TestAPostponedStartThatWouldDiscardStateStopsTheDaemon(t *testing.T) {
	scenario(t, "- {name: held, on: {table: accounts}, debounce: 1000h, do: {sink: ordered}}\n", func(w *world) {
		w.stop()
		w.edit(largeOutbox, copyRule)
		w.openTransaction(30 * time.Second)
		w.start(w.process.left)
		w.awaitStreaming()
		if state := w.status().Reload.State; state == monitor.ReloadIdle {
			w.Error("the status does not show that the start is unfinished")
		}
		w.insertAccounts(1, 1)
		if _, refused := errors.AsType[config.Errors](<-w.process.ended); !refused {
			w.Error("the daemon has stopped for another cause")
		}
	})
}

func TestOnlyAValidEditInterruptsAStep(t *testing.T) {
	scenario(t, askingRule, func(w *world) {
		w.slowQueries(time.Hour)
		w.insertAccounts(1, 20)
		time.Sleep(5 * time.Second)
		w.edit(largeOutbox, strings.Replace(askingRule, "a[0]", "typo[0]", 1))
		w.promptly("a refusal", func() {
			if <-w.beginReload() == nil {
				w.Error("a mistake was taken")
			}
		})
		w.edit(largeOutbox, askingRule)
		w.must(<-w.beginReload())
		w.expectAfter(time.Second, 20, "asking:20") // so no query was made twice

		w.insertAccounts(100, 20)
		time.Sleep(5 * time.Second)
		w.edit(largeOutbox, plainRule)
		w.promptly("the reload", func() { w.must(<-w.beginReload()) })
		w.expectAfter(time.Second, 40, "plain:119")
	})
}

func TestAReloadThatWaitsForASnapshotInterruptsNothing(t *testing.T) {
	scenario(t, askingRule, func(w *world) {
		w.openTransaction(time.Hour)
		w.edit(largeOutbox, askingRule+copyRule)
		outcome := w.beginReload()
		time.Sleep(time.Second)
		w.slowQueries(time.Hour)
		w.insertAccounts(1, 3)
		w.expectAfter(5*time.Second, 3, "asking:3")
		if err := <-outcome; !errors.Is(err, snapshot.ErrOpenTimeout) {
			w.Errorf("the reload gave %v", err)
		}
	})
}

func TestAReloadWaitsForOneOfManySlowSteps(t *testing.T) {
	scenario(t, askingRule, func(w *world) {
		w.slowQueries(time.Hour)
		for id := range 100 {
			w.insertAccounts(id, 1)
		}
		time.Sleep(5 * time.Second)
		w.promptly("the reload", func() { w.must(<-w.beginReload()) })
	})
}

func TestAStaleStagedCopyOutlastsAnInterruption(t *testing.T) {
	scenario(t, askingRule, func(w *world) {
		w.db.Break(func(f *fakesource.Faults) { f.Stalled = time.Now().Add(2 * time.Second) })
		w.insertAccounts(1, 20)
		w.edit(largeOutbox, askingRule+copyRule)
		outcome := w.beginReload()
		time.Sleep(time.Second)
		w.must(w.process.Commands.Loop.Write(w.Context(), func(e *evaluator.Evaluator) error { // as an audit does
			e.Altered(change.TableName{Schema: fakesource.Schema, Name: "payments"}, nil)
			return nil
		}))
		w.slowQueries(time.Hour)
		time.Sleep(5 * time.Second)
		w.togglePause("asking", true)
		w.must(<-outcome)
		w.insertAccounts(100, 1)
		w.expectAfter(time.Minute, 1, "copy:0")
	})
}

func TestAFailedReloadLeavesMaxOutboxAsItWas(t *testing.T) {
	scenario(t, plainRule, func(w *world) {
		w.edit("64KiB", plainRule)
		w.must(<-w.beginReload())
		w.sinks["ordered"].fail(sinkFault{down, time.Now().Add(time.Hour)})
		w.insertAccounts(1, 1000)
		w.insertAccounts(2000, 1000)
		time.Sleep(time.Second)
		w.edit("64KiB", plainRule+copyRule)
		w.must(<-w.beginReload())
		w.edit("65KiB", plainRule+"- {name: other, on: {table: payments}, with: {a: {row: accounts, where: it.id == 1}}, do: {sink: ordered, data: a.n}}\n")
		if err := <-w.beginReload(); !errors.Is(err, refusal.ErrBusy) || w.status().MaxOutbox != 64<<10 {
			w.Errorf("the reload gave %v, and max_outbox is %d", err, w.status().MaxOutbox)
		}
	})
}

func TestDeadLettersOfAPauseThatFillTheOutboxCanBeRetried(t *testing.T) {
	scenario(t, askingRule, func(w *world) {
		w.edit("16KiB", askingRule)
		w.must(<-w.beginReload())
		w.slowQueries(time.Hour)
		w.insertAccounts(1, 100)
		time.Sleep(time.Second)
		w.togglePause("asking", true)
		time.Sleep(time.Second)
		if status := w.status(); status.Source.State != monitor.Blocked || status.DeadLetters != 100 {
			w.Fatalf("the status is %+v", status)
		}
		w.slowQueries(0)
		w.togglePause("asking", true)
		for range 3 { // each queues as much as fits
			_, err := w.process.DeadLetters.Retry(w.Context(), delivery.LetterFilter{})
			w.must(err)
			time.Sleep(time.Second)
		}
		w.expectAfter(0, 100, "asking:100")
	})
}

func TestANearlyFullDiskStopsTheReadingUntilThereIsRoom(t *testing.T) {
	scenario(t, plainRule, func(w *world) {
		w.pauseSink("ordered", true)
		w.insertAccounts(1, 2)
		time.Sleep(time.Second)
		w.process.looksUntilCrowded.Store(1)
		time.Sleep(time.Second)
		w.insertAccounts(3, 1)
		w.pauseSink("ordered", false)
		w.expectAfter(time.Minute, 2, "plain:2")
		w.expectBlocked("the disk of data_dir is nearly full")
		w.process.disk.Size.Store(0)
		w.expectAfter(time.Second, 3, "plain:3")
	})
}

func TestAStepThatWouldFillTheDiskIsTakenBackUntilThereIsRoom(t *testing.T) {
	// Each action takes 300 kB, so the transaction spills.
	const wideRule = "- {name: wide, on: {table: accounts}, with: {a: {query: select n}}, when: len(a) > 0, " +
		"do: {sink: ordered, data: 'row.id < 60 ? join(1..60000) : string(row.id)'}}\n"
	scenario(t, wideRule, func(w *world) {
		w.slowQueries(time.Second)
		w.insertAccounts(1, 60)
		time.Sleep(100 * time.Millisecond) // the step waits for its first lookup
		w.process.looksUntilCrowded.Store(1)
		w.expectAfter(3*time.Second, 0, "")
		w.expectBlocked("needs more space than is free")
		w.process.disk.Size.Store(0)
		w.expectAfter(10*time.Second, 60, `wide:"60"`)
	})
}

func (w *world) expectBlocked(cause string) {
	w.Helper()
	if source := w.status().Source; source.State != monitor.Blocked || !strings.Contains(source.Cause, cause) || w.process.Ready() {
		w.Errorf("the state is %s: %s", source.State, source.Cause)
	}
}

func TestALargeTransactionIsCountedWithItsCommit(t *testing.T) {
	const rows = 50_000
	scenario(t, plainRule, func(w *world) {
		w.pauseSink("ordered", true)
		w.insertAccounts(1, rows)
		for began := time.Now(); w.status().OutboxBytes == 0; time.Sleep(50 * time.Millisecond) {
			if time.Since(began) > time.Hour {
				w.Fatal("no action was queued")
			}
		}
		w.process.kill(100, nil)
		w.stop()
		w.start(w.process.left)
		time.Sleep(time.Second)
		if fired := w.status().Rules[0].Fired; fired != rows {
			w.Errorf("after a crash, the rule has fired %d times", fired)
		}
	})
}
