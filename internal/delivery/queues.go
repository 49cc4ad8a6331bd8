package delivery

import (
	"context"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"ecad/internal/backoff"
	"ecad/internal/evaluator"
	"ecad/internal/plan"
	"ecad/internal/refusal"
	"ecad/internal/store"
	"ecad/sinks"
)

// Undelivered names a sink that has actions to deliver. A paused sink's later actions do not count.
func (rs *Runners) Undelivered() (sink string, actions int64, err error) {
	for _, queue := range rs.Store.Queues() {
		if backlog, err := queue.Backlog(); err != nil || backlog.Actions > 0 && !backlog.Held {
			return queue.Sink(), backlog.Actions, err
		}
	}
	return "", 0, nil
}

// AwaitDelivered returns once there is no such sink.
func (rs *Runners) AwaitDelivered(ctx context.Context) error {
	for ctx.Err() == nil {
		if sink, _, err := rs.Undelivered(); sink == "" || err != nil {
			return err
		}
		backoff.Sleep(ctx, 2*time.Millisecond)
	}
	return context.Cause(ctx)
}

// Discard empties a sink's queue, and returns how many actions it held. The sink need not be in the config any more.
func (rs *Runners) Discard(ctx context.Context, name string) (discarded int64, err error) {
	names := rs.Loop.View().Settings.Sinks.Names()
	for _, queue := range rs.Store.SinkQueues() {
		if !slices.Contains(names, queue.Sink()) {
			names = append(names, queue.Sink())
		}
	}
	if err := refusal.UnlessAmong("sink", name, names); err != nil {
		return 0, err
	}
	if err := rs.Loop.Commit(ctx); err != nil {
		return 0, err
	}
	rs.whileStopped(name, func() { discarded, err = rs.Store.Queue(name).Clear() })
	if err != nil {
		return 0, err
	}
	rs.Log.Warn("a sink's queue was discarded", "sink", name, "actions", discarded)
	return discarded, rs.Store.Sync()
}

// ReplayResult counts the actions that were queued again.
type ReplayResult struct {
	Sink    string `json:"sink"`
	Actions int    `json:"actions"`
}

// Replay queues again, unchanged, the retained actions whose time is at least since. The rule may be empty. It is one
// commit, so that no new action of a key comes between the old ones; so it is refused if they would not all fit.
func (rs *Runners) Replay(ctx context.Context, sink string, since time.Time, rule string) (ReplayResult, error) {
	result, all := ReplayResult{Sink: sink}, rs.Loop.View().Settings
	if err := refusal.UnlessAmong("sink", sink, all.Sinks.Names()); err != nil {
		return result, err
	}
	settings, _ := all.Sinks.Get(sink)
	retain := time.Duration(settings.Settings().Retain)
	if retain == 0 {
		return result, refusal.New(refusal.ErrInvalid, "the sink %s keeps nothing to replay; for the future, give it retain: 24h", sink)
	}
	queue := rs.Store.Queue(sink)
	err := rs.Loop.Evaluate(ctx, func(e *evaluator.Evaluator) error {
		writer := e.Writer()
		writer.Wait()
		queue.Retain(retain)
		eachChosen := func(visit func(*sinks.Action)) {
			writer.Fail(queue.EachRetained(func(action *sinks.Action) bool {
				from, err := store.AttributesOf(action)
				writer.Fail(err)
				if !from.Time.Before(since) && (rule == "" || rule == from.Rule) && plan.SinkTakes(settings, action) {
					visit(action)
				}
				return writer.Err() == nil
			}))
		}
		var size int64
		eachChosen(func(action *sinks.Action) { size += int64(action.Size()) })
		if room := max(e.OutboxRoom(), 0); size > room {
			return refusal.New(refusal.ErrConflict, "the replay would queue %s, and max_outbox has room for %s; choose a later --since or one --rule, or raise max_outbox and reload",
				humanize.IBytes(uint64(size)), humanize.IBytes(uint64(room)))
		}
		eachChosen(func(action *sinks.Action) {
			writer.Requeue(sink, *action)
			result.Actions++
		})
		if result.Actions == 0 && rule != "" { // with any, it may be a rule that has been removed
			return refusal.UnlessAmong("rule", rule, all.RuleNames())
		}
		return nil
	})
	return result, err
}
