package delivery

import (
	"context"
	"maps"
	"slices"
	"time"

	"ecad/internal/backoff"
	"ecad/internal/deadletter"
	"ecad/internal/store"
)

// outcomeWait is how long RetryAndWait waits for the sinks.
const outcomeWait = 3 * time.Second

// requeued says where a retry has put its actions.
type requeued struct {
	after, through uint64 // sequence numbers
	sinks, rules   map[string]bool
}

// RetryAndWait is Retry, and then waits a little for the sinks, to say what they have made of the actions.
func (d *DeadLetters) RetryAndWait(ctx context.Context, filter LetterFilter, runners *Runners) (LettersResult, error) {
	settings := d.Loop.View().Settings
	superseded := func() (sum int) {
		for _, name := range settings.Sinks.Names() {
			sum += int(runners.Status(name).Superseded)
		}
		return sum
	}
	before := superseded()
	result, queued, err := d.retry(ctx, filter)
	if err != nil || queued.through <= queued.after {
		return result, err
	}
	for _, rule := range settings.Rules {
		for _, action := range slices.Concat(rule.Do, rule.Resolve) {
			if queued.rules[rule.Name.Value] && action.Sink.Value != "" {
				queued.sinks[action.Sink.Value] = true
			}
		}
	}
	waiting, cancel := context.WithTimeout(ctx, outcomeWait)
	defer cancel()
	for _, name := range slices.Sorted(maps.Keys(queued.sinks)) {
		if isSettled, err := runners.awaitSettled(waiting, name, queued.through); err != nil {
			return result, err
		} else if !isSettled {
			result.QueuedAt = append(result.QueuedAt, name)
		}
	}
	result.Superseded = max(0, superseded()-before) // a reload may have replaced a sink, and its count
	err = d.Store.EachLetter(queued.after+1, func(letter *deadletter.Letter) bool {
		if action, _ := store.ActionOf(letter); letter.Sink != "" && action.Sequence > queued.after && action.Sequence <= queued.through {
			if result.RefusedAgain++; result.Refusal == "" {
				result.Refusal = letter.Cause
			}
		}
		return true
	})
	return result, err
}

// awaitSettled reports whether a sink's actions through a sequence number have left its queue. It does not wait for a
// sink that is paused or not running.
func (rs *Runners) awaitSettled(ctx context.Context, sink string, through uint64) (bool, error) {
	for {
		backlog, err := rs.Store.Queue(sink).Backlog()
		if err != nil || backlog.Actions == 0 || backlog.Oldest > through {
			return true, err
		}
		rs.mu.Lock()
		isRunning := rs.session != nil
		rs.mu.Unlock()
		if backlog.Held || !isRunning || ctx.Err() != nil {
			return false, nil
		}
		backoff.Sleep(ctx, 5*time.Millisecond)
	}
}
