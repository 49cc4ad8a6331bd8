// Package cache keeps records that change often in a Space, behind a bounded write-back cache.
//
// A commit comes every few milliseconds, and a key costs the store some microseconds. So a flush writes the changed
// records together, as one batch of a journal: whole, or as a patch on a whole one in a recent batch. A record goes
// to its own key only when the last batch that holds it whole is retired, which for a busy record is never. A start
// reads the journal back.
package cache

import "ecad/rules/internal/core"

// Pool is the memory that some tables share.
type Pool struct {
	// Limit is in bytes. Set it before the start.
	Limit  int
	bytes  int
	tables []tenant
}

type tenant interface {
	open()
	flush()
	size() int
	shrink(to int)
}

// NewPool has its tables read at the start, before whatever is registered after it, and written at each flush.
func NewPool(rt *core.Runtime) *Pool {
	p := &Pool{}
	rt.OnStart(func() {
		for _, table := range p.tables {
			table.open()
			p.Trim()
		}
	})
	rt.OnFlush(func() {
		for _, table := range p.tables {
			table.flush()
		}
	})
	return p
}

// Trim evicts records if the pool is full. No record may be in the middle of an edit.
func (p *Pool) Trim() {
	for p.bytes > p.Limit {
		largest := p.tables[0]
		for _, table := range p.tables {
			if table.size() > largest.size() {
				largest = table
			}
		}
		largest.shrink(largest.size() * 3 / 4)
	}
}

// hasRoom lets reads fill the pool a little past its limit, so that the next Trim makes room for more.
func (p *Pool) hasRoom() bool { return p.bytes < p.Limit+p.Limit/8 }
