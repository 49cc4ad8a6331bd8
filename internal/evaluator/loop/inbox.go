package loop

import (
	"context"
	"sync"

	"ecad/internal/shardlog"
	"ecad/replication"
)

// The inbox holds this much, and the evaluator as much again.
const (
	inboxEvents = 4096
	inboxBytes  = 1 << 20
)

// inbox carries events from the stream to the evaluator, many at a time. A channel would wake it for each one.
type inbox struct {
	ready chan struct{}
	room  chan struct{}

	mu     sync.Mutex
	events []replication.Event
	bytes  int
	eager  bool  // the evaluator wants to hear of the very next transaction
	ended  error // the stream's, after its last event
}

func newInbox() *inbox { return &inbox{ready: make(chan struct{}, 1), room: make(chan struct{}, 1)} }

// put waits while the inbox is full.
func (in *inbox) put(ctx context.Context, event *replication.Event) error {
	in.mu.Lock()
	in.events = append(in.events, *event)
	in.bytes += len(event.Change.Old.Data) + len(event.Change.New.Data) + len(event.Payload)
	wake := in.eager && (event.End != nil || event.Kind == shardlog.FrameEvent) || in.holds(2)
	in.eager = in.eager && !wake
	full := in.holds(1)
	in.mu.Unlock()
	if wake {
		signal(in.ready)
	}
	for full {
		select {
		case <-in.room:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		in.mu.Lock()
		full = in.holds(1)
		in.mu.Unlock()
	}
	return nil
}

// holds reports whether one part in so many of the inbox is filled.
func (in *inbox) holds(parts int) bool {
	return len(in.events) >= inboxEvents/parts || in.bytes >= inboxBytes/parts
}

func (in *inbox) end(err error) {
	in.mu.Lock()
	in.ended = err
	in.mu.Unlock()
	signal(in.ready)
}

// take swaps the waiting events for a used slice. With an error, they are the last.
func (in *inbox) take(used []replication.Event) (events []replication.Event, ended error) {
	clear(used)
	in.mu.Lock()
	events, in.events, in.bytes, in.eager, ended = in.events, used[:0], 0, false, in.ended
	in.mu.Unlock()
	signal(in.room)
	return events, ended
}

// expect has ready signalled by the next transaction's end, and not only once the inbox is half full.
func (in *inbox) expect() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.eager = true
	if len(in.events) > 0 || in.ended != nil {
		signal(in.ready)
	}
}
