package monitor

import (
	"context"
	"sync"
	"time"

	"ecad/change"
	"ecad/replication"
)

const (
	backlogEvery = 3 * time.Second
	// backlogFresh is how long a measurement serves every status.
	backlogFresh = time.Second
	// backlogWait is how long a status waits for a new one, before it makes do with the last.
	backlogWait    = 200 * time.Millisecond
	backlogTimeout = 2 * time.Second
)

// Backlog measures the log around the evaluator's position, and lets statuses share the measurements of one goroutine.
type Backlog struct {
	source   replication.Log
	position func() change.Position
	wanted   chan chan struct{} // closed after the next measurement

	mu         sync.Mutex
	last       replication.Backlog
	measuredAt time.Time
}

// NewBacklog returns one that has measured nothing yet.
func NewBacklog(source replication.Log, position func() change.Position) *Backlog {
	return &Backlog{source: source, position: position, wanted: make(chan chan struct{})}
}

// Last returns the last measurement.
func (b *Backlog) Last() replication.Backlog {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.last
}

// Watch measures until ctx ends.
func (b *Backlog) Watch(ctx context.Context) {
	for done := make(chan struct{}); ctx.Err() == nil; {
		_ = b.Measure(ctx) // the stream reports the same trouble
		close(done)
		select {
		case done = <-b.wanted:
		case <-time.After(backlogEvery):
			done = make(chan struct{})
		case <-ctx.Done():
		}
	}
}

// Refresh has Watch measure again if the last time is a while ago, and waits briefly for that.
func (b *Backlog) Refresh(ctx context.Context) {
	b.mu.Lock()
	fresh := time.Since(b.measuredAt) < backlogFresh
	b.mu.Unlock()
	if fresh {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, backlogWait)
	defer cancel()
	done := make(chan struct{})
	select {
	case b.wanted <- done:
	case <-ctx.Done():
	}
	select {
	case <-done:
	case <-ctx.Done():
	}
}

// Measure asks the database. Without a position, it only finds out whether that answers.
func (b *Backlog) Measure(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, backlogTimeout)
	defer cancel()
	position := b.position()
	if position == nil {
		_, err := b.source.Head(ctx)
		return err
	}
	backlog, err := b.source.Backlog(ctx, position)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.measuredAt = time.Now()
	if err == nil {
		b.last = backlog
	}
	return err
}
