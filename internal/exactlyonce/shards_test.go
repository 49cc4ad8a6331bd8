package exactlyonce

import (
	"testing"

	"ecad/internal/shard"
	"ecad/internal/stamp"
)

func TestWhatASpanOfAnotherNumberOfShardsCovers(t *testing.T) {
	sequence := uint64(0)
	transaction := func(position string) *Group {
		sequence++
		return &Group{Group: stamp.Group{ID: sequence, Origin: stamp.Transaction, Position: position, Time: int64(position[0])}}
	}
	timer := func(position string) *Group {
		g := transaction(position)
		g.Origin, g.Ordinal = stamp.Timer, stamp.FirstTimerOrdinal
		return g
	}
	readerOf := func(store string, shards int) reader { return reader{store: store, reached: inOrder, shards: shards} }
	want := func(p Progress, g *Group, r reader, want coverage) {
		t.Helper()
		if p = stored(t, p); p.coverageOf(g, r) != want {
			t.Errorf("%+v for %+v: got %d, want %d", g.Group, r, p.coverageOf(g, r), want)
		}
	}
	var heir Progress
	for _, g := range []*Group{transaction("1"), transaction("3"), timer("3")} {
		heir.advance(g, readerOf("a", 2))
	}
	want(heir, timer("3"), readerOf("a", 4), ahead)
	heir.advance(transaction("5"), readerOf("a", 4))
	heir.advance(transaction("7"), readerOf("a", 4))

	var child Progress
	child.inherit(&heir, shard.ID{Index: 0, Count: 1})
	child.inherit(&heir, shard.ID{Index: 0, Count: 2})
	want(child, timer("3"), readerOf("b", 4), ahead) // the raise fell between two timers
	want(child, transaction("4"), readerOf("b", 4), ahead)

	// The state was lost, and the log is read again.
	want(child, transaction("2"), readerOf("c", 4), inSpan)
	want(heir, transaction("2"), readerOf("d", 4), inSpan)
	want(heir, timer("3"), readerOf("d", 4), inSpanOfOtherKeys)
	want(heir, transaction("6"), readerOf("d", 4), inSpan)
	want(heir, transaction("6"), readerOf("d", 2), inSpanOfOtherKeys)
	want(heir, transaction("2"), readerOf("d", 0), inSpanOfOtherKeys)
	want(heir, transaction("8"), readerOf("d", 0), ahead)
}
