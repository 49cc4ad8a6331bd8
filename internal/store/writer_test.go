package store

import (
	"testing"

	"ecad/internal/shard"
)

func TestNoTwoShardsShareASequenceNumber(t *testing.T) {
	seen := map[uint64]shard.ID{}
	parents := []*Writer{{sequence: 1000}}
	for _, count := range []int{1, 2, 6, 12} {
		var children []*Writer
		for index := range count {
			w := &Writer{sequence: parents[index%len(parents)].sequence}
			w.NumberFor(shard.ID{Index: index, Count: count})
			numbers := uint64(1 + 40*(index%3)) // some parents get far ahead of others
			for range numbers {
				last, next := w.Sequence(), w.NextSequence()
				if other, isTaken := seen[next]; isTaken || next <= last || next > last+uint64(count) {
					t.Fatalf("%s gave out %d after %d; it was given by %+v", w.shard, next, last, other)
				}
				seen[next] = w.shard
			}
			if w.Given() != numbers {
				t.Errorf("%s counts %d of %d", w.shard, w.Given(), numbers)
			}
			children = append(children, w)
		}
		parents = children
	}
}
