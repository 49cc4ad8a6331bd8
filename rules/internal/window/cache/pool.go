// Package cache keeps records that change often in a Space, behind a bounded write-back cache.
//
// A commit comes every few milliseconds, and each key that it writes costs the store some microseconds. So a flush
// writes all the changed records under one key, as a batch of a journal. A batch holds a record whole, or as a patch
// on an earlier whole one. When the journal grows too long its oldest batch is retired, and the records whose last
// whole version was there are written to their own keys. For a busy record that never happens:
//
//	batch 1: A, B    batch 2: patch of A    batch 3: A    retiring batch 1 writes only B
//
// A start replays the journal.
package cache

import "ecad/rules/internal/runtime"

// Pool is a memory limit that several tables share. It opens and flushes them; their users call Trim between edits.
type Pool struct {
	// Limit is in bytes. Set it before the start.
	Limit  int
	bytes  int
	tables []anyTable
}

// anyTable is a Table of any type.
type anyTable interface {
	open()
	flush()
	size() int
	shrink(to int)
}

// NewPool returns a pool that opens its tables at the start, before any later OnStart, and flushes them at each flush.
func NewPool(rt *runtime.Runtime) *Pool {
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
