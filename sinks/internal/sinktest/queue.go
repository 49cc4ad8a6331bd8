// Package sinktest holds what the tests of the dispatcher and of every sink share.
package sinktest

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"ecad/sinks"
)

// DeadLetter is an action that was given up, and why.
type DeadLetter struct {
	Action sinks.Action
	Cause  string
}

// Queue is a sinks.Queue in memory. It refuses to settle an action twice.
type Queue struct {
	arrived chan struct{}

	mu        sync.Mutex
	actions   []sinks.Action
	settled   []bool
	unsettled int
	dead      []DeadLetter
	read      int
	refusals  map[string]int
}

// NewQueue returns a queue that holds the actions.
func NewQueue(actions ...sinks.Action) *Queue {
	q := &Queue{arrived: make(chan struct{}, 1)}
	q.Add(actions...)
	return q
}

// Add appends actions, whose sequences must rise.
func (q *Queue) Add(actions ...sinks.Action) {
	q.mu.Lock()
	q.actions = append(q.actions, actions...)
	q.settled = append(q.settled, make([]bool, len(actions))...)
	q.unsettled += len(actions)
	q.mu.Unlock()
	select {
	case q.arrived <- struct{}{}:
	default:
	}
}

func (q *Queue) find(sequence uint64) (int, bool) {
	return slices.BinarySearchFunc(q.actions, sequence, func(a sinks.Action, s uint64) int { return cmp.Compare(a.Sequence, s) })
}

func (q *Queue) Read(from uint64, maxBytes int) (actions []sinks.Action, _ error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	for i, _ := q.find(from); i < len(q.actions) && maxBytes > 0; i++ {
		if !q.settled[i] {
			actions = append(actions, q.actions[i])
			maxBytes -= len(q.actions[i].Body)
		}
	}
	q.read += len(actions)
	return actions, nil
}

func (q *Queue) Arrived() <-chan struct{} { return q.arrived }

func (q *Queue) Delivered(actions []sinks.Action) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, action := range actions {
		i, found := q.find(action.Sequence)
		if !found || q.settled[i] {
			return fmt.Errorf("action %d is unknown or already settled", action.Sequence)
		}
		q.settled[i] = true
		q.unsettled--
	}
	return nil
}

func (q *Queue) Bury(action sinks.Action, cause string) error {
	q.mu.Lock()
	q.dead = append(q.dead, DeadLetter{action, cause})
	q.mu.Unlock()
	return q.Delivered([]sinks.Action{action})
}

// Refusals returns what SetRefusals was last given.
func (q *Queue) Refusals() (map[string]int, error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.refusals, nil
}

// SetRefusals keeps a dispatcher's counts for the next one.
func (q *Queue) SetRefusals(byTopic map[string]int) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.refusals = byTopic
	return nil
}

// Unsettled counts the actions that are neither delivered nor dead letters.
func (q *Queue) Unsettled() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.unsettled
}

// Reads counts the actions that Read has returned.
func (q *Queue) Reads() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.read
}

// Dead returns the dead letters, the oldest first.
func (q *Queue) Dead() []DeadLetter {
	q.mu.Lock()
	defer q.mu.Unlock()
	return slices.Clone(q.dead)
}
