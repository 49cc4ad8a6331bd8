package snapshot

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"ecad/change"
	"ecad/internal/backoff"
	"ecad/internal/evaluator"
	"ecad/internal/monitor"
	"ecad/internal/plan"
	"ecad/internal/refusal"
	"ecad/internal/remedy"
	"ecad/internal/state"
	"ecad/internal/store"
)

const (
	backfillPoll = time.Second / 4
	// cancelGrace is how long a step may keep a cancellation waiting.
	cancelGrace = time.Second
	// maxRequests is how many a rule's backfill may have waiting.
	maxRequests = 100
)

// Backfills owns the stored requests to show a rule its tables' rows. It is safe for concurrent use.
type Backfills struct {
	*Reader
	// IsPaused reports whether a rule is paused or is about to be.
	IsPaused func(rule string) bool
	// AwaitShards is set on the shards' reader. It keeps slices from piling up in their log, ahead of live changes.
	AwaitShards func(context.Context) error
	// SliceRows is the most that one snapshot reads; 0 for the default.
	SliceRows int

	mu       sync.Mutex
	progress []progress // by rule
}

type progress struct {
	monitor.BackfillStatus
	failure     error // of the last try
	bytesPerRow int64 // that the last slice added to the outbox; 0 if there was none
}

// Load reads the stored requests. It must be called on the loop.
func (b *Backfills) Load(e *evaluator.Evaluator) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	var all []progress
	state.ScanPrefix(e.Writer(), state.Backfills.Key(), func(key, _ []byte) bool {
		rule := string(key[1:])
		j := loadJob(e.Writer(), rule)
		p := progress{BackfillStatus: j.status(rule)}
		if known := b.find(p.Rule); known != nil {
			p.bytesPerRow = known.bytesPerRow
		}
		all = append(all, p)
		return true
	})
	b.progress = all
	return nil
}

func (b *Backfills) find(rule string) *progress {
	if at := slices.IndexFunc(b.progress, func(p progress) bool { return p.Rule == rule }); at >= 0 {
		return &b.progress[at]
	}
	return nil
}

func (b *Backfills) edit(rule string, edit func(*progress)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if p := b.find(rule); p != nil {
		edit(p)
	}
}

// save commits.
func (b *Backfills) save(e *evaluator.Evaluator, rule string, j *job) error {
	j.saveAndTell(e, rule)
	if err := e.Commit(); err != nil {
		return err
	}
	return b.Load(e)
}

// Statuses describes those that are not finished.
func (b *Backfills) Statuses() []monitor.BackfillStatus {
	b.mu.Lock()
	defer b.mu.Unlock()
	statuses := []monitor.BackfillStatus{}
	for _, p := range b.progress {
		statuses = append(statuses, p.BackfillStatus)
	}
	return statuses
}

// Request stores a backfill of a rule, behind those that it has. One with the same selection just goes on.
func (b *Backfills) Request(ctx context.Context, rule string, selection Selection) (status monitor.BackfillStatus, err error) {
	view := b.Loop.View()
	if err := refusal.UnlessAmong("rule", rule, view.Settings.RuleNames()); err != nil {
		return status, err
	}
	bound := view.Plan
	if !view.Started && selection.needsCatalog(bound.Config, rule) {
		if bound, err = plan.Live(ctx, b.Source, bound.Config); err != nil {
			return status, err
		}
	}
	tables, err := selection.Resolve(ctx, b.Source, bound, rule)
	if err != nil {
		return status, err
	}
	err = b.Loop.Write(ctx, func(e *evaluator.Evaluator) error {
		j := loadJob(e.Writer(), rule)
		// A recount covers all that a request can ask for, and a second one behind it would count the rows twice.
		if len(tables) == 0 || j.serves(selection) || len(j.Tables) > 0 && bound.Engine.Recounts(rule) {
			status = j.status(rule)
			return nil
		}
		if len(j.Requests) >= maxRequests {
			return refusal.New(refusal.ErrBusy, "the backfill of %s has %d requests waiting; try again when it has served some", rule, len(j.Requests))
		}
		j.Token = cmp.Or(j.Token, rand.Text())
		j.enqueue(e.Writer(), rule, request{Selection: selection}, tables)
		status = j.status(rule)
		return b.save(e, rule, &j)
	})
	return status, err
}

// Add stores a backfill of tables that ecad has chosen itself, behind those that the rule has. It must be called on
// the loop. It does not commit, so that it can be part of a change of plan.
func (b *Backfills) Add(e *evaluator.Evaluator, rule string, tables []change.TableName) error {
	if len(tables) == 0 {
		return nil
	}
	j := loadJob(e.Writer(), rule)
	if j.Token == "" || e.Engine().Recounts(rule) { // a recount that is under way begins again
		j.Token = rand.Text()
	}
	j.enqueue(e.Writer(), rule, request{Automatic: true}, tables)
	j.saveAndTell(e, rule)
	return b.Load(e)
}

// Cancel drops all of a rule's requests, also in the middle of a slice. The actions that earlier slices have queued stay.
func (b *Backfills) Cancel(ctx context.Context, rule string) error {
	unknown := refusal.New(refusal.ErrNotFound, "no backfill of %q is under way", rule)
	b.edit(rule, func(*progress) { unknown = nil })
	if unknown != nil {
		return unknown
	}
	defer b.Loop.Prioritize(cancelGrace)()
	return b.Loop.Write(ctx, func(e *evaluator.Evaluator) error { return b.drop(e, rule) })
}

func (b *Backfills) drop(e *evaluator.Evaluator, rule string) error {
	j := loadJob(e.Writer(), rule)
	j.Tables = nil
	e.EndFirstBackfills(rule)
	return b.save(e, rule, &j)
}

// runnable leaves out those of paused rules, which would miss their rows.
func (b *Backfills) runnable() []progress {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(b.progress), func(p progress) bool { return b.IsPaused(p.Rule) })
}

// Run takes turns among the backfills, a slice each, until ctx ends.
func (b *Backfills) Run(ctx context.Context) {
	for ctx.Err() == nil {
		runnable := b.runnable()
		if len(runnable) == 0 || b.Loop.Blocked() != nil {
			backoff.Sleep(ctx, backfillPoll)
			continue
		}
		for _, p := range runnable {
			err := b.nextSlice(ctx, p.Rule, p.bytesPerRow)
			if err == nil || ctx.Err() != nil || errors.Is(err, store.ErrInterrupted) {
				continue
			}
			b.Log.Warn("a backfill failed, and will be tried again", "rule", p.Rule, "error", err.Error())
			b.edit(p.Rule, func(p *progress) { p.LastError, p.failure = err.Error(), err })
			backoff.Sleep(ctx, MaxWait/2)
		}
	}
}

// Await returns once none can go on, with the errors of those that need a person.
func (b *Backfills) Await(ctx context.Context) error {
	for {
		var blocked error
		working := false
		for _, p := range b.runnable() {
			if remedy.IsSourceProblem(p.failure) || errors.Is(p.failure, store.ErrDiskFull) {
				blocked = errors.Join(blocked, fmt.Errorf("the backfill of %s cannot go on: %w", p.Rule, p.failure))
			} else {
				working = true
			}
		}
		if !working || !backoff.Sleep(ctx, 10*time.Millisecond) {
			return blocked
		}
	}
}
