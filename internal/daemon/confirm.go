package daemon

import (
	"math"
	"sync"

	"ecad/change"
)

// mostCheckpoints bounds the list while a sink is down. Thinning it only delays a confirmation.
const mostCheckpoints = 2048

// checkpoint is a stored position, and the last sequence number given out before it.
type checkpoint struct {
	position change.Position
	sequence uint64
}

// confirmer decides how much log the server may discard: that whose actions are delivered, so that even a lost
// data_dir loses none of them.
type confirmer struct {
	mu        sync.Mutex
	waiting   []checkpoint
	safe      change.Position
	suspended bool
}

func (c *confirmer) add(stored checkpoint) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if last := len(c.waiting) - 1; last >= 0 && c.waiting[last].sequence == stored.sequence {
		c.waiting = c.waiting[:last]
	} else if len(c.waiting) == mostCheckpoints {
		for i := range mostCheckpoints / 2 {
			c.waiting[i] = c.waiting[2*i]
		}
		c.waiting = c.waiting[:mostCheckpoints/2]
	}
	c.waiting = append(c.waiting, stored)
}

func (c *confirmer) confirmed() change.Position {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.suspended {
		return nil
	}
	return c.safe
}

// suspend confirms nothing until resume begins a new history.
func (c *confirmer) suspend() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.suspended = true
}

func (c *confirmer) resume(at checkpoint) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.suspended, c.safe, c.waiting = false, nil, []checkpoint{at}
}

// latest returns the sequence of the newest checkpoint, and false if all are passed.
func (c *confirmer) latest() (uint64, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.waiting) == 0 {
		return 0, false
	}
	return c.waiting[len(c.waiting)-1].sequence, true
}

func (c *confirmer) pass(through uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.waiting) > 0 && c.waiting[0].sequence <= through {
		c.safe, c.waiting = c.waiting[0].position, c.waiting[1:]
	}
}

// confirmDelivered moves the confirmed position. Past hold_log, being stored is enough.
func (p *Daemon) confirmDelivered() error {
	// Read before the queues are: a checkpoint is added only after its actions have reached them.
	through, waiting := p.confirmer.latest()
	if !waiting {
		return nil
	}
	if p.view.get().backlog.Retained > int64(p.Config().Source.HoldLog) {
		p.confirmer.pass(math.MaxUint64)
		return nil
	}
	for _, queue := range p.store.Queues() {
		backlog, err := queue.Backlog()
		if err != nil {
			return fatal{err}
		}
		if backlog.Actions > 0 {
			through = min(through, backlog.Oldest-1)
		}
	}
	p.confirmer.pass(through)
	return nil
}
