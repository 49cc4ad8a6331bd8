package delivery

import (
	"sync"

	"ecad/change"
	"ecad/internal/evaluator"
	"ecad/internal/store"
)

// maxCheckpoints bounds the list while a sink is down. Thinning it only delays a confirmation.
const maxCheckpoints = 2048

// Confirmer decides how much log the server may discard: that whose actions are delivered, so that even a lost
// data_dir loses none of them. It is safe for concurrent use.
type Confirmer struct {
	mu        sync.Mutex
	waiting   []evaluator.Checkpoint
	safe      change.Position
	suspended bool
}

// Add takes a commit that is durable, and whose actions are in the queues.
func (c *Confirmer) Add(stored evaluator.Checkpoint) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if stored.AfterGap {
		c.suspended, c.safe, c.waiting = false, nil, nil
	}
	if last := len(c.waiting) - 1; last >= 0 && c.waiting[last].Sequence == stored.Sequence {
		c.waiting = c.waiting[:last]
	} else if len(c.waiting) == maxCheckpoints {
		for i := range maxCheckpoints / 2 {
			c.waiting[i] = c.waiting[2*i]
		}
		c.waiting = c.waiting[:maxCheckpoints/2]
	}
	c.waiting = append(c.waiting, stored)
}

// Confirmed returns the position that the server may be told, or nil.
func (c *Confirmer) Confirmed() change.Position {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.suspended {
		return nil
	}
	return c.safe
}

// Suspend confirms nothing until a commit after a gap: earlier positions may lie ahead in the server's new history.
func (c *Confirmer) Suspend() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.suspended = true
}

// latest returns the sequence of the newest checkpoint, and false if all are passed.
func (c *Confirmer) latest() (uint64, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.waiting) == 0 {
		return 0, false
	}
	return c.waiting[len(c.waiting)-1].Sequence, true
}

func (c *Confirmer) pass(through uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.waiting) > 0 && c.waiting[0].Sequence <= through {
		c.safe, c.waiting = c.waiting[0].Position, c.waiting[1:]
	}
}

// Advance moves the confirmed position as far as the queues are delivered. With storedIsEnough, as past hold_log, it
// moves to the last commit.
func (c *Confirmer) Advance(data *store.Store, storedIsEnough bool) error {
	// Read before the queues are: a checkpoint is added only after its actions have reached them.
	through, waiting := c.latest()
	if !waiting {
		return nil
	}
	for _, queue := range data.Queues() {
		backlog, err := queue.Backlog()
		if err != nil {
			return err
		}
		if backlog.Actions > 0 && !storedIsEnough {
			through = min(through, backlog.Oldest-1)
		}
	}
	c.pass(through)
	return nil
}
