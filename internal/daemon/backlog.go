package daemon

import (
	"context"
	"sync"
	"time"
)

const (
	backlogEvery = 3 * time.Second
	// backlogFresh is how long a measurement serves every status.
	backlogFresh = time.Second
	// backlogPatience is how long a status waits for a new one, before it makes do with the last.
	backlogPatience = 200 * time.Millisecond
)

// backlogWatch lets statuses share the measurements of one goroutine.
type backlogWatch struct {
	kick chan struct{}

	mu         sync.Mutex
	measuredAt time.Time
	next       chan struct{} // closed after the next measurement; nil if nobody waits
}

func (p *Daemon) watchBacklog(ctx context.Context) {
	for w := &p.backlog; ctx.Err() == nil; {
		_ = p.measureBacklog(ctx) // the stream reports the same trouble
		w.mu.Lock()
		w.measuredAt = time.Now()
		if w.next != nil {
			close(w.next)
			w.next = nil
		}
		select {
		case <-w.kick:
		default:
		}
		w.mu.Unlock()
		select {
		case <-w.kick:
		case <-time.After(backlogEvery):
		case <-ctx.Done():
		}
	}
}

func (w *backlogWatch) refresh(ctx context.Context) {
	w.mu.Lock()
	if time.Since(w.measuredAt) < backlogFresh {
		w.mu.Unlock()
		return
	}
	if w.next == nil {
		w.next = make(chan struct{})
		signal(w.kick)
	}
	next := w.next
	w.mu.Unlock()
	select {
	case <-next:
	case <-time.After(backlogPatience):
	case <-ctx.Done():
	}
}

func (p *Daemon) measureBacklog(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, commandTimeout)
	defer cancel()
	position := p.view.get().position
	if position == nil {
		_, err := p.source.Head(ctx)
		return err
	}
	backlog, err := p.source.Backlog(ctx, position)
	if err == nil {
		p.view.update(func(v *viewed) { v.backlog = backlog })
	}
	return err
}
