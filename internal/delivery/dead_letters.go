package delivery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"ecad/internal/deadletter"
	"ecad/internal/evaluator"
	"ecad/internal/evaluator/loop"
	"ecad/internal/plan"
	"ecad/internal/refusal"
	"ecad/internal/stamp"
	"ecad/internal/store"
	"ecad/internal/writelog"
)

// DeadLetters lists, drops and retries them. It is safe for concurrent use.
type DeadLetters struct {
	Store *store.Store
	Loop  *loop.Loop
	// StartRules is called before a failed firing is retried, since the rules may not be running.
	StartRules func(context.Context) error
}

// LetterFilter picks dead letters. Its zero value picks all.
type LetterFilter struct {
	IDs        []uint64
	Rule, Sink string
	After      uint64 // an ID
	Through    uint64 // an ID, or 0
	Limit      int

	picked, groups map[uint64]bool // set by withGroups
}

// Each visits the dead letters that pass the filter, oldest first, until visit fails.
func (d *DeadLetters) Each(filter LetterFilter, visit func(*deadletter.Letter) error) error {
	if err := d.requireFilterNames(filter); err != nil {
		return err
	}
	from, count := filter.After+1, 0
	if len(filter.IDs) > 0 {
		from = max(from, slices.Min(filter.IDs))
	}
	var failure error
	err := d.Store.EachLetter(from, func(letter *deadletter.Letter) bool {
		if filter.Through != 0 && letter.ID > filter.Through {
			return false
		}
		if len(filter.IDs) > 0 && !slices.Contains(filter.IDs, letter.ID) {
			return letter.ID < slices.Max(filter.IDs)
		}
		if !filter.leavesOut(letter) && (filter.Rule == "" || filter.Rule == letter.Rule) && (filter.Sink == "" || filter.Sink == letter.Sink) {
			failure = visit(letter)
			count++
		}
		return failure == nil && (filter.Limit == 0 || count < filter.Limit)
	})
	if err != nil {
		return err
	}
	return failure
}

// requireFilterNames refuses a name that is neither in the config nor on a dead letter.
func (d *DeadLetters) requireFilterNames(filter LetterFilter) error {
	if filter.Rule == "" && filter.Sink == "" {
		return nil
	}
	settings, letters := d.Loop.View().Settings, d.Store.Letters()
	require := func(what, name string, known []string, counts map[string]int64) error {
		for _, other := range slices.Sorted(maps.Keys(counts)) {
			if other != "" && counts[other] > 0 && !slices.Contains(known, other) {
				known = append(known, other)
			}
		}
		if name == "" {
			return nil
		}
		return refusal.UnlessAmong(what, name, known)
	}
	return cmp.Or(require("rule", filter.Rule, settings.RuleNames(), letters.ByRule), require("sink", filter.Sink, settings.Sinks.Names(), letters.BySink))
}

// Get returns one dead letter.
func (d *DeadLetters) Get(id uint64) (found *deadletter.Letter, err error) {
	err = d.Each(LetterFilter{IDs: []uint64{id}, Limit: 1}, func(letter *deadletter.Letter) error { found = letter; return nil })
	if err == nil && found == nil {
		err = NoSuchLetter(id)
	}
	return found, err
}

// NoSuchLetter refuses an ID.
func NoSuchLetter(id uint64) error {
	return refusal.New(refusal.ErrNotFound, "there is no dead letter %d; see ecad dlq list", id)
}

// LetterCount says how many dead letters pass a filter.
type LetterCount struct {
	Count int `json:"count"`
	// Through is the ID of the last.
	Through uint64 `json:"through,string"`
}

// Count reads all the letters that pass the filter.
func (d *DeadLetters) Count(filter LetterFilter) (counted LetterCount, err error) {
	err = d.Each(filter, func(letter *deadletter.Letter) error {
		counted = LetterCount{counted.Count + 1, letter.ID}
		return nil
	})
	return counted, err
}

// LettersResult says what became of the chosen dead letters.
type LettersResult struct {
	// Done counts those that were dropped, or tried again.
	Done int `json:"done"`
	// FailedAgain counts the firings among them that became new dead letters.
	FailedAgain int `json:"failed_again"`
	// Left counts those that cannot be tried again, and Reason gives the first one's.
	Left   int    `json:"left"`
	Reason string `json:"reason,omitempty"`

	// The rest is set only by RetryAndWait.

	// RefusedAgain counts the actions that a sink has made new dead letters, and Refusal gives the first one's cause.
	RefusedAgain int    `json:"refused_again,omitempty"`
	Refusal      string `json:"refusal,omitempty"`
	// Superseded counts the actions that gave way to newer writes, wholly or in part.
	Superseded int `json:"superseded,omitempty"`
	// QueuedAt names the sinks that have yet to settle some of the actions.
	QueuedAt []string `json:"queued_at,omitempty"`
}

// Add takes in another shard's part of the same command.
func (r *LettersResult) Add(part LettersResult) {
	r.Done, r.FailedAgain, r.Left = r.Done+part.Done, r.FailedAgain+part.FailedAgain, r.Left+part.Left
	r.RefusedAgain, r.Superseded = r.RefusedAgain+part.RefusedAgain, r.Superseded+part.Superseded
	r.Reason, r.Refusal = cmp.Or(r.Reason, part.Reason), cmp.Or(r.Refusal, part.Refusal)
	r.QueuedAt = slices.Compact(slices.Sorted(slices.Values(append(r.QueuedAt, part.QueuedAt...))))
}

// Drop discards dead letters.
func (d *DeadLetters) Drop(ctx context.Context, filter LetterFilter) (LettersResult, error) {
	if err := d.requireLetters(filter.IDs); err != nil {
		return LettersResult{}, err
	}
	return d.settle(ctx, filter, func(*evaluator.Evaluator, *deadletter.Letter) (bool, error) { return false, nil })
}

func (d *DeadLetters) requireLetters(ids []uint64) error {
	for _, id := range ids {
		if _, err := d.Get(id); err != nil {
			return err
		}
	}
	return nil
}

// retryOnFullDisk is how many bytes of dead letters one command retries although the disk has no room. They take twice
// their space until the store has given the old copy back.
const retryOnFullDisk = 1 << 20

// Retry queues refused actions again, unchanged, and evaluates failed firings with the rules as they are now.
func (d *DeadLetters) Retry(ctx context.Context, filter LetterFilter) (LettersResult, error) {
	result, _, err := d.retry(ctx, filter)
	return result, err
}

func (d *DeadLetters) retry(ctx context.Context, filter LetterFilter) (result LettersResult, queued requeued, err error) {
	needsRules := false
	err = d.Each(filter, func(letter *deadletter.Letter) error {
		needsRules = needsRules || letter.Sink == ""
		return nil
	})
	if err == nil && needsRules {
		err = d.StartRules(ctx)
	}
	if err == nil {
		err = d.requireLetters(filter.IDs)
	}
	if err == nil {
		filter, err = d.withGroups(filter)
	}
	if err != nil {
		return result, queued, err
	}
	queued = requeued{sinks: map[string]bool{}, rules: map[string]bool{}}
	full, diskFull, retried, lastGroup := false, false, 0, uint64(0)
	retryOne := func(e *evaluator.Evaluator, letter *deadletter.Letter) (failedAgain bool, refused error) {
		// It stops only between groups, whose letters are consecutive. A sql sink would take half a group for a whole one.
		if group := groupOf(letter); group == 0 || group != lastGroup {
			diskFull, lastGroup = diskFull || retried >= retryOnFullDisk && e.DiskRoom() <= 0, group
		}
		if diskFull {
			return false, errors.New("the disk of data_dir is nearly full; retry the rest once these are delivered, or free some space")
		}
		if strings.HasPrefix(letter.Rule, deadletter.OfFeed) {
			return false, errors.New("a feed's record that is not JSON can only be dropped; produce it again, or post it to /v1/events")
		}
		retried += len(letter.Retry) + len(letter.Change)
		if letter.Sink != "" || e.Engine() == nil {
			return false, d.requeue(e, letter)
		}
		// The new dead letters of firings that have failed again count as actions until they are committed.
		full = full || d.queuesAreFull(e) && e.CommitAndWait() == nil && d.queuesAreFull(e)
		if full {
			return false, errors.New("the queued actions have reached max_outbox; retry the rest once they are delivered")
		}
		return e.Engine().Retry(letter)
	}
	result, err = d.settle(ctx, filter, func(e *evaluator.Evaluator, letter *deadletter.Letter) (failedAgain bool, refused error) {
		before := e.Writer().Sequence()
		failedAgain, refused = retryOne(e, letter)
		if refused != nil || failedAgain || e.Writer().Sequence() == before {
			return failedAgain, refused
		}
		queued.after, queued.through = cmp.Or(queued.after, before), e.Writer().Sequence()
		if letter.Sink != "" {
			queued.sinks[letter.Sink] = true
		} else {
			queued.rules[letter.Rule] = true
		}
		writelog.KeepThrough(e.Writer(), queued.through)
		return false, nil
	})
	return result, queued, err
}

// queuesAreFull leaves out dead letters, since a retry may be the way out of an outbox that they fill.
func (d *DeadLetters) queuesAreFull(e *evaluator.Evaluator) bool {
	return e.OutboxRoom()+d.Store.LetterBytes() <= 0
}

func (d *DeadLetters) requeue(e *evaluator.Evaluator, letter *deadletter.Letter) error {
	settings := d.Loop.View().Settings
	action, err := store.ActionOf(letter)
	if err == nil {
		err = refusal.UnlessAmong("sink", letter.Sink, settings.Sinks.Names())
	}
	if err != nil {
		return err
	}
	if sink, _ := settings.Sinks.Get(letter.Sink); !plan.SinkTakes(sink, &action) {
		return fmt.Errorf("the sink %s has changed to or from sql since the action was made; put it back, or drop the letter", letter.Sink)
	}
	if stamp.KindOf(&action) == stamp.SQL {
		stamped, _, _ := stamp.Peek(&action) // the sink reports a damaged one
		writelog.MarkRetried(&action, stamped.Sequence)
	}
	e.Writer().Requeue(letter.Sink, action) // it takes the room that its letter frees
	return nil
}

// settle removes each letter in the commit that holds what handle did with it.
func (d *DeadLetters) settle(ctx context.Context, filter LetterFilter, handle func(*evaluator.Evaluator, *deadletter.Letter) (failedAgain bool, refused error)) (result LettersResult, err error) {
	err = d.Loop.Evaluate(ctx, func(e *evaluator.Evaluator) error {
		e.Writer().Wait() // so that another command's removals show
		return d.Each(filter, func(letter *deadletter.Letter) error {
			failedAgain, refused := handle(e, letter)
			if refused != nil {
				result.Left++
				result.Reason = cmp.Or(result.Reason, refused.Error())
				return e.Err()
			}
			e.Writer().DropLetter(letter)
			result.Done++
			if failedAgain {
				result.FailedAgain++
			}
			if groupOf(letter) == 0 { // a sql sink would take half a group for a whole one
				e.CommitIfLarge()
			}
			return e.Err()
		})
	})
	return result, err
}

// groupOf returns the ID of the group that a letter's action must be retried with, or 0.
func groupOf(letter *deadletter.Letter) uint64 {
	if letter.Sink == "" {
		return 0
	}
	action, _ := store.ActionOf(letter) // it was read once already
	if stamp.KindOf(&action) != stamp.SQL {
		return 0
	}
	stamped, _, _ := stamp.Peek(&action)
	return stamped.ID
}

// withGroups widens a filter to the letters that commit together with those that it picks.
func (d *DeadLetters) withGroups(filter LetterFilter) (LetterFilter, error) {
	if len(filter.IDs) == 0 && filter.Rule == "" && filter.After == 0 && filter.Through == 0 && filter.Limit == 0 {
		return filter, nil
	}
	wider := LetterFilter{picked: map[uint64]bool{}, groups: map[uint64]bool{}}
	err := d.Each(filter, func(letter *deadletter.Letter) error {
		if group := groupOf(letter); group != 0 {
			wider.groups[group] = true
		} else {
			wider.picked[letter.ID] = true
		}
		return nil
	})
	if len(wider.groups) == 0 {
		return filter, err
	}
	return wider, err
}

// leavesOut is false unless the filter comes from withGroups.
func (f *LetterFilter) leavesOut(letter *deadletter.Letter) bool {
	return f.groups != nil && !f.picked[letter.ID] && !f.groups[groupOf(letter)]
}
