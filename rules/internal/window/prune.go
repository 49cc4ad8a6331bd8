package window

import (
	"encoding/binary"
	"strings"

	"ecad/change"
	"ecad/internal/codec"
	"ecad/rules/internal/keyspace"
	"ecad/rules/internal/runtime"
	"ecad/rules/internal/window/cache"
)

// pruner drops what a space holds for other shards' groups. Each of its steps may be repeated after a crash.
type pruner struct {
	runtime *runtime.Runtime
	space   *keyspace.Space
	budget  *budget
	pause   func()
	edits   int
}

const editsPerPause = 1024

func newPruner(rt *runtime.Runtime, space *keyspace.Space, b *budget, pause func()) *pruner {
	p := &pruner{runtime: rt, space: space, budget: b, pause: pause}
	p.scan([]byte{sortKeys}, func(key, _ []byte) { space.Delete(key) }) // the runs of a prune that was cut off
	return p
}

func (p *pruner) sorter() sorter { return sorter{runtime: p.runtime, space: p.space, budget: p.budget} }

// edited follows each edit, and reports whether to go on.
func (p *pruner) edited() bool {
	p.budget.pool.Trim()
	if p.edits++; p.edits%editsPerPause == 0 {
		p.pause()
	}
	return p.runtime.State.Err() == nil
}

func (p *pruner) scan(prefix []byte, visit func(key, value []byte)) {
	p.space.ScanInParts(prefix, p.pause, func(key, value []byte) {
		visit(key, value)
		p.budget.pool.Trim()
	})
}

// dropRecords deletes the records that fail a test. release, which may be nil, gets each of them first.
func dropRecords[T any](p *pruner, table *cache.Table[T], keeps func(*T) bool, release func(*cache.Record[T])) {
	keys := p.sorter() // a table cannot be edited during Each
	table.Each(func(record *cache.Record[T]) {
		if !keeps(&record.Value) {
			keys.addKey(record.Key)
		}
	})
	keys.drain(func(next *item) bool {
		if release != nil {
			release(table.Edit([]byte(next.key)))
		}
		deleteRecord(table, next.key)
		return p.edited()
	})
}

func deleteRecord[T any](table *cache.Table[T], key string) {
	record := table.Edit([]byte(key))
	record.Value = *new(T)
	table.Changed(record)
}

// dropOrphans deletes the records whose group is gone. Their keys are a number, the group's key, and perhaps more. No
// group's key is a prefix of another's, so if groups and records are sorted together, each record follows its group.
func dropOrphans[G, T any](p *pruner, groups *cache.Table[G], table *cache.Table[T]) {
	const isGroup, isRecord = "g", "r"
	all, hasRecords := p.sorter(), false
	table.Each(func(record *cache.Record[T]) {
		_, length := binary.Uvarint([]byte(record.Key))
		all.add(item{key: isRecord + record.Key, rank: change.TextValue(record.Key[length:])})
		hasRecords = true
	})
	if !hasRecords {
		return
	}
	// The highest rank comes first. What follows a group in a key is a value or a varint, and so is less than this.
	highest := strings.Repeat("\xff", binary.MaxVarintLen64)
	groups.Each(func(group *cache.Record[G]) {
		all.add(item{key: isGroup + group.Key, rank: change.TextValue(group.Key + highest)})
	})
	group, hasGroup := "", false
	all.drain(func(next *item) bool {
		if key, found := strings.CutPrefix(next.key, isGroup); found {
			group, hasGroup = key, true
		} else if !hasGroup || !strings.HasPrefix(next.rank.Text(), group) {
			deleteRecord(table, next.key[len(isRecord):])
		}
		return p.edited()
	})
}

func (s *sharedAggregate) prune(pause func()) {
	p := newPruner(s.runtime, s.space, s.budget, pause)
	s.forgetReads()
	dropRecords(p, s.groups, func(root *node) bool { return s.keeps(root.group) }, func(group *record) { s.dropBefore(&group.Value, distantFuture) })
	dropOrphans(p, s.groups, s.values)
	s.groupIndex.prune(p, func(key []byte) bool { return s.groups.Peek(key) != nil }, len(s.owners) > 0)
	s.valueIndex.prune(p, func(key []byte) bool { return s.values.Peek(key) != nil }, false)
	for _, w := range s.rules {
		w.prune(pause)
	}
}

// prune unlists the keys that are gone. With keepsEmpty, a chunk that loses all of them still marks its slice.
func (r *sliceIndex) prune(p *pruner, exists func(key []byte) bool, keepsEmpty bool) {
	r.flush()
	p.scan([]byte{r.prefix}, func(stored, value []byte) {
		chunk, ok := r.decode(stored, value)
		kept := indexChunk{ruleSet: chunk.ruleSet}
		r.eachKey(chunk, func(key []byte) {
			if exists(key) {
				kept.keys, kept.count = codec.AppendBytes(kept.keys, key), kept.count+1
			}
		})
		switch {
		case !ok:
		case kept.count == 0 && !keepsEmpty:
			p.space.Delete(stored)
		case kept.count < chunk.count:
			p.space.Set(stored, kept.encode())
		}
	})
}

func (w *windowRule) prune(pause func()) {
	newPruner(w.shared.runtime, w.space, w.shared.budget, pause).scan([]byte{passedKeys}, func(stored, value []byte) {
		if _, group, ok := w.readPassed(value); ok && !w.owns(group) {
			w.space.Delete(stored)
		}
	})
	w.ranking = ranking{}
}

// prune closes the other shards' sessions without firing. The marks of sessions that have closed do not name their groups,
// and stay until the horizon passes them.
func (s *sessions) prune(pause func()) {
	p := newPruner(s.runtime, s.space, s.budget, pause)
	p.scan([]byte{openStretchKeys}, func(stored, _ []byte) {
		key := stored[1+timestampBytes:]
		if record := s.peekListed(key); record != nil && !s.owns(record.Value.group) {
			s.space.Delete(stored)
			s.closeStretch(key, nil)
		}
	})
	if s.elsewhere {
		p.scan([]byte{closedStretchKeys}, func(stored, _ []byte) {
			s.space.Delete(stored)
			deleteRecord(s.stretches, string(stored[1+timestampBytes:]))
		})
	}
}

func (s *standing) prune(pause func()) {
	p := newPruner(s.runtime, s.space, s.touched.budget, pause)
	dropRecords(p, s.totals, func(t *totals) bool { return s.owns(t.group) }, func(group *cache.Record[totals]) {
		group.Value.rows = 0
		s.rewatch(group)
	})
	dropOrphans(p, s.totals, s.counts)
	dropOrphans(p, s.totals, s.trees.pages)
}
