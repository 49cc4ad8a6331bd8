// Package commands takes the requests that have a place in the log: pauses, HTTP events and subscriptions. Each is
// stored with the source's position at the time, and is applied by the evaluator when it gets there. Storing one
// never waits for the evaluator.
package commands

import (
	"context"
	"math"
	"slices"
	"sync"

	"ecad/internal/evaluator"
	"ecad/internal/refusal"
	"ecad/internal/state"
	"ecad/internal/store"
)

// maxCommands bounds those that wait while the stream is behind or down.
const maxCommands = 1_000_000

// Queue owns the stored commands until the evaluator deletes them, the idempotency keys, and the holds on paused
// sinks' queues. It is safe for concurrent use.
type Queue struct {
	store   *store.Store
	writing chan struct{} // held while a command is stored

	mu      sync.Mutex
	last    uint64
	waiting []entry // by serial
	bytes   int64
	// pauses are the waiting commands that pause or resume, and inEffect is what the applied ones have left.
	pauses   []pauseEntry
	inEffect evaluator.Pauses
	halts    []evaluator.Halt
	held     []string // sinks
	// subscriptions has, for each one with a waiting command, the serial of the last.
	subscriptions map[subscriptionKey]uint64
	progress      chan struct{} // closed, and replaced, when commands are applied
}

type entry struct {
	serial        uint64
	bytes         int64
	subscriptions []subscriptionKey
}

type pauseEntry struct {
	serial uint64
	kind   evaluator.CommandKind
	name   string
}

type subscriptionKey struct{ channel, id string }

// OpenQueue reads the stored commands, and holds the queues of the sinks that are paused.
func OpenQueue(data *store.Store) (*Queue, error) {
	q := &Queue{store: data, writing: make(chan struct{}, 1), subscriptions: map[subscriptionKey]uint64{}, progress: make(chan struct{})}
	err := data.Update(func(stored state.Store) error {
		q.inEffect = evaluator.LoadPauses(stored)
		evaluator.EachCommand(stored, 0, math.MaxInt64, func(serial uint64, c *evaluator.Command) bool {
			q.remember(newEntry(stored, serial, c), c)
			return true
		})
		return nil
	})
	q.holdSinks()
	return q, err
}

func newEntry(stored state.Store, serial uint64, c *evaluator.Command) entry {
	e := entry{serial: serial, bytes: int64(len(stored.Get(evaluator.CommandKey(serial))))}
	if c.Kind == evaluator.ChangeSubscriptions {
		for _, request := range c.Requests(stored) {
			e.subscriptions = append(e.subscriptions, subscriptionKey{c.Name, request.ID})
		}
	}
	return e
}

func (q *Queue) remember(e entry, c *evaluator.Command) {
	q.last = e.serial
	q.waiting = append(q.waiting, e)
	q.bytes += e.bytes
	for _, key := range e.subscriptions {
		q.subscriptions[key] = e.serial
	}
	if !changesState(c) {
		q.pauses = append(q.pauses, pauseEntry{e.serial, c.Kind, c.Name})
	}
	if c.Kind == evaluator.ResumeRule { // at once, since the halt's dead letters may keep the log from being read up to here
		q.halts = slices.DeleteFunc(slices.Clone(q.halts), func(halt evaluator.Halt) bool { return halt.Rule == c.Name })
	}
	if c.Now {
		q.halts = append(slices.Clip(q.halts), evaluator.Halt{Serial: e.serial, Rule: c.Name})
	}
}

// add stores a command, and returns its serial once that is durable. admit, if set, is called first, and may write
// in the same batch. If it returns false, nothing is added and the serial is 0.
func (q *Queue) add(ctx context.Context, c *evaluator.Command, maxBytes int64, admit func(state.Store) bool) (serial uint64, err error) {
	if err := q.lock(ctx); err != nil {
		return 0, err
	}
	defer func() { <-q.writing }()
	var added entry
	err = q.store.Update(func(stored state.Store) error {
		if admit != nil && !admit(stored) {
			return nil
		}
		next, err := q.nextSerial(c, maxBytes)
		if err == nil {
			state.Save(stored, evaluator.CommandKey(next), c)
			added = newEntry(stored, next, c)
		}
		return err
	})
	if err != nil || added.serial == 0 {
		return 0, err
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.remember(added, c)
	q.holdSinks()
	return added.serial, nil
}

func (q *Queue) lock(ctx context.Context) error {
	if ctx.Err() != nil { // the command's position may have been cut short
		return context.Cause(ctx)
	}
	select {
	case q.writing <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// maxWaitingSubscriptions bounds the subscriptions that the waiting commands name.
const maxWaitingSubscriptions = 2_000_000

func (q *Queue) nextSerial(c *evaluator.Command, maxBytes int64) (uint64, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	const later = "see ecad status, and try again later"
	switch {
	case len(q.waiting) >= maxCommands:
		return 0, refusal.New(refusal.ErrBusy, "%d requests are waiting for ecad to catch up with the database; %s", maxCommands, later)
	case len(c.Payload) > 0 && q.bytes >= maxBytes: // a pause or a resume has none, and may be what lets ecad catch up
		return 0, refusal.New(refusal.ErrBusy, "the requests that wait for ecad to catch up with the database have reached max_outbox; %s", later)
	case len(c.Payload) > 0 && q.store.DiskRoom() <= 0:
		return 0, refusal.New(refusal.ErrBusy, "the disk of data_dir is nearly full; %s", later)
	case c.Kind == evaluator.ChangeSubscriptions && len(q.subscriptions) >= maxWaitingSubscriptions:
		return 0, refusal.New(refusal.ErrBusy, "%d subscriptions are waiting for ecad to catch up with the database; %s", len(q.subscriptions), later)
	}
	return q.last + 1, nil
}

// AwaitWrites implements loop.Commands.
func (q *Queue) AwaitWrites(ctx context.Context) error {
	err := q.lock(ctx)
	if err == nil {
		<-q.writing
	}
	return err
}

// Waiting implements loop.Commands.
func (q *Queue) Waiting() (last uint64, halts []evaluator.Halt) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.last, q.halts
}

// Applied implements loop.Commands.
func (q *Queue) Applied(serial uint64, pauses evaluator.Pauses) {
	q.mu.Lock()
	defer q.mu.Unlock()
	before := len(q.waiting)
	for len(q.waiting) > 0 && q.waiting[0].serial <= serial {
		done := q.waiting[0]
		q.waiting[0] = entry{}
		q.waiting = q.waiting[1:]
		q.bytes -= done.bytes
		for _, key := range done.subscriptions {
			if q.subscriptions[key] == done.serial {
				delete(q.subscriptions, key)
			}
		}
	}
	for len(q.pauses) > 0 && q.pauses[0].serial <= serial {
		q.pauses = q.pauses[1:]
	}
	for len(q.halts) > 0 && q.halts[0].Serial <= serial {
		q.halts = q.halts[1:]
	}
	q.inEffect = pauses
	q.holdSinks()
	if len(q.waiting) < before {
		close(q.progress)
		q.progress = make(chan struct{})
	}
}

// holdSinks holds the queue of each paused sink, unless a resume of it waits. That takes effect at once, since a
// full outbox could keep the stream from ever reaching it.
func (q *Queue) holdSinks() {
	var held []string
	for sink, last := range q.inEffect.Sinks {
		if !slices.ContainsFunc(q.pauses, func(p pauseEntry) bool { return p.kind == evaluator.ResumeSink && p.name == sink }) {
			q.store.Queue(sink).HoldAfter(last)
			held = append(held, sink)
		}
	}
	for _, sink := range q.held {
		if !slices.Contains(held, sink) {
			q.store.Queue(sink).Release()
		}
	}
	q.held = held
}

// Len counts the commands whose place in the log is not reached yet.
func (q *Queue) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting)
}

// Pauses returns what was last asked for, whether or not the stream has got there.
func (q *Queue) Pauses() evaluator.Pauses {
	q.mu.Lock()
	defer q.mu.Unlock()
	pauses := q.inEffect
	for _, p := range q.pauses {
		pauses = pauses.After(p.kind, p.name, 0)
	}
	return pauses
}

// isApplied also returns a channel that is closed when the answer may have changed.
func (q *Queue) isApplied(serial uint64) (bool, <-chan struct{}) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.waiting) == 0 || q.waiting[0].serial > serial, q.progress
}

func (q *Queue) lastCommandFor(key subscriptionKey) (serial uint64, waits bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	serial, waits = q.subscriptions[key]
	return serial, waits
}
