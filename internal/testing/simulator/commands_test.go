package simulator

import (
	"context"
	"errors"
	"fmt"
	"time"

	"ecad/internal/authoring/sandbox"
	"ecad/internal/commands"
	"ecad/internal/config"
	"ecad/internal/monitor"
	"ecad/internal/refusal"
	"ecad/internal/snapshot"
	"ecad/internal/store"
	"ecad/internal/testing/fakesource"
	"ecad/replication"
	"ecad/rules"
)

// controlTimeout is how soon a status, a pause and a stop must answer.
const controlTimeout = 2 * time.Second

func (w *world) promptly(what string, do func()) {
	began := time.Now()
	do()
	if took := time.Since(began); took > controlTimeout {
		w.Fatalf("%s took %s", what, took)
	}
}

func (w *world) status() (status monitor.Status) {
	w.promptly("status", func() {
		var err error
		status, err = w.process.Status(w.Context())
		w.must(err)
	})
	return status
}

func (w *world) awaitStreaming() {
	for !w.process.Ready() {
		time.Sleep(time.Millisecond)
	}
}

// command remembers one, with the time at which it asked for the log's position, unless it is refused as busy.
func (w *world) command(what string, send func(context.Context) error, replay func(*sandbox.Sandbox) error) {
	var stamped time.Time
	w.log.Info("script: " + what)
	err := send(context.WithValue(w.Context(), stampKey{}, &stamped))
	if errors.Is(err, refusal.ErrBusy) && !errors.Is(err, store.ErrJournalLost) {
		return
	}
	w.must(err)
	w.history = append(w.history, entry{stamped, replay})
}

type stampKey struct{}

// stampingSource tells a command's sender when the command got its place.
type stampingSource struct{ *fakesource.Source }

func (s stampingSource) Head(ctx context.Context) (replication.Head, error) {
	if stamped, wanted := ctx.Value(stampKey{}).(*time.Time); wanted {
		defer func() { *stamped = time.Now().UTC().Truncate(time.Microsecond) }()
	}
	return s.Source.Head(ctx)
}

func (w *world) raise() {
	payload := fmt.Appendf(nil, `{"account": %d}`, 1+w.random.IntN(accounts))
	w.command("approve "+string(payload), func(ctx context.Context) error {
		_, err := w.process.Commands.Raise(ctx, "approve", payload, "")
		return err
	}, func(box *sandbox.Sandbox) error { return box.Raise("approve", payload) })
}

func (w *world) subscribe() {
	channel, deletes := pick(w, "rich", "census"), w.random.IntN(3) == 0
	subscription := rules.Subscription{ID: pick(w, "a", "b", "c", "d"), Params: fmt.Appendf(nil, `{"least": %d}`, 5+w.random.IntN(5)), Broker: "keyed"}
	w.command(fmt.Sprintf("subscription %s to %s, delete %t", subscription.ID, channel, deletes), func(ctx context.Context) error {
		requests := []rules.SubscriptionRequest{{Subscription: subscription, Delete: deletes}}
		return w.process.Commands.Subscribe(ctx, channel, requests, func(_ int, why error) { w.must(why) })
	}, func(box *sandbox.Sandbox) error {
		if deletes {
			return box.Unsubscribe(channel, subscription.ID)
		}
		return box.Subscribe(channel, subscription)
	})
}

func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

// togglePause does nothing while the database is down, since the pause would take effect wherever ecad has got to.
func (w *world) togglePause(rule string, now bool) {
	if w.db.IsDown() {
		return
	}
	paused := !w.paused[rule]
	w.paused[rule] = paused
	w.promptly("a pause", func() {
		w.command(fmt.Sprintf("%s paused %t", rule, paused), func(ctx context.Context) error {
			_, err := w.process.Commands.SetPaused(ctx, commands.Pause{Target: commands.RuleTarget, Name: rule, Paused: paused, Now: now && paused})
			return err
		}, func(box *sandbox.Sandbox) error { return box.SetPaused(rule, paused) })
	})
}

func (w *world) pauseSink(name string, paused bool) {
	w.promptly("a pause", func() {
		_, err := w.process.Commands.SetPaused(w.Context(), commands.Pause{Target: commands.SinkTarget, Name: name, Paused: paused})
		w.must(err)
	})
}

func (w *world) editAtRandom() {
	w.settings.Store(&settings{maxOutbox: pick(w, largeOutbox, largeOutbox, "64KiB"), generation: w.random.IntN(2), optional: w.random.IntN(2) == 0})
}

// reload does not wait for the outcome, so other faults strike it in each of its states.
func (w *world) reload() {
	w.editAtRandom()
	p := w.process
	w.reloads.Go(func() {
		_, err := p.Rollout.Reload(p.ctx)
		if _, isConfig := errors.AsType[config.Errors](err); isConfig {
			w.Errorf("the reload was refused: %v", err)
		}
	})
}

// reset does nothing unless the log has been read, since it takes effect wherever ecad has got to.
func (w *world) reset() {
	time.Sleep(time.Second)
	head, err := w.db.Connect().Head(w.Context())
	if err != nil || w.status().Source.Position != head.Position.String() {
		return
	}
	w.log.Info("script: reset")
	w.remember(func(box *sandbox.Sandbox) error { return box.Reset("once") })
	_, err = w.process.Rollout.ResetRule(w.Context(), "once")
	w.must(err)
}

func (w *world) backfill() {
	if len(w.status().Backfills) == 0 {
		_, err := w.process.Backfills.Request(w.Context(), "mirror", snapshot.Selection{})
		w.must(err)
		w.backfills++
	}
}
