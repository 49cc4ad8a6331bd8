package daemon

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"ecad/internal/deadletter"
	"ecad/internal/store"
	"ecad/sinks"
)

// LetterFilter picks dead letters. Its zero value picks all.
type LetterFilter struct {
	IDs        []uint64
	Rule, Sink string
	After      uint64 // an ID
	Limit      int

	picked, groups map[uint64]bool // set by withGroups
}

// Letters visits the dead letters that pass the filter, oldest first, until visit fails.
func (p *Daemon) Letters(filter LetterFilter, visit func(*deadletter.Letter) error) error {
	if err := p.requireFilterNames(filter); err != nil {
		return err
	}
	from, count := filter.After+1, 0
	if len(filter.IDs) > 0 {
		from = max(from, slices.Min(filter.IDs))
	}
	var failure error
	err := p.store.EachLetter(from, func(letter *deadletter.Letter) bool {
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
func (p *Daemon) requireFilterNames(filter LetterFilter) error {
	if filter.Rule == "" && filter.Sink == "" {
		return nil
	}
	settings, letters := p.Config(), p.store.Letters()
	require := func(what, name string, known []string, counts map[string]int64) error {
		for _, other := range slices.Sorted(maps.Keys(counts)) {
			if other != "" && counts[other] > 0 && !slices.Contains(known, other) {
				known = append(known, other)
			}
		}
		if name == "" {
			return nil
		}
		return requireName(what, name, known)
	}
	return cmp.Or(require("rule", filter.Rule, ruleNames(settings), letters.ByRule), require("sink", filter.Sink, settings.Sinks.Names(), letters.BySink))
}

// Letter returns one dead letter.
func (p *Daemon) Letter(id uint64) (found *deadletter.Letter, err error) {
	err = p.Letters(LetterFilter{IDs: []uint64{id}, Limit: 1}, func(letter *deadletter.Letter) error { found = letter; return nil })
	if err == nil && found == nil {
		err = refuse(ErrNotFound, "there is no dead letter %d; see ecad dlq list", id)
	}
	return found, err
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
}

// DropLetters discards dead letters.
func (p *Daemon) DropLetters(ctx context.Context, filter LetterFilter) (LettersResult, error) {
	if err := p.requireLetters(filter.IDs); err != nil {
		return LettersResult{}, err
	}
	return p.settleLetters(ctx, filter, func(*deadletter.Letter) (bool, error) { return false, nil })
}

// RetryLetters queues refused actions again, unchanged, and evaluates failed firings with the rules as they are now.
func (p *Daemon) RetryLetters(ctx context.Context, filter LetterFilter) (LettersResult, error) {
	needsRules := false
	if err := p.Letters(filter, func(letter *deadletter.Letter) error { needsRules = needsRules || letter.Sink == ""; return nil }); err != nil {
		return LettersResult{}, err
	}
	if needsRules && !p.started.Load() {
		if p.view.get().state != Stopped {
			return LettersResult{}, refuse(ErrBusy, "the rules are not running yet; see ecad status")
		}
		if _, err := p.start(ctx, false); err != nil {
			return LettersResult{}, unreachable(err)
		}
	}
	if err := p.requireLetters(filter.IDs); err != nil {
		return LettersResult{}, err
	}
	filter, err := p.withGroups(filter)
	if err != nil {
		return LettersResult{}, err
	}
	return p.settleLetters(ctx, filter, func(letter *deadletter.Letter) (failedAgain bool, refused error) {
		if letter.Sink == "" && p.engine != nil {
			return p.engine.Retry(letter)
		}
		action, err := store.ActionOf(letter)
		if err == nil {
			err = p.requireTarget(SinkTarget, letter.Sink)
		}
		if sink, _ := p.Config().Sinks.Get(letter.Sink); err == nil && !takes(sink, &action) {
			err = refuse(ErrConflict, "the sink %s has changed to or from sql since the action was made; put it back, or drop the letter", letter.Sink)
		}
		if err == nil {
			p.writer.Requeue(letter.Sink, action)
		}
		return false, err
	})
}

func (p *Daemon) requireLetters(ids []uint64) error {
	for _, id := range ids {
		if _, err := p.Letter(id); err != nil {
			return err
		}
	}
	return nil
}

// settleLetters removes each letter in the commit that holds what handle did with it.
func (p *Daemon) settleLetters(ctx context.Context, filter LetterFilter, handle func(*deadletter.Letter) (failedAgain bool, refused error)) (result LettersResult, err error) {
	err = p.durably(ctx, func() error {
		if err := p.commit(); err != nil {
			return err
		}
		p.writer.Wait() // so that another command's removals show
		return p.Letters(filter, func(letter *deadletter.Letter) error {
			failedAgain, refused := handle(letter)
			if refused != nil {
				result.Left++
				if result.Reason == "" {
					result.Reason = refused.Error()
				}
				return nil
			}
			p.writer.DropLetter(letter)
			if failedAgain {
				result.FailedAgain++
			}
			result.Done++
			if groupOf(letter) != 0 {
				return p.writer.Err() // a sql sink would take half a group for a whole one
			}
			return p.commitIfLarge()
		})
	})
	return result, err
}

// ReplayResult counts the actions that were queued again.
type ReplayResult struct {
	Sink    string `json:"sink"`
	Actions int    `json:"actions"`
}

// Replay queues again, unchanged, the retained actions whose time is at least since. The rule may be empty.
func (p *Daemon) Replay(ctx context.Context, sink string, since time.Time, rule string) (ReplayResult, error) {
	result := ReplayResult{Sink: sink}
	if err := p.requireTarget(SinkTarget, sink); err != nil {
		return result, err
	}
	settings, _ := p.Config().Sinks.Get(sink)
	retain := time.Duration(settings.Settings().Retain)
	if retain == 0 {
		return result, refuse(ErrInvalid, "the sink %s keeps nothing to replay; for the future, give it retain: 24h", sink)
	}
	queue := p.store.Queue(sink)
	// One turn and one commit, so that no new action of a key comes between the old ones.
	err := p.durably(ctx, func() error {
		if err := p.commit(); err != nil {
			return err
		}
		p.writer.Wait()
		queue.Retain(retain)
		p.writer.Fail(queue.EachRetained(func(action *sinks.Action) {
			from, err := store.AttributesOf(action)
			p.writer.Fail(err)
			if !from.Time.Before(since) && (rule == "" || rule == from.Rule) && takes(settings, action) {
				p.writer.Requeue(sink, *action)
				result.Actions++
			}
		}))
		return nil
	})
	return result, err
}
